import json
from pathlib import Path

import msgspec

from drift_bot.history.model import Survey
from drift_bot.report.history import view


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_format_1_keeps_every_field():
    frozen = (Path(__file__).parent / "data" / "survey-format-1.json").read_bytes()
    written = view(msgspec.json.decode(frozen, type=Survey), "json")
    assert holds(json.loads(written), json.loads(frozen))
