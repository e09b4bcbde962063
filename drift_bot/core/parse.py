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
    """For a file that the user must fix: report what is malformed in it under its name."""
    try:
        yield
    except Malformed as error:
        raise InputError(f"{origin}: {error}") from error


def json(data: bytes | str, limit: int | None = None) -> Any:
    """`limit` is the most bytes to accept, here and below."""
    check_size(data, limit)
    try:
        return within_nesting_limit(stdlib_json.loads, data)
    except stdlib_json.JSONDecodeError as error:
        raise Malformed(
            f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "It must hold one JSON value, with no comments or trailing commas."
        ) from error
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from error
    except TooDeep:
        raise
    except ValueError as error:  # an integer with thousands of digits
        raise Malformed(f"not usable JSON: {error}") from error


def jsonc(data: bytes | str, limit: int | None = None) -> Any:
    """JSON with comments and trailing commas, as editors' settings files allow."""
    text = _decode(data, limit)
    text = _COMMENT.sub(_blank_out, text)
    text = _TRAILING_COMMA.sub(_blank_out, text)
    return _load("JSON", stdlib_json.loads, text, ValueError)


def toml(data: bytes | str, limit: int | None = None) -> dict[str, Any]:
    import tomllib

    table: dict[str, Any] = _load("TOML", tomllib.loads, _decode(data, limit), ValueError)
    return table


def yaml(data: bytes | str, limit: int | None = None) -> Any:
    import yaml as pyyaml  # slow to import, and seldom needed

    check_size(data, limit)
    return _load("YAML", pyyaml.safe_load, data, pyyaml.YAMLError)


def check_size(data: bytes | str, limit: int | None) -> None:
    if limit is not None and len(data) > limit:
        raise Malformed(f"larger than the limit of {limit // limits.MEGABYTE} MB.")


def within_nesting_limit(load: Callable[[Source], Any], data: Source) -> Any:
    """Call any parser, such as msgspec's, and raise TooDeep for a result that is past the limit."""
    try:
        value = load(data)
    except RecursionError as error:  # parsers have no limit of their own, but Python's stack
        raise TooDeep from error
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


def _load(
    language: str, load: Callable[[Source], Any], data: Source, syntax_error: type[Exception]
) -> Any:
    try:
        return within_nesting_limit(load, data)
    except TooDeep:
        raise
    except (syntax_error, ValueError) as error:
        raise Malformed(f"not valid {language}: {error}.") from error


def _decode(data: bytes | str, limit: int | None) -> str:
    check_size(data, limit)
    if isinstance(data, str):
        return data
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from error


def _not_utf8(error: UnicodeDecodeError) -> Malformed:
    return Malformed(f"byte {error.start} is not UTF-8. Save it as UTF-8.")


def _blank_out(match: re.Match[str]) -> str:
    """Spaces take the place of what is dropped, so that errors keep their line and column."""
    string = match[1]
    return string or re.sub(r"[^\n]", " ", match[0])
