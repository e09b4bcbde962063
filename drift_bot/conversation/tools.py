"""What a change of the block means."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import Json, compact
from drift_bot.block.finding import Finding, display_json, worst_first
from drift_bot.block.model import Block, Tool
from drift_bot.block.offsets import Divergence, divergence
from drift_bot.block.verdict import Verdict, worst
from drift_bot.conversation.tool_changes import tool_added, tool_changes
from drift_bot.dialects.mcp import listing_changes
from drift_bot.dialects.refusals import ToolRules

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


def compare(base: Block, head: Block, model: str | None = None) -> Comparison:
    """`model`, as "provider:name" or a bare name, says whose rules judge an MCP tool."""
    findings: list[Finding] = []
    listed = _by_key(base)
    for key, tool in _by_key(head).items():
        findings += listing_changes(listed.get(key), tool)
    toolless_agent = base.request is not None and head.request is not None and not base.tools
    if not head.tools and not toolless_agent:
        findings.append(_no_tools(base))
    elif base.data != head.data:
        findings += tool_findings(base, head, model)
    return Comparison(
        verdict=worst(finding.verdict for finding in findings),
        findings=worst_first(findings),
        divergence=divergence(base, head),
        mends_rule=any(finding.rule == "rule-mended" for finding in findings),
        canonical_absorbs=None if base.data == head.data else _absorbs(base, head),
    )


def _absorbs(base: Block, head: Block) -> bool:
    """Goes name by name, so as to skip what is unchanged and stop at the first difference."""
    old, new = _items_by_name(base), _items_by_name(head)
    return old.keys() == new.keys() and all(
        compact(items) == compact(new[name])
        or compact(canonicalise(items)) == compact(canonicalise(new[name]))
        for name, items in old.items()
    )


def _items_by_name(block: Block) -> dict[str | None, list[Json]]:
    """Items that hold several tools come under None."""
    names = {tool.path[0]: tool.name for tool in block.tools if len(tool.path) == 1}
    items: dict[str | None, list[Json]] = {}
    for index, item in enumerate(block.items):
        items.setdefault(names.get(index), []).append(item)
    return items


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


def tool_findings(base: Block, head: Block, model: str | None) -> list[Finding]:
    old, new = _by_key(base), _by_key(head)
    rules = ToolRules(base, head, model)
    findings = list(rules.list_findings())
    for key, tool in new.items():
        if key not in old:
            findings += tool_added(tool, rules)
        elif compact(old[key].value) != compact(tool.value):
            findings += tool_changes(old[key], tool, rules)
    for key, tool in old.items():
        if key not in new:  # a name that another tool still has can still be called
            verdict: Verdict = "interface" if (tool.name, 0) in new else "breaking"
            message = "tool removed"
            findings.append(
                Finding(rule="tool-removed", verdict=verdict, message=message, tool=key[0])
            )
    findings += _moved(old, new)
    if worst(finding.verdict for finding in findings) == "clean":
        findings.append(_regrouped(base, head))
    return findings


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
    old, new = (display_json([list(item) for item in block.items]) for block in (base, head))
    message = "the same tools, wrapped in another way"
    return Finding(rule="respelled", verdict="cosmetic", message=message, old=old, new=new)
