"""Variations and masks for whole blocks. A tool's mask follows its name, wherever it moves."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from drift_bot.block.encoding import Json, compact
from drift_bot.block.model import Block
from drift_bot.block.parse import parse_block
from drift_bot.block.request import Request
from drift_bot.render.masking.clock import MAY_HOLD_TIME, RenderTime
from drift_bot.render.masking.variations import Rewrite, Variation, apply, variations

_ToolKey = tuple[str, int]
"""A tool's name, and how many tools before it have that name too."""
_TOOL_KEYS = ("tools", "toolConfig")


def parts(block: Block) -> dict[_ToolKey | None, Json]:
    """All that is compared: each tool and, under None, the rest of a captured request."""
    found: dict[_ToolKey | None, Json] = {}
    seen: Counter[str] = Counter()
    for tool in block.tools:
        found[tool.name, seen[tool.name]] = tool.value
        seen[tool.name] += 1
    if request := block.request:
        found[None] = {
            "system": request.system,
            "output_schema": request.output_schema,
            "model": request.model,
        }
    return found


def block_variations(
    blocks: Sequence[Block], when: RenderTime
) -> Iterator[tuple[str | None, Variation]]:
    """Where the blocks differ or show the current time, each with its tool's name."""
    names = [[tool.name for tool in block.tools] for block in blocks]
    if len(set(map(tuple, names))) > 1:
        yield None, Variation("", "set-order" if _are_shuffled(blocks) else "unknown", names)
    for key, found in _variations_by_part(blocks, when):
        yield key and key[0], found


def _variations_by_part(
    blocks: Sequence[Block], when: RenderTime
) -> Iterator[tuple[_ToolKey | None, Variation]]:
    tables = [parts(block) for block in blocks]
    for key in tables[0]:
        values = [table[key] for table in tables if key in table]
        texts = set(map(compact, values))
        if len(texts) > 1 or MAY_HOLD_TIME.search(texts.pop().decode()):
            yield from ((key, found) for found in variations(values, when))


def _are_shuffled(blocks: Sequence[Block]) -> bool:
    orders = {tuple(tool.name for tool in block.tools) for block in blocks}
    return len(orders) > 1 and len({tuple(sorted(order)) for order in orders}) == 1


@dataclass
class Mask:
    """Hides, in any block, what differs between some runs of one tree."""

    tools: dict[_ToolKey, dict[str, list[Rewrite]]] = field(default_factory=dict)
    body: dict[str, list[Rewrite]] = field(default_factory=dict)
    shuffled: bool = False

    def learn(self, blocks: Sequence[Block], when: RenderTime, *, other_seed: bool) -> None:
        """Add what differs among `blocks`. A place that is known already keeps its rewrites."""
        self.shuffled |= _are_shuffled(blocks)
        found: defaultdict[_ToolKey | None, list[Variation]] = defaultdict(list)
        for key, place in _variations_by_part(blocks, when):
            found[key].append(place)
        for key, in_part in found.items():
            if key:
                self.tools[key] = _rewrites(in_part, other_seed) | self.tools.get(key, {})
        if None in found:
            bodies = [_without_tools(block.request.body) for block in blocks if block.request]
            self.body = _rewrites(list(variations(bodies, when)), other_seed) | self.body

    def __call__(self, block: Block) -> Block:
        items = copy.deepcopy(block.items)
        for key, tool in zip(parts(block), block.tools, strict=False):
            # A namespace's or a Gemini group's own fields are not a whole item.
            holder = _at(items, tool.path[:-1])
            if key in self.tools and holder[tool.path[-1]] == tool.value:
                holder[tool.path[-1]] = apply(self.tools[key], tool.value)
        if self.shuffled:
            _sort_tools(items, block)
        listed = {tool.name: tool for tool in block.tools if tool.dialect == "mcp"}
        tools = tuple(
            replace(tool, dialect="mcp", mcp_fields=listed[tool.name].mcp_fields)
            if tool.name in listed
            else tool
            for tool in parse_block(items).tools
        )
        request = block.request and Request(
            apply(self.body, block.request.body), block.request.path
        )
        return Block(items, tools, block.breakpoints, request)


def _rewrites(found: list[Variation], other_seed: bool) -> dict[str, list[Rewrite]]:
    rewrites: dict[str, list[Rewrite]] = {}
    for place in found:
        # Under another seed, an index may stand for another item than it does under seed 0.
        if place.rewrite and not (other_seed and re.search(r"/\d+(/|$)", place.pointer)):
            rewrites.setdefault(place.pointer, []).append(place.rewrite)
    return rewrites


def _without_tools(body: dict[str, Json]) -> dict[str, Json]:
    return {key: body[key] for key in sorted(body) if key not in _TOOL_KEYS}


def _at(node: Json, path: Sequence[str | int]) -> Json:
    for step in path:
        node = node[step]
    return node


def _sort_tools(items: list[Json], block: Block) -> None:
    names: defaultdict[tuple[str | int, ...], dict[int, str]] = defaultdict(dict)
    for tool in block.tools:
        for depth, step in enumerate(tool.path):
            if isinstance(step, int):
                siblings = names[tool.path[:depth]]
                siblings[step] = min(tool.name, siblings.get(step, tool.name))
    for path in sorted(names, key=len, reverse=True):
        array = _at(items, path)
        order = sorted(range(len(array)), key=lambda index: names[path].get(index, ""))
        array[:] = [array[index] for index in order]
