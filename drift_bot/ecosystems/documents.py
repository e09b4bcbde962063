"""Lenient reading of manifests. One that is malformed is for its installer to refuse."""

import copy
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from drift_bot.core import parse
from drift_bot.git.revision import Revision, decode


def document(revision: Revision, path: str) -> dict[str, Any]:
    """A JSON or TOML file's top table; empty where it is missing or malformed."""
    return _parse(revision.text(path), path.endswith(".json"))


def json_file(path: Path) -> dict[str, Any]:
    """The same, for a package.json of the project's own in a checkout."""
    return copy.deepcopy(_parse(decode(path.read_bytes()), True))


@lru_cache(maxsize=256)
def _parse(text: str, is_json: bool) -> dict[str, Any]:
    # Bun allows comments and trailing commas in a package.json.
    try:
        return table(parse.jsonc(text) if is_json else parse.toml(text))
    except parse.Malformed:
        return {}


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := dig(value, *keys), dict) else {}


def array(value: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := dig(value, *keys), list) else []


def strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string inside `value`, with the nearest key above it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from strings(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from strings(item, key)
