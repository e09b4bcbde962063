"""A report as JSON, and back. What is read is untrusted: the job that wrote it ran foreign code."""

import json
import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from drift_bot.core import files, limits
from drift_bot.core.errors import InputError
from drift_bot.core.files import FORMAT
from drift_bot.report.model import Report
from drift_bot.report.phrases import clipped, place

T = TypeVar("T")


def dump_report(document: object) -> str:
    """Write ASCII JSON that an Actions log does not obey."""
    data = msgspec.to_builtins(document)
    try:
        text = json.dumps(data, indent=2, allow_nan=False)
    except ValueError:  # JSON has no NaN or infinity, so they become null
        text = json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=2)
    # The runner obeys `##[` anywhere in a line, and `<!--` starts our own markers.
    return text.replace("##[", "##\\u005b").replace("<!--", "\\u003c!--")


def load_report(path: Path) -> Report:
    return load(path, Report, "check --format json")


def parse_report(data: bytes, origin: str) -> Report:
    return _parse(data, origin, Report, "check --format json")


def load(path: Path, kind: type[T], command: str) -> T:
    """Read a file that `drift-bot COMMAND` wrote. Fields that a later release added are ignored."""
    return _parse(files.read_bytes(path, limits.JSON_FILE_BYTES), str(path), kind, command)


def _parse(data: bytes, origin: str, kind: type[T], command: str) -> T:
    remedy = f"It must be the output of `drift-bot {command}`."
    if not data.strip():
        raise InputError(f"{origin}: is empty. {remedy}")
    document = files.parse_stored(data, origin)
    try:
        _migrate(document)
        return msgspec.convert(document, kind)
    except (msgspec.ValidationError, ValueError) as error:
        # msgspec quotes the bad value, however long it is, and then says where it was.
        problem, at, where = str(error).partition(" - at `$")
        raise InputError(f"{origin}: {clipped(problem, 200)}{at}{where[:200]}. {remedy}") from error


def _migrate(value: Any) -> None:
    """Bring old findings up to date in place, wherever in a document they are."""
    match value:
        case float() if not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON number")
        # Findings that release 1.0 wrote name their parameter only at the start of the message.
        case {"rule": _, "message": str(message), "pointer": str(at)} if "parameter" not in value:
            parameter, colon, _ = message.partition(": ")
            if colon and parameter.rpartition(".")[2].removesuffix("[]") in place(at).split("."):
                value["parameter"] = parameter
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _migrate(item)


def report_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"drift-bot report, format {FORMAT}",
        **msgspec.json.schema(Report),
    }
