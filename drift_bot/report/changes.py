"""Findings as a list that a person can read: worst first, repeats folded, wording as a diff."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.edits import TextEdit
from drift_bot.block.encoding import compact, pointer
from drift_bot.block.finding import Finding
from drift_bot.block.summary import Fold, fold, word_diff
from drift_bot.block.verdict import WORST_FIRST
from drift_bot.report.phrases import clipped, place
from drift_bot.report.prose import Added, Code, Line, Removed, format_line, joined, names

_WORDING = ("wording", "text-lost", "system-prompt", "mcp-instructions")
# The opening lines, the failure or the stability row say all that these do.
_SAID_ELSEWHERE = ("head-fails", "target-new", "unstable-base", "instability-cured")
# The message, the excerpt or the stability row says more than these rules' values do.
_SHOWN_ELSEWHERE = ("key-order", "unstable", "marker-moved")
# These rules' values are there only to keep their digests apart.
_EDITS_ONLY = (
    *("prefix-broken", "prefix-not-shared", "prefix-broken-base", "prefix-mended"),
    *("agent-added", "agent-gone", "server-added", "server-gone"),
)
_EXTRA_KEYS = "closed to extra keys"
_POINTER_KEY = re.compile(r'[{,]"(/(?:[^"\\]|\\.)*)":')
_CUT = re.compile(r"… [0-9a-f]{16}$")
_EXAMPLES = 3
_PLACES = 20
_EDITS = 24
_CONTEXT_CHARS = 40
_VALUE_CHARS = 120
_EDIT_CHARS = 300
_WITNESS_CHARS = 1000


@dataclass(frozen=True)
class Change:
    kind: str
    """The verdict that it alone would give, or "note"."""
    rule: str
    summary: Line
    details: Sequence[Line]
    witness: Line
    """A call that base accepts and head rejects."""


def changes(findings: Sequence[Finding], tool_count: int, most: int) -> tuple[list[Change], int]:
    """The first `most` changes, and how many there are."""
    listed = (_foldable(finding) for finding in findings if finding.rule not in _SAID_ELSEWHERE)
    folds = sorted(fold(listed, tool_count), key=_rank)
    return [_change(each, tool_count) for each in folds[:most]], len(folds)


def _rank(each: Fold) -> tuple[int, int]:
    """Worst first, and among equals wording leads, since it steers the model.

    Closing to extra keys seldom breaks a real call, so it yields to lost text as well.
    """
    if all(finding.extra_keys_only for finding in each.findings):
        return WORST_FIRST.index("breaking"), 4
    if each.rule == "text-lost":
        return WORST_FIRST.index("breaking"), 3
    return WORST_FIRST.index(each.verdict), 1 if each.rule == "wording" else 2


def _place_in_tool(finding: Finding) -> str:
    return finding.parameter or place(finding.pointer or "")


def _foldable(finding: Finding) -> Finding:
    """One change to many parameters becomes one line, unless each has a witness to show."""
    if finding.extra_keys_only:
        return replace(finding, message=_EXTRA_KEYS, parameter=None, old=None, new=None)
    if finding.witness is not None or finding.parameter is None:
        return finding
    at = pointer("input_schema", "properties", finding.parameter)
    return replace(finding, message=finding.statement, parameter=None, pointer=at)


def _change(each: Fold, tool_count: int) -> Change:
    findings = each.findings
    everywhere = len(each.tools) == tool_count > 2
    subject = format_line("{}", each.subject) if everywhere else names(each.tools, 3)
    message = each.message or each.rule
    if len(findings) == 1:
        subject, message = _where(findings[0]), findings[0].statement or each.rule
    elif parameter := findings[0].parameter:
        subject, message = format_line("{} at {}", subject, Code(parameter)), findings[0].statement
    count = f"({len(findings):,} places)" if len(findings) > max(1, len(each.tools)) else None
    undecided = "(undecided)" if any(finding.undecided for finding in findings) else None
    proven = next((finding for finding in findings if finding.witness is not None), None)
    return Change(
        kind="note" if each.verdict == "clean" else each.verdict,
        rule=clipped(each.rule, 40),
        summary=joined([joined([subject, message], ": "), count, undecided]),
        details=_details(each),
        witness=_call(proven) if proven else Line(),
    )


def _where(finding: Finding) -> Line:
    parts = finding.tool, _place_in_tool(finding)
    return joined([Code(clipped(part, _VALUE_CHARS)) for part in parts if part], " at ")


def _details(each: Fold) -> list[Line]:
    findings = each.findings
    if each.rule in _SHOWN_ELSEWHERE:
        return []
    if len(findings) == 1:
        return _descriptions(findings[0])
    places = {(finding.tool, _place_in_tool(finding)) for finding in findings}
    if each.verdict not in ("cosmetic", "clean") and len({where for _, where in places}) > 1:
        return [names((".".join(filter(None, p)) for p in sorted(places, key=str)), _PLACES)]
    examples = findings[: _EXAMPLES if each.rule in _WORDING else 1]
    return [
        joined([_where(finding), line], ": ")
        for finding in examples
        for line in _descriptions(finding)[:1]
    ]


def _descriptions(finding: Finding) -> list[Line]:
    if finding.edits:
        return [_edit(edit) for edit in finding.edits[:_EXAMPLES]]
    if finding.rule in _EDITS_ONLY:
        return []
    line = _reworded(finding) if finding.rule in _WORDING else _values(finding)
    return [line] if line else []


def _edit(edit: TextEdit) -> Line:
    before, old, new, after = (
        re.sub(r"\s+", " ", text) for text in (edit.before, edit.old, edit.new, edit.after)
    )
    cut = "…" if edit.offset > len(edit.before) else ""
    removed, added = Removed(clipped(old, _EDIT_CHARS)), Added(clipped(new, _EDIT_CHARS))
    return Line((cut, before[-_VALUE_CHARS:], removed, added, clipped(after, _CONTEXT_CHARS)))


def _values(finding: Finding) -> Line:
    texts = finding.old or "", finding.new or ""
    # What a generator changes at every node is one finding, with its values keyed by pointer.
    pointers = dict.fromkeys(key for text in texts for key in _POINTER_KEY.findall(text))
    if finding.pointer in pointers:
        others = [place(key) for key in pointers if key != finding.pointer]
        return format_line("also at {}", names(others)) if others else Line()
    # Two long values are shown from where they part.
    shared = common_prefix_length(*texts)
    start = shared - _CONTEXT_CHARS if shared > _VALUE_CHARS - _CONTEXT_CHARS else 0
    old, new = (Code(clipped("…" * bool(start) + text[start:], _VALUE_CHARS)) for text in texts)
    if old and new:
        return format_line("{} → {}", old, new) if old != new else Line()
    if old:
        return format_line("was {}", old)
    return format_line("now {}", new) if new else Line()


def _reworded(finding: Finding) -> Line:
    old, new = _string(finding.old), _string(finding.new)
    if old == new and _CUT.search(finding.new or ""):
        return format_line("The text is long, and the edit is past the part that a report keeps.")
    edits = word_diff(old, new)
    if all(kind == "same" or text.isspace() for kind, text in edits):
        return Line()
    parts: list[str] = []
    for index, (kind, text) in enumerate(edits[:_EDITS]):
        text = re.sub(r"\s+", " ", text)
        if kind == "same":
            parts.append(_context(text, first=index == 0, last=index == len(edits) - 1))
        else:
            parts.append((Removed if kind == "removed" else Added)(clipped(text, _EDIT_CHARS)))
    return Line((*parts, "…" if len(edits) > _EDITS else ""))


def _string(shown: str | None) -> str:
    """The text in a finding's value, which is JSON unless it was too long and has been cut."""
    shown = _CUT.sub("…", shown or "")
    if not shown.startswith('"'):
        return shown
    try:
        return str(json.loads(shown))
    except ValueError:
        return shown[1:].replace("\\n", "\n")


def _context(text: str, *, first: bool, last: bool) -> str:
    if len(text) <= 2 * _CONTEXT_CHARS:
        return text
    before = "" if first else text[:_CONTEXT_CHARS].rsplit(" ", 1)[0] + " "
    after = "" if last else " " + text[-_CONTEXT_CHARS:].split(" ", 1)[-1]
    return f"{before}…{after}"


def _call(finding: Finding) -> Line:
    call = f"{finding.tool or ''}({compact(finding.witness).decode()})"
    return Line((Code(clipped(call, _WITNESS_CHARS)),))
