"""What a report compared, and what it leaves out. Both are shown whatever the verdict."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from drift_bot.report.model import Blame, Coverage, TargetReport
from drift_bot.report.phrases import Line, counted, fill, if_any, joined, names, with_code


def compared(targets: Sequence[TargetReport]) -> str:
    """Count what was compared: "Compared: 2 agents, 14 tools, 5 requests, 2 processes a side."."""
    pairs = [(target.base, target.head) for target in targets if target.base and target.head]
    if not pairs:
        return "Nothing was compared."
    agents = [target for target in targets if target.base and target.head and target.sees_requests]
    counts = [counted(sum(len(head.offset_map) for _, head in pairs), "tool")]
    if agents:
        requests = sum(target.coverage.requests for target in agents if target.coverage)
        counts = [counted(len(agents), "agent"), *counts, counted(requests, "request")]
    # Saved files, which `diff` compares, have no runtime.
    if ran := [(base.samples, head.samples) for base, head in pairs if head.runtime]:
        on_base, on_head = map(min, zip(*ran, strict=True))
        sides = "a side" if on_base == on_head else f"on base and {on_head:,} on head"
        counts.append(f"{counted(on_base, 'process', 'processes')} {sides}")
    sentence = f"Compared: {', '.join(counts)}."
    if len(agents) == len(pairs):
        return sentence
    if agents:
        return f"{sentence} Of {counted(len(pairs) - len(agents), 'target')}, no request was seen."
    return f"{sentence} The rest of a request was not seen."


class Runs(Protocol):
    """Anything that says how a program's runs were contained."""

    @property
    def contained(self) -> bool | None: ...
    @property
    def refused(self) -> tuple[str, ...]: ...


def containment(measured: Iterable[Runs | None]) -> Line:
    """Say whether the runs were contained, and which hosts they could not reach."""
    contained = set()
    refused: set[str] = set()
    for runs in filter(None, measured):
        contained.add(runs.contained)
        refused.update(runs.refused)
    said = ""
    if False in contained:
        said = "Some runs were" if True in contained else "The runs were"
        said += " not contained, so they could reach this machine's files and network."
    elif True in contained:
        said = "The runs were contained."
    # A program may swallow a refusal and lose its tools, so a pass lists the refusals too.
    hosts = names(sorted(refused), 12)
    remedy = if_any("Refused: {}. If the program needs one, name it in `network`.", hosts)
    return joined([said, remedy])


def caveats(target: TargetReport) -> list[Line]:
    """List what a reader might assume was checked, and was not."""
    coverage = target.coverage or Coverage(sees="tools")
    blame = target.blame or Blame()
    notes = []
    if coverage.partial:
        notes.append(fill("Both sides ended early, which `partial` allows."))
    if changed := names(target.not_measured, 6):
        notes.append(fill("Not measured: {} changed too, outside what is installed.", changed))
    sides = {"Base": target.base, "Head": target.head}
    if unlocked := [name for name, side in sides.items() if side and not side.locked]:
        who = "Both sides are" if len(unlocked) > 1 else f"{unlocked[0]} is"
        risk = "a deploy may install other versions than this run did"
        notes.append(fill("{} unlocked: {}.", who, risk))
    if blame.note:
        notes.append(with_code(blame.note))
    elif blame.culprits and not blame.confirmed:
        notes.append(fill("Holding the culprits back was not seen to restore base's bytes."))
    if by := names(blame.field_culprits):
        notes.append(fill("The change to MCP fields that the model is not sent comes from {}.", by))
    return notes + [with_code(note) for note in (*coverage.not_compared, *target.notes)]
