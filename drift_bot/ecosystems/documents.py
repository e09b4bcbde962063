"""Lenient reading of manifests. One that is malformed is for its installer to refuse."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from drift_bot.core import parse
from drift_bot.git.revision import Revision, join

# Bun allows comments and trailing commas in a package.json. Any other name is taken for TOML.
_PARSERS = {"json": parse.jsonc, "yaml": parse.yaml, "yml": parse.yaml}


def document(revision: Revision, *path: str) -> dict[str, Any]:
    """The top table of a JSON, YAML or TOML file. It is empty if that is missing or malformed."""
    text = revision.text(join(*path))
    return _parse(text, _PARSERS.get(path[-1].rpartition(".")[2], parse.toml)) if text else {}


@lru_cache(maxsize=256)
def _parse(text: str, parser: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return table(parser(text))
    except parse.Malformed:
        return {}


def dig(value: Any, *keys: str) -> Any:
    """What lies under these keys, or None."""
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


def texts(value: Any, *under: str) -> list[str]:
    """Every string inside `value`, or only those whose nearest key is one of `under`."""
    return [text for key, text in strings(value) if key in under or not under]
