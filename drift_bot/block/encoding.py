"""JSON values: the one way in which they become bytes, and safe ways to look inside them.

A request's body comes from the user's program and can hold anything. So the functions that look
inside one give None or an empty list where the shape is not what they expect.
"""

import hashlib
import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

Json = Any
JsonObject = dict[str, Json]
_Item = TypeVar("_Item")


@cache
def read_table(name: str, kind: Any = Any) -> Any:
    """Read one of our own TOML files, such as "block/rules.toml", and check it against `kind`."""
    return msgspec.toml.decode((Path(__file__).parents[1] / name).read_bytes(), type=kind)


def compact(value: Json, *, sort_keys: bool = False) -> bytes:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, sort_keys=sort_keys)
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape.
    return text.encode(errors="backslashreplace")


def differ(old: Json, new: Json) -> bool:
    """Say whether two values differ beyond the order of keys. Unlike `!=`, it tells 1 from true."""
    return compact(old, sort_keys=True) != compact(new, sort_keys=True)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pointer(*steps: str | int) -> str:
    """Make an RFC 6901 pointer. Two pointers are joined with `+`."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


@lru_cache(maxsize=1024)
def camel_case(name: str) -> str:
    """Gemini takes each field's name in either case: https://protobuf.dev/programming-guides/json/"""
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def value_at(node: Json, *path: str) -> Json:
    for step in path:
        node = node.get(step) if isinstance(node, dict) else None
    return node


def camel_value_at(node: Json, *path: str) -> Json:
    """Like `value_at`, but a key may also be written in snake case."""
    for step in path:
        node = value_at(camel_keys(node), step)
    return node


def camel_keys(value: Json) -> Json:
    """Put an object's own keys in camel case. Any other value is given back as it is."""
    if not isinstance(value, dict):
        return value
    return {camel_case(key): member for key, member in value.items()}


def first(values: Iterable[Json]) -> Json:
    return next(iter(values), None)


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    """Gather the items that have the same key. The groups are in the order of their first items."""
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def distinct(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[_Item]:
    """Keep only the first of the items that have the same key."""
    return [group[0] for group in grouped(items, key)]


def as_list(value: Json) -> list[Json]:
    """Many fields take one value in place of a list of them."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def objects(values: Json) -> list[JsonObject]:
    """List the members of a list that are objects."""
    if not isinstance(values, list):
        return []
    return [value for value in values if isinstance(value, dict)]


def without(fields: JsonObject, *names: str) -> JsonObject:
    return {key: value for key, value in fields.items() if key not in names}


def children(value: Json) -> Iterable[tuple[Json, Json]]:
    """Give each member of an object or list, after its key or index."""
    if isinstance(value, list):
        return enumerate(value)
    return as_object(value).items()


def strings(value: Json, at: str = "") -> Iterator[tuple[str, str]]:
    """Give each string in a value, after its pointer."""
    if isinstance(value, str):
        yield at, value
    for step, item in children(value):
        yield from strings(item, at + pointer(step))


def map_leaves(value: Json, change: Callable[[Json, str], Json], key: str = "") -> Json:
    """Copy a value, with `change(leaf, key)` in place of all that is no object or list."""
    if isinstance(value, dict):
        return {name: map_leaves(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change) for item in value]
    return change(value, key)


def map_strings(value: Json, change: Callable[[str], str]) -> Json:
    return map_leaves(value, lambda leaf, _: change(leaf) if isinstance(leaf, str) else leaf)


def plain_number(value: Json, _key: str = "") -> Json:
    """Python writes 1.0 where JavaScript writes 1, and a provider reads both alike."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
