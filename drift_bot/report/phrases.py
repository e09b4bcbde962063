"""Figures as a reader would say them."""


def number(amount: float) -> str:
    return f"{amount:,}" if isinstance(amount, int) else f"{amount:,.6g}"


def counted(amount: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 tool" and "1,200 tools"."""
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def usd(amount: float) -> str:
    """Dollars, with no more digits than an estimate deserves."""
    size, sign = abs(amount), "-" if amount < 0 else ""
    if size == 0:
        return "$0"
    if size < 0.0001:
        return "under $0.0001"
    if size < 0.1:
        return f"{sign}${size:.2g}" if len(f"{size:.2g}") > 3 else f"{sign}${size:.2f}"
    return f"{sign}${size:,.2f}" if size < 100 else f"{sign}${size:,.0f}"


def about_usd(amount: float) -> str:
    text = usd(amount)
    return f"~{text}" if amount and text.startswith("$") else text


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
