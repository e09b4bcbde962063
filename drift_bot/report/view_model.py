"""What the views say about a report, before it is set as Markdown or as text."""

from collections.abc import Sequence
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import msgspec

from drift_bot.block.model import Span
from drift_bot.core.config.model import Config
from drift_bot.core.text import printable
from drift_bot.report import coverage, facts, story
from drift_bot.report.advice import Advice, advise
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.changes import ListedChange
from drift_bot.report.groups import Group, groups_of, noun_for
from drift_bot.report.model import PackageChange, Report, TargetReport
from drift_bot.report.phrases import Line, clipped, counted, format_line, joined, names
from drift_bot.report.policy import may_batch

T = TypeVar("T")

_EXCERPT_CHARS = 104  # what fits across a comment


class Detail(NamedTuple):
    """How much to say: the most items of each kind, and the most characters of quoted output."""

    sections: int
    changes: int
    rows: int
    output: int


class Some(msgspec.Struct, Generic[T], frozen=True):
    shown: Sequence[T]
    total: int

    @property
    def more(self) -> int:
        return self.total - len(self.shown)

    def __bool__(self) -> bool:
        return bool(self.shown)


class ToolRow(NamedTuple):
    name: str
    base: str
    head: str
    state: str


class FailureRow(NamedTuple):
    where: str
    message: str
    output: str


class Section(NamedTuple):
    """One cause, and all the entries that it reached."""

    target: TargetReport
    """The one that it changed most."""
    targets: Sequence[TargetReport]
    verdict: str
    name: Line
    headline: str
    why: Line
    advice: Advice
    thinking: Line
    remedies: Sequence[Line]
    failures: Sequence[FailureRow]
    changes: Some[ListedChange]
    source_changes: Some[ListedChange]
    facts: Some[facts.Fact]
    caveats: Some[Line]
    reuse: facts.ReuseTable | None
    excerpt: str | None
    offset_map: Some[ToolRow]
    packages: Some[PackageChange]
    arithmetic: Sequence[Line]


class ReportView(NamedTuple):
    """A user's own template gets this as `story`."""

    icon: str
    headline: str
    passes: bool
    gated: bool
    sections: Some[Section]
    quiet: Line
    """Names the targets that are clean or were skipped."""
    compared: str
    containment: Line


def build_view(
    report: Report,
    config: Config,
    detail: Detail,
    *,
    gated: bool = True,
    update_bot: UpdateBot | None = None,
) -> ReportView:
    """`gated` says that there is a change to merge. A report with no head commit has none."""
    gated = gated and bool(report.commits.head or report.commits.pr_head)
    groups = groups_of(report.targets, config)
    noteworthy = [group for group in groups if len(report.targets) == 1 or _is_noteworthy(group)]
    quiet: list[TargetReport] = []
    for group in groups:
        if group not in noteworthy:
            quiet += group.targets
    sections = []
    advised: set[str] = set()
    for group in noteworthy[: detail.sections]:
        advice = advise(group, config, gated=gated, update_bot=update_bot)
        # The agents of one target share an install, and so one way to hold it back.
        pastes = {step.paste for step in (*advice.steps, *advice.folded) if step.paste}
        if pastes and pastes <= advised:
            advice = Advice([], [])
        advised |= pastes
        sections.append(_section(group, advice, detail, gated))
    return ReportView(
        icon=_icon(groups),
        headline=_headline(groups, report.targets, gated),
        passes=bool(groups) and all(target.passes for target in report.targets),
        gated=gated,
        sections=Some(sections, len(noteworthy)),
        quiet=_quiet(quiet),
        compared=coverage.compared(report.targets),
        containment=coverage.containment(target.coverage for target in report.targets),
    )


def _is_noteworthy(group: Group) -> bool:
    has_remarks = any(target.findings or coverage.caveats(target) for target in group.targets)
    return group.verdict != "clean" or has_remarks or bool(facts.facts(group))


def _icon(groups: Sequence[Group]) -> str:
    """A tick says that nothing changed, and not merely that the check passes."""
    if not groups:
        return "❌"
    group = groups[0]
    if not group.lead.passes:
        waits_for_batch = may_batch(group.lead) and not group.own_edit
        return "⏸️" if waits_for_batch else "❌"
    if group.verdict == "clean":
        return "✅"
    return "ℹ️" if group.verdict in ("cosmetic", "new") else "⚠️"


def _headline(groups: Sequence[Group], targets: Sequence[TargetReport], gated: bool) -> str:
    if not groups:
        return "Nothing was measured: the report has no targets"
    first = story.headline(groups[0], gated=gated)
    if len(targets) == 1 or groups[0].verdict == "clean":
        return first
    reached, everything = len(groups[0].targets), counted(len(targets), noun_for(targets))
    share = "all" if reached == len(targets) else f"{reached:,} of"
    return f"{first} ({share} {everything})"


def _quiet(targets: Sequence[TargetReport]) -> Line:
    same = names((target.name for target in targets if not target.skipped), 6)
    skipped = names((target.name for target in targets if target.skipped), 6)
    return joined(
        [
            same and format_line("Unchanged: {}.", same),
            skipped and format_line("Skipped, as no input changed: {}.", skipped),
        ]
    )


def _section(group: Group, advice: Advice, detail: Detail, gated: bool) -> Section:
    target = group.lead
    warnings = [one.impact.thinking for one in group.targets if one.impact and one.impact.thinking]
    caveats = dict.fromkeys(chain.from_iterable(map(coverage.caveats, group.targets)))
    packages = sorted(target.packages, key=lambda package: package.name not in target.culprits)
    return Section(
        target=target,
        targets=group.targets,
        verdict=group.verdict,
        name=story.title(group),
        headline=story.headline(group, gated=gated),
        why=joined([story.why(group), story.consequence(group)]),
        advice=advice,
        thinking=joined([warning.message for warning in warnings[:1]]),
        remedies=_lines(warnings[0].remedies[:5] if warnings else ()),
        failures=_failures(group, detail.output),
        changes=_some(group.changes, detail.changes),
        source_changes=_some(group.source_changes, detail.changes // 2),
        facts=_some(facts.facts(group), max(4, detail.changes)),
        caveats=_some(list(caveats), max(3, detail.changes)),
        reuse=facts.reuse_table(target) if group.verdict == "unstable" and detail.rows else None,
        excerpt=_excerpt(target),
        offset_map=_offset_map(target, detail.rows),
        packages=_some(packages, detail.rows),
        arithmetic=_lines(target.impact.arithmetic[: detail.rows] if target.impact else ()),
    )


def _some(items: Sequence[T], most: int) -> Some[T]:
    return Some(items[:most], len(items))


def _lines(texts: Sequence[str]) -> list[Line]:
    return [format_line("{}", text) for text in texts]


def _failures(group: Group, most_chars: int) -> list[FailureRow]:
    rows = []
    for failure in group.lead.failures[-1:] if group.fails_alike else group.lead.failures[:2]:
        side = "Both sides" if group.fails_alike else failure.side.title()
        where = "Not watched" if group.lead.unwatched else f"{side} failed at {failure.stage}"
        # The end of the output is kept, since that is where programs say what went wrong.
        output = failure.output.strip()
        if len(output) > most_chars:
            output = f"…{output[-most_chars:]}" if most_chars else ""
        rows.append(FailureRow(where, clipped(failure.message, 600), output))
    return rows


def _excerpt(target: TargetReport) -> str | None:
    first = facts.first_difference(target)
    if not first or not (first.base_excerpt or first.head_excerpt):
        return None
    old, new = (
        printable(clipped(text, _EXCERPT_CHARS)).replace("\n", "\\n")
        for text in (first.base_excerpt, first.head_excerpt)
    )
    return f"- {old}\n+ {new}"


def _offset_map(target: TargetReport, most: int) -> Some[ToolRow]:
    """The tools that changed come first."""
    if not (target.base and target.head and target.divergence):
        return Some([], 0)
    old = {span.name: span for span in target.base.offset_map}
    new = {span.name: span for span in target.head.offset_map}
    rows = []
    for name in new | old:
        before, after = old.get(name), new.get(name)
        if before and after:
            state = "changed" if before.sha256 != after.sha256 else ""
        else:
            state = "added" if after else "removed"
        rows.append(ToolRow(clipped(name, 100), _byte_range(before), _byte_range(after), state))
    return _some(sorted(rows, key=lambda row: not row.state), most)


def _byte_range(span: Span | None) -> str:
    return f"{span.start:,}–{span.end:,}" if span else ""
