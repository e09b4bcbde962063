"""From TOML to a Config, with errors that name the file, the key and the remedy."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from drift_bot.core import files, limits, parse
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.model import Config, Target
from drift_bot.core.errors import InputError

CONFIG_FILE = "drift-bot.toml"

T = TypeVar("T")


def find_config(read: Callable[[str], bytes | None]) -> Config | None:
    """Find a repository's config. `read` gives a file at its root, or None if there is none."""
    if (data := read(CONFIG_FILE)) is not None:
        return config_in(data, CONFIG_FILE)
    # A pyproject.toml that never mentions us is the installer's to judge.
    if (data := read("pyproject.toml")) is not None and b"drift-bot" in data:
        return config_in(data, "pyproject.toml")
    return None


def read_config(path: Path) -> Config:
    """Read the config in a file that the user named."""
    config = config_in(files.read_bytes(path, limits.CONFIG_BYTES), str(path))
    if config is None:
        raise InputError(f"{path}: has no [tool.drift-bot] table.")
    return config


def local_config(path: Path | None) -> Config:
    """Give the named config, or the nearest one, or the defaults. It need have no targets."""
    if path:
        return read_config(path)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if config := find_config(folder_reader(folder)):
            return config
        if (folder / ".git").exists():
            break
    return Config()


def folder_reader(folder: Path) -> Callable[[str], bytes | None]:
    return lambda name: (folder / name).read_bytes() if (folder / name).is_file() else None


def config_in(data: bytes, origin: str) -> Config | None:
    """Read a file's config. Only a pyproject.toml can be without one."""
    table = parse_toml(data, origin)
    match table:
        case {"tool": {"drift-bot": ours}}:
            return convert(ours, Config, origin)
    if origin.endswith("pyproject.toml"):
        return None
    return convert(table, Config, origin)


def parse_toml(data: bytes, origin: str) -> dict[str, Any]:
    with parse.as_input_error(origin):
        parse.check_size(data, limits.CONFIG_BYTES)
        return parse.toml(data)


def convert(table: object, kind: type[T], origin: str) -> T:
    """Turn a TOML table into a Config or a part of one, or say which key is wrong."""
    if isinstance(kind, type) and issubclass(kind, Config) and isinstance(table, dict):
        table = _with_defaults(table, origin)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem = _locate(table, inspect.type_info(kind), "") or str(error)
        raise InputError(f"{origin}: {problem}") from error


def merge_keys(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two sets of target keys, and tables such as `env` within them. `above` wins."""
    merged = {**below, **above}
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(key), dict):
            merged[key] = below[key] | value
    return merged


def _with_defaults(table: dict[str, Any], origin: str) -> dict[str, Any]:
    """Copy `[defaults]` into each target. What has the wrong type is left for `convert`."""
    defaults, targets = table.get("defaults"), table.get("targets", {})
    if not isinstance(defaults, dict) or not isinstance(targets, dict):
        return table
    if sources := sorted(defaults.keys() & SOURCES):
        raise InputError(f"{origin}: defaults cannot hold {sources[0]}. Give each target a source.")
    # Judged as a target of their own, so that a mistake is reported where it was written.
    if problem := _locate({**defaults, "command": "-"}, inspect.type_info(Target), "defaults"):
        raise InputError(f"{origin}: {problem}")
    merged = dict(targets)
    for name, target in targets.items():
        if isinstance(target, dict):
            merged[name] = merge_keys(defaults, target)
    return {**table, "targets": merged}


def _locate(value: object, shape: inspect.Type, place: str) -> str | None:
    """Find the innermost problem. msgspec's own message hides table names and suggests nothing."""
    problems: list[str | None] = []
    match shape, value:
        case inspect.UnionType(includes_none=True, types=(required, *_)), _:  # `X | None`
            return _locate(value, required, place)
        case inspect.LiteralType(values=allowed), _ if value not in allowed:
            return f"{place} cannot be {value!r}. {suggest(str(value), map(str, allowed))}"
        case inspect.StrType(), int() | float():
            return f"{place} must be a string. Put its value in quotes."
        case inspect.StructType() as struct, dict(table):
            return _locate_in_table(table, struct, place)
        case inspect.DictType(value_type=kind), dict(table):
            problems = [_locate(item, kind, f"{place}.{key}") for key, item in table.items()]
        case inspect.VarTupleType(item_type=kind), list(items):
            problems = [_locate(item, kind, place) for item in items]
    return next(filter(None, problems), None)


def _locate_in_table(table: dict[str, object], shape: inspect.StructType, place: str) -> str | None:
    fields = {field.encode_name: field.type for field in shape.fields}
    for key, value in table.items():
        name = f"{place}.{key}".lstrip(".")
        if key not in fields:
            return f"unknown key {name}. {suggest(key, fields)}"
        if problem := _locate(value, fields[key], name):
            return problem
    try:
        msgspec.convert(table, shape.cls)
    except msgspec.ValidationError as error:
        # It reads "Expected `int | null`, got `str` - at `$.requests`", and TOML has no null.
        problem, _, key = str(error).replace(" | null", "").partition(" - at `$")
        name = (place + key.rstrip("`")).lstrip(".")
        return f"{name}: {problem}." if name else f"{problem}."
    return None


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
