"""Reading a saved tool list or request body."""

from pathlib import Path

from drift_bot.block.model import Block, BlockError
from drift_bot.core.errors import InputError
from drift_bot.core.files import read_json
from drift_bot.dialects.parse import parse_block


def read_block(path: Path) -> Block:
    try:
        return parse_block(read_json(path))
    except BlockError as error:
        raise InputError(f"{path}: {error}.") from error
