"""The figures that a report gives for one target, and how dollars are written."""

import math
from typing import Literal

import msgspec

BreakKind = Literal["added", "removed", "moved", "changed"]


class ThinkingWarning(msgspec.Struct, frozen=True, kw_only=True):
    """The model binds its reasoning to the prefix, so this change reaches open conversations."""

    message: str
    """Whole sentences, which belong near the top of a report."""
    remedies: tuple[str, ...] = ()


class RequestReuse(msgspec.Struct, frozen=True, kw_only=True):
    """How much of one request a cache could read, given the requests before it."""

    request: int
    """Its place among the agent's requests, from 1."""
    base: float | None
    head: float
    """Shares from 0 to 1. `base` is None where base sent no such request."""
    tokens: int = 0
    """The estimated size of head's request."""
    first_break: str | None = None
    """Where head's request first departs from the one before it, such as "system[1]"."""
    change: BreakKind | None = None
    base_history: float | None = None
    head_history: float | None = None
    """The share of the earlier turns that comes before the first break, and so can be cached.
    None for the first request of a conversation."""


class RecurringLoss(msgspec.Struct, frozen=True, kw_only=True):
    """A cache that head keeps missing."""

    tokens: int
    """What one request no longer reads from the cache."""
    per_turn_usd: float | None = None
    monthly_usd: float | None = None
    new: bool = True
    """False when base had the loss too."""
    at_most: bool = False
    """`monthly_usd` is a bound, reached only if every request is one that misses."""
    when: str | None = None
    """Which requests miss, such as "in each new conversation". None for an average turn."""
    note: str | None = None
    """Why a figure is zero, low or missing. Whole sentences."""


class Impact(msgspec.Struct, kw_only=True):
    """A figure is None where it does not apply or its inputs are missing. Text is plain text."""

    per_miss_usd: float | None = None
    """What one request pays extra for writing the lost tokens, against reading them."""
    one_off_usd: float | None = None
    """`shared_prefix_usd` plus `open_conversations_usd`, whichever are known."""
    retirement_days: int | None = None
    """For a breaking change: the fewest days until the old shape can stop arriving."""
    model: str | None = None
    tokens_lost: int | None = None
    """Cached prefix tokens that must be written again."""
    tokens_surviving: int | None = None
    """Cached prefix tokens that are still read from the cache."""
    tokens_estimated: bool = True
    """False when `prefix-tokens` gave the count. Show estimates with a `~`."""
    shared_prefix_usd: float | None = None
    open_conversations_usd: float | None = None
    rolling_bound_usd: float | None = None
    """The most that a rolling deploy adds to `one_off_usd`."""
    growth_tokens: int | None = None
    """Estimated tokens added to every request; negative when the prefix shrank."""
    monthly_growth_usd: float | None = None
    """What `growth_tokens` cost in 30 days; negative for a saving."""
    unstable_per_start_usd: float | None = None
    """For an unstable block: what each new process pays to warm a prefix of its own."""
    unstable_monthly_bound_usd: float | None = None
    """For an unstable block: the most that it costs in 30 days, were every request to miss."""
    uncached_monthly_usd: float | None = None
    """When head turns caching off: what the prefix costs extra in 30 days."""
    recurring: RecurringLoss | None = None
    reuse: tuple[RequestReuse, ...] = ()
    """One row for each recorded request after the first."""
    reuse_if_marked: bool = False
    """No marker covers the turns, so the break would cost something only if one did."""
    reason: str | None = None
    """Why the dollar figures are zero or missing, and how to get them. Whole sentences."""
    retirement_reason: str | None = None
    """The sum behind `retirement_days`, or what is missing for it. Whole sentences."""
    thinking: ThinkingWarning | None = None
    arithmetic: tuple[str, ...] = ()
    """How each figure was reached and what it assumes, one line a step."""


def usd(amount: float, *, exact: bool = False) -> str:
    """Write dollars with no more digits than an estimate deserves.

    `exact` keeps enough of them to check a sum by.
    """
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
