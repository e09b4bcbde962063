"""What a report compared, and what it leaves out. Both are shown whatever the verdict."""

from collections.abc import Iterator, Sequence

from drift_bot.report.model import TargetReport
from drift_bot.report.phrases import counted
from drift_bot.report.prose import Line, format_line, names
from drift_bot.report.subject import sees_requests


def compared(targets: Sequence[TargetReport]) -> str:
    """Such as "Compared: 2 agents, 14 tools, 5 requests, 2 processes a side."."""
    pairs = [(target.base, target.head) for target in targets if target.base and target.head]
    if not pairs:
        return "Nothing was compared."
    agents = [target for target in targets if target.base and target.head and sees_requests(target)]
    requests = sum(target.coverage.requests for target in agents if target.coverage)
    counts = [counted(sum(len(head.offset_map) for _, head in pairs), "tool")]
    if agents:
        counts = [counted(len(agents), "agent"), *counts, counted(requests, "request")]
    # Saved files, which `diff` compares, have no runtime.
    if samples := [(base.samples, head.samples) for base, head in pairs if head.runtime]:
        counts.append(_processes(*map(min, zip(*samples, strict=True))))
    sentence = f"Compared: {', '.join(counts)}."
    if len(agents) == len(pairs):
        return sentence
    if agents:
        return f"{sentence} Of {counted(len(pairs) - len(agents), 'target')}, no request was seen."
    return f"{sentence} The rest of a request was not seen."


def _processes(base: int, head: int) -> str:
    on_base = counted(base, "process", "processes")
    return f"{on_base} a side" if base == head else f"{on_base} on base and {head:,} on head"


def caveats(target: TargetReport) -> list[Line]:
    gaps = target.coverage.not_compared if target.coverage else ()
    return [*_caveats(target), *(format_line("{}", note) for note in (*gaps, *target.notes))]


def _caveats(target: TargetReport) -> Iterator[Line]:
    if target.not_measured:
        changed = names(target.not_measured, 6)
        yield format_line("Not measured: {} changed too, outside what is installed.", changed)
    sides = {"Base": target.base, "Head": target.head}
    if unlocked := [name for name, side in sides.items() if side and not side.locked]:
        which = "Both sides are" if len(unlocked) > 1 else f"{unlocked[0]} is"
        yield format_line(
            "{} unlocked: a deploy may install other versions than this run did.", which
        )
    if blame := target.blame:
        if blame.note:
            yield format_line("{}", blame.note)
        elif blame.culprits and not blame.confirmed:
            yield format_line("Holding the culprits back was not seen to restore base's bytes.")
