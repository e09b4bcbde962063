"""A fleet report as terminal text, Markdown, JSON or one web page."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from drift_bot.block.model import Span
from drift_bot.core.config.model import Config
from drift_bot.impact.model import about_usd
from drift_bot.report.codec import dump_report
from drift_bot.report.coverage import Runs, containment
from drift_bot.report.model import Report, Side, TargetReport
from drift_bot.report.phrases import counted
from drift_bot.report.templating import render_template
from drift_bot.report.view_model import Detail, Section, build_view
from drift_bot.report.views import COMMENT_BYTES, tidy
from drift_bot.scan.fleet import UNKNOWN, VERDICTS
from drift_bot.scan.model import FleetReport, ForecastCost, RepositoryReport

_MOST_SEGMENTS = 500
_KINDS = {
    "failure": "Today",
    "unstable": "Unstable",
    "pin": "Pin file",
    "drift": "Since the last scan",
    "forecast": "Forecast",
}


@dataclass(frozen=True)
class _Extent:
    rows: int
    detailed: int
    """How many repositories are shown in full."""
    detail: Detail


_FULLEST_FIRST = (
    _Extent(1000, 100, Detail(sections=10, changes=30, rows=60, output=1500)),
    _Extent(500, 20, Detail(sections=4, changes=10, rows=20, output=500)),
    _Extent(150, 5, Detail(sections=2, changes=5, rows=10, output=200)),
    _Extent(100, 1, Detail(sections=1, changes=3, rows=0, output=0)),
    _Extent(25, 0, Detail(sections=0, changes=0, rows=0, output=0)),
    _Extent(0, 0, Detail(sections=0, changes=0, rows=0, output=0)),
)
_EVERYTHING = _Extent(10_000, 10_000, Detail(sections=60, changes=50, rows=100, output=3000))


def show(fleet: FleetReport, output_format: str) -> str:
    if output_format == "json":
        return dump_report(fleet)
    if output_format == "markdown":
        return markdown(fleet)
    return render_template("fleet.txt.j2", **_context(fleet, _EVERYTHING))


def markdown(fleet: FleetReport, limit: int = COMMENT_BYTES) -> str:
    for extent in _FULLEST_FIRST:
        text = tidy(render_template("fleet.md.j2", **_context(fleet, extent)))
        if len(text.encode()) <= limit:
            break
    return text


def html(fleet: FleetReport) -> str:
    return render_template("fleet.html.j2", strip=_strip, **_context(fleet, _EVERYTHING))


def _context(fleet: FleetReport, extent: _Extent) -> dict[str, Any]:
    def sections(report: Report | None) -> list[Section]:
        if report is None:
            return []
        shown = build_view(report, Config(), extent.detail, gated=False).sections.shown
        return [
            section for section in shown if section.target.verdict != "clean" or section.caveats
        ]

    counts = Counter(repository.verdict for repository in fleet.repositories)
    return {
        "fleet": fleet,
        "headline": _headline(fleet),
        "counts": [(verdict, counts[verdict]) for verdict in VERDICTS if counts[verdict]],
        "troubled": [repository for repository in fleet.repositories if repository.problems],
        "clean": [repository for repository in fleet.repositories if not repository.problems],
        "first_scans": sum(repository.first_scan for repository in fleet.repositories),
        "extent": extent,
        "kinds": _KINDS,
        "sections": sections,
        "cost": _cost,
        "outputs": _outputs,
        "compared": _compared,
        "containment": _containment,
    }


def _containment(repository: RepositoryReport) -> str:
    runs: list[Runs | None] = list(repository.targets)
    for report in filter(None, (repository.drift, repository.forecast)):
        runs += [target.coverage for target in report.targets]
    return str(containment(runs))


def _compared(repository: RepositoryReport) -> str:
    """What a verdict of `clean` rests on."""
    tools = sum(len(target.side.offset_map) for target in repository.targets if target.side)
    requests = sum(target.requests for target in repository.targets)
    what = counted(tools, "tool")
    if requests:
        what += f" and {counted(requests, 'request')}"
    others = []
    if not repository.first_scan:
        others.append("the last scan")
    if repository.forecast:
        others.append("the newest dependencies")
    return f"{what}, compared with {' and '.join(others) or 'nothing yet'}"


def _outputs(repository: RepositoryReport) -> list[str]:
    """What was printed by whatever failed today."""
    outputs = [target.failure.output for target in repository.targets if target.failure]
    return list(filter(None, [repository.output, *outputs]))


def _headline(fleet: FleetReport) -> str:
    rows = fleet.repositories
    failing = [row for row in rows if not row.passes]
    troubled = sum(map(_needs_attention, failing))
    unknown = len(failing) - troubled
    if len(rows) == 1:
        if unknown:
            return "The agent could not be measured"
        return f"The agent needs {'attention' if troubled else 'no action'}"
    everything = counted(len(rows), "repository", "repositories")
    if not troubled and not unknown:
        return f"None of {everything} needs attention"
    attention = f"{troubled:,} of {everything} {'needs' if troubled == 1 else 'need'} attention"
    return attention + (f", and {unknown:,} could not be measured" if unknown else "")


def _needs_attention(repository: RepositoryReport) -> bool:
    return any(not one.passes and one.verdict not in UNKNOWN for one in repository.problems)


def _cost(cost: ForecastCost) -> str:
    """Such as "~$12 once, ~$40 a month"."""
    parts, left_out = [], cost.unpriced
    if cost.one_off_usd is not None:
        parts.append(f"{about_usd(cost.one_off_usd)} once")
        left_out += cost.without_traffic
    elif cost.per_miss_usd is not None:
        parts.append(f"{about_usd(cost.per_miss_usd)} a miss")
    if monthly := cost.monthly_growth_usd:
        parts.append(f"{'saves ' if monthly < 0 else ''}{about_usd(abs(monthly))} a month")
    if cost.monthly_loss_usd:
        parts.append(f"up to {about_usd(cost.monthly_loss_usd)} a month in cache misses")
    if left_out and parts:
        parts.append(f"{counted(left_out, 'target')} not priced")
    return ", ".join(parts)


@dataclass(frozen=True)
class StripSegment:
    span: Span
    left: float
    width: float
    """Both in percent of the block."""
    changed: bool


@dataclass(frozen=True)
class Strip:
    """An offset map to draw: a segment for each tool, and a mark at the first difference."""

    bytes: int
    tools: int
    segments: list[StripSegment]
    mark: float | None


def _strip(side: Side, compared: TargetReport | None = None) -> Strip:
    """`side` is `compared`'s head, where there was a comparison."""

    def percent(offset: int) -> float:
        if side.bytes <= 0:
            return 0
        return round(100 * (min(max(offset, 0), side.bytes) / side.bytes), 3)

    base = compared.base if compared else None
    known = {span.sha256 for span in (base or side).offset_map}
    segments = [
        StripSegment(
            span, percent(span.start), percent(span.end - span.start), span.sha256 not in known
        )
        for span in side.offset_map
    ]
    segments.sort(key=lambda segment: not segment.changed)
    divergence = compared.divergence if compared else None
    mark = percent(divergence.offset) if divergence else None
    return Strip(side.bytes, len(segments), segments[:_MOST_SEGMENTS], mark)
