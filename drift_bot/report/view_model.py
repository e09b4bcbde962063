"""What the views say about a report, before it is set as Markdown or as text.

These records are the variables of the comment template, so their fields are public.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from drift_bot.block.verdict import WORST_FIRST
from drift_bot.core.config.model import Config
from drift_bot.core.text import printable
from drift_bot.report import coverage, explanation, facts, subject
from drift_bot.report.advice import Advice, Step, UpdateBot, advise
from drift_bot.report.changes import Change, changes
from drift_bot.report.headline import headline
from drift_bot.report.model import Failure, PackageChange, Report, TargetReport
from drift_bot.report.phrases import clipped, counted
from drift_bot.report.prose import Code, Line, format_line, joined, names

T = TypeVar("T")

_EXCERPT_CHARS = 104  # what fits across a comment
_REUSE_ROWS = 6


@dataclass(frozen=True)
class Detail:
    """How much to say: the most items of each kind, and the most characters of quoted output."""

    sections: int
    changes: int
    rows: int
    output: int


@dataclass(frozen=True)
class Some(Generic[T]):
    shown: Sequence[T]
    total: int

    @property
    def more(self) -> int:
        return self.total - len(self.shown)

    def __bool__(self) -> bool:
        return bool(self.shown)


def some(items: Sequence[T], most: int) -> Some[T]:
    return Some(items[:most], len(items))


@dataclass(frozen=True)
class MapRow:
    name: str
    base: str
    head: str
    state: str


@dataclass(frozen=True)
class ReuseRow:
    request: int
    shares: list[str]
    first_break: Line


@dataclass(frozen=True)
class ReuseTable:
    headings: list[str]
    """Of each row's `shares`."""
    rows: list[ReuseRow]


@dataclass(frozen=True)
class FailureRow:
    side: str
    stage: str
    message: str
    output: str


@dataclass(frozen=True)
class Section:
    target: TargetReport
    name: str
    headline: str
    why: Line
    action: Line
    hold: str | None
    """What to paste, where `action` ends in a colon."""
    then: Line
    otherwise: Step | None
    reuse: ReuseTable | None
    thinking: Line
    remedies: Sequence[Line]
    failures: Sequence[FailureRow]
    changes: Some[Change]
    source_changes: Some[Change]
    """In a mixed change, the findings that the gate does not judge."""
    excerpt: str | None
    facts: Sequence[facts.Fact]
    caveats: Some[Line]
    offset_map: Some[MapRow]
    packages: Some[PackageChange]
    arithmetic: Sequence[Line]


@dataclass(frozen=True)
class ReportView:
    headline: str
    passes: bool
    gated: bool
    overview: Some[TargetReport]
    """The targets with something to say, worst first; empty when there is only one target."""
    sections: Some[Section]
    quiet: Line
    """Names the targets that are clean or were skipped."""
    compared: str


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
    several = len(report.targets) > 1
    ranked = sorted(report.targets, key=_rank)
    noteworthy = [target for target in ranked if not several or _noteworthy(target)]
    quiet = [target for target in ranked if several and not _noteworthy(target)]
    sections = []
    advised: set[str] = set()
    for target in noteworthy[: detail.sections]:
        advice = advise(target, config, gated=gated, update_bot=update_bot)
        # The agents of one target share an install, and so one way to hold it back.
        if target.configured_name in advised and not target.passes:
            advice = Advice(Step())
        if advice.first.paste or advice.otherwise:
            advised.add(target.configured_name)
        sections.append(_section(target, advice, detail, gated))
    return ReportView(
        headline=_headline(ranked, gated),
        passes=bool(ranked) and all(target.passes for target in ranked),
        gated=gated,
        overview=some(noteworthy if len(noteworthy) > 1 else [], detail.rows),
        sections=Some(sections, len(noteworthy)),
        quiet=_quiet(quiet),
        compared=coverage.compared(report.targets),
    )


def _rank(target: TargetReport) -> tuple[bool, int, bool, bool]:
    """The first gives the headline. Among clean targets, that is the one that claims least."""
    verdict = subject.leading_verdict(target)
    claims_more = verdict == "clean" and subject.sees_requests(target)
    return target.passes, WORST_FIRST.index(verdict), target.skipped, claims_more


def _noteworthy(target: TargetReport) -> bool:
    remarks = target.findings or coverage.caveats(target) or facts.facts(target)
    return subject.leading_verdict(target) != "clean" or bool(remarks)


def _headline(ranked: Sequence[TargetReport], gated: bool) -> str:
    if not ranked:
        return "Nothing was measured: the report has no targets"
    first = headline(ranked[0], gated=gated)
    verdict = subject.leading_verdict(ranked[0])
    if len(ranked) == 1 or verdict == "clean":
        return first
    alike = sum(subject.leading_verdict(target) == verdict for target in ranked)
    one_program = len({target.configured_name for target in ranked}) == 1
    noun = "agent" if one_program and any(map(subject.sees_requests, ranked)) else "target"
    return f"{first} ({alike:,} of {counted(len(ranked), noun)})"


def _quiet(targets: Sequence[TargetReport]) -> Line:
    same = names((target.name for target in targets if not target.skipped), 8)
    skipped = names((target.name for target in targets if target.skipped), 8)
    return joined(
        [
            same and format_line("Unchanged: {}.", same),
            skipped and format_line("Skipped, as no input changed: {}.", skipped),
        ]
    )


def _section(target: TargetReport, advice: Advice, detail: Detail, gated: bool) -> Section:
    findings = subject.reported_findings(target)
    digests = {finding.digest for finding in findings}
    others = [f for f in target.findings if target.dependency_effect and f.digest not in digests]
    tools = len(target.head.offset_map) if target.head else 0
    thinking = target.impact.thinking if target.impact else None
    return Section(
        target=target,
        name=clipped(target.name, 100),
        headline=headline(target, gated=gated),
        why=joined([explanation.why(target), explanation.consequence(target)]),
        action=advice.first.says,
        hold=_bounded(advice.first).paste,
        then=advice.then,
        otherwise=advice.otherwise and _bounded(advice.otherwise),
        reuse=_reuse(target, min(detail.rows, _REUSE_ROWS)),
        thinking=format_line("{}", thinking.message if thinking else ""),
        remedies=_lines(thinking.remedies[:5] if thinking else ()),
        failures=_failures(target, detail.output),
        changes=Some(*changes(findings, tools, detail.changes)),
        source_changes=Some(*changes(others, tools, detail.changes // 2)),
        excerpt=_excerpt(target),
        facts=facts.facts(target),
        caveats=some(coverage.caveats(target), max(3, detail.changes // 4)),
        offset_map=_offset_map(target, detail.rows),
        packages=some(
            sorted(target.packages, key=lambda p: p.name not in target.culprits), detail.rows
        ),
        arithmetic=_lines(target.impact.arithmetic[: detail.rows] if target.impact else ()),
    )


def _lines(texts: Sequence[str]) -> list[Line]:
    return [format_line("{}", text) for text in texts]


def _bounded(step: Step) -> Step:
    return Step(step.says, step.paste and clipped(step.paste, 4000))


def _reuse(target: TargetReport, most: int) -> ReuseTable | None:
    """Only where the update costs the cache something from turn to turn."""
    impact = target.impact
    if subject.leading_verdict(target) != "unstable" or not (impact and most):
        return None
    columns: list[tuple[str, Sequence[tuple[float | None, float | None]]]] = []
    if not impact.reuse_if_marked:
        reads = [(row.base, row.head) for row in impact.reuse]
        columns.append(("Base reads from cache", reads))
    if any(row.first_break and row.head_history is not None for row in impact.reuse):
        # Our turns are a few tokens each, so the share of a whole request hides their loss.
        histories = [(row.base_history, row.head_history) for row in impact.reuse]
        columns.append(("History that base keeps", histories))
    if not any(_falls(*pair) for _, pairs in columns for pair in pairs):
        return None
    rows = [
        ReuseRow(
            request=row.request,
            shares=[_percent(share) for _, pairs in columns for share in pairs[index]],
            first_break=joined([row.first_break and Code(row.first_break), row.change], ", "),
        )
        for index, row in enumerate(impact.reuse[:most])
    ]
    return ReuseTable([each for heading, _ in columns for each in (heading, "Head")], rows)


def _falls(base: float | None, head: float | None) -> bool:
    return base is not None and head is not None and round(head, 2) < round(base, 2)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _failures(target: TargetReport, most: int) -> list[FailureRow]:
    if subject.fails_alike(target):
        return [_failure("Both sides", target.failures[-1], most)]
    return [_failure(failure.side.title(), failure, most) for failure in target.failures[:2]]


def _failure(side: str, failure: Failure, most: int) -> FailureRow:
    """The end of the output is kept, since that is where programs say what went wrong."""
    lines = failure.output[-most:].strip().splitlines()[-(most // 100) :] if most else []
    output = "\n".join(lines)
    cut = "…\n" if output and output != failure.output.strip() else ""
    return FailureRow(side, failure.stage, clipped(failure.message, 600), cut + output)


def _excerpt(target: TargetReport) -> str | None:
    place = subject.reported_divergence(target)
    if not place or not (place.base_excerpt or place.head_excerpt):
        return None
    old, new = (
        printable(clipped(text, _EXCERPT_CHARS)).replace("\n", "\\n")
        for text in (place.base_excerpt, place.head_excerpt)
    )
    return f"- {old}\n+ {new}"


def _offset_map(target: TargetReport, most: int) -> Some[MapRow]:
    """In the block's order. When rows must go, those of unchanged tools go first."""
    if not (target.base and target.head and target.divergence):
        return Some([], 0)
    old = {span.name: span for span in target.base.offset_map}
    new = {span.name: span for span in target.head.offset_map}
    rows = []
    for name in {**new, **old}:
        before, after = old.get(name), new.get(name)
        if before and after:
            state = "changed" if before.sha256 != after.sha256 else ""
        else:
            state = "added" if after else "removed"
        base, head = (f"{s.start:,}–{s.end:,}" if s else "" for s in (before, after))
        rows.append(MapRow(clipped(name, 100), base, head, state))
    kept = sorted(sorted(range(len(rows)), key=lambda index: not rows[index].state)[:most])
    return Some([rows[index] for index in kept], len(rows))
