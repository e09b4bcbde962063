import tomllib
from functools import cache

import pytest

from drift_bot.core.config.load import convert
from drift_bot.core.config.model import Config
from drift_bot.core.progress import Progress
from drift_bot.dialects import parse_block
from drift_bot.history.survey import survey
from tests.history.migration import CONFIG, NEW, OLD, lines


@cache
def config_from(toml):
    return convert(tomllib.loads(toml), Config, "test")


@pytest.fixture
def run(tmp_path):
    """Surveys files, each given as a list of records or as bytes."""

    def run(*files, old=OLD, new=NEW, toml=CONFIG, suffix=".jsonl"):
        paths = [tmp_path / f"journal é {index}{suffix}" for index in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else lines(content).encode())
        config = config_from(toml)
        blocks = old and parse_block(old), parse_block(new)
        return survey(paths, *blocks, config.history, config.retention, Progress())

    return run
