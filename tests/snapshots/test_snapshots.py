"""Whole outputs, as a user reads them.

To add a case, save the output of `--format json` as reports/NAME.json, or two tool lists as
diffs/NAME/old.json and new.json. Release 1.0.0's reports are cases too. A case uses
drift-bot.toml, or configs/NAME.toml if there is one.

The large reports are real library updates, on model-written programs.

To rewrite expected/, run `UPDATE_SNAPSHOTS=1 pytest tests/snapshots`, and read the diff.
"""

import os
from pathlib import Path

import pytest

from drift_bot import __version__
from drift_bot.core.config.load import read_config
from drift_bot.report.codec import load_report
from drift_bot.report.views import show
from tests.released.helpers import DATA, run
from tests.report.page import SCREEN_LINES, Page

HERE = Path(__file__).parent
REPORTS = sorted([*DATA.glob("reports/*.json"), *HERE.glob("reports/*.json")])
DIFFS = sorted(HERE.glob("diffs/*"))
SUFFIXES = {"text": "txt", "markdown": "md"}


def config_file(case):
    own = HERE / "configs" / f"{case}.toml"
    return own if own.exists() else HERE / "drift-bot.toml"


def assert_snapshot(output, name, output_format):
    path = HERE / "expected" / f"{name}.{SUFFIXES[output_format]}"
    output = output.rstrip("\n") + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(output, encoding="utf-8")
    assert output == path.read_text(encoding="utf-8"), "If intended, set UPDATE_SNAPSHOTS=1."


@pytest.mark.parametrize("output_format", SUFFIXES)
@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_report(path, output_format):
    config = read_config(config_file(path.stem))
    output = show(load_report(path), output_format, config=config, colour=False)
    assert_snapshot(output, path.stem, output_format)
    assert output_format == "text" or Page(output).screen_lines <= SCREEN_LINES


@pytest.mark.parametrize("output_format", SUFFIXES)
@pytest.mark.parametrize("folder", DIFFS, ids=lambda folder: folder.name)
def test_diff(folder, output_format):
    options = ["--config", config_file(folder.name), "--format", output_format]
    result = run("diff", "old.json", "new.json", *options, cwd=folder)
    assert_snapshot(
        result.stdout.replace(__version__, "VERSION"), f"diff-{folder.name}", output_format
    )
