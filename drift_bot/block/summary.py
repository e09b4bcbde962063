"""Findings made short enough to read: folded repeats and word diffs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.finding import Finding
from drift_bot.block.verdict import WORST_FIRST, Verdict

TextRun = tuple[Literal["same", "removed", "added"], str]

_NAMED_TOOLS = 3
_ALIGNED_TOKENS = 600
_TOKEN = re.compile(r"\s+|\w+|[^\w\s]")


@dataclass(frozen=True)
class Fold:
    """Findings that say the same thing."""

    rule: str
    verdict: Verdict
    message: str
    subject: str
    """Such as "all 27 tools" or "search, fetch"; empty for a finding about the whole block."""
    tools: tuple[str, ...]
    findings: tuple[Finding, ...]

    @property
    def text(self) -> str:
        return f"{self.subject}: {self.message}" if self.subject else self.message


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: WORST_FIRST.index(finding.verdict)))


def fold(findings: Iterable[Finding], tool_count: int) -> list[Fold]:
    groups: dict[tuple[str, Verdict, str], list[Finding]] = {}
    for finding in worst_first(findings):
        groups.setdefault((finding.rule, finding.verdict, finding.message), []).append(finding)
    folds = []
    for key, group in groups.items():
        tools = tuple(dict.fromkeys(each.tool for each in group if each.tool is not None))
        folds.append(Fold(*key, _subject(tools, tool_count), tools, tuple(group)))
    return folds


def _subject(tools: tuple[str, ...], tool_count: int) -> str:
    if len(tools) == tool_count > 1:
        return f"all {tool_count:,} tools"
    return ", ".join(tools) if len(tools) <= _NAMED_TOOLS else f"{len(tools):,} tools"


def word_diff(old: str, new: str) -> list[TextRun]:
    """Runs of text: the same and removed ones join to `old`, the same and added ones to `new`."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    start = common_prefix_length(before, after)
    end = common_prefix_length(before[start:][::-1], after[start:][::-1])
    edits: list[TextRun] = [
        ("same", "".join(before[:start])),
        *_aligned(before[start : len(before) - end], after[start : len(after) - end]),
        ("same", "".join(before[len(before) - end :])),
    ]
    runs = groupby((edit for edit in edits if edit[1]), key=lambda edit: edit[0])
    return [(kind, "".join(text for _, text in run)) for kind, run in runs]


def _aligned(old: list[str], new: list[str]) -> Iterable[TextRun]:
    # Alignment is cubic at worst, so long texts are aligned by lines, and longer ones not at all.
    if max(len(old), len(new)) > _ALIGNED_TOKENS:
        old, new = ("".join(side).splitlines(keepends=True) for side in (old, new))
    if max(len(old), len(new)) > _ALIGNED_TOKENS:
        old, new = ["".join(old)], ["".join(new)]
    matcher = SequenceMatcher(lambda token: token == " ", old, new)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            yield "same", "".join(old[old_start:old_end])
        else:
            yield "removed", "".join(old[old_start:old_end])
            yield "added", "".join(new[new_start:new_end])
