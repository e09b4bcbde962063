"""One spelling for LLM tool definitions, whichever library generated them, and a pin for tests.

Written by `drift-bot vendor`. It needs Python 3.9+ and the standard library alone. MIT licence.

    tools = canonicalise(tools)        # just before they are sent
    assert_pinned(tools, "support")    # in a test, against drift-bot.lock
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

__all__ = ["assert_pinned", "canonicalise", "fingerprint"]

# Version 1 is frozen: every table and rule below decides bytes that users have cached.
_TOOL_KEYS = ("type", "name", "description")
_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters")
_GEMINI_SCHEMA_KEYS = ("parametersJsonSchema", "parameters_json_schema")
_ENVELOPES = ("function", "custom", "toolSpec")
_GROUPS = ("functionDeclarations", "function_declarations", "tools")
_OF_TYPE = {
    "string": ("format", "pattern", "minLength", "maxLength"),
    "number": ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    "array": ("prefixItems", "items", "minItems", "maxItems", "uniqueItems"),
    "object": ("properties", "required", "additionalProperties", "propertyNames"),
}
_TYPED = tuple(keyword for keywords in _OF_TYPE.values() for keyword in keywords)
_ORDER = (
    *("$schema", "$ref", "type", "title", "description", "enum", "const"),
    *_TYPED,
    *("anyOf", "oneOf", "allOf", "default", "$defs"),
)
_ONE = {"items", "additionalItems", "contains", "additionalProperties", "propertyNames"}
_ONE |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_LISTS = {"allOf", "anyOf", "any_of", "oneOf", "prefixItems", "items"}
_DEFINITIONS = ("$defs", "definitions")
_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_DEFINITIONS}
_HOLDERS = _ONE | _LISTS | _MAPS
_HOLDERS_IN_USE = _HOLDERS - set(_DEFINITIONS)
_NOTES = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
_NOTES |= {"$comment", "discriminator"}
# With one of these, moving a subschema can change what validates, so the layout is left alone.
_LAYOUT_BOUND = {"$id", "$anchor", "$dynamicRef", "$recursiveRef", "$dynamicAnchor"}
_LAYOUT_BOUND |= {"unevaluatedProperties", "unevaluatedItems", "nullable"}
_IDLE_BESIDE_REF = {"$ref", "$schema", *_NOTES, *_DEFINITIONS}
_UNDERSTOOD = {*_ORDER, *_HOLDERS, *_NOTES}
_NULLABLE = {"type", "enum", *_TYPED, *_NOTES}
_DRAFT_BOUND = {"additionalItems", "dependencies", "prefixItems", "minContains", "maxContains"}
_DRAFT_BOUND |= {"dependentRequired", "dependentSchemas"}
_IDLE: dict[str, tuple[Any, ...]] = {
    "additionalProperties": (True, {}),
    "items": (True, {}),
    "properties": ({},),
    "propertyNames": ({"type": "string"},),
    "required": ([],),
}
_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
_MOST_INLINED = 1000
_MOST_INLINED_CHARS = 1_000_000
_FEW_COPIES = 4
_DEEPEST_INLINED = 60
_IDENTIFIER = re.compile(r"[\w.-]+(\[.*\])?", re.ASCII)
_SEPARATORS = re.compile(r"[\W_]")


def canonicalise(
    tools: Iterable[dict[str, Any]],
    *,
    drop_titles: bool = True,
    sort_tools: bool = True,
    version: int = 1,
) -> list[dict[str, Any]]:
    """New tool dicts that accept the same calls. For one `version`, the bytes never change."""
    if version != 1:
        raise ValueError(f"canonical form version {version!r} is unknown; this file has version 1")
    items = list(tools)
    if not all(isinstance(item, dict) for item in items):
        raise TypeError("canonicalise takes a list of tool dicts, as they are sent to the model")
    result = [_tool(item, drop_titles, sort_tools) for item in items]
    if not sort_tools:
        return result
    # A deferred tool may not carry a cache marker, so those go last.
    deferred = sorted((item for item in result if item.get("defer_loading")), key=_sort_key)
    return _sorted_tools([item for item in result if not item.get("defer_loading")]) + deferred


def fingerprint(tools: Iterable[dict[str, Any]]) -> str:
    """The SHA-256 of the block, as `drift-bot render` gives it."""
    return _hash(_block(tools))


def assert_pinned(
    tools: Iterable[dict[str, Any]], target: str | None = None, path: str | Path = "drift-bot.lock"
) -> None:
    """Fail, naming the tools that moved, unless the block is the one that `drift-bot pin` wrote."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    file = json.loads(Path(path).read_bytes())
    if file.get("format") != 1:
        raise ValueError(f"{path} is not in format 1; run `drift-bot vendor` again")
    pins = {**file["targets"], **file.get("agents", {})}
    if target is None and len(file["targets"]) == 1:
        [target] = file["targets"]
    if target not in pins:
        raise ValueError(f"{path} pins {', '.join(pins) or 'nothing'}; name one as the target")
    pin, block = pins[target], _block(tools)
    if _hash(block) != pin["fingerprint"]:
        pinned = [(tool["name"], tool["sha256"]) for tool in pin["tools"]]
        moved = "; ".join(moved_tools(pinned, list(_hashes(block))))
        raise AssertionError(f"The tools differ from {path}: {moved}. To accept: drift-bot pin")


def moved_tools(pinned: list[tuple[str, str]], current: list[tuple[str, str]]) -> list[str]:
    """What became of the pinned tools. Each side is a list of names with hashes."""
    had, has = dict(pinned), dict(current)
    old_hashes, new_hashes = set(had.values()), set(has.values())
    found = [
        f"{name} {'changed' if name in had else 'was added'}"
        for name, digest in current
        if digest not in old_hashes
    ]
    found += [
        f"{n} was removed" for n, digest in pinned if n not in has and digest not in new_hashes
    ]
    moved = [name for i, (name, digest) in enumerate(current) if pinned[i:][:1] != [(name, digest)]]
    return found or [f"{name} moved" for name in moved[:1]] or ["their wrapping changed"]


def _hash(value: Any) -> str:
    return hashlib.sha256(_text(value).encode(errors="backslashreplace")).hexdigest()


def _block(tools: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {
            "name": tool["name"],
            "description": tool.get("description") or "",
            "input_schema": tool["inputSchema"],
        }
        if "inputSchema" in tool
        else {key: value for key, value in tool.items() if key != "cache_control"}
        for tool in tools
        if list(tool) != ["cachePoint"]
    ]


def _hashes(items: list[dict[str, Any]], prefix: str = "") -> Iterator[tuple[str, str]]:
    for item in items:
        group = _group_key(item)
        if group is None or "name" in item:
            yield prefix + _name(item), _hash(item)
        if group is not None:
            yield from _hashes(item[group], f"{item['name']}." if "name" in item else "")


def _group_key(item: dict[str, Any]) -> str | None:
    for key in _GROUPS:
        if isinstance(item.get(key), list) and all(isinstance(each, dict) for each in item[key]):
            return key
    return None


def _name(item: dict[str, Any]) -> str:
    inner = next((item[key] for key in _ENVELOPES if isinstance(item.get(key), dict)), item)
    return str(inner.get("name") or item.get("type") or "+".join(sorted(item)))


def _sorted_tools(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    # A cache marker covers what comes before it, so it keeps its position while the tools move.
    markers = [item.pop("cache_control", None) for item in tools]
    ordered = iter(sorted((item for item in tools if "cachePoint" not in item), key=_sort_key))
    tools = [item if "cachePoint" in item else next(ordered) for item in tools]
    return [
        _ordered({**item, "cache_control": markers[index]}, _TOOL_KEYS) if markers[index] else item
        for index, item in enumerate(tools)
    ]


def _sort_key(item: dict[str, Any]) -> tuple[str, str]:
    return _name(item), _text(item)


def _ordered(mapping: dict[str, Any], first: tuple[str, ...] = ()) -> dict[str, Any]:
    return {key: mapping[key] for key in _key_order(tuple(mapping), first)}


@lru_cache(maxsize=1024)
def _key_order(keys: tuple[str, ...], first: tuple[str, ...]) -> list[str]:
    return [key for key in first if key in keys] + sorted(set(keys) - set(first))


def _data(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _data(value[key]) for key in sorted(value, key=str)}
    return [_data(item) for item in value] if isinstance(value, (list, tuple)) else value


def _tool(item: dict[str, Any], drop_titles: bool, sort_tools: bool) -> dict[str, Any]:
    tool: dict[str, Any] = {}
    group = _group_key(item)
    for key, value in item.items():
        if key == group:
            tool[key] = canonicalise(value, drop_titles=drop_titles, sort_tools=sort_tools)
        elif key in _ENVELOPES and isinstance(value, dict):
            tool[key] = _tool(value, drop_titles, sort_tools)
        elif key == "inputSchema" and isinstance(value, dict) and "json" in value:
            tool[key] = {**_data(value), "json": _Schema(value["json"], drop_titles).canonical()}
        elif key in (*_SCHEMA_KEYS, *_GEMINI_SCHEMA_KEYS, "outputSchema", "output_schema"):
            tool[key] = _Schema(value, drop_titles).canonical()
        else:
            tool[key] = _data(value)
    return _ordered(tool, _TOOL_KEYS)


def _children(node: dict[str, Any], *, definitions: bool) -> Iterator[Any]:
    for keyword in node.keys() & (_HOLDERS if definitions else _HOLDERS_IN_USE):
        value = node[keyword]
        if keyword in _LISTS and isinstance(value, list):
            yield from value
        elif keyword in _MAPS and isinstance(value, dict):
            yield from value.values()
        elif keyword in _ONE:
            yield value


def _nodes(root: Any, *, definitions: bool = True) -> list[dict[str, Any]]:
    found = [root] if isinstance(root, dict) else []
    for node in found:
        if not _HOLDERS.isdisjoint(node):
            found += [c for c in _children(node, definitions=definitions) if isinstance(c, dict)]
    return found


class _Schema:
    def __init__(self, root: Any, drop_titles: bool) -> None:
        self._root = json.loads(_text(root))  # a copy, with tuples and str enums made plain
        self._drop_titles = drop_titles
        self._kept: dict[str, str] = {}
        """The references that are part of a cycle, with their names in `$defs`."""
        self._uses: dict[str, list[str]] = {}
        self._rewrite = isinstance(root, dict) and self._can_rewrite()

    def canonical(self) -> Any:
        result = self._node(self._root, "")
        if not self._rewrite:
            return result
        if self._kept:
            kept = {n: self._node(self._target(ref), n) for ref, n in self._kept.items()}
            result["$defs"] = _ordered(kept)
        for node in _nodes(result)[1:]:
            _spell_out_union(node)
        if "$schema" in result and not any(map(_is_draft_bound, _nodes(result))):
            del result["$schema"]
        if result.get("type") == "object":
            result.setdefault("properties", {})
        return _ordered(result, _ORDER)

    def _can_rewrite(self) -> bool:
        draft = str(self._root.get("$schema", ""))
        if re.search("draft-0[0-4]", draft):
            return False
        nodes = _nodes(self._root)
        for node in nodes:
            if str(node.get("type")).isupper() or not _LAYOUT_BOUND.isdisjoint(node):
                return False
            if "draft-0" in draft and "$ref" in node and node.keys() - _IDLE_BESIDE_REF:
                return False
            if any('"$ref":' in _text(node[key]) for key in node.keys() - _UNDERSTOOD):
                return False  # an unknown keyword points at a definition, which must stay
        return not any("$ref" in node for node in nodes) or self._plan_references()

    def _plan_references(self) -> bool:
        pending = ["#"]
        for reference in pending:
            if reference not in self._uses:
                if not isinstance(target := self._target(reference), dict):
                    return False
                nodes = _nodes(target, definitions=False)
                self._uses[reference] = [str(node["$ref"]) for node in nodes if "$ref" in node]
                pending += self._uses[reference]
            if len(pending) > _MOST_INLINED:
                return False
        for reference in sorted(self._uses):
            if reference != "#" and self._is_cyclic(reference):
                name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
                self._kept[reference] = name
        return len(set(self._kept.values())) == len(self._kept) and self._inlines_little()

    def _is_cyclic(self, start: str) -> bool:
        pending, seen = list(self._uses[start]), {"#"}
        for reference in pending:
            if reference not in seen:
                seen.add(reference)
                pending += self._uses[reference]
        return start in seen

    def _inlines_little(self) -> bool:
        depths = {reference: _depth(self._target(reference)) for reference in self._uses}
        pending = [(reference, 0) for reference in ("#", *self._kept)]
        for reference, depth in pending:
            inlined = [r for r in self._uses[reference] if r != "#" and r not in self._kept]
            depth += depths[reference]
            pending += [(each, depth) for each in inlined]
            if len(pending) > _MOST_INLINED or (inlined and depth > _DEEPEST_INLINED):
                return False
        copies = [reference for reference, depth in pending if depth]
        if len(copies) <= _FEW_COPIES:
            return True
        weights = {reference: _weight(self._target(reference)) for reference in set(copies)}
        return sum(weights[reference] for reference in copies) <= _MOST_INLINED_CHARS

    def _target(self, reference: str) -> Any:
        start, *steps = unquote(reference).split("/")
        node = self._root if start == "#" else None
        for step in steps:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            key = step.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node

    def _node(self, node: Any, name: str | None) -> Any:
        """`name` is what a generator would make the title from; empty where that is unknown."""
        if not isinstance(node, dict):
            return _data(node)
        result: dict[str, Any] = {}
        for keyword, value in node.items():
            if type(value) not in (dict, list):
                result[keyword] = value
            elif keyword in _DEFINITIONS and self._rewrite:
                continue
            elif keyword in _LISTS and isinstance(value, list):
                result[keyword] = [self._node(item, name) for item in value]
            elif keyword in _MAPS and isinstance(value, dict):
                members = value if keyword == "properties" else _ordered(value)
                result[keyword] = {key: self._node(item, key) for key, item in members.items()}
            else:
                result[keyword] = self._node(value, None) if keyword in _ONE else _data(value)
        if self._drop_titles and _has_generated_title(result, name):
            del result["title"]
        if self._rewrite:
            result = _unified(self._referred(result, name) if "$ref" in result else result)
        return _ordered(result if self._rewrite else _sorted_sets(result), _ORDER)

    def _referred(self, node: dict[str, Any], name: str | None) -> dict[str, Any]:
        reference = node["$ref"]
        if reference in self._kept:
            node["$ref"] = f"#/$defs/{self._kept[reference]}"
        elif reference != "#":
            del node["$ref"]
            target = self._node(self._target(reference), name)
            node["allOf"] = [target, *_as_list(node.get("allOf", []))]
        return node


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _depth(node: Any) -> int:
    if not isinstance(node, dict):
        return 0
    return 1 + max(map(_depth, _children(node, definitions=False)), default=0)


def _weight(root: dict[str, Any]) -> int:
    """Roughly its length, counted so that sorting it and dropping its titles change nothing."""
    weight = 0
    for node in _nodes(root, definitions=False):
        values = (value for key, value in node.items() if key not in _HOLDERS and key != "title")
        weight += 10 + sum(len(text) for each in values for text in set(map(_text, _as_list(each))))
    return weight


def _is_draft_bound(node: dict[str, Any]) -> bool:
    return not _DRAFT_BOUND.isdisjoint(node) or isinstance(node.get("items"), list)


def _has_generated_title(node: dict[str, Any], name: str | None) -> bool:
    """Generators make a title from the property's name, or from a class's or function's."""
    if not isinstance(title := node.get("title"), str):
        return False
    # On a single value, a title is the label that says what the value means.
    is_label = "const" in node or len(_as_list(node.get("enum", []))) == 1
    if _IDENTIFIER.fullmatch(title) and not is_label:
        return True
    return _SEPARATORS.sub("", title).lower() == _SEPARATORS.sub("", name or "").lower()


def _sorted_sets(node: dict[str, Any]) -> dict[str, Any]:
    for keyword in node.keys() & {"type", "required", "enum"}:
        if isinstance(node[keyword], list) and len(node[keyword]) > 1:
            if keyword == "enum" and sum("enum" in key.lower() for key in node) > 1:
                continue  # a list such as `enumNames` runs parallel to it
            node[keyword] = sorted({_text(v): v for v in node[keyword]}.values(), key=_value_order)
    return node


def _value_order(value: Any) -> tuple[bool, bool, float, str]:
    is_number = type(value) in (int, float) and value == value
    is_null = value in (None, "null", {"type": "null"})
    return is_null, not is_number, value if is_number else 0, _text(value)


def _unified(node: dict[str, Any]) -> dict[str, Any]:
    """One spelling of a node whose subschemas already have theirs."""
    _respell(node)
    if node.keys().isdisjoint(("allOf", "anyOf", "oneOf")):
        return node
    for keyword in ("anyOf", "oneOf"):
        if isinstance(node.get(keyword), list):
            node[keyword] = sorted(node[keyword], key=_value_order)
    for keyword in ("allOf", "anyOf", "oneOf"):
        rest = {key: value for key, value in node.items() if key != keyword}
        single = _as_one(keyword, node.get(keyword))
        if single is not None and _can_merge(keyword, single, rest):
            return _unified({**single, **rest})
    return node


def _can_merge(keyword: str, inner: dict[str, Any], outer: dict[str, Any]) -> bool:
    if keyword == "anyOf" and "$ref" in inner:
        return False  # OpenAI refuses a keyword beside `$ref`, and this is the way round that
    return all(_is_note(key) or (key == "type" and outer[key] == inner.get(key)) for key in outer)


def _is_note(keyword: str) -> bool:
    return keyword in _NOTES or keyword == "$schema" or keyword.startswith("x-")


def _spell_out_union(node: dict[str, Any]) -> None:
    """Type lists are only for merging: Gemini refuses them, and a null in an enum too."""
    types, listed = node.get("type"), _as_list(node.get("enum", []))
    if not isinstance(types, list) or len(types) < 2 or not all(type(t) is str for t in types):
        return
    notes = {key: value for key, value in node.items() if _is_note(key)}
    limits = {key: value for key, value in node.items() if key not in notes and key != "type"}
    if limits.keys() - _NULLABLE:
        return
    if not limits:
        branches = sorted(({"type": name} for name in types), key=_value_order)
    elif types[1:] == ["null"] and ("enum" not in node or listed[1:][-1:] == [None]):
        values = {"enum": listed[:-1]} if listed else {}
        branches = [{"type": types[0], **limits, **values}, {"type": "null"}]
    else:
        return
    node.clear()
    node.update(_ordered({**notes, "anyOf": branches}, _ORDER))


def _as_one(keyword: str, branches: Any) -> dict[str, Any] | None:
    """One schema that means the same as a list of them, where that is plain."""
    if not isinstance(branches, list) or not all(isinstance(each, dict) for each in branches):
        return None
    if len(branches) == 1:
        return dict(branches[0])
    if keyword != "anyOf" or not branches or not all("type" in each for each in branches):
        return None
    types = [name for each in branches for name in _as_list(each["type"])]
    rich = [each for each in branches if len(each) > 1]
    if not rich:
        return {"type": types}
    only = rich[0]
    if branches != [only, {"type": "null"}] or only.keys() - _NULLABLE:
        return None
    listed = {"enum": [*_as_list(only["enum"]), None]} if "enum" in only else {}
    return {**only, "type": types, **listed}


def _respell(node: dict[str, Any]) -> None:
    if "const" in node and _text(node.get("enum", [node["const"]])) == _text([node["const"]]):
        node["enum"] = [node.pop("const")]
    _sorted_sets(node)
    if isinstance(node.get("type"), list) and len(node["type"]) == 1:
        node["type"] = node["type"][0]
    for keyword, value in node.items():
        if type(value) is float and keyword in _TYPED and value.is_integer() and abs(value) < 2**53:
            node[keyword] = int(value)
    for keyword in node.keys() & _IDLE:
        if any(
            node[keyword] == idle and type(node[keyword]) is type(idle) for idle in _IDLE[keyword]
        ):
            del node[keyword]
    if isinstance(node.get("discriminator"), dict):  # its mapping names definitions, which move
        node["discriminator"].pop("mapping", None)
    # OpenAI asks for these even when they are empty.
    if "type" in node and "array" in _as_list(node["type"]):
        node.setdefault("items", {})
    if node.get("additionalProperties") is False:
        node.setdefault("properties", {})
        node.setdefault("required", [])
    for name, member in (
        node["properties"].items() if isinstance(node.get("properties"), dict) else ()
    ):
        null_default = isinstance(member, dict) and member.get("default", 0) is None
        if null_default and name not in _as_list(node.get("required")):
            del member["default"]
