"""How an amount of dollars is written."""

import math


def usd(amount: float, *, exact: bool = False) -> str:
    """With no more digits than an estimate deserves. `exact` keeps enough to check a sum by."""
    size = abs(amount)
    if 0 < size < 0.0001:
        return "under $0.0001"
    if exact:
        decimals = 4 if size < 1 else 2
    elif 0 < size < 0.1:
        decimals = 1 - math.floor(math.log10(size))  # two significant digits
    else:
        decimals = 2 if 0 < size < 100 else 0
    digits = f"{size:,.{decimals}f}"
    if decimals > 2:
        digits = digits.rstrip("0").ljust(len("0.00"), "0")
    sign = "-" if amount < 0 else ""
    return f"{sign}${digits}"


def about_usd(amount: float) -> str:
    text = usd(amount)
    return f"~{text}" if amount and text.startswith("$") else text
