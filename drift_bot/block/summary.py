"""The order in which findings are stored."""

from collections.abc import Iterable

from drift_bot.block.finding import Finding
from drift_bot.block.verdict import WORST_FIRST


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: WORST_FIRST.index(finding.verdict)))
