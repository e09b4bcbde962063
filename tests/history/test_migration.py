import datetime
import random
from functools import cache

import pytest

from drift_bot.core.config.tables import History
from drift_bot.core.progress import Progress
from drift_bot.dialects import parse_block
from drift_bot.history import store
from drift_bot.history.survey import replay
from drift_bot.report.history import view
from tests.history.migration import OLD, SECRET, Migration, date, lines, records, save_inputs, tools
from tests.support.cli import drift_bot

generated = cache(Migration)


@pytest.mark.parametrize("seed", range(2))
def test_fifty_days_give_what_they_were_generated_with(run, seed):
    migration = generated(seed)
    found = run(migration.records)
    assert {kind: getattr(found, kind) for kind in migration.kinds} == migration.kinds
    assert found.calls == migration.kinds.total()
    assert {(d.source, d.date): d.legacy for d in found.days if d.legacy} == migration.legacy
    assert found.retirement.safe
    assert found.retirement.date == migration.safe_on == datetime.date(2026, 4, 20)
    [rebound] = found.rebounds
    assert (rebound.source, rebound.period_days) == ("replay", 7)
    assert {day.weekday() for day in rebound.dates} == {0}
    assert [(age.from_days, age.legacy) for age in found.ages][:2] == [(0, 42), (1, 39)]
    for output_format in ("text", "markdown", "json"):
        shown = view(found, output_format)
        assert "days_back" in shown
        assert SECRET not in shown
        assert output_format == "json" or "every 7 days, on Mondays" in shown


@pytest.mark.parametrize("days", [8, 20, 35, 48])
def test_it_is_not_safe_earlier_and_the_estimate_is_close(run, days):
    so_far = [each for each in generated(0).records if each["timestamp"] < str(date(days))]
    retirement = run(so_far).retirement
    assert not retirement.safe
    assert 0 <= (retirement.date - generated(0).safe_on).days <= 3


def test_order_files_and_batching_change_nothing(run, monkeypatch):
    log = Migration(days=8).records
    expected = run(log)
    random.Random(0).shuffle(log)
    monkeypatch.setattr(store, "_BATCH", 7)
    monkeypatch.setattr(store, "_ROWS_BETWEEN_WRITES", 3)
    assert run(log[:100], log[100:]) == expected


def test_the_command(tmp_path):
    path = tmp_path / "calls.jsonl"
    path.write_text(lines(records(live="L0000000", retry="0" * 8, replay="0" * 8)))
    ran = drift_bot("history", path, *save_inputs(tmp_path), "--format", "json")
    assert (ran.code, ran.json["format"]) == (0, 1)
    assert ran.json["retirement"] == {"safe": True, "date": "2026-03-10", "blockers": []}
    missing = drift_bot("history", tmp_path / "absent.jsonl", *save_inputs(tmp_path))
    assert missing.code == 2
    assert "absent.jsonl: cannot be read" in missing.stderr


def test_replay_blames_head_only_for_what_base_accepted(tmp_path):
    migration = Migration(days=10)
    path = tmp_path / "calls.jsonl"
    path.write_text(lines(migration.records))
    head = tools(closed=True, query={}, since={}, until={}, limit={"maximum": 99})
    found = replay([path], parse_block(OLD), parse_block(head), History(), Progress())
    kinds = migration.kinds
    assert (found.calls, found.already_rejected) == (kinds.total(), kinds["rejected"])
    assert found.rejected == found.legacy == kinds["legacy"] + kinds["hybrid"]
    assert [tally.reason for tally in found.rejections] == ["has a field that is not declared"]
