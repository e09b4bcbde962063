"""The report on two saved tool lists or request bodies."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from drift_bot import __version__
from drift_bot.core.config.model import Config, Target
from drift_bot.core.files import read_block
from drift_bot.core.progress import Progress
from drift_bot.history.survey import replay
from drift_bot.measure.entries import Difference, target_report
from drift_bot.report.model import Commits, Report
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
    # As with a target's own `model`, it outranks the one in a saved request.
    priced = msgspec.convert({"command": "diff", "model": model}, Target)
    replayed = replay(transcripts, base, head, config.history, progress) if transcripts else None
    found = Difference.of_blocks(base, head, config, model)
    target = target_report("tools", priced, config, found, cause="dependencies", replay=replayed)
    report = Report(
        format=1, verdict=found.verdict, commits=Commits(), targets=(target,), version=__version__
    )
    return decide(report, config)
