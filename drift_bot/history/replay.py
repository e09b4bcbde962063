"""How many real calls head would reject."""

from collections.abc import Callable, Sequence
from pathlib import Path

from drift_bot.block.model import Block
from drift_bot.core.config.cost import History
from drift_bot.core.progress import Progress
from drift_bot.history.intake import take_in, tallies
from drift_bot.history.judge import Judge, Outcome
from drift_bot.history.model import Replay

_REASONS = 10
_NOTED = 5


def replay(
    paths: Sequence[Path], base: Block, head: Block, settings: History, progress: Progress
) -> Replay:
    judge = Judge(base, head, settings)
    with take_in(paths, judge, settings, progress) as intake:
        outcomes = intake.ledger.outcomes()
    for bad in intake.bad[:_NOTED]:
        progress.note(f"{bad.file}:{bad.line}: skipped a record that {bad.problem}.")
    if not any(outcome.tool in judge.tools for outcome in outcomes):
        progress.note("The transcripts hold no call to any of these tools, in a known form.")

    def count(test: Callable[[Outcome], object]) -> int:
        return sum(calls for outcome, calls in outcomes.items() if test(outcome))

    return Replay(
        calls=outcomes.total(),
        rejected=count(lambda outcome: outcome.newly),
        legacy=count(lambda outcome: outcome.kind == "legacy"),
        hybrid=count(lambda outcome: outcome.kind == "hybrid"),
        already_rejected=count(lambda o: o.rejection and not o.newly and not o.undecided),
        unchecked=count(lambda outcome: outcome.undecided),
        bad_records=intake.bad_count,
        rejections=tallies({o: calls for o, calls in outcomes.items() if o.newly}, _REASONS),
    )
