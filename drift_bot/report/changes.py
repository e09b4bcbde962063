"""Findings as a list that a person can read: one line for each cause, and the widest first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from drift_bot.block.edits import TextEdit, common_prefix_length
from drift_bot.block.encoding import compact
from drift_bot.block.finding import Finding
from drift_bot.block.verdict import WORST_FIRST
from drift_bot.report.model import TargetReport
from drift_bot.report.phrases import (
    Added,
    Code,
    Line,
    Removed,
    clipped,
    counted,
    format_line,
    joined,
    names,
    place,
)

# The opening lines, the failure or the stability row say all that these do.
_SAID_ELSEWHERE = ("head-fails", "target-new", "unstable-base", "instability-cured")
_STATEMENTS = 3
_EXAMPLES = 2
_PLACES = 6
_CONTEXT_CHARS = 40
_VALUE_CHARS = 80
_EDIT_CHARS = 120
_WITNESS_CHARS = 200

_Found = list[tuple[TargetReport, Finding]]


@dataclass(frozen=True)
class ListedChange:
    """Findings that say the same thing, of any tools in any agents."""

    statement: str
    found: _Found
    among: Sequence[TargetReport]
    """All the entries that are told together, whether or not they have it."""

    @property
    def first(self) -> Finding:
        return self.found[0][1]

    @property
    def kind(self) -> str:
        """The verdict that it alone would give, or "note"."""
        return "note" if self.first.verdict == "clean" else self.first.verdict

    @property
    def rule(self) -> str:
        return clipped(self.first.rule, 40)

    @cached_property
    def tools(self) -> list[tuple[str, str]]:
        """Each is an entry's name and a tool's."""
        return list(
            dict.fromkeys((target.name, one.tool) for target, one in self.found if one.tool)
        )

    @property
    def width(self) -> int:
        """How many tools it reaches. One that is about a whole request reaches them all."""
        targets = {target.name: target for target, _ in self.found}
        return len(self.tools) or sum(max(1, tool_count(one)) for one in targets.values())

    @property
    def summary(self) -> Line:
        findings = [finding for _, finding in self.found]
        agents = list(dict.fromkeys(target.name for target, _ in self.found))
        tools = list(dict.fromkeys(tool for _, tool in self.tools))
        places = {_place_in_tool(finding) for finding in findings}
        where = names(tools, 3)
        if len(self.tools) == sum(map(tool_count, self.among)) > 2:
            where = format_line("all {}", counted(len(self.tools), "tool"))
        elif len(tools) > 3:
            where = format_line("{}", counted(len(self.tools), "tool"))
        elif not tools and len(agents) < len(self.among):
            where = names(agents, 3)
        if len(places) == 1 and (shared := places.pop()):
            where = joined([where, Code(clipped(shared, _VALUE_CHARS))], " at ")
        is_repeated = len(findings) > max(len(agents), len(self.tools))
        return joined(
            [
                joined([where, self.statement], ": "),
                f"({len(findings):,} places)" if is_repeated else None,
                "(undecided)" if any(finding.undecided for finding in findings) else None,
            ]
        )

    @property
    def details(self) -> list[Line]:
        findings = [finding for _, finding in self.found]
        by_place = {(finding.tool, _place_in_tool(finding)): finding for finding in findings}
        if len(by_place) == 1:
            return _descriptions(self.first)[:_EXAMPLES]
        if self.first.extra_keys_only:
            return []
        # Where the summary has not said which parameters they are.
        is_spread = len({where for _, where in by_place}) > 1
        if is_spread and self.first.verdict not in ("cosmetic", "clean") and not self.first.edits:
            return [names((".".join(filter(None, where)) for where in by_place), _PLACES)]
        examples = []
        for where, finding in list(by_place.items())[: _EXAMPLES if self.first.edits else 1]:
            label = joined([Code(clipped(part, _VALUE_CHARS)) for part in where if part], " at ")
            examples += [joined([label, line], ": ") for line in _descriptions(finding)[:1]]
        return examples

    @property
    def witness(self) -> Line:
        """A call that base accepts and head rejects."""
        for _, finding in self.found:
            if finding.witness is not None:
                call = f"{finding.tool or ''}({compact(finding.witness).decode()})"
                return Line((Code(clipped(call, _WITNESS_CHARS)),))
        return Line()


def changes_in(reported: Sequence[tuple[TargetReport, Sequence[Finding]]]) -> list[ListedChange]:
    by_rule: dict[tuple[str, str], dict[str, _Found]] = {}
    for target, findings in reported:
        for finding in findings:
            if finding.rule not in _SAID_ELSEWHERE:
                statements = by_rule.setdefault((finding.rule, finding.verdict), {})
                said = "closed to extra keys" if finding.extra_keys_only else finding.statement
                statements.setdefault(said or finding.rule, []).append((target, finding))
    among = [target for target, _ in reported]
    changes = []
    for (_, verdict), statements in by_rule.items():
        own = [ListedChange(statement, found, among) for statement, found in statements.items()]
        # One new way of writing descriptions gives each tool a statement of its own.
        if len(own) > _STATEMENTS and verdict in ("cosmetic", "clean"):
            own.sort(key=lambda change: -len(change.found))
            found = list(chain.from_iterable(change.found for change in own))
            own = [ListedChange(f"{own[0].statement}, or the like", found, among)]
        changes += own
    return sorted(changes, key=_rank)


def tool_count(target: TargetReport) -> int:
    return len(target.head.offset_map) if target.head else 0


def _rank(change: ListedChange) -> tuple[object, ...]:
    finding = change.first
    # Lost text steers the model, though it breaks no call, so it follows the calls that break.
    is_lost_text = finding.rule == "text-lost"
    return (
        WORST_FIRST.index("breaking" if is_lost_text else finding.verdict),
        is_lost_text,
        not finding.may_be_refused,
        -change.width,
        finding.record.headline is None,
    )


def _place_in_tool(finding: Finding) -> str:
    if finding.extra_keys_only or finding.subject:  # the statement says where
        return ""
    return finding.parameter or place(finding.pointer or "")


def _descriptions(finding: Finding) -> list[Line]:
    if finding.edits:
        return [_edit(edit) for edit in finding.edits]
    if finding.also_at:
        return [format_line("also at {}", names(map(place, finding.also_at)))]
    if not finding.record.shows_values or finding.old == finding.new:
        return []
    old, new = finding.old or "", finding.new or ""
    # Two long values are shown from just before they part.
    start = common_prefix_length(old, new) - _CONTEXT_CHARS
    if start > 0:
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    before, after = Code(clipped(old, _VALUE_CHARS)), Code(clipped(new, _VALUE_CHARS))
    if old and new:
        return [format_line("{} → {}", before, after)]
    return [format_line("was {}", before) if old else format_line("now {}", after)]


def _edit(edit: TextEdit) -> Line:
    before, old, new, after = (
        re.sub(r"\s+", " ", text) for text in (edit.before, edit.old, edit.new, edit.after)
    )
    if edit.offset > len(edit.before) or len(before) > _CONTEXT_CHARS:
        before = f"…{before[-_CONTEXT_CHARS:]}"
    removed, added = Removed(clipped(old, _EDIT_CHARS)), Added(clipped(new, _EDIT_CHARS))
    return Line((before, removed, added, clipped(after, _CONTEXT_CHARS)))
