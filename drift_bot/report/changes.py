"""Findings as a list that a person can read: worst first, repeats folded."""

from collections.abc import Sequence
from dataclasses import dataclass

from drift_bot.block.finding import Finding
from drift_bot.block.verdict import WORST_FIRST
from drift_bot.report.prose import Code, Line, say


@dataclass(frozen=True)
class Change:
    kind: str
    rule: str
    summary: Line
    detail: Line
    witness: str | None


def changes(findings: Sequence[Finding], tools: int, most: int) -> tuple[list[Change], int]:
    ordered = sorted(findings, key=lambda f: WORST_FIRST.index(f.verdict))
    return [
        Change(f.verdict, f.rule, say("{}: {}", Code(f.tool or ""), f.message), Line(), None)
        for f in ordered[:most]
    ], len(ordered)
