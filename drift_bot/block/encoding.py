"""The one way in which JSON values become bytes, and places in them become pointers."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

Json = Any

_ENCODERS = {
    sort_keys: json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, sort_keys=sort_keys)
    for sort_keys in (False, True)
}


def compact(value: Json, *, sort_keys: bool = False) -> bytes:
    text = _ENCODERS[sort_keys].encode(value)
    # A lone surrogate has no UTF-8 form; its backslash form is JSON's own escape.
    return text.encode(errors="backslashreplace")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pointer(*steps: str | int) -> str:
    """An RFC 6901 pointer. Pointers are joined by concatenation."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


@lru_cache(maxsize=1024)
def camel_case(name: str) -> str:
    """Gemini takes each field's name in either case: https://protobuf.dev/programming-guides/json/"""
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def strings(value: Json, at: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a value, after its pointer."""
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, at + pointer(step))


def map_strings(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
