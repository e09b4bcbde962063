"""Reading and writing the files that users name."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from drift_bot.core import limits, parse
from drift_bot.core.errors import InputError

if TYPE_CHECKING:
    from drift_bot.block import Block

# The format of all that drift-bot stores as JSON: reports, pin files, batches and scans.
FORMAT = 1


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    with parse.as_input_error(str(path)):
        parse.check_size(data, limit)
    return data


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a run that is killed leaves the old or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.drift-bot")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def parse_json(data: bytes, origin: str) -> Any:
    with parse.as_input_error(origin):
        return parse.json(data)


def parse_stored(data: bytes, origin: str) -> Any:
    """Parse JSON that drift-bot wrote, and refuse a format that this release does not know."""
    document = parse_json(data, origin)
    match document:
        case {"format": int(version)} if version > FORMAT:
            raise InputError(
                f"{origin}: has format {str(version)[:20]}, and this drift-bot reads format "
                f"{FORMAT}. Upgrade drift-bot, or write it again with this release."
            )
    return document


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path, limits.JSON_FILE_BYTES), str(path))


def read_block(path: Path) -> "Block":
    """Read a saved tool list or request body."""
    # Imported here, since the commands that only publish read files too, and need no dialect.
    from drift_bot.block import BlockError
    from drift_bot.dialects import parse_block

    try:
        return parse_block(read_json(path))
    except BlockError as error:
        raise InputError(f"{path}: {error}.") from error
