"""Where JSON, TOML and YAML from outside enter, and where their limits are checked.

What these functions return is at most `limits.NESTING` levels deep, so the rest of drift-bot may
walk it recursively. Use them as `parse.json(data)`.
"""

import json as stdlib_json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from drift_bot.core import limits
from drift_bot.core.errors import InputError

Source = TypeVar("Source")

# A string is matched first, so that a `//` or a comma inside one is left alone.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")


class Malformed(ValueError):
    """Its message says why, and reads well after a file's name and a colon."""


class TooDeep(Malformed):
    def __init__(self) -> None:
        super().__init__(f"nested too deeply: the limit is {limits.NESTING} levels.")


@contextmanager
def as_input_error(origin: str) -> Iterator[None]:
    """Report what is malformed under the name of the file, which the user must then fix."""
    try:
        yield
    except Malformed as error:
        raise InputError(f"{origin}: {error}") from error


def json(data: bytes | str) -> Any:
    """Parse strict JSON. Bytes may also be UTF-16, as PowerShell's `>` writes them."""
    with _reading("JSON"):
        try:
            return within_nesting_limit(stdlib_json.loads, data)
        except stdlib_json.JSONDecodeError as error:
            raise Malformed(
                f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
                "It must hold one JSON value, with no comments or trailing commas."
            ) from error


def jsonc(data: bytes | str) -> Any:
    """Parse JSON with comments and trailing commas, as editors' settings files allow."""
    plain = _TRAILING_COMMA.sub(_blank_out, _COMMENT.sub(_blank_out, text(data)))
    with _reading("JSON"):
        return within_nesting_limit(stdlib_json.loads, plain)


def toml(data: bytes | str) -> dict[str, Any]:
    import tomllib

    with _reading("TOML"):
        return dict(within_nesting_limit(tomllib.loads, text(data)))


def yaml(data: bytes | str) -> Any:
    import yaml as pyyaml  # slow to import, and seldom needed

    with _reading("YAML", pyyaml.YAMLError):
        return within_nesting_limit(pyyaml.safe_load, data)


def text(data: bytes | str) -> str:
    """Decode UTF-8, without the byte order mark that Windows editors add."""
    with _reading("text"):
        return data if isinstance(data, str) else data.decode("utf-8-sig")


def check_size(data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise Malformed(f"larger than the limit of {limit // limits.MEGABYTE} MB.")


def within_nesting_limit(load: Callable[[Source], Any], data: Source) -> Any:
    """Call any parser, such as msgspec's, and raise TooDeep for a result that is past the limit."""
    try:
        value = load(data)
    except RecursionError as error:  # parsers have no limit of their own, but Python's stack
        raise TooDeep from error
    # Level by level, since recursion is what the limit is there to bound.
    level = [[value]]
    for _ in range(limits.NESTING + 1):
        level = _containers_in(level)
        if not level:
            return value
    raise TooDeep


def _containers_in(parents: list[Any]) -> list[Any]:
    found = {}  # by identity, since YAML's aliases can repeat one value billions of times
    for parent in parents:
        for child in parent.values() if isinstance(parent, dict) else parent:
            if isinstance(child, (dict, list, tuple)):
                found[id(child)] = child
    return list(found.values())


@contextmanager
def _reading(language: str, syntax_error: type[Exception] = ValueError) -> Iterator[None]:
    """Turn whatever a parser raises for bad input into Malformed."""
    try:
        yield
    except Malformed:
        raise
    except UnicodeDecodeError as error:
        raise Malformed(f"byte {error.start} is not UTF-8. Save it as UTF-8.") from error
    # Every parser raises ValueError for an integer with thousands of digits.
    except (syntax_error, ValueError) as error:
        raise Malformed(f"not valid {language}: {error}.") from error


def _blank_out(match: re.Match[str]) -> str:
    """Spaces take the place of what is dropped, so that errors keep their line and column."""
    string = match[1]
    return string or re.sub(r"[^\n]", " ", match[0])
