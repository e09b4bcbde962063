"""What a change of the block means."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import compact, pointer
from drift_bot.block.finding import Finding, shown
from drift_bot.block.model import Block, Tool
from drift_bot.block.offsets import Divergence, divergence
from drift_bot.block.request_changes import request_changes
from drift_bot.block.summary import worst_first
from drift_bot.block.verdict import Verdict, worst

_Key = tuple[str, int]
"""A tool's name, and how many before it have the same one."""


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    findings: tuple[Finding, ...]
    """Worst first."""
    divergence: Divergence | None = None
    mends_rule: bool = False
    """Head mends a provider rule that base broke."""
    canonical_absorbs: bool | None = None
    """Whether both blocks have one canonical form; None when their bytes are equal."""


def compare(base: Block, head: Block) -> Comparison:
    old, new = _by_key(base), _by_key(head)
    findings = [*request_changes(base, head), *_mcp_remarks(old, new)]
    if not head.tools:
        findings.append(_no_tools(base))
    elif base.data != head.data:
        findings += _block_changes(base, head, old, new)
    return Comparison(
        verdict=worst(finding.verdict for finding in findings),
        findings=worst_first(findings),
        divergence=divergence(base, head),
        mends_rule=any(finding.rule == "rule-mended" for finding in findings),
        canonical_absorbs=None if base.data == head.data else _absorbs(base, head),
    )


def _absorbs(base: Block, head: Block) -> bool:
    return compact(canonicalise(base.items)) == compact(canonicalise(head.items))


def _by_key(block: Block) -> dict[_Key, Tool]:
    seen: Counter[str] = Counter()
    tools = {}
    for tool in block.tools:
        tools[tool.name, seen[tool.name]] = tool
        seen[tool.name] += 1
    return tools


def _no_tools(base: Block) -> Finding:
    if base.tools:
        return Finding(rule="no-tools", verdict="broken", message="head lists no tools")
    message = "neither side lists any tools, so nothing was compared"
    return Finding(rule="no-tools", verdict="error", message=message, old="[]")


def _mcp_remarks(old: dict[_Key, Tool], new: dict[_Key, Tool]) -> Iterator[Finding]:
    for key, tool in new.items():
        if key not in old or not old[key].dialect == tool.dialect == "mcp":
            continue
        had, has = old[key].mcp_fields, tool.mcp_fields
        for name in has | had:
            if compact(had.get(name), sort_keys=True) != compact(has.get(name), sort_keys=True):
                verb = "added" if name not in had else "removed" if name not in has else "changed"
                yield Finding(
                    rule="mcp-field",
                    message=f"{name} {verb}, which hosts do not forward to the model",
                    tool=tool.name,
                    pointer=pointer(name),
                    old=shown(had[name]) if name in had else None,
                    new=shown(has[name]) if name in has else None,
                )


def _block_changes(
    base: Block, head: Block, old: dict[_Key, Tool], new: dict[_Key, Tool]
) -> list[Finding]:
    # Imported here so that a run in which nothing changed never loads the schema machinery.
    from drift_bot.block.provider_rules import block_violations, tool_violations
    from drift_bot.block.schema.document import Document
    from drift_bot.block.tool_changes import tool_changes

    findings = list(_rule_changes(block_violations(base), block_violations(head)))
    for key, tool in new.items():
        if key not in old:
            findings.append(_presence("tool-added", "interface", tool))
            findings += _named(tool, _rule_changes((), tool_violations(tool, Document(tool))))
        elif compact(old[key].value) != compact(tool.value):
            before, after = Document(old[key]), Document(tool)
            rules = _named(
                tool, _rule_changes(tool_violations(old[key], before), tool_violations(tool, after))
            )
            changes = tool_changes(old[key], tool, before, after)
            mended = any(finding.rule == "rule-mended" for finding in rules)
            findings += rules + (list(map(_excused, changes)) if mended else changes)
    for key, tool in old.items():
        if key not in new:  # a name that another tool still has can still be called
            verdict: Verdict = "interface" if (tool.name, 0) in new else "breaking"
            findings.append(_presence("tool-removed", verdict, tool))
    findings += _moved(old, new)
    if worst(finding.verdict for finding in findings) == "clean":
        findings.append(_regrouped(base, head))
    return findings


def _named(tool: Tool, findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, tool=tool.name) for finding in findings]


def _presence(rule: str, verdict: Verdict, tool: Tool) -> Finding:
    added = rule == "tool-added"
    return Finding(
        rule=rule,
        verdict=verdict,
        message="tool added" if added else "tool removed",
        tool=tool.name,
        new=shown(tool.value) if added else None,
    )


def _rule_changes(before: Iterable[Finding], after: Iterable[Finding]) -> Iterator[Finding]:
    """The violations that are new, and a remark for each kind that is gone."""
    had = {(finding.rule, finding.tool, finding.message): finding for finding in before}
    has = set()
    for finding in after:
        has.add(kind := (finding.rule, finding.tool, finding.message))
        if kind not in had:
            yield finding
    for kind, finding in had.items():
        if kind not in has and finding.verdict == "broken":
            message = f"mended: {finding.message}"
            yield Finding(
                rule="rule-mended",
                message=message,
                tool=finding.tool,
                pointer=finding.pointer,
                old=shown(finding.rule),
            )


def _excused(finding: Finding) -> Finding:
    """The provider refused the old tool, so no call was ever made that could now be rejected."""
    if finding.rule in ("narrowed", "undecided"):
        return replace(finding, verdict="interface", undecided=False)
    return finding


def _moved(old: dict[_Key, Tool], new: dict[_Key, Tool]) -> Iterator[Finding]:
    """Each tool that overtook another. Positions are left out: any added tool would shift them."""
    positions = {key: index for index, key in enumerate(new)}
    furthest = -1
    for key in old:
        if positions.get(key, furthest) < furthest:
            message = "moved up in the list"
            yield Finding(rule="tool-order", verdict="cosmetic", message=message, tool=key[0])
        furthest = max(furthest, positions.get(key, -1))


def _regrouped(base: Block, head: Block) -> Finding:
    old, new = (shown([list(item) for item in block.items]) for block in (base, head))
    message = "the same tools, wrapped in another way"
    return Finding(rule="respelled", verdict="cosmetic", message=message, old=old, new=new)
