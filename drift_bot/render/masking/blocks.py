"""Variations and masks for whole blocks. A tool's mask follows its name, wherever it moves."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from drift_bot.block.encoding import Json, compact, map_strings
from drift_bot.block.model import Block
from drift_bot.block.request import Request
from drift_bot.core.process import raise_if_interrupted
from drift_bot.dialects.parse import parse_block, parse_requests, with_items
from drift_bot.render.masking.clock import MAY_HOLD_TIME, RenderTime
from drift_bot.render.masking.variations import Rewrite, Variation, apply, variations

ToolKey = tuple[str, int]
"""A tool's name, and how many tools before it have that name too."""
Scope = Literal["the same seeds", "other random numbers", "another hash seed"]
"""How some renders differ from the one that is compared."""
_Rewrites = dict[str, list[Rewrite]]
_TOOL_KEYS = ("tools", "toolConfig", "functions")


def tools_by_key(block: Block) -> dict[ToolKey, Json]:
    found: dict[ToolKey, Json] = {}
    seen: Counter[str] = Counter()
    for tool in block.tools:
        found[tool.name, seen[tool.name]] = tool.value
        seen[tool.name] += 1
    return found


def by_request(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """The samples' first requests, then their second ones, and so on."""
    sequences = [(block, *block.later) for block in blocks]
    for index in range(len(sequences[0])):
        yield [sequence[index] for sequence in sequences if index < len(sequence)]


def order_variation(blocks: Sequence[Block]) -> Variation | None:
    """Whether the blocks list other tools, or the same ones in another order."""
    names = [_tool_names(block) for block in blocks]
    if len(set(map(tuple, names))) == 1:
        return None
    shuffled = len({tuple(sorted(order)) for order in names}) == 1
    return Variation("", "set-order" if shuffled else "unknown", names)


def _tool_names(block: Block) -> list[str]:
    return [tool.name for tool in block.tools]


def tool_variations(
    blocks: Sequence[Block], when: RenderTime
) -> Iterator[tuple[ToolKey, list[Variation]]]:
    """Where each tool differs among the blocks, or shows the current time."""
    tables = [tools_by_key(block) for block in blocks]
    for key in tables[0]:
        if found := any_variations([table[key] for table in tables if key in table], when):
            yield key, found


def any_variations(values: Sequence[Json], when: RenderTime) -> list[Variation]:
    """`variations`, but quick where there are none."""
    texts = set(map(compact, values))
    if len(texts) == 1 and not MAY_HOLD_TIME.search(texts.pop().decode()):
        return []
    return list(variations(values, when))


def beside_tools(block: Block) -> dict[str, Json]:
    """All else that one request, or one server's listing, holds."""
    if not (request := block.request):
        return {"instructions": block.instructions}
    # Sorted, since the order of a request's own keys reaches no model.
    body = {key: request.body[key] for key in sorted(request.body) if key not in _TOOL_KEYS}
    return {"body": body, "headers": request.headers, "path": request.path}


@dataclass
class Mask:
    """Hides, in any block, what differs between some runs of one tree."""

    tools: dict[ToolKey, _Rewrites] = field(default_factory=dict)
    others: dict[int, _Rewrites] = field(default_factory=dict)
    """For `beside_tools`, by the request's index."""
    shuffled: bool = False
    dates: set[str] = field(default_factory=set)
    """Today's, as they are written beside the tools."""

    def learn(self, blocks: Sequence[Block], when: RenderTime, scope: Scope) -> None:
        """Add what differs among `blocks`. A place that is known already keeps its rewrites."""
        seen: set[tuple[bytes, ...]] = set()
        for index, requests in enumerate(by_request(blocks)):
            raise_if_interrupted()
            if (listed := tuple(block.data for block in requests)) not in seen:
                seen.add(listed)
                order = order_variation(requests)
                self.shuffled |= order is not None and order.cause == "set-order"
                for key, in_tool in tool_variations(requests, when):
                    self.tools[key] = _rewrites(in_tool, scope) | self.tools.get(key, {})
            others = [beside_tools(block) for block in requests]
            if found := _rewrites(any_variations(others, when), scope):
                self.others[index] = found | self.others.get(index, {})
            self.dates.update(when.todays_dates(compact(others[0]).decode()))

    def __call__(self, block: Block, when: RenderTime) -> Block:
        """`when` is when `block` was rendered."""
        if not (self.tools or self.others or self.shuffled or self.dates):
            return block
        if block.request:
            sequence = enumerate((block, *block.later))
            masked = parse_requests([self._request(one, index, when) for index, one in sequence])
        else:
            masked = self._listing(block, when)
        return replace(masked, unmasked=block.unmasked or block)

    def _listing(self, block: Block, when: RenderTime) -> Block:
        items = self._items(block, when)
        listed = {tool.name: tool for tool in block.tools if tool.dialect == "mcp"}
        tools = list(parse_block(items).tools)
        for index, tool in enumerate(tools):
            if tool.name in listed:
                tools[index] = replace(tool, dialect="mcp", mcp_fields=listed[tool.name].mcp_fields)
        instructions = self._others(block, 0, when)["instructions"]
        return replace(block, items=items, tools=tuple(tools), instructions=instructions)

    def _request(self, block: Block, index: int, when: RenderTime) -> Request:
        assert block.request
        others = self._others(block, index, when)
        sent = block.request.body
        body = {key: others["body"].get(key, sent[key]) for key in sent}
        if self.tools or self.shuffled:
            body = with_items(body, block, self._items(block, when))
        return replace(block.request, body=body, headers=others["headers"], path=others["path"])

    def _others(self, block: Block, index: int, when: RenderTime) -> dict[str, Json]:
        others: dict[str, Json] = apply(self.others.get(index, {}), beside_tools(block), when)
        if self.dates:
            written = "|".join(map(re.escape, sorted(self.dates, key=len, reverse=True)))
            today = re.compile(rf"(?<!\d)(?:{written})(?!\d)")
            others = map_strings(others, lambda text: today.sub("<today>", text))
        return others

    def _items(self, block: Block, when: RenderTime) -> list[Json]:
        items = copy.deepcopy(block.items)
        for key, tool in zip(tools_by_key(block), block.tools, strict=True):
            # A namespace's or a Gemini group's own fields are not a whole item.
            holder = _at(items, tool.path[:-1])
            if key in self.tools and holder[tool.path[-1]] == tool.value:
                holder[tool.path[-1]] = apply(self.tools[key], tool.value, when)
        if self.shuffled:
            _sort_tools(items, block)
        return items


def _rewrites(found: Sequence[Variation], scope: Scope) -> _Rewrites:
    skipped: set[str] = set()
    if scope == "other random numbers":
        # Both sides draw the same, so a mask for free text could only hide a change.
        skipped = {one.pointer for one in found if one.cause == "unknown"}
    elif scope == "another hash seed":
        # There an index may stand for another item than it does in the render that is compared.
        skipped = {one.pointer for one in found if re.search(r"/\d+(/|$)", one.pointer)}
    rewrites: _Rewrites = {}
    for variation in found:
        if variation.rewrite and variation.pointer not in skipped:
            rewrites.setdefault(variation.pointer, []).append(variation.rewrite)
    return rewrites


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
