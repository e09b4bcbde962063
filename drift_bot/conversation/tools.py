"""What a change to the list of tools, or to one tool, means."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.finding import Finding, change_verb, display_json, shortened, worst_first
from drift_bot.block.model import Block, Tool
from drift_bot.block.offsets import Divergence, divergence
from drift_bot.block.schema.annotations import key_order
from drift_bot.block.schema.changes import schema_changes
from drift_bot.block.schema.document import Document
from drift_bot.block.schema.values import identity
from drift_bot.block.verdict import Verdict, worst
from drift_bot.block.wording import Wording
from drift_bot.dialects.mcp import listing_changes
from drift_bot.dialects.parse import changed_dialect
from drift_bot.dialects.refusal import refusal_findings
from drift_bot.dialects.refusals import ToolRules

_Key = tuple[str, int]
"""A tool's name, and how many before it have the same one."""


@dataclass(frozen=True)
class Comparison:
    findings: tuple[Finding, ...]
    """Worst first."""
    divergence: Divergence | None = None
    canonical_absorbs: bool | None = None
    """Whether both blocks have one canonical form; None when their bytes are equal."""

    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for finding in self.findings)

    @property
    def mends_rule(self) -> bool:
        """Head mends a provider rule that base broke."""
        return any(finding.rule == "rule-mended" for finding in self.findings)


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
        findings=worst_first(findings),
        divergence=divergence(base, head),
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
            findings += _tool_added(tool, rules)
        elif compact(old[key].value) != compact(tool.value):
            findings += _tool_changes(old[key], tool, rules)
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
    old = display_json([list(item) for item in base.items])
    new = display_json([list(item) for item in head.items])
    message = "the same tools, wrapped in another way"
    return Finding(rule="respelled", verdict="cosmetic", message=message, old=old, new=new)


_ONE_PER_TOOL = ("title", "respelled")
_EXAMPLES = ("input_examples",)
_OFF_WHEN_ABSENT = ("strict", "defer_loading")


def _tool_added(tool: Tool, rules: ToolRules) -> list[Finding]:
    document = Document(tool)
    new = display_json(tool.value)
    findings = [
        *refusal_findings([], rules.of_head(tool, document)),
        Finding(rule="tool-added", verdict="interface", message="tool added", new=new),
        *rules.warnings(tool, document),
    ]
    return [replace(finding, tool=tool.name) for finding in findings]


def _tool_changes(old: Tool, new: Tool, rules: ToolRules) -> list[Finding]:
    """Never empty for tools whose bytes differ."""
    findings: list[Finding] = []
    if old.dialect != new.dialect or _sorted(old.value) != _sorted(new.value):
        before, after = Document(old), Document(new)
        findings += refusal_findings(rules.of_base(old, before), rules.of_head(new, after))
        if not any(rules.warnings(old, before)):
            findings += rules.warnings(new, after)
        mended = any(finding.rule == "rule-mended" for finding in findings)
        changes = _content_changes(old, new, before, after)
        findings += map(_not_breaking, changes) if mended else changes
    if reordered := list(key_order(old.value, new.value)):
        had = {where: keys for where, keys, _ in reordered}
        has = {where: keys for where, _, keys in reordered}
        findings.append(_cosmetic("key-order", "keys reordered", reordered[0][0], had, has))
    if all(each.verdict == "clean" for each in findings):
        message = "same meaning, other spelling"
        findings.append(_cosmetic("respelled", message, "", old.value, new.value))
    return [replace(finding, tool=new.name) for finding in _merged(findings)]


def _merged(findings: list[Finding]) -> Iterator[Finding]:
    """Without repeats. What generators change at every node is one finding for the whole tool."""
    groups: dict[object, dict[object, Finding]] = {}
    for each in findings:
        key = (each.rule, each.pointer, each.old, each.new)
        group = (each.rule, each.message) if each.rule in _ONE_PER_TOOL else key
        groups.setdefault(group, {}).setdefault(key, each)
    for members in groups.values():
        first, *others = same = list(members.values())
        if others:
            old = _by_pointer([(each.pointer, each.old) for each in same])
            new = _by_pointer([(each.pointer, each.new) for each in same])
            first = replace(
                first, old=old, new=new, also_at=tuple(each.pointer or "" for each in others)
            )
        yield first


def _by_pointer(values: list[tuple[str | None, str | None]]) -> str | None:
    members = [f"{display_json(where)}:{text}" for where, text in values if text is not None]
    return shortened(f"{{{','.join(members)}}}") if members else None


def _sorted(value: Json) -> bytes:
    return compact(value, sort_keys=True)


def _content_changes(old: Tool, new: Tool, before: Document, after: Document) -> Iterator[Finding]:
    yield from _flag_changes(old, new)
    wording = Wording(_descriptions(new, after))
    had, has = (tool.declaration.get("description") or "" for tool in (old, new))
    if identity(had) != identity(has):
        yield wording.change(str(had), str(has), _field(new, "description"))
    if before.draft != after.draft or _sorted(old.schema) != _sorted(new.schema):
        root = pointer(*(new.schema_path or old.schema_path or ()))
        for finding in schema_changes(before, after, wording):
            yield replace(finding, pointer=f"{root}{finding.pointer}")


def _not_breaking(finding: Finding) -> Finding:
    """The provider refused the old tool, so no call was ever made that could now be rejected."""
    if finding.rule in ("narrowed", "undecided"):
        return replace(finding, verdict="interface", undecided=False)
    return finding


def _cosmetic(rule: str, message: str, where: str, old: Json, new: Json) -> Finding:
    old, new = display_json(old), display_json(new)
    return Finding(rule=rule, verdict="cosmetic", message=message, pointer=where, old=old, new=new)


def _descriptions(tool: Tool, document: Document) -> Iterator[str]:
    """Each description, after the name of what it describes."""
    yield str(tool.declaration.get("description") or "")
    for schema in document.schemas.values():
        if "description" in schema.notes:
            yield f"{schema.pointer.rpartition('/')[2]} {schema.notes['description']}"


def _field(tool: Tool, key: str) -> str:
    envelope = [name for name, value in tool.value.items() if value is tool.declaration]
    return pointer(*envelope, key)


def _flags(tool: Tool) -> dict[str, Json]:
    """Whatever is neither name, description nor schema, less what only spells out a default."""
    outer = {key: value for key, value in tool.value.items() if value is not tool.declaration}
    flags = {key: value for key, value in (outer | tool.declaration).items() if value is not None}
    envelopes = 0 if tool.declaration is tool.value else 1
    schema_key = tool.schema_path[envelopes] if tool.schema_path else "name"
    for key in ("name", "description", schema_key):
        flags.pop(key, None)
    if tool.schema_path and flags.get("type") in ("custom", "function"):
        del flags["type"]
    for key in _OFF_WHEN_ABSENT:
        if flags.get(key) is False and not (key == "strict" and tool.is_strict_by_default):
            del flags[key]
    return flags


def _flag_changes(old: Tool, new: Tool) -> Iterator[Finding]:
    if changed_dialect(old, new):
        yield Finding(
            rule="dialect-changed",
            verdict="interface",
            message=f"sent as {new.dialect}, no longer as {old.dialect}",
            old=display_json(old.dialect),
            new=display_json(new.dialect),
        )
    had, has = _flags(old), _flags(new)
    for key in has | had:
        if identity(had.get(key)) != identity(has.get(key)):
            verb = change_verb(key in had, key in has)
            yield Finding(
                rule="examples" if key in _EXAMPLES else "flag-changed",
                verdict="cosmetic" if key in _EXAMPLES else "interface",
                message=f"{key} {verb}",
                pointer=_field(new, key),
                old=display_json(had[key]) if key in had else None,
                new=display_json(has[key]) if key in has else None,
            )
