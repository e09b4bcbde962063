import math
import random

import pytest

from drift_bot.history import timeline
from drift_bot.history.timeline import Share
from tests.history.migration import (
    LIVE_ONLY,
    anthropic,
    arguments_for,
    chat,
    date,
    gemini,
    records,
    tools,
)


@pytest.mark.parametrize(
    ("live", "retry", "replay", "safe_on"),
    [
        ("L0000000", "00000000", "00000000", 7),
        ("L000000", "0000000", "0000000", None),
        ("L000000000", "00L0000000", "0000000000", 9),
        ("L00000000", "00L000000", "000000000", None),
        ("L0000000", "00000000", "", None),
        ("L0000000", "00000000", "00000", None),
        ("L       0", "0       0", "0       0", None),
        ("L000 0000", "0000 0000", "0000 0000", None),
        ("L000 0000000", "0000 0000000", "0000 0000000", 11),
        ("L00000000", "000000000", "0000 0000", None),
        ("L", "00000000", "00000000", None),
        ("00000000L0000000", "00000000", "0000000000000000", None),
        ("000000000000000", "000000000000000", "L      L      0", 14),
        ("000000000000000", "000000000000000", "L      L", None),
        ("0" * 29, "0" * 29, "L         L         L", None),
        ("0" * 31, "0" * 31, "L         L         L         0", 30),
    ],
)
def test_safe_only_after_a_full_period_of_zeros_from_all(run, live, retry, replay, safe_on):
    retirement = run(records(live=live, retry=retry, replay=replay)).retirement
    assert retirement.safe == (safe_on is not None) == (not retirement.blockers)
    assert safe_on is None or retirement.date == date(safe_on)


def test_a_source_can_be_declared_absent_and_the_period_set(run):
    assert not run(records(live="L0000000")).retirement.safe
    assert run(records(live="L0000000"), toml=LIVE_ONLY).retirement.safe
    assert run(records(live="L00"), toml=LIVE_ONLY + "[history]\nquiet-days = 2").retirement.safe


def test_a_record_without_calls_is_data(run):
    idle = [{"time": str(date(day))} for day in range(1, 8)]
    found = run(records(live="L") + idle, toml=LIVE_ONLY)
    assert found.retirement.safe
    assert any("no tool call at all" in note for note in found.notes)


def test_a_legacy_call_that_has_no_date_or_an_unknown_source_blocks(run):
    quiet = records(live="L0000000")
    undated = anthropic([("x", "search_logs", arguments_for("legacy", 0))])
    assert not run([*quiet, undated], toml=LIVE_ONLY).retirement.safe
    assert not run(quiet + records(cron="      L"), toml=LIVE_ONLY).retirement.safe
    assert not run([undated], toml=LIVE_ONLY).retirement.safe


def test_a_replay_of_a_counted_call_is_use_and_a_resend_is_a_note(run):
    quiet = records(live="L0000000")
    again = quiet[0] | {"time": str(date(7))}
    resent = run([*quiet, again], toml=LIVE_ONLY)
    assert resent.retirement.safe
    assert any("still re-sent" in note for note in resent.notes)
    replayed = run([*quiet, again | {"source": "replay"}], toml=LIVE_ONLY + "[history]")
    assert not replayed.retirement.safe


@pytest.mark.parametrize(
    ("dialect", "id_"),
    [
        (gemini, None),
        (chat, "call_0"),
        (chat, "functions.search_logs:0"),
        (chat, "call_search_logs_0"),
    ],
)
def test_a_daily_job_that_repeats_one_call_is_not_taken_for_a_resend(run, dialect, id_):
    request = dialect([(id_, "search_logs", arguments_for("legacy", 0))])
    found = run([{"time": str(date(day))} | request for day in range(9)], toml=LIVE_ONLY)
    assert (found.retirement.safe, found.retirement.date) == (False, date(15))


@pytest.mark.parametrize(
    ("last", "safe"), [({"level": "warn"}, False), ({"level": "info"}, True), ({"since": 1}, True)]
)
def test_a_value_that_only_the_old_tools_take_is_the_old_shape_too(run, last, safe):
    old = tools(required=[], level={"enum": ["info", "warn"]})
    new = tools(required=[], level={"enum": ["info"]}, since={"type": "string"})
    sent = [{"level": "warn"}, *[{"level": "info"}] * 7, last]
    log = [{"time": str(date(d)), "name": "search_logs", "args": a} for d, a in enumerate(sent)]
    found = run(log, old=old, new=new, toml="[history.sources]\nretry = []\nreplay = []")
    assert found.retirement.safe is safe


@pytest.mark.parametrize("id_", [None, "call_0"])
def test_a_log_of_replies_alone_is_not_taken_for_resends(run, id_):
    call = {"type": "tool_use", "id": id_, "name": "search_logs", "input": {"days_back": 1}}
    log = [{"time": str(date(day)), "session_id": "s", "reply": call} for day in range(9)]
    assert not run(log, toml=LIVE_ONLY).retirement.safe


def test_dates_in_a_conversations_own_data_are_not_quiet_days(run):
    [old] = records(live="L")
    forecast = [{"date": str(date(day)), "high": 20} for day in range(1, 9)]
    found = run([old | {"state": {"forecast": forecast}}], toml=LIVE_ONLY)
    assert (found.retirement.safe, len(found.days)) == (False, 1)


def test_a_replay_that_names_its_source_inside_is_no_live_data(run):
    replays = [{"time": each.pop("time"), "request": each} for each in records(replay="0" * 8)]
    found = run(records(live="L", retry="0" * 8) + replays)
    assert not found.retirement.safe


def test_live_rows_beside_a_replay_in_one_record_are_no_replay_data(run):
    rows = [row | {"source": None} for row in records(live="L0000000")] + records(replay="0")
    found = run([{"data": rows}])
    assert [day.date for day in found.days if day.source == "replay"] == [date(0)]


def test_another_agents_transcripts_show_nothing(run):
    log = [{"time": str(date(day))} | anthropic([(day, "other", {})]) for day in range(9)]
    assert not run(log, toml=LIVE_ONLY).retirement.safe


def test_a_source_that_outlives_its_retention_is_named(run):
    found = run(records(live="L" + "0" * 11, retry="L" * 12))
    assert "although retry-days ran out" in found.sources[1].detail
    assert found.retirement.date is None


def noisy(seed, rate):
    rng = random.Random(seed)
    totals = [rng.randrange(100, 400) for _ in range(50)]
    series = {}
    for day, calls in enumerate(totals):
        chance = rate(day)
        series[day] = Share(sum(rng.random() < chance for _ in range(calls)), calls)
    return series


def test_noise_on_a_decay_is_not_a_rebound():
    assert not any(timeline.rises(noisy(s, lambda d: 0.6 * 0.93**d), 7) for s in range(40))


@pytest.mark.parametrize("period", [3, 7, 10])
def test_a_peak_on_a_decay_gives_its_period(period):
    series = noisy(0, lambda day: 0.5 * 0.85**day + 0.3 * (day % period == 2))
    assert timeline.period(timeline.rises(series, 7)) == period


def test_irregular_peaks_have_no_period():
    assert timeline.period([3, 9, 20, 28]) is None


def test_a_decay_is_carried_forward_and_a_plateau_is_not():
    assert (
        timeline.fades_on({d: Share(round(1000 * math.exp(-d / 4)), 1000) for d in range(10)}) == 27
    )
    assert timeline.fades_on(dict.fromkeys(range(10), Share(5, 10))) is None
