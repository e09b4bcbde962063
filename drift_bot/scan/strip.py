"""An offset map as a strip to draw: each tool a stretch of it, and the divergence a mark."""

from dataclasses import dataclass

from drift_bot.block.model import Span
from drift_bot.report.model import Side, TargetReport

_MOST_STRETCHES = 500


@dataclass(frozen=True)
class Segment:
    span: Span
    left: float
    width: float
    """Both in percent of the block."""
    changed: bool


@dataclass(frozen=True)
class Strip:
    bytes: int
    tools: int
    stretches: list[Segment]
    mark: float | None


def strip(side: Side, compared: TargetReport | None = None) -> Strip:
    """`side` is `compared`'s head, where there was a comparison."""

    def percent(offset: int) -> float:
        return (
            round(100 * (min(max(offset, 0), side.bytes) / side.bytes), 3) if side.bytes > 0 else 0
        )

    base = compared.base if compared else None
    known = {span.sha256 for span in (base or side).offset_map}
    stretches = [
        Segment(span, percent(span.start), percent(span.end - span.start), span.sha256 not in known)
        for span in side.offset_map
    ]
    stretches.sort(key=lambda stretch: not stretch.changed)
    divergence = compared.divergence if compared else None
    mark = percent(divergence.offset) if divergence else None
    return Strip(side.bytes, len(stretches), stretches[:_MOST_STRETCHES], mark)
