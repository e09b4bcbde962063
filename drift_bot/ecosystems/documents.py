"""Lenient reading of manifests. One that is malformed is for its installer to refuse."""

from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from drift_bot.core import parse
from drift_bot.git.revision import Revision, join

# Bun allows comments and trailing commas in a package.json. Any other name is taken for TOML.
_PARSERS = {"json": parse.jsonc, "yaml": parse.yaml, "yml": parse.yaml}


def document(revision: Revision, *path: str) -> dict[str, Any]:
    """Parse a JSON, YAML or TOML file. One that is missing or malformed gives an empty table."""
    suffix = path[-1].rpartition(".")[2]
    return _parse(revision.text(join(*path)), _PARSERS.get(suffix, parse.toml))


@lru_cache(maxsize=256)
def _parse(text: str, parser: Callable[[str], Any]) -> dict[str, Any]:
    try:
        # An empty file is common, and is not worth importing a parser for.
        return table(text and parser(text))
    except parse.Malformed:
        return {}


@lru_cache
def facts(name: str) -> dict[str, Any]:
    """Parse one of this package's own tables of facts."""
    return parse.toml((Path(__file__).parent / name).read_bytes())


def dig(value: Any, *keys: str) -> Any:
    """Return what lies under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> dict[str, Any]:
    """Return the table under these keys, or an empty one if anything else is there."""
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def array(value: Any, *keys: str) -> list[Any]:
    """Return the array under these keys, or an empty one if anything else is there."""
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield every string inside `value`, with the nearest key above it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from strings(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from strings(item, key)


def texts(value: Any, *under: str) -> list[str]:
    """List every string inside `value`, or only those whose nearest key is one of `under`.

    The key "" stands for none: `texts(value, "")` leaves out whatever is inside a table.
    """
    return [text for key, text in strings(value) if key in under or not under]


def without(declared: dict[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in declared.items() if key not in keys}
