"""The report on two saved tool lists or request bodies."""

from collections.abc import Sequence
from pathlib import Path

from drift_bot import __version__
from drift_bot.block.compare import compare
from drift_bot.core.config.model import Config, Target
from drift_bot.core.progress import Progress
from drift_bot.core.saved_blocks import read_block
from drift_bot.history.replay import replay
from drift_bot.impact.assess import assess
from drift_bot.measure.describe import side_of_block
from drift_bot.report.model import Commits, Report, TargetReport
from drift_bot.report.policy import decide


def diff(
    old: Path,
    new: Path,
    config: Config,
    *,
    model: str | None = None,
    transcripts: Sequence[Path] = (),
    progress: Progress,
) -> Report:
    base, head = read_block(old), read_block(new)
    found = compare(base, head)
    # As with a target's own `model`, it outranks the one in a saved request.
    priced = Target(command="diff", model=model)
    target = TargetReport(
        name="tools",
        verdict=found.verdict,
        cause=None if found.verdict == "clean" else "dependencies",
        base=side_of_block(base),
        head=side_of_block(head),
        divergence=found.divergence,
        findings=found.findings,
        fix="mends-rule" if found.mends_rule else None,
        canonical_absorbs=found.canonical_absorbs,
        impact=assess(base, head, verdict=found.verdict, config=config, target=priced),
        replay=replay(transcripts, base, head, config.history, progress) if transcripts else None,
    )
    report = Report(
        format=1, verdict=found.verdict, commits=Commits(), targets=(target,), version=__version__
    )
    return decide(report, config)
