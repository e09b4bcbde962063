"""The report on two saved tool lists or request bodies."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from drift_bot.conversation import compare_blocks
from drift_bot.core.config.model import Config, Target
from drift_bot.core.files import read_block
from drift_bot.core.progress import Progress
from drift_bot.history.survey import replay
from drift_bot.measure.entries import Difference, side_of_block, target_report
from drift_bot.report.model import Commits, Fix, Report
from drift_bot.report.policy import build_report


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
    target = msgspec.convert({"command": "diff", "model": model}, Target)
    replayed = replay(transcripts, base, head, config.history, progress) if transcripts else None
    result = compare_blocks(base, head, config, model)
    fix: Fix | None = "mends-rule" if result.mends_rule else None
    found = Difference(result.verdict, result.findings, base, head, comparison=result, fix=fix)
    sides = side_of_block(base), side_of_block(head)
    entry = target_report("tools", target, config, found, "dependencies", sides, replay=replayed)
    return build_report(Commits(), [entry], config)
