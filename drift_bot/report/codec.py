"""A report as JSON, and back. What is read is untrusted: the job that wrote it ran foreign code."""

import json
import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from drift_bot.core import files, limits
from drift_bot.core.errors import InputError
from drift_bot.report.model import Report
from drift_bot.report.phrases import clipped, place

FORMAT = 1
REPORT_BYTES = limits.JSON_FILE_BYTES

T = TypeVar("T")


def dump_report(report: msgspec.Struct) -> str:
    """ASCII JSON that an Actions log does not obey."""
    data = msgspec.to_builtins(report)
    try:
        text = json.dumps(data, indent=2, allow_nan=False)
    except ValueError:  # JSON has no NaN or infinity
        text = json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=2)
    return text.replace("##[", "##\\u005b").replace("<!--", "\\u003c!--")


def load_report(path: Path) -> Report:
    return parse_report(files.read_bytes(path, REPORT_BYTES), str(path))


def parse_report(data: bytes, origin: str) -> Report:
    return parse_versioned(data, origin, Report, "`drift-bot check --format json`")


def parse_versioned(data: bytes, origin: str, kind: type[T], writer: str) -> T:
    """Read a JSON document that `writer` wrote. Fields that a later release added are ignored."""
    if len(data) > REPORT_BYTES:
        raise InputError(f"{origin}: larger than the limit of {REPORT_BYTES >> 20} MB.")
    remedy = f"It must be the output of {writer}."
    if not data.strip():
        raise InputError(f"{origin}: is empty. {remedy}")
    document = files.parse_json(data, origin)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise InputError(
            f"{origin}: has format {clipped(str(version), 20)}, and this drift-bot reads format "
            f"{FORMAT}. Use the same release of drift-bot to write it and to read it."
        )
    try:
        _migrate(document)
        return msgspec.convert(document, kind)
    except (msgspec.ValidationError, ValueError) as error:
        problem, at, where = str(error).partition(" - at `$")
        raise InputError(f"{origin}: {clipped(problem, 200)}{at}{where[:200]}. {remedy}") from error


def _migrate(value: Any) -> None:
    """In place. Reports, batch files and scan state all keep findings under `findings`."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a JSON number")
    if isinstance(value, dict):
        if isinstance(value.get("findings"), list):
            for finding in value["findings"]:
                _add_parameter(finding)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _migrate(item)


def _add_parameter(finding: Any) -> None:
    """Release 1.0 named the parameter only at the start of the message."""
    match finding:
        case {"message": str(message), "pointer": str(pointer)} if "parameter" not in finding:
            parameter, colon, _ = message.partition(": ")
            last_name = parameter.rpartition(".")[2].removesuffix("[]")
            if colon and last_name in place(pointer).split("."):
                finding["parameter"] = parameter


def report_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Report)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"drift-bot report, format {FORMAT}",
        **schema,
    }
