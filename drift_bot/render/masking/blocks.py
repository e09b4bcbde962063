"""Where samples of a block differ, and how to mask each such place.

A tool's mask follows its name, wherever it moves. Within a value, a mask goes by its pointer.
"""

import copy
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from drift_bot.block import (
    Block,
    InstabilityCause,
    Json,
    Request,
    compact,
    map_strings,
    pointer,
    without,
)
from drift_bot.core.process import raise_if_interrupted
from drift_bot.dialects import parse_block, parse_requests, with_items
from drift_bot.render.masking.clock import MAY_HOLD_TIME, RenderTime
from drift_bot.render.masking.text import VaryingSpan, blank, list_sorter, varying_spans

ToolKey = tuple[str, int]
"""A tool's name, and how many tools before it have that name too."""
Place = ToolKey | int | None
"""A tool; or the rest of the request with this index; or None for the list of tools as a whole."""

Rewrite = Callable[[Json, RenderTime], Json]
"""Takes a value, and when it was rendered."""
# Earlier than any render, and later than any time that has been masked already.
_EARLIEST_UNIX_TIME = 1_400_000_000


class Variation(NamedTuple):
    """One place that differs between samples, with the value that each sample has there."""

    pointer: str
    """Into the value as the rewrites of the enclosing values leave it."""
    cause: InstabilityCause
    values: Sequence[Json]
    rewrite: Rewrite | None = None
    """None where nothing can be masked without the risk of hiding a real change."""
    types: tuple[type, ...] = ()
    """The types that `rewrite` takes. A value of any other type is left as it is."""


ByPointer = dict[str, list[Variation]]
Filter = Callable[[Variation], object]


def block_variations(
    blocks: Sequence[Block], when: RenderTime, beside_tools: Callable[[Block], Json]
) -> Iterator[tuple[Place, Variation]]:
    """Finds where samples of a block differ, or show the time. `when` is that of the first.

    `beside_tools` picks what to look at in each request, apart from its tools.
    """
    sequences = [(block, *block.later) for block in blocks]
    seen = set()
    for index in range(len(sequences[0])):
        raise_if_interrupted()
        requests = [sequence[index] for sequence in sequences if index < len(sequence)]
        values: dict[Place, list[Json]] = {}
        # Most requests list the same tools as the one before.
        if (listed := tuple(block.data for block in requests)) not in seen:
            seen.add(listed)
            tables = [block.tools_by_key for block in requests]
            names = list(map(_tool_names, requests))
            if len(set(names)) > 1:
                is_shuffled = len(set(map(frozenset, tables))) == 1
                yield None, Variation("", "set-order" if is_shuffled else "unknown", names)
            for key in tables[0]:
                values[key] = [table[key].value for table in tables if key in table]
        values[index] = [beside_tools(block) for block in requests]
        for place, samples in values.items():
            texts = set(map(compact, samples))  # far quicker than `_variations`, and mostly enough
            if len(texts) > 1 or MAY_HOLD_TIME.search(texts.pop().decode()):
                yield from ((place, found) for found in _variations(samples, when))


class Mask:
    """Hides, in any block, what differs between some runs of one tree."""

    def __init__(self) -> None:
        self.places: dict[Place, ByPointer] = {}
        """The variations that can be masked, by their place and their pointer."""
        self.dates: set[str] = set()
        """Today's, as they are written beside the tools."""

    def learn(self, blocks: list[Block], when: RenderTime, skip: Filter) -> None:
        """Adds what differs among `blocks`. A pointer that is known already keeps its rewrites."""
        found: defaultdict[tuple[Place, str], dict[str, Variation]] = defaultdict(dict)
        for place, variation in block_variations(blocks, when, _beside_tools):
            if place is None and variation.cause == "set-order":
                self.places[None] = {}
            # A later request may show the same variation of a tool again.
            found[place, variation.pointer].setdefault(variation.cause, variation)
        for (place, at), by_cause in found.items():
            here = list(by_cause.values())
            if any(variation.rewrite for variation in here) and not any(map(skip, here)):
                self.places.setdefault(place, {}).setdefault(at, here)
        for block in (blocks[0], *blocks[0].later):
            self.dates.update(when.todays_dates(compact(_beside_tools(block)).decode()))

    def __call__(self, block: Block, when: RenderTime, *, dates: bool = True) -> Block:
        """Masks a block that was rendered at `when`. With `dates`, it hides today's too."""
        if not (self.places or (dates and self.dates)):
            return block
        written = "|".join(map(re.escape, sorted(self.dates, key=len, reverse=True)))
        today = re.compile(rf"(?<!\d)(?:{written})(?!\d)")
        requests: list[Request] = []
        for index, request in enumerate((block, *block.later)):
            rest = _masked(self.places.get(index, {}), _beside_tools(request), when)
            if dates and self.dates:
                rest = map_strings(rest, lambda text: today.sub("<today>", text))
            if not (sent := request.request):
                return _with_listing(block, self._items(block, when), rest["instructions"])
            body = {key: rest["body"].get(key, value) for key, value in sent.body.items()}
            if not all(isinstance(place, int) for place in self.places):
                body = with_items(body, request, self._items(request, when))
            requests.append(replace(sent, body=body, headers=rest["headers"], path=rest["path"]))
        return replace(parse_requests(requests), unmasked=block.unmasked or block)

    def _items(self, block: Block, when: RenderTime) -> list[Json]:
        """Gives the block's list of tools, masked."""
        items = copy.deepcopy(block.items)
        for key, tool in block.tools_by_key.items():
            # A namespace's or a Gemini group's own fields are not a whole item.
            holder = _at(items, tool.path[:-1])
            if key in self.places and holder[tool.path[-1]] == tool.value:
                holder[tool.path[-1]] = _masked(self.places[key], tool.value, when)
        if None in self.places:
            _sort_tools(items, block)
        return items


def _tool_names(block: Block) -> tuple[str, ...]:
    return tuple(tool.name for tool in block.tools)


def _beside_tools(block: Block) -> Json:
    """Gives all else that one request, or one server's listing, holds."""
    if not (request := block.request):
        return {"instructions": block.instructions}
    # Sorted, since the order of a request's own keys reaches no model.
    body = without(dict(sorted(request.body.items())), "tools", "toolConfig", "functions")
    return {"body": body, "headers": request.headers, "path": request.path}


def _with_listing(block: Block, items: list[Json], instructions: str | None) -> Block:
    """Rebuilds a tool list. An MCP tool keeps its server's fields, which the items lack."""
    listed = {tool.name: tool for tool in block.tools if tool.dialect == "mcp"}
    tools = list(parse_block(items).tools)
    for index, tool in enumerate(tools):
        if tool.name in listed:
            tools[index] = replace(tool, dialect="mcp", mcp_fields=listed[tool.name].mcp_fields)
    raw = block.unmasked or block
    return replace(block, items=items, tools=tuple(tools), instructions=instructions, unmasked=raw)


def _sort_tools(items: list[Json], block: Block) -> None:
    """Sorts each array that holds tools by name. A group of tools goes by its first name."""
    names: defaultdict[tuple[str | int, ...], dict[int, str]] = defaultdict(dict)
    for tool in sorted(block.tools, key=lambda tool: tool.name):
        for depth, step in enumerate(tool.path):
            if isinstance(step, int):
                names[tool.path[:depth]].setdefault(step, tool.name)
    for path in sorted(names, key=len, reverse=True):
        array = _at(items, path)
        order = sorted(range(len(array)), key=lambda index: names[path].get(index, ""))
        array[:] = [array[index] for index in order]


def _at(node: Json, path: Sequence[str | int]) -> Json:
    return _at(node[path[0]], path[1:]) if path else node


def _variations(values: Sequence[Json], when: RenderTime, at: str = "") -> Iterator[Variation]:
    """Finds where samples of a value differ. `when` is when the first of them was rendered."""
    kinds = {type(value) for value in values}
    if kinds == {dict}:
        yield from _in_objects(values, when, at)
    elif kinds == {list} and len(set(map(len, values))) == 1:
        if len(values) > 1 and _are_shuffled(values):
            sort = partial(sorted, key=orderless)
            yield Variation(at, "set-order", values, lambda array, _: sort(array), (list,))
            values = [sort(array) for array in values]
        for index, items in enumerate(zip(*values, strict=True)):
            yield from _variations(items, when, at + pointer(index))
    elif kinds == {str}:
        yield from _in_strings(values, when, at)
    elif kinds <= {int, float}:
        for span in varying_spans([str(abs(value)) for value in values], when):
            yield Variation(at, span.cause, values, partial(_blank_number, span), (int, float))
    elif len(set(map(compact, values))) > 1:
        yield Variation(at, "unknown", values)


def _masked(found: ByPointer, value: Json, when: RenderTime, at: str = "") -> Json:
    """Gives `value` with the rewrite of each variation applied at its pointer."""
    if not found:
        return value
    for variation in found.get(at, ()):
        if variation.rewrite and type(value) in variation.types:
            value = variation.rewrite(value, when)
    if isinstance(value, dict):
        return {key: _masked(found, item, when, at + pointer(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(found, item, when, at + pointer(i)) for i, item in enumerate(value)]
    return value


def orderless(value: Json) -> bytes:
    """Gives bytes that are equal for values that differ only in the order of keys and items."""
    if isinstance(value, dict):
        return b"{%s}" % b",".join(sorted(compact(k) + orderless(v) for k, v in value.items()))
    if isinstance(value, list):
        return b"[%s]" % b",".join(sorted(map(orderless, value)))
    return compact(value)


def _are_shuffled(arrays: Sequence[list[Json]]) -> bool:
    orders = {tuple(map(orderless, array)) for array in arrays}
    return len(orders) > 1 and len(set(map(orderless, arrays))) == 1


def _in_strings(texts: Sequence[str], when: RenderTime, at: str) -> Iterator[Variation]:
    if len(set(texts)) > 1 and (sort := list_sorter(texts)):
        # Two readings of a clock can be anagrams too.
        times = varying_spans(texts[:1], when)
        if len({blank(times, text, when) for text in texts}) > 1:
            yield Variation(at, "set-order", texts, lambda text, _: sort(text), (str,))
            texts = [sort(text) for text in texts]
    spans = varying_spans(texts, when)
    for index, cause in enumerate(dict.fromkeys(span.cause for span in spans)):
        # The first rewrite masks them all.
        yield Variation(at, cause, texts, None if index else partial(blank, spans), (str,))


def _in_objects(objects: Sequence[Json], when: RenderTime, at: str) -> Iterator[Variation]:
    keys = [list(sample) for sample in objects]
    if len(set(map(frozenset, keys))) > 1:
        rename = _key_renamer(keys, when)
        yield Variation(at, "random-id" if rename else "unknown", keys, rename, (dict,))
        if rename:
            objects = [rename(sample, when) for sample in objects]
    elif len(set(map(tuple, keys))) > 1:
        yield Variation(at, "set-order", keys, lambda new, _: dict(sorted(new.items())), (dict,))
    for key in objects[0]:
        if all(key in sample for sample in objects):
            yield from _variations([sample[key] for sample in objects], when, at + pointer(key))


def _key_renamer(keys: list[list[str]], when: RenderTime) -> Rewrite | None:
    """Gives a rewrite for keys that hold an id, as the names of generated `$defs` may."""
    if len(set(map(len, keys))) > 1:
        return None
    columns = list(zip(*keys, strict=True))
    fixed = {column[0] for column in columns if len(set(column)) == 1}
    masks = [varying_spans(column, when) for column in columns if column[0] not in fixed]
    if any(span.cause == "unknown" for span in itertools.chain(*masks)):
        return None

    def rename(value: Json, when: RenderTime) -> Json:
        unused = iter(masks)
        names = []
        for key in value:
            names.append(key if key in fixed else blank(next(unused, []), key, when))
        renamed = {}
        for index, (name, item) in enumerate(zip(names, value.values(), strict=True)):
            renamed[f"{name}{index}" if names.count(name) > 1 else name] = item
        return renamed

    return rename


def _blank_number(span: VaryingSpan, value: float, when: RenderTime) -> float:
    """Masks a number with a number, which a schema needs. A time keeps its unit and distance."""
    if span.cause != "timestamp":
        return 0
    text = str(value)
    if not re.fullmatch(span.pattern, text) or int(text[:10]) < _EARLIEST_UNIX_TIME:
        return value
    shift = span.shift(text, when)
    if shift and not when.shows_clock:
        return value
    per_second: int = 10 ** (len(str(int(value))) - 10)
    return (10**9 + shift) * per_second
