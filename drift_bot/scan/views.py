"""A fleet report as terminal text, Markdown, JSON or one web page."""

from collections import Counter
from typing import NamedTuple

from drift_bot.block.model import Span
from drift_bot.core.config.model import Config
from drift_bot.impact.model import about_usd
from drift_bot.report.codec import dump_report
from drift_bot.report.coverage import containment
from drift_bot.report.facts import monthly
from drift_bot.report.layout import COMMENT_BYTES, FULLEST_FIRST, Detail, ReportView, Section, tidy
from drift_bot.report.model import Report, Side
from drift_bot.report.phrases import counted
from drift_bot.report.templating import render_template
from drift_bot.scan.fleet import VERDICTS, needs_attention, targets_of
from drift_bot.scan.model import FleetReport, ForecastCost, RepositoryReport

_KINDS = {
    "failure": "Today",
    "unstable": "Unstable",
    "pin": "Pin file",
    "drift": "Since the last scan",
    "forecast": "Forecast",
}


class _Extent(NamedTuple):
    rows: int
    detailed: int
    """How many repositories are shown in full."""
    detail: Detail


_EVERYTHING = _Extent(10_000, 10_000, Detail(sections=60, changes=50, rows=100, output=3000))
# The rows, and the repositories in full, that go with each of a comment's levels of detail.
_AT_EACH_LEVEL = ((1000, 100), (500, 20), (150, 5), (100, 1), (25, 0), (0, 0))


def show(fleet: FleetReport, output_format: str) -> str:
    if output_format == "json":
        return dump_report(fleet)
    if output_format == "markdown":
        return markdown(fleet)
    return _render("fleet.txt.j2", fleet, _EVERYTHING)


def markdown(fleet: FleetReport, limit: int = COMMENT_BYTES) -> str:
    """Give the fullest report that fits in `limit` bytes."""
    for (rows, detailed), detail in zip(_AT_EACH_LEVEL, FULLEST_FIRST, strict=True):
        text = tidy(_render("fleet.md.j2", fleet, _Extent(rows, detailed, detail)))
        if len(text.encode()) <= limit:
            break
    return text


def html(fleet: FleetReport) -> str:
    return _render("fleet.html.j2", fleet, _EVERYTHING)


def _render(template: str, fleet: FleetReport, extent: _Extent) -> str:
    def sections(report: Report | None) -> list[Section]:
        if report is None:
            return []
        view = ReportView(report, Config(), extent.detail, gated=False)
        return [each for each in view.sections if each.target.verdict != "clean" or each.caveats]

    counts = Counter(row.verdict for row in fleet.repositories)
    return render_template(
        template,
        fleet=fleet,
        headline=_headline(fleet),
        counts=[(verdict, counts[verdict]) for verdict in VERDICTS if counts[verdict]],
        troubled=[row for row in fleet.repositories if row.problems],
        clean=[row for row in fleet.repositories if not row.problems],
        first_scans=sum(row.first_scan for row in fleet.repositories),
        extent=extent,
        kinds=_KINDS,
        sections=sections,
        cost=_cost,
        outputs=_outputs,
        compared=_compared,
        containment=_containment,
        segments=_segments,
        percent=_percent,
    )


def _headline(fleet: FleetReport) -> str:
    rows = fleet.repositories
    troubled = sum(map(needs_attention, rows))
    unknown = sum(not row.passes for row in rows) - troubled
    if len(rows) == 1 and unknown:
        return "The agent could not be measured"
    if len(rows) == 1:
        return f"The agent needs {'attention' if troubled else 'no action'}"
    if not troubled and not unknown:
        return f"None of {len(rows):,} repositories needs attention"
    verb = "needs" if troubled == 1 else "need"
    attention = f"{troubled:,} of {len(rows):,} repositories {verb} attention"
    if unknown:
        attention += f", and {unknown:,} could not be measured"
    return attention


def _containment(row: RepositoryReport) -> str:
    compared = targets_of(row.drift) + targets_of(row.forecast)
    return str(containment([*row.targets, *(target.coverage for target in compared)]))


def _compared(row: RepositoryReport) -> str:
    """Say what a verdict of `clean` rests on."""
    what = counted(sum(len(one.side.offset_map) for one in row.targets if one.side), "tool")
    if requests := sum(target.requests for target in row.targets):
        what += f" and {counted(requests, 'request')}"
    others = [] if row.first_scan else ["the last scan"]
    if row.forecast:
        others.append("the newest dependencies")
    return f"{what}, compared with {' and '.join(others) or 'nothing yet'}"


def _outputs(row: RepositoryReport) -> list[str]:
    """Give what was printed by whatever failed today."""
    outputs = [target.failure.output for target in row.targets if target.failure]
    return list(filter(None, [row.output, *outputs]))


def _cost(cost: ForecastCost) -> str:
    """Word a cost, such as "~$12 once, ~$40 a month"."""
    parts = []
    left_out = cost.unpriced
    if cost.one_off_usd is not None:
        parts.append(f"{about_usd(cost.one_off_usd)} once")
        left_out += cost.without_traffic
    elif cost.per_miss_usd is not None:
        parts.append(f"{about_usd(cost.per_miss_usd)} a miss")
    if cost.monthly_growth_usd:
        parts.append(monthly(cost.monthly_growth_usd))
    if cost.monthly_loss_usd:
        parts.append(f"up to {monthly(cost.monthly_loss_usd)} in cache misses")
    if left_out and parts:
        parts.append(f"{counted(left_out, 'target')} not priced")
    return ", ".join(parts)


def _segments(side: Side, base: Side | None) -> list[tuple[Span, bool]]:
    """List the tools to draw, with whether each changed. Those that did are cut last."""
    known = {span.sha256 for span in (base or side).offset_map}
    segments = [(span, span.sha256 not in known) for span in side.offset_map]
    return sorted(segments, key=lambda segment: not segment[1])[:500]


def _percent(part: int, whole: int) -> float:
    """Place a byte on a drawn offset map. A forged result can hold any numbers."""
    return round(100 * (min(max(part, 0), whole) / whole), 3) if whole > 0 else 0
