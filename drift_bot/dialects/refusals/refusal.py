"""One reason to refuse a request, and which of them are held against head."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.schema.document import Schema


class Refusal(NamedTuple):
    rule: str
    problem: str
    pointer: str | None = None
    value: str | None = None
    """JSON text."""
    tool: str | None = None
    by: str | None = None
    """The provider, unless the fault is against a specification."""
    reported: bool = False
    """Only users' reports tell of the rule."""
    disputed: bool = False
    """Such a request may have worked, so mending it earns an update nothing."""
    assumed: bool = False
    """Nothing says that this provider gets the request, so it is only a warning."""


def refusal_at(
    schema: Schema, rule: str, problem: str, value: Json, *, reported: bool = False
) -> Refusal:
    return Refusal(rule, problem, schema.pointer, display_json(value), reported=reported)


def over_limit(what: str, count: int, limit: int) -> Iterator[Refusal]:
    if count > limit:
        problem = f"more than {limit:,} {what}"
        yield Refusal("over-limit", problem, value=display_json({what: count}))


def new_refusals(before: Iterable[Refusal], after: Iterable[Refusal]) -> Iterator[Finding]:
    """A finding for each kind of refusal that base lacked, and a remark for each that is mended."""
    had = {_kind(each): each for each in before}
    has = list(after)
    groups: dict[object, list[Refusal]] = {}
    for each in has:
        if _kind(each) not in had:
            groups.setdefault((each.rule, each.tool, each.problem, each.pointer), []).append(each)
    yield from map(_finding, groups.values())
    kinds = set(map(_kind, has))
    still_refused = {each.tool for each in has if _is_certain(each)}
    for kind, each in had.items():
        if kind not in kinds and _is_certain(each) and each.tool not in still_refused:
            yield Finding(
                rule="rule-mended",
                message=f"mended: {each.problem}",
                tool=each.tool,
                pointer=each.pointer,
                old=display_json(each.rule),
            )


def _kind(refusal: Refusal) -> tuple[str | None, ...]:
    return refusal.rule, refusal.tool, refusal.problem


def _is_certain(refusal: Refusal) -> bool:
    return not refusal.disputed and not refusal.assumed


def _finding(same: list[Refusal]) -> Finding:
    """One fault, for which several providers may refuse a request."""
    same = [each for each in same if not each.assumed] or same
    first = same[0]
    providers = tuple(dict.fromkeys(each.by for each in same if each.by))
    message = first.problem
    if first.assumed:
        *others, last = providers
        who = f"{', '.join(others)} and {last}" if others else last
        message += f", which {who} would refuse"
    if all(each.reported for each in same):
        message += " (by users' reports)"
    return Finding(
        rule="may-be-refused" if first.assumed else first.rule,
        verdict="interface" if first.assumed else "broken",
        message=message,
        tool=first.tool,
        pointer=first.pointer,
        new=first.value,
        refused_by=providers,
        cause=first.rule if first.assumed else None,
    )
