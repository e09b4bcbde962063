"""The hidden first line of our comment: all that drift-bot remembers about a pull request."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import msgspec

from drift_bot.block.encoding import compact, sha256
from drift_bot.core.parse import json as parse_json
from drift_bot.report.model import TargetReport

# The comment that gates a pull request, or the one that says it was merged without an acceptance.
Purpose = Literal["check", "merged"]

MOST_DIGESTS = 400
MOST_ACCEPTED = 2 * MOST_DIGESTS  # a batch accepts several sets
MOST_STEPS = 40
# Always kept free in a comment, so that a batch can rewrite the marker and leave the text.
# As JSON, a digest takes 19 bytes and a step 36.
RESERVED_BYTES = 19 * (MOST_DIGESTS + MOST_ACCEPTED) + 36 * MOST_STEPS + 1000


class Marker(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: Literal[1]
    head: str | None = None
    """The commit that the comment is about."""
    workflow: str | None = None
    passes: bool = False
    batchable: bool = False
    published: tuple[str, ...] = ()
    """Digests of the change that the comment shows."""
    accepted: tuple[str, ...] = ()
    accepted_by: str | None = None
    in_batch: bool = False
    label_event: int | None = None
    """The addition of the acceptance label that `accepted` answers to. Each counts only once."""
    steps: tuple[str, ...] = ()
    """A `step` for each target that the pull request changes."""


EMPTY = Marker(format=1)


def line(marker: Marker, purpose: Purpose = "check") -> str:
    # With no angle bracket in it, no value can end the HTML comment.
    data = msgspec.json.encode(marker).decode().replace("<", "\\u003c").replace(">", "\\u003e")
    return f"<!-- drift-bot:{purpose} {data} -->\n"


def parse(body: str | None, purpose: Purpose = "check") -> Marker | None:
    """Read a comment's marker, if it has one. A damaged or newer one counts as empty."""
    # Only at the very start: other workflows post as the same bot, and may quote strangers.
    found = re.match(rf"<!-- drift-bot:{purpose} (.*?) -->\r?(?:\n|\Z)", body or "")
    if not found:
        return None
    try:
        return msgspec.convert(parse_json(found[1]), Marker)
    except (msgspec.ValidationError, ValueError):
        return EMPTY


def fold(digests: Collection[str]) -> tuple[str, ...]:
    """Make digests fit a comment. Too many become one, which stands for exactly that set."""
    ordered = tuple(sorted(digests))
    if len(ordered) > MOST_DIGESTS:
        return (sha256(compact(list(ordered))),)
    return ordered


def unfold(stored: Collection[str], current: frozenset[str]) -> frozenset[str]:
    """Give those of the current digests that the stored ones cover."""
    if set(fold(current)) <= set(stored):
        return current
    return current.intersection(stored)


def step(target: TargetReport) -> str | None:
    """Sum up all that a target sends as two digests, BEFORE:AFTER, unless they are the same."""
    if not (target.base and target.head):
        return None
    wholes = [side.digest or side.fingerprint for side in (target.base, target.head)]
    before, after = (sha256(compact([target.name, whole]))[:16] for whole in wholes)
    return None if before == after else f"{before}:{after}"


def is_sum_of(whole: str, steps: Sequence[str]) -> bool:
    """Whether some of `steps`, taken in order, lead from `whole`'s start to its end."""
    start, _, end = whole.partition(":")
    reached = {start}
    for each in steps:
        before, _, after = each.partition(":")
        if before in reached:
            reached.add(after)
    return end in reached
