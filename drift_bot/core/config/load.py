"""From TOML to a Config, with errors that name the file, the key and the remedy."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from drift_bot.core import files, limits, parse
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.model import Config, Target
from drift_bot.core.errors import InputError

CONFIG_FILE = "drift-bot.toml"

T = TypeVar("T")


def find_config(read: Callable[[str], bytes | None]) -> Config | None:
    """A repository's config. `read` gives a file at its root, or None where there is none."""
    if (data := read(CONFIG_FILE)) is not None:
        return config_in(data, CONFIG_FILE)
    # A pyproject.toml that never mentions us is the installer's to judge.
    if (data := read("pyproject.toml")) is not None and b"drift-bot" in data:
        return config_in(data, "pyproject.toml")
    return None


def read_config(path: Path) -> Config:
    """The config in a file that the user named."""
    config = config_in(files.read_bytes(path, limits.CONFIG_BYTES), str(path))
    if config is None:
        raise InputError(f"{path}: has no [tool.drift-bot] table.")
    return config


def local_config(path: Path | None) -> Config:
    """For commands that need no targets: the named config, the nearest one, or the defaults."""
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
    table = parse_toml(data, origin)
    if "tool" in table or origin.endswith("pyproject.toml"):
        tools = table.get("tool")
        if not isinstance(tools, dict) or "drift-bot" not in tools:
            return None if origin.endswith("pyproject.toml") else convert(table, Config, origin)
        table = tools["drift-bot"]
    return convert(table, Config, origin)


def parse_toml(data: bytes, origin: str) -> dict[str, Any]:
    with parse.as_input_error(origin):
        return parse.toml(data, limits.CONFIG_BYTES)


def convert(table: object, kind: type[T], origin: str) -> T:
    if issubclass(kind, Config) and isinstance(table, dict):
        table = _with_defaults(table, origin)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem = _locate(table, msgspec.inspect.type_info(kind), "") or str(error)
        raise InputError(f"{origin}: {problem}") from error


def merge_keys(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Two sets of target keys as one. Tables such as `env` are merged; `above` wins."""
    merged = {**below, **above}
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(key), dict):
            merged[key] = below[key] | value
    return merged


def _with_defaults(table: dict[str, Any], origin: str) -> dict[str, Any]:
    defaults, targets = table.get("defaults"), table.get("targets", {})
    if not isinstance(defaults, dict) or not isinstance(targets, dict):
        return table
    if sources := sorted(defaults.keys() & SOURCES):
        raise InputError(f"{origin}: defaults cannot hold {sources[0]}. Give each target a source.")
    # Judged as a target of their own, so that a mistake is reported where it was written.
    if problem := _locate(
        {**defaults, "command": "-"}, msgspec.inspect.type_info(Target), "defaults"
    ):
        raise InputError(f"{origin}: {problem}")
    merged = dict(targets)
    for name, target in targets.items():
        if isinstance(target, dict):
            merged[name] = merge_keys(defaults, target)
    return {**table, "targets": merged}


def _locate(value: object, shape: msgspec.inspect.Type, place: str) -> str | None:
    """The innermost problem. msgspec's own message hides table names and suggests nothing."""
    if isinstance(shape, msgspec.inspect.UnionType) and shape.includes_none:
        shape = next(t for t in shape.types if not isinstance(t, msgspec.inspect.NoneType))
    if isinstance(shape, msgspec.inspect.LiteralType) and value not in shape.values:
        return f"{place} cannot be {value!r}. {suggest(str(value), map(str, shape.values))}"
    if isinstance(shape, msgspec.inspect.StructType) and isinstance(value, dict):
        return _locate_in_table(value, shape, place)
    inner: list[str | None] = []
    if isinstance(shape, msgspec.inspect.DictType) and isinstance(value, dict):
        inner = [_locate(item, shape.value_type, f"{place}.{key}") for key, item in value.items()]
    elif isinstance(shape, msgspec.inspect.VarTupleType) and isinstance(value, list):
        inner = [_locate(item, shape.item_type, place) for item in value]
    elif isinstance(shape, msgspec.inspect.StrType) and isinstance(value, int | float):
        return f"{place} must be a string. Put its value in quotes."
    return next(filter(None, inner), None)


def _locate_in_table(
    table: dict[str, object], shape: msgspec.inspect.StructType, place: str
) -> str | None:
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
        problem, _, key = str(error).replace(" | null", "").partition(" - at `$")
        return f"{(place + key.rstrip('`')).lstrip('.')}: {problem}.".lstrip(": ")
    return None


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
