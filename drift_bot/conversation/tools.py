"""What a change to the list of tools, or to one tool, means."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from drift_bot.block import ABSENT, Block, Finding, Json, JsonObject, Tool, Wording
from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import compact, differ, distinct, grouped, pointer, without
from drift_bot.block.finding import Verdict, change_verb, shortened, worst, worst_first
from drift_bot.block.offsets import Divergence, divergence
from drift_bot.block.schema.annotations import key_order
from drift_bot.block.schema.changes import schema_changes
from drift_bot.block.schema.document import Document
from drift_bot.block.schema.values import identity
from drift_bot.dialects.judge import ToolJudge
from drift_bot.dialects.mcp import listing_changes


class Comparison(NamedTuple):
    findings: tuple[Finding, ...]
    """Worst first."""
    divergence: Divergence | None = None
    canonical_absorbs: bool | None = None
    """Whether both blocks have one canonical form. None when their bytes are equal."""

    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for finding in self.findings)

    @property
    def mends_rule(self) -> bool:
        """Head mends a provider's rule that base broke."""
        return any(finding.rule == "rule-mended" for finding in self.findings)


def compare_tools(base: Block, head: Block, model: str | None = None) -> Comparison:
    """Compare the tools of two blocks.

    `model`, as "provider:name" or a bare name, says whose rules judge an MCP tool.
    """
    findings: list[Finding] = []
    # What an MCP server lists beside its tools can change while the block's bytes stay the same.
    for key, tool in head.tools_by_key.items():
        findings += listing_changes(base.tools_by_key.get(key), tool)
    if base.tools and not head.tools:
        findings.append(Finding.of("no-tools", "head lists no tools"))
    elif not head.tools and not (base.request and head.request):
        # An agent may have a prompt and no tools. A bare list with none is no evidence.
        message = "neither side lists any tools, so nothing was compared"
        findings.append(Finding.of("no-tools", message, [], verdict="error"))
    elif base.data != head.data:
        findings += tool_findings(base, head, model)
    absorbs = None if base.data == head.data else _have_one_canonical_form(base, head)
    return Comparison(worst_first(findings), divergence(base, head), absorbs)


def _have_one_canonical_form(base: Block, head: Block) -> bool:
    """Compare name by name, so as to skip what is unchanged and stop at the first difference."""
    old, new = _items_by_name(base), _items_by_name(head)
    for name in old | new:
        had, has = old.get(name, []), new.get(name, [])
        is_changed = compact(had) != compact(has)
        if is_changed and compact(canonicalise(had)) != compact(canonicalise(has)):
            return False
    return True


def _items_by_name(block: Block) -> dict[str | None, list[Json]]:
    """Group the items by their tool's name. Those that hold several tools come under None."""
    names = {tool.path[0]: tool.name for tool in block.tools if len(tool.path) == 1}
    items: dict[str | None, list[Json]] = {}
    for index, item in enumerate(block.items):
        items.setdefault(names.get(index), []).append(item)
    return items


def tool_findings(base: Block, head: Block, model: str | None) -> list[Finding]:
    """Compare two lists whose bytes differ. Some finding is always worse than `clean`."""
    old, new = base.tools_by_key, head.tools_by_key
    judge = ToolJudge(base, head, model)
    findings = list(judge.list_findings())
    for key, tool in new.items():
        found = []
        if key not in old:
            found = judge.findings(None, Document(tool))
            found.append(Finding.of("tool-added", "tool added", new=tool.value))
        elif compact(old[key].value) != compact(tool.value):
            found = list(_merged(_tool_changes(old[key], tool, judge)))
        findings += [replace(finding, tool=tool.name) for finding in found]
    for name, repeat in old:
        if (name, repeat) not in new:
            # A name that another tool still has can still be called.
            verdict = "interface" if (name, 0) in new else "breaking"
            findings.append(Finding.of("tool-removed", "tool removed", tool=name, verdict=verdict))
    findings += _moved(base, head)
    if all(finding.verdict == "clean" for finding in findings):
        # No tool changed, so the difference is in the keys of the items that hold them.
        had, has = list(map(list, base.items)), list(map(list, head.items))
        findings.append(Finding.of("respelled", "the same tools, wrapped in another way", had, has))
    return findings


def _moved(base: Block, head: Block) -> Iterator[Finding]:
    """Report each tool that overtook another, without positions, which any new tool shifts."""
    positions = {key: index for index, key in enumerate(head.tools_by_key)}
    furthest = -1
    for key, tool in base.tools_by_key.items():
        position = positions.get(key, furthest)  # A removed tool overtakes nothing.
        if position < furthest:
            yield Finding.of("tool-order", "moved up in the list", tool=tool.name)
        furthest = max(furthest, position)


def _tool_changes(old: Tool, new: Tool, judge: ToolJudge) -> list[Finding]:
    findings: list[Finding] = []
    # Loading a schema is most of the work, and a new order of keys does not need it.
    if old.dialect != new.dialect or differ(old.value, new.value):
        before, after = Document(old), Document(new)
        findings = judge.findings(before, after)
        is_mended = any(finding.rule == "rule-mended" for finding in findings)
        findings += _flag_changes(old, new)
        for finding in _content_changes(before, after):
            if is_mended and finding.rule in ("narrowed", "undecided"):
                # The provider refused the old tool, so no call was made that could now be rejected.
                finding = replace(finding, verdict="interface", undecided=False)
            findings.append(finding)
    if reordered := list(key_order(old.value, new.value)):
        had = {where: keys for where, keys, _ in reordered}
        has = {where: keys for where, _, keys in reordered}
        where = reordered[0][0]
        findings.append(Finding.of("key-order", "keys reordered", had, has, pointer=where))
    if all(finding.verdict == "clean" for finding in findings):
        message = "same meaning, other spelling"
        findings.append(Finding.of("respelled", message, old.value, new.value, pointer=""))
    return findings


def _content_changes(before: Document, after: Document) -> Iterator[Finding]:
    """Compare a tool's description and its schema."""
    old, new = before.tool, after.tool
    had, has = (tool.declaration.get("description") or "" for tool in (old, new))
    # A parameter's name counts as part of its description, as it does in a docstring's "Args".
    descriptions = [str(has)]
    for where, schema in after.schemas.items():
        if "description" in schema.notes:
            descriptions.append(f"{where.rpartition('/')[2]} {schema.notes['description']}")
    wording = Wording(descriptions)
    if identity(had) != identity(has):
        yield wording.change(str(had), str(has), pointer(*_envelope(new), "description"))
    if before.draft != after.draft or differ(old.schema, new.schema):
        root = pointer(*(new.schema_path or old.schema_path or ()))
        for finding in schema_changes(before, after, wording):
            yield replace(finding, pointer=f"{root}{finding.pointer}")


def _envelope(tool: Tool) -> list[str]:
    """Give the way from the whole tool to its declaration: one key, such as "function", or none."""
    return [key for key, value in tool.value.items() if value is tool.declaration]


def _flag_changes(old: Tool, new: Tool) -> Iterator[Finding]:
    # An MCP tool is read as Anthropic's, so going between those two changes nothing.
    if old.dialect != new.dialect and {old.dialect, new.dialect} != {"mcp", "anthropic"}:
        message = f"sent as {new.dialect}, no longer as {old.dialect}"
        yield Finding.of("dialect-changed", message, old.dialect, new.dialect)
    had, has = _flags(old), _flags(new)
    for key in has | had:
        if identity(had.get(key)) != identity(has.get(key)):
            rule = "examples" if key == "input_examples" else "flag-changed"
            message = f"{key} {change_verb(key in had, key in has)}"
            values = had.get(key, ABSENT), has.get(key, ABSENT)
            yield Finding.of(rule, message, *values, pointer=pointer(*_envelope(new), key))


def _flags(tool: Tool) -> JsonObject:
    """Give the fields beside the name, description and schema, unless they state a default."""
    envelope = _envelope(tool)
    fields = without(tool.value, *envelope) | tool.declaration
    flags = {key: value for key, value in fields.items() if value is not None}
    # These are compared elsewhere, or say no more than leaving them out would.
    left_out = ["name", "description"]
    if tool.schema_path:
        left_out.append(tool.schema_path[len(envelope)])
        if flags.get("type") in ("custom", "function"):
            left_out.append("type")
    if flags.get("defer_loading") is False:
        left_out.append("defer_loading")
    is_strict_by_default = tool.dialect == "openai-responses" and not tool.builtin
    if flags.get("strict") is False and not is_strict_by_default:
        left_out.append("strict")
    return without(flags, *left_out)


def _merged(findings: list[Finding]) -> Iterator[Finding]:
    """Drop repeats, and make one finding of what a generator changed all over a tool."""

    def kind(finding: Finding) -> object:
        if finding.rule in ("title", "respelled"):
            return finding.rule, finding.message
        return id(finding)  # Any other finding stands alone.

    findings = distinct(findings, lambda each: (each.rule, each.pointer, each.old, each.new))
    for same in grouped(findings, kind):
        first, *others = same
        if others:
            old = _by_pointer([(each.pointer, each.old) for each in same])
            new = _by_pointer([(each.pointer, each.new) for each in same])
            also_at = tuple(each.pointer or "" for each in others)
            first = replace(first, old=old, new=new, also_at=also_at)
        yield first


def _by_pointer(values: list[tuple[str | None, str | None]]) -> str | None:
    """Join values that are JSON text already into the text of one object."""
    members = [f"{compact(where).decode()}:{text}" for where, text in values if text is not None]
    if members:
        return shortened(f"{{{','.join(members)}}}")
    return None
