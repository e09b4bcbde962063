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
from pathlib import Path
from typing import Any
from urllib.parse import unquote

__all__ = ["assert_pinned", "canonicalise", "fingerprint"]

_Object = dict[str, Any]

# Version 1 is frozen: every table and rule below decides bytes that users have cached.

# The keys of a tool, in every provider's spelling. `_TOOL_KEYS` are written first, in this order.
_TOOL_KEYS = ("type", "name", "description")
_SCHEMA_KEYS = {"input_schema", "inputSchema", "parameters", "outputSchema", "output_schema"}
_SCHEMA_KEYS |= {"parametersJsonSchema", "parameters_json_schema"}
_ENVELOPES = ("function", "custom", "toolSpec")
_GROUPS = ("functionDeclarations", "function_declarations", "tools")

# The keywords that apply to values of one type: strings, numbers, arrays and objects.
_TYPED = (
    *("format", "pattern", "minLength", "maxLength"),
    *("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    *("prefixItems", "items", "minItems", "maxItems", "uniqueItems"),
    *("properties", "required", "additionalProperties", "propertyNames"),
)
# The order in which a schema's keywords are written. Any others follow alphabetically.
_ORDER = (
    *("$schema", "$ref", "type", "title", "description", "enum", "const"),
    *_TYPED,
    *("anyOf", "oneOf", "allOf", "default", "$defs"),
)

# The keywords that hold one subschema, a list of them, or a map from names to them.
_ONE = {"items", "additionalItems", "contains", "additionalProperties", "propertyNames"}
_ONE |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_LISTS = {"allOf", "anyOf", "any_of", "oneOf", "prefixItems", "items"}
_DEFINITIONS = {"$defs", "definitions"}
_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_DEFINITIONS}
_HOLDERS = _ONE | _LISTS | _MAPS
_HOLDERS_IN_USE = _HOLDERS - _DEFINITIONS

# The keywords that reject no value.
_NOTES = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
_NOTES |= {"$comment", "discriminator"}
_UNDERSTOOD = {*_ORDER, *_HOLDERS, *_NOTES}
# With one of these, moving a subschema can change what validates, so the layout is left alone.
_LAYOUT_BOUND = {"$id", "$anchor", "$dynamicRef", "$recursiveRef", "$dynamicAnchor"}
_LAYOUT_BOUND |= {"unevaluatedProperties", "unevaluatedItems", "nullable"}
# Draft-07 ignores whatever stands beside a `$ref`. For these, that makes no difference.
_HARMLESS_BESIDE_REF = {"$ref", "$schema", *_NOTES, *_DEFINITIONS}
# A schema with only these means the same whether null is among its types or a branch beside it.
_NULLABLE = {"type", "enum", *_TYPED, *_NOTES}
# What these mean depends on the draft, so `$schema` must stay.
_DRAFT_BOUND = {"additionalItems", "dependencies", "prefixItems", "minContains", "maxContains"}
_DRAFT_BOUND |= {"dependentRequired", "dependentSchemas"}
# With these values, a keyword says no more than leaving it out would.
_REDUNDANT: dict[str, tuple[Any, ...]] = {
    "additionalProperties": (True, {}),
    "items": (True, {}),
    "properties": ({},),
    "propertyNames": ({"type": "string"},),
    "required": ([],),
}

# Past these limits, references are left as they are.
_MOST_INLINED = 1000
_MOST_INLINED_CHARS = 1_000_000
_DEEPEST_INLINED = 60
# So few copies cannot multiply a schema's size by much, so their size is not measured.
_FEW_COPIES = 4

_CLASS_NAME = re.compile(r"[\w.-]+(\[.*\])?", re.ASCII)
_SEPARATORS = re.compile(r"[\W_]")
_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def canonicalise(
    tools: Iterable[_Object], *, drop_titles: bool = True, sort_tools: bool = True, version: int = 1
) -> list[_Object]:
    """Make new tools that accept the same calls. For one `version`, the bytes never change."""
    if version != 1:
        raise ValueError(f"canonical form version {version!r} is unknown; this file has version 1")
    items = list(tools)
    if not _is_list_of(dict, items):
        raise TypeError("canonicalise takes a list of tool dicts, as they are sent to the model")
    result = [_tool(item, drop_titles, sort_tools) for item in items]
    if not sort_tools:
        return result
    # A deferred tool may not carry a cache marker, so those go last.
    loaded = [item for item in result if not item.get("defer_loading")]
    deferred = [item for item in result if item.get("defer_loading")]
    return _sorted_around_markers(loaded) + sorted(deferred, key=_sort_key)


def fingerprint(tools: Iterable[_Object]) -> str:
    """Give the SHA-256 of the tools, as `drift-bot render` does."""
    return _hash(_block(tools))


def assert_pinned(
    tools: Iterable[_Object], target: str | None = None, path: str | Path = "drift-bot.lock"
) -> None:
    """Fail, naming the tools that moved, unless the block is the one that `drift-bot pin` wrote."""
    __tracebackhide__ = True  # pytest then shows the caller's line.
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
    """Say what became of the pinned tools. Each side is a list of names with hashes."""
    had, has = dict(pinned), dict(current)
    old_hashes, new_hashes = set(had.values()), set(has.values())
    changes = []
    for name, digest in current:
        if digest not in old_hashes:
            changes.append(f"{name} changed" if name in had else f"{name} was added")
    for name, digest in pinned:
        if name not in has and digest not in new_hashes:
            changes.append(f"{name} was removed")
    if changes:
        return changes
    for index, tool in enumerate(current):
        if index >= len(pinned) or pinned[index] != tool:
            return [f"{tool[0]} moved"]
    return ["their wrapping changed"]


def _hash(value: Any) -> str:
    return hashlib.sha256(_text(value).encode(errors="backslashreplace")).hexdigest()


def _block(tools: Iterable[_Object]) -> list[_Object]:
    """Give the tools as drift-bot hashes them: without cache markers, and MCP's as Claude's."""
    block = []
    for tool in tools:
        if "inputSchema" in tool:
            described = {"name": tool["name"], "description": tool.get("description") or ""}
            block.append({**described, "input_schema": tool["inputSchema"]})
        elif list(tool) != ["cachePoint"]:
            block.append(_without(tool, "cache_control"))
    return block


def _hashes(items: list[_Object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Give each tool's name and hash. A tool in a namespace is named "namespace.tool"."""
    for item in items:
        group = _group_key(item)
        if group is None or "name" in item:
            yield prefix + _name(item), _hash(item)
        if group is not None:
            yield from _hashes(item[group], f"{item['name']}." if "name" in item else "")


def _group_key(item: _Object) -> str | None:
    """Find the key under which an item holds several tools, if it does."""
    for key in _GROUPS:
        if _is_list_of(dict, item.get(key)):
            return key
    return None


def _name(item: _Object) -> str:
    """Name a tool. A provider's own tool may have only a type, or only keys."""
    inner = next((item[key] for key in _ENVELOPES if isinstance(item.get(key), dict)), item)
    return str(inner.get("name") or item.get("type") or "+".join(sorted(item)))


def _sorted_around_markers(tools: list[_Object]) -> list[_Object]:
    """A cache marker covers what comes before it, so it keeps its position while the tools move."""
    markers = [item.pop("cache_control", None) for item in tools]
    ordered = iter(sorted((item for item in tools if "cachePoint" not in item), key=_sort_key))
    result = []
    for item, marker in zip(tools, markers):
        if "cachePoint" not in item:  # Bedrock's marker is an item of its own.
            item = next(ordered)
        if marker:
            item = _ordered({**item, "cache_control": marker}, _TOOL_KEYS)
        result.append(item)
    return result


def _sort_key(item: _Object) -> tuple[str, str]:
    return _name(item), _text(item)


def _ordered(mapping: _Object, first: tuple[str, ...] = ()) -> _Object:
    """Put the keys in `first` at the front, in that order, and sort the others after them."""
    keys = [key for key in first if key in mapping] + sorted(mapping.keys() - first)
    return {key: mapping[key] for key in keys}


def _data(value: Any) -> Any:
    """Copy a value that is no schema, such as a default, with all its keys sorted."""
    if isinstance(value, dict):
        return {key: _data(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, (list, tuple)):
        return [_data(item) for item in value]
    return value


def _without(mapping: _Object, *keys: str) -> _Object:
    return {key: value for key, value in mapping.items() if key not in keys}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _tool(item: _Object, drop_titles: bool, sort_tools: bool) -> _Object:
    tool: _Object = {}
    group = _group_key(item)
    for key, value in item.items():
        if key == group:
            tool[key] = canonicalise(value, drop_titles=drop_titles, sort_tools=sort_tools)
        elif key in _ENVELOPES and isinstance(value, dict):
            tool[key] = _tool(value, drop_titles, sort_tools)
        elif key == "inputSchema" and isinstance(value, dict) and "json" in value:  # Bedrock
            tool[key] = {**_data(value), "json": _Schema(value["json"], drop_titles).canonical()}
        elif key in _SCHEMA_KEYS:
            tool[key] = _Schema(value, drop_titles).canonical()
        else:
            tool[key] = _data(value)
    return _ordered(tool, _TOOL_KEYS)


def _children(node: _Object, holders: set[str]) -> list[_Object]:
    """List the subschemas directly under these keywords, except those that are true or false."""
    found = []
    for keyword in node.keys() & holders:
        value = node[keyword]
        if keyword in _LISTS and isinstance(value, list):
            found += value
        elif keyword in _MAPS and isinstance(value, dict):
            found += value.values()
        elif keyword in _ONE:
            found.append(value)
    return [child for child in found if isinstance(child, dict)]


def _nodes(root: _Object, holders: set[str] = _HOLDERS) -> list[_Object]:
    """List a schema and all that lie inside it, outermost first."""
    found = [root]
    for node in found:  # The list grows as it is read.
        found += _children(node, holders)
    return found


class _Schema:
    """One schema on its way to the canonical form.

    If it can be rewritten safely, its references are inlined and its unions get one spelling.
    Otherwise it is only put in order and stripped of titles.
    """

    def __init__(self, root: Any, drop_titles: bool) -> None:
        self._root = json.loads(_text(root))  # This copy has no tuples or enum members.
        self._drop_titles = drop_titles
        # From each reference, "#" for the root, to the references inside what it leads to.
        self._uses: dict[str, list[str]] = {}
        # From each reference that is part of a cycle, and so must stay, to its name in `$defs`.
        self._kept: dict[str, str] = {}
        self._rewrite = isinstance(root, dict) and self._can_rewrite()

    def canonical(self) -> Any:
        result = self._node(self._root, "")
        if not self._rewrite:
            return result
        if self._kept:
            kept = {name: self._node(self._target(ref), name) for ref, name in self._kept.items()}
            result["$defs"] = _ordered(kept)
        for node in _nodes(result)[1:]:  # Providers refuse a union at the root.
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
            # Gemini's older dialect writes its types in capitals.
            if str(node.get("type")).isupper() or node.keys() & _LAYOUT_BOUND:
                return False
            if "draft-0" in draft and "$ref" in node and node.keys() - _HARMLESS_BESIDE_REF:
                return False
            if any('"$ref":' in _text(node[key]) for key in node.keys() - _UNDERSTOOD):
                return False  # An unknown keyword points at a definition, which must stay.
        return not any("$ref" in node for node in nodes) or self._plan_references()

    def _plan_references(self) -> bool:
        """Fill `_uses` and `_kept`, and say whether all other references can be inlined."""
        pending = ["#"]
        for reference in pending:
            if reference not in self._uses:
                if not isinstance(target := self._target(reference), dict):
                    return False
                nodes = _nodes(target, _HOLDERS_IN_USE)
                self._uses[reference] = [str(node["$ref"]) for node in nodes if "$ref" in node]
                pending += self._uses[reference]
            if len(pending) > _MOST_INLINED:
                return False
        for reference in sorted(self._uses):
            if reference != "#" and self._is_cyclic(reference):
                name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
                self._kept[reference] = name
        names_differ = len(set(self._kept.values())) == len(self._kept)
        return names_differ and self._is_within_limits()

    def _is_cyclic(self, start: str) -> bool:
        pending = list(self._uses[start])
        seen = {"#"}  # A reference to the root always stays, so it breaks any cycle through it.
        for reference in pending:
            if reference not in seen:
                seen.add(reference)
                pending += self._uses[reference]
        return start in seen

    def _is_within_limits(self) -> bool:
        """Walk through the inlining without doing it, since it can grow exponentially."""
        depths = {reference: _depth(self._target(reference)) for reference in self._uses}
        staying = ["#", *self._kept]
        pending = [(reference, 0) for reference in staying]
        for reference, depth in pending:
            inlined = [each for each in self._uses[reference] if each not in staying]
            depth += depths[reference]
            pending += [(each, depth) for each in inlined]
            if len(pending) > _MOST_INLINED or (inlined and depth > _DEEPEST_INLINED):
                return False
        copies = [reference for reference, _ in pending[len(staying) :]]
        if len(copies) <= _FEW_COPIES:
            return True
        weights = {reference: _weight(self._target(reference)) for reference in set(copies)}
        return sum(weights[reference] for reference in copies) <= _MOST_INLINED_CHARS

    def _target(self, reference: str) -> Any:
        """Follow a reference such as "#/$defs/Name". Give None if it is remote or dangling."""
        start, *steps = unquote(reference).split("/")
        node = self._root if start == "#" else None
        for step in steps:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            key = step.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node

    def _node(self, node: Any, name: str) -> Any:
        """Give a subschema its canonical form, from the inside out.

        `name` is what a generator would make its title from, or empty where that is unknown.
        """
        if not isinstance(node, dict):
            return _data(node)
        result: _Object = {}
        for keyword, value in node.items():
            if not isinstance(value, (dict, list)):
                result[keyword] = value
            elif keyword in _DEFINITIONS and self._rewrite:
                continue  # `canonical` adds those that are still needed.
            elif keyword in _LISTS and isinstance(value, list):
                result[keyword] = [self._node(item, name) for item in value]
            elif keyword in _MAPS and isinstance(value, dict):
                # Models follow the order of the properties, so that is kept.
                members = value if keyword == "properties" else _ordered(value)
                result[keyword] = {key: self._node(item, key) for key, item in members.items()}
            else:
                result[keyword] = self._node(value, "") if keyword in _ONE else _data(value)
        if self._drop_titles and _has_generated_title(result, name):
            del result["title"]
        if not self._rewrite:
            return _ordered(_sorted_sets(result), _ORDER)
        self._inline_reference(result, name)
        return _ordered(_unified(result), _ORDER)

    def _inline_reference(self, node: _Object, name: str) -> None:
        reference = node.get("$ref", "#")
        if reference in self._kept:
            node["$ref"] = f"#/$defs/{self._kept[reference]}"
        elif reference != "#":
            # `_unified` then merges it with the node, where that keeps the meaning.
            target = self._node(self._target(node.pop("$ref")), name)
            node["allOf"] = [target, *_as_list(node.get("allOf", []))]


def _depth(node: _Object) -> int:
    return 1 + max(map(_depth, _children(node, _HOLDERS_IN_USE)), default=0)


def _weight(root: _Object) -> int:
    """Estimate a schema's length, so that sorting it and dropping its titles change nothing."""
    weight = 0
    for node in _nodes(root, _HOLDERS_IN_USE):
        weight += 10
        for keyword in node.keys() - _HOLDERS - {"title"}:
            texts = set(map(_text, _as_list(node[keyword])))
            weight += sum(map(len, texts))
    return weight


def _is_draft_bound(node: _Object) -> bool:
    return not _DRAFT_BOUND.isdisjoint(node) or isinstance(node.get("items"), list)


def _has_generated_title(node: _Object, name: str) -> bool:
    """Generators make a title from the property's name, or from a class's or function's."""
    if not isinstance(title := node.get("title"), str):
        return False
    # On a single value, a title is the label that says what the value means.
    is_label = "const" in node or len(_as_list(node.get("enum", []))) == 1
    if _CLASS_NAME.fullmatch(title) and not is_label:
        return True
    return _SEPARATORS.sub("", title).lower() == _SEPARATORS.sub("", name).lower()


def _sorted_sets(node: _Object) -> _Object:
    """Sort the lists whose order means nothing, and drop their repeats."""
    for keyword in node.keys() & {"type", "required", "enum"}:
        if keyword == "enum" and sum("enum" in key.lower() for key in node) > 1:
            continue  # A list such as `enumNames` runs parallel to it.
        if isinstance(node[keyword], list):
            by_text = {_text(value): value for value in node[keyword]}
            node[keyword] = sorted(by_text.values(), key=_value_order)
    return node


def _value_order(value: Any) -> tuple[bool, bool, float, str]:
    """Sort numbers first, by size, and null last."""
    is_number = type(value) in (int, float) and value == value  # NaN does not equal itself.
    is_null = value in (None, "null", {"type": "null"})
    return is_null, not is_number, value if is_number else 0, _text(value)


def _unified(node: _Object) -> _Object:
    """Give a node its one spelling, when its subschemas already have theirs."""
    _respell(node)
    for keyword in ("anyOf", "oneOf"):
        if isinstance(node.get(keyword), list):
            node[keyword] = sorted(node[keyword], key=_value_order)
    for keyword in ("allOf", "anyOf", "oneOf"):
        inner = _as_one(keyword, node.get(keyword))
        if inner is not None and _can_merge(keyword, inner, _without(node, keyword)):
            return _unified(inner | _without(node, keyword))
    return node


def _as_one(keyword: str, branches: Any) -> _Object | None:
    """Give one schema that means the same as a list of them, or None if there is no plain one."""
    if not _is_list_of(dict, branches) or not branches:
        return None
    first: _Object = branches[0]
    if len(branches) == 1:
        return first
    if keyword != "anyOf" or not all("type" in branch for branch in branches):
        return None
    types = []
    for branch in branches:
        types += _as_list(branch["type"])
    if all(len(branch) == 1 for branch in branches):
        return {"type": types}
    # What is left must be "this, or null".
    if branches[1:] != [{"type": "null"}] or first.keys() - _NULLABLE:
        return None
    merged = first | {"type": types}
    if "enum" in first:
        merged["enum"] = [*_as_list(first["enum"]), None]
    return merged


def _can_merge(keyword: str, inner: _Object, outer: _Object) -> bool:
    """Say whether `inner` can move up into the node around it, which must add no rule."""
    if keyword == "anyOf" and "$ref" in inner:
        return False  # OpenAI refuses a keyword beside `$ref`, and this is the way round that.
    return all(_is_note(key) or (key == "type" and outer[key] == inner.get(key)) for key in outer)


def _is_note(keyword: str) -> bool:
    return keyword in _NOTES or keyword == "$schema" or keyword.startswith("x-")


def _spell_out_union(node: _Object) -> None:
    """Turn a list of types back into `anyOf`. Gemini refuses the list, and a null in an enum."""
    types = node.get("type", [])
    if not _is_list_of(str, types) or len(types) < 2:
        return
    notes = {key: value for key, value in node.items() if _is_note(key)}
    limits = _without(node, "type", *notes)
    enum = _as_list(node.get("enum", []))
    takes_null = "enum" not in node or (len(enum) > 1 and enum[-1] is None)
    if not limits:
        branches = sorted(({"type": name} for name in types), key=_value_order)
    elif types[1:] == ["null"] and takes_null and limits.keys() <= _NULLABLE:
        branches = [{"type": types[0], **limits}, {"type": "null"}]
        if enum:
            branches[0]["enum"] = enum[:-1]
    else:
        return
    node.clear()
    node.update(_ordered({**notes, "anyOf": branches}, _ORDER))


def _respell(node: _Object) -> None:
    """Choose among the equal ways to write each keyword of one node."""
    if "const" in node and _text(node.get("enum", [node["const"]])) == _text([node["const"]]):
        node["enum"] = [node.pop("const")]
    _sorted_sets(node)
    if isinstance(node.get("type"), list) and len(node["type"]) == 1:
        [node["type"]] = node["type"]
    for keyword in node.keys() & _TYPED:
        value = node[keyword]
        # Past 2**53, JavaScript would write other digits.
        if type(value) is float and value.is_integer() and abs(value) < 2**53:
            node[keyword] = int(value)
        # Python takes 1 for True, and JSON does not.
        elif value in _REDUNDANT.get(keyword, ()) and type(value) is not int:
            del node[keyword]
    if isinstance(node.get("discriminator"), dict):
        node["discriminator"].pop("mapping", None)  # It names definitions, which move.
    # OpenAI asks for these even when they are empty.
    if "array" in _as_list(node.get("type")):
        node.setdefault("items", {})
    if node.get("additionalProperties") is False:
        node.setdefault("properties", {})
        node.setdefault("required", [])
    if isinstance(node.get("properties"), dict):
        for name, member in node["properties"].items():
            has_null_default = isinstance(member, dict) and member.get("default", 0) is None
            if has_null_default and name not in _as_list(node.get("required")):
                del member["default"]
