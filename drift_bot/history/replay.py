"""How many real calls head would reject."""

from collections.abc import Callable, Sequence
from pathlib import Path

from drift_bot.block.model import Block
from drift_bot.core.config.cost import History
from drift_bot.core.progress import Progress
from drift_bot.history.classify import CallOutcome, Classifier
from drift_bot.history.model import Replay
from drift_bot.history.store import count_calls, tallies

_REASONS = 10
_NOTED = 5


def replay(
    paths: Sequence[Path], base: Block, head: Block, settings: History, progress: Progress
) -> Replay:
    classifier = Classifier(base, head, settings)
    counts = count_calls(paths, classifier, settings, progress)
    outcomes = counts.outcomes
    for bad in counts.bad[:_NOTED]:
        progress.note(f"{bad.file}:{bad.line}: this record {bad.problem}.")
    if not any(outcome.tool in classifier.tools for outcome in outcomes):
        progress.note("The transcripts hold no call to any of these tools, in a known form.")

    def count(test: Callable[[CallOutcome], object]) -> int:
        return sum(calls for outcome, calls in outcomes.items() if test(outcome))

    newly_rejected = {outcome: n for outcome, n in outcomes.items() if outcome.newly_rejected}
    return Replay(
        calls=outcomes.total(),
        rejected=sum(newly_rejected.values()),
        legacy=count(lambda outcome: outcome.kind == "legacy"),
        hybrid=count(lambda outcome: outcome.kind == "hybrid"),
        already_rejected=count(lambda o: o.rejection and not (o.newly_rejected or o.undecided)),
        unchecked=count(lambda outcome: outcome.undecided),
        bad_records=counts.bad_count,
        rejections=tallies(newly_rejected, _REASONS),
    )
