"""Logs that the real libraries wrote. programs/ has the scripts that write them again."""

import json
import shutil
import sqlite3
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import pytest

from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.report.history import traffic
from tests.history.migration import LIVE_ONLY, records

DATA = Path(__file__).parent / "data"
LOGS = DATA / "logs"
NAMES = sorted(path.name for path in LOGS.iterdir())
WITHOUT_USAGE = {"ai-sdk-ui.jsonl": 3, "openai-agents.sqlite": 6}


def rows(name):
    return [json.loads(line) for line in (LOGS / name).read_text().splitlines()]


@pytest.mark.parametrize("name", NAMES)
def test_each_call_is_counted_once_dated_and_tied_to_its_conversation(run, name):
    found = run((LOGS / name).read_bytes())
    assert (found.calls, found.legacy, found.valid) == (3, 1, 2)
    assert (found.undated, found.first_bad_records) == (0, ())
    assert {day.source for day in found.days} == {"live"}
    assert [(age.calls, age.legacy) for age in found.ages] == [(3, 1)]


@pytest.mark.parametrize("name", NAMES)
def test_each_request_is_counted_once(name):
    found = traffic([LOGS / name], Config(), Progress())
    assert (found.requests, found.conversations) == (WITHOUT_USAGE.get(name, 6), 2)
    if name not in WITHOUT_USAGE:
        assert (found.traffic["prefix-tokens"], found.traffic["tokens-per-turn"]) == (1000, 200)
    assert "requests-per-minute" in found.left_out  # they were all sent within seconds


def test_a_sub_agents_calls_are_found_in_its_result(run):
    found = run((DATA / "ai-sdk-subagent.jsonl").read_bytes())
    assert (found.legacy, found.valid, found.bad_records) == (1, 2, 0)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("encrypted-session.sqlite", "EncryptedSession"),
        ("prefixed-toolset.jsonl", "under a longer name"),
        ("streamed-chunks.jsonl", "part of a streamed call"),
        ("without-content.jsonl", "the call was not recorded"),
    ],
)
def test_a_log_that_hides_its_old_call_blocks_beside_a_quiet_one(run, name, problem):
    found = run(records(live="L0000000"), (DATA / "obscure" / name).read_bytes(), toml=LIVE_ONLY)
    assert not found.retirement.safe
    assert problem in found.first_bad_records[0].problem


def test_spans_without_content_do_not_make_a_quiet_day(run):
    found = run(records(live="L"), (DATA / "obscure" / "without-content.jsonl").read_bytes())
    assert len(found.days) == 1


@pytest.mark.parametrize(("days_back", "legacy"), [(3, 2), (None, 1)])
def test_an_old_tool_run_counts_although_its_trace_has_a_valid_call(run, days_back, legacy):
    runs = rows("langsmith.jsonl")
    last = [row for row in runs if row["run_type"] == "tool"][-1]
    assert run([*runs, last | {"inputs": {"query": "q", "days_back": days_back}}]).legacy == legacy


def test_a_tools_own_spans_count_where_the_models_are_missing(run):
    found = run([row for row in rows("langsmith.jsonl") if row["run_type"] == "tool"])
    assert (found.calls, found.legacy, found.bad_records) == (3, 1, 0)


def test_a_tools_span_without_arguments_blocks_unless_its_trace_has_the_call(run):
    runs = [
        row | {"inputs": None} if row["run_type"] == "tool" else row
        for row in rows("langsmith.jsonl")
    ]
    assert run(runs).bad_records == 0
    stray = next(row for row in runs if row["run_type"] == "tool") | {"trace_id": "another"}
    assert [bad.line for bad in run([stray, *runs]).first_bad_records] == [1]


def test_each_span_of_a_batch_is_judged_by_itself(run):
    batch = [span for row in rows("opentelemetry-otlp.jsonl") for span in row["resourceSpans"]]
    attributes = [{"key": "gen_ai.tool.name", "value": {"stringValue": "search_logs"}}]
    bare = {
        "traceId": "another",
        "startTimeUnixNano": "1772496000000000000",
        "attributes": attributes,
    }
    found = run([{"resourceSpans": [*batch, {"scopeSpans": [{"spans": [bare]}]}]}])
    assert (found.calls, found.bad_records) == (3, 1)


def altered(tmp_path, name, statement):
    path = shutil.copy(LOGS / name, tmp_path / "altered")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("langgraph.sqlite", "UPDATE checkpoints SET type = 'msgpack+aes' WHERE rowid = 2"),
        ("langgraph.sqlite", "UPDATE checkpoints SET checkpoint = x'c1' WHERE rowid = 2"),
        ("openai-agents.sqlite", "UPDATE agent_messages SET message_data = '{' WHERE id = 2"),
    ],
)
def test_a_row_that_cannot_be_read_is_located(run, tmp_path, name, statement):
    found = run(altered(tmp_path, name, statement))
    assert [bad.line for bad in found.first_bad_records] == [2]


def test_a_store_that_its_agent_has_open_is_read_with_its_write_ahead_log(tmp_path):
    path = shutil.copy(LOGS / "openai-agents.sqlite", tmp_path / "my chats?.db")
    with closing(sqlite3.connect(path)) as agent:
        agent.executescript("PRAGMA journal_mode = WAL; DELETE FROM agent_messages WHERE id > 4")
        files = sorted(tmp_path.iterdir())  # as `chats.db*` gives them
        assert len(files) == 3
        assert traffic(files, Config(), Progress()).conversations == 1


def test_a_call_in_a_run_that_was_resumed_has_the_day_on_which_it_went_on(run, tmp_path):
    path = shutil.copy(LOGS / "langgraph-0.2.sqlite", tmp_path / "resumed")
    with closing(sqlite3.connect(path)) as database, database:
        stored = database.execute("SELECT rowid, checkpoint FROM checkpoints").fetchall()
        for row, data in takewhile(lambda each: b"days_back" not in each[1], stored):
            earlier = json.dumps(json.loads(data) | {"ts": "2026-01-01T00:00:00Z"})
            database.execute(
                "UPDATE checkpoints SET checkpoint = ? WHERE rowid = ?", (earlier, row)
            )
    assert [day.legacy for day in run(path.read_bytes()).days] == [0, 1]


def test_a_session_table_of_another_name_is_read(run, tmp_path):
    renamed = 'ALTER TABLE agent_messages RENAME TO "my ""turns"""'
    assert run(altered(tmp_path, "openai-agents.sqlite", renamed)).calls == 3


def test_another_or_a_damaged_database_is_refused(run, tmp_path):
    with pytest.raises(InputError, match="no table of LangGraph's"):
        run(altered(tmp_path, "openai-agents.sqlite", "DROP TABLE agent_messages"))
    with pytest.raises(InputError, match="cannot be read as a database"):
        run((LOGS / "langgraph.sqlite").read_bytes()[:9000])
