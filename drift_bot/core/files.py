"""Reading the files that users name."""

import json
from pathlib import Path
from typing import Any

from drift_bot.core import limits
from drift_bot.core.errors import InputError


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // limits.MEGABYTE} MB.")
    return data


def parse_json(data: bytes, origin: str) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{origin}: not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "It must hold one JSON value, with no comments or trailing commas."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{origin}: byte {error.start} is not UTF-8. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{origin}: nested too deeply to be read.") from error
    except ValueError as error:
        raise InputError(f"{origin}: not usable JSON: {error}") from error


def read_json(path: Path, limit: int = limits.JSON_FILE_BYTES) -> Any:
    return parse_json(read_bytes(path, limit), str(path))
