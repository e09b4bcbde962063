import copy
import json
import math
import random
from pathlib import Path

import jsonschema
import pytest

from drift_bot.core.errors import InputError
from drift_bot.core.limits import JSON_FILE_BYTES
from drift_bot.impact.model import Impact
from drift_bot.report import layout
from drift_bot.report.codec import dump_report, load_report, parse_report
from drift_bot.report.policy import acceptance_digests, decide
from tests.report.page import HOSTILE, assert_inert
from tests.report.samples import CONFIG, decided, everything, target
from tests.support.cli import ROOT, drift_bot

FROZEN = Path(__file__).parent / "data" / "format-1.json"
SCHEMA = json.loads((ROOT / "docs" / "report.schema.json").read_text())
EMPTY = {"format": 1, "verdict": "clean", "commits": {}, "targets": []}


def test_the_published_schema_is_current():
    assert drift_bot("schema").json == SCHEMA, "run: drift-bot schema > docs/report.schema.json"


def test_a_report_survives_the_round_trip_and_is_inert_in_a_log():
    report = decided(*map(everything, HOSTILE), target(notes=("lone \ud800",)))
    text = dump_report(report)
    assert_inert(text)
    assert parse_report(text.encode(), "report.json") == report
    jsonschema.validate(json.loads(text), SCHEMA)


def test_a_figure_that_json_cannot_hold_becomes_null():
    text = dump_report(decided(target(impact=Impact(per_miss_usd=math.inf, one_off_usd=2.5))))
    impact = parse_report(text.encode(), "report.json").targets[0].impact
    assert (impact.per_miss_usd, impact.one_off_usd) == (None, 2.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_format_1_report_stays_readable_however_it_was_saved(encoding, tmp_path):
    saved = tmp_path / "rapport é.json"
    saved.write_text(FROZEN.read_text(), encoding=encoding, newline="\r\n")
    [found] = load_report(saved).targets
    assert (found.verdict, found.impact.per_miss_usd) == ("breaking", 0.069)
    assert found.findings[0].witness == {"x": "x"}


def test_fields_of_a_later_release_are_ignored():
    later = {**EMPTY, "more": 1, "targets": [{"name": "a", "verdict": "new", "more": [1]}]}
    assert parse_report(json.dumps(later).encode(), "r").targets[0].name == "a"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('{"format": 1,', "line 1, column"),
        ("[]", "Expected `object`, got `array`. It must be the output of `drift-bot check"),
        (json.dumps({**EMPTY, "format": 2}), "has format 2, and this drift-bot reads format 1"),
        (json.dumps({**EMPTY, "format": True}), "$.format"),
        (json.dumps({"format": 1}), "missing required field `verdict`"),
        (json.dumps({**EMPTY, "verdict": "fine" * 9000}), "… - at `$.verdict`"),
        (json.dumps({**EMPTY, "verdict": "\ud800"}), "It must be the output"),
        (json.dumps({**EMPTY, "more": math.nan}), "nan is not a JSON number"),
        ("[" * 300 + "]" * 300, "the limit is 200 levels"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_report_is_refused_with_the_reason(content, message):
    with pytest.raises(InputError) as refusal:
        parse_report(content.encode(), "report.json")
    assert refusal.value.message.startswith("report.json: ")
    assert message in refusal.value.message
    assert len(refusal.value.message) < 600


def test_a_huge_or_absent_file_is_refused(tmp_path):
    path = tmp_path / "report.json"
    with pytest.raises(InputError, match="cannot be read"):
        load_report(path)
    with path.open("wb") as file:
        file.truncate(JSON_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 32 MB"):
        load_report(path)


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def mutated(rng, document):
    document = copy.deepcopy(document)
    strange = {
        str: ["", "\ud800", "x" * 70_000, '"' + "\\" * 9, "{}", "clean", "source", *HOSTILE],
        int: [0, -1, 10**400, 2**63],
        float: [0, -1e308, 1e308, 1e-320, 10**400],
        bool: [True, False, None],
    }
    anything = [None, [], {}, 1, 10**400, 1.5, "x"]
    for parent, key in rng.sample(list(slots(document)), rng.randint(1, 4)):
        parent[key] = rng.choice(strange.get(type(parent[key]), anything))
    return document


def test_whatever_the_reader_accepts_can_be_decided_and_shown(rounds=400, seed=3):
    rng, accepted = random.Random(seed), 0
    document = json.loads(dump_report(decided(everything("x"))))
    for _ in range(rounds):
        try:
            report = parse_report(json.dumps(mutated(rng, document)).encode(), "r")
        except InputError:
            continue
        accepted += 1
        report = decide(report, CONFIG)
        acceptance_digests(report, CONFIG)
        comment = layout.markdown(report, config=CONFIG)
        assert comment.startswith("### ")
        assert len(comment.encode()) <= layout.COMMENT_BYTES
        assert_inert(comment + layout.text(report, config=CONFIG, colour=False))
    assert rounds / 10 < accepted < rounds
