"""What a report compared, and what it leaves out. Both are shown whatever the verdict."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from drift_bot.report.groups import sees_requests
from drift_bot.report.model import TargetReport
from drift_bot.report.phrases import Code, Line, counted, format_line, joined, names, with_code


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
    if ran := [(base, head) for base, head in pairs if head.runtime]:
        on_base = min(base.samples for base, _ in ran)
        on_head = min(head.samples for _, head in ran)
        sides = "a side" if on_base == on_head else f"on base and {on_head:,} on head"
        counts.append(f"{counted(on_base, 'process', 'processes')} {sides}")
    sentence = f"Compared: {', '.join(counts)}."
    if len(agents) == len(pairs):
        return sentence
    if agents:
        return f"{sentence} Of {counted(len(pairs) - len(agents), 'target')}, no request was seen."
    return f"{sentence} The rest of a request was not seen."


class Runs(Protocol):
    @property
    def contained(self) -> bool | None: ...
    @property
    def refused(self) -> tuple[str, ...]: ...


def containment(measured: Iterable[Runs | None]) -> Line:
    """A program may swallow a refusal and lose its tools, so a pass lists the refusals too."""
    contained: set[bool] = set()
    refused: set[str] = set()
    for runs in filter(None, measured):
        refused.update(runs.refused)
        if runs.contained is not None:
            contained.add(runs.contained)
    said = ""
    if contained:
        said = "The runs were contained."
    if False in contained:
        said = "Some runs were" if True in contained else "The runs were"
        said += " not contained, so they could reach this machine's files and network."
    hosts = names(sorted(refused), 12)
    if not hosts:
        return joined([said])
    remedy = format_line("If the program needs one, name it in {}.", Code("network"))
    return joined([said, format_line("Refused: {}.", hosts), remedy])


def caveats(target: TargetReport) -> list[Line]:
    found = []
    if target.coverage and target.coverage.partial:
        setting = Code("partial")
        found.append(format_line("Both sides ended early, which {} allows.", setting))
    if target.not_measured:
        changed = names(target.not_measured, 6)
        found.append(
            format_line("Not measured: {} changed too, outside what is installed.", changed)
        )
    sides = {"Base": target.base, "Head": target.head}
    if unlocked := [name for name, side in sides.items() if side and not side.locked]:
        which = "Both sides are" if len(unlocked) > 1 else f"{unlocked[0]} is"
        risk = "a deploy may install other versions than this run did"
        found.append(format_line("{} unlocked: {}.", which, risk))
    blame = target.blame
    if blame and blame.note:
        found.append(with_code(blame.note))
    elif blame and blame.culprits and not blame.confirmed:
        found.append(format_line("Holding the culprits back was not seen to restore base's bytes."))
    if blame and blame.field_culprits:
        said = "The change to MCP fields that the model is not sent comes from {}."
        found.append(format_line(said, names(blame.field_culprits)))
    gaps = target.coverage.not_compared if target.coverage else ()
    return found + [with_code(note) for note in (*gaps, *target.notes)]
