"""One reason to refuse a request, and which of them are held against head."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.finding import Finding, display_json

# These may strike only late in a conversation, or rest on types that are stricter than the API.
# Base may then have worked, so their end must not earn an update a pass.
_EARN_NO_PASS = (
    *("malformed-request", "undefined-field", "misplaced-turn"),
    *("call-without-result", "result-without-call"),
    *("reasoning-missing", "reasoning-altered", "reasoning-orphaned", "reasoning-repeated"),
)


class Refusal(NamedTuple):
    """With `assumed` or `uncertain` it holds an update, and with neither the update is broken.

    `reported` changes only its wording, and `disputed` only what it means if base alone had it.
    """

    rule: str
    problem: str
    """Without counts or places, so that the same fault in many places is one finding."""
    pointer: str | None = None
    value: str | None = None
    """JSON text."""
    tool: str | None = None
    subject: str | None = None
    """The field, setting or beta."""
    instance: str | None = None
    """Tells it from others of its kind in one request, so that base's cannot hide it."""
    by: str | None = None
    """The host, unless the fault is against a specification."""
    reported: bool = False
    """Only users' reports tell of the rule."""
    disputed: bool = False
    """Such a request may have worked, so mending it earns an update nothing."""
    assumed: bool = False
    """Nothing says that this host gets the request."""
    uncertain: bool = False
    """The host gets the request, and may or may not refuse it."""

    @property
    def is_certain(self) -> bool:
        return not self.assumed and not self.uncertain

    @property
    def kind(self) -> tuple[str | None, ...]:
        return self.rule, self.tool, self.problem, self.instance

    def under(self, root: str) -> "Refusal":
        """With its pointer, if it has one, starting further out."""
        return self if self.pointer is None else self._replace(pointer=root + self.pointer)


def refusal_of(
    rule: str, problem: str, value: Json, *, subject: str | None = None, uncertain: bool = False
) -> Refusal:
    """`value` is what a reader looks for in the request, such as a place."""
    return Refusal(rule, problem, value=display_json(value), subject=subject, uncertain=uncertain)


def reported_malformed(problem: str, value: Json) -> Refusal:
    """What the API's definition allows, and users report to be refused."""
    return Refusal("malformed-request", problem, value=display_json(value), reported=True)


def over_limit(what: str, count: int, limit: int) -> Iterator[Refusal]:
    if count > limit:
        yield refusal_of("over-limit", f"more than {limit:,} {what}", {what: count})


def refusal_findings(
    before: list[Refusal], after: list[Refusal], new: Iterable[Refusal] | None = None
) -> Iterator[Finding]:
    """A finding for each cause among the `new` refusals, and a remark for each that is mended.

    Unless they are given, the new ones are those whose kind base lacked.
    """
    had = {each.kind for each in before}
    if new is None:
        new = (each for each in after if each.kind not in had)
    by_cause: dict[object, list[Refusal]] = {}
    for each in new:
        by_cause.setdefault((each.rule, each.tool, each.problem, each.pointer), []).append(each)
    yield from map(_finding, by_cause.values())

    still_refused = {each.tool for each in after if each.is_certain and not each.disputed}
    remaining = {each.kind for each in after}
    refused = {each.kind: each for each in before if each.is_certain and not each.disputed}
    for kind, each in refused.items():
        is_gone = kind not in remaining and each.tool not in still_refused
        if is_gone and each.rule not in _EARN_NO_PASS:
            yield Finding(
                rule="rule-mended",
                message=f"mended: {each.problem}",
                tool=each.tool,
                pointer=each.pointer,
                old=display_json(each.rule),
            )


def _finding(same: list[Refusal]) -> Finding:
    """One fault, for which several hosts may refuse a request."""
    same = [each for each in same if each.is_certain] or same
    first = same[0]
    hosts = tuple(dict.fromkeys(each.by for each in same if each.by))
    message = first.problem
    if not first.is_certain:
        *others, last = hosts
        who = f"{', '.join(others)} and {last}" if others else last
        message += f", which {who} {'may' if first.uncertain else 'would'} refuse"
    if all(each.reported for each in same) and not first.uncertain:
        message += " (by users' reports)"
    return Finding(
        rule=first.rule if first.is_certain else "may-be-refused",
        verdict="broken" if first.is_certain else "interface",
        cause=None if first.is_certain else first.rule,
        message=message,
        tool=first.tool,
        pointer=first.pointer,
        new=first.value,
        subject=first.subject,
        refused_by=hosts,
    )
