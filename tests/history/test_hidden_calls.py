"""A record that may hold a legacy call which was not read must block "safe to retire"."""

import json

import pytest

from drift_bot.core.errors import InputError
from drift_bot.report.history import view
from tests.history.migration import LIVE_ONLY, NEW, SECRET, chat, lines, records, tools

NAME = "search_logs"
OLD_CALL = {"query": SECRET, "days_back": 3}
QUIET = records(live="L0000000")
VALID_CALL = {"type": "tool_use", "id": "a", "name": NAME, "input": {"query": "q"}}
PIECE = {"name": NAME, "id": "a"}


def says(role, text):
    return {"role": role, "content": text}


@pytest.mark.parametrize(
    "record",
    [
        {"tool": NAME, "params": OLD_CALL},
        {"tools": [{"name": NAME, "input": OLD_CALL}]},
        {"name": NAME, "parameters": OLD_CALL},
        {"step": {NAME: OLD_CALL}},
        {"tool": f"ops_{NAME}", "params": OLD_CALL},
        {"role": None, "type": "user", "content": f"calling {NAME} with days_back=3"},
        {"tools_called": [f"mcp__logs__{NAME}"]},
        {"message": f"calling {NAME} with days_back=3"},
        {"body": repr({"name": NAME, "args": OLD_CALL})},
        says("assistant", f"<tool_call>{json.dumps({'name': NAME, 'arguments': OLD_CALL})}"),
        says("assistant", f"Action: {NAME}\nAction Input: 3 days"),
        {"type": "content_block_start", "content_block": VALID_CALL | {"input": {}}},
        {"choices": [{"delta": {"tool_calls": [{"function": {"name": NAME, "arguments": ""}}]}}]},
        {
            "content": "",
            "tool_calls": [PIECE | {"args": {}}],
            "tool_call_chunks": [PIECE | {"args": ""}],
        },
        {
            "parts": [
                {"type": f"tool-{NAME}", "toolCallId": "a", "state": "input-streaming", "input": {}}
            ]
        },
        {"tool_calls": [{"function": {"name": NAME, "arguments": '{"query": "q", "da...'}}]},
        {"content": [VALID_CALL | {"input": "[REDACTED]"}]},
        {"content": [VALID_CALL, {"kind": "action", "action": NAME, "with": OLD_CALL}]},
    ],
)
def test_what_may_be_a_call_blocks_and_is_located(run, record):
    found = run([*QUIET, record], toml=LIVE_ONLY)
    assert (found.retirement.safe, found.retirement.date) == (False, None)
    assert [bad.line for bad in found.first_bad_records] == [len(QUIET) + 1]
    assert NAME in found.first_bad_records[0].problem
    assert SECRET not in view(found, "text")


@pytest.mark.parametrize(
    "record",
    [
        {"tools": NEW, "tool_choice": {"name": NAME}, "system": f"Use {NAME}(query)."},
        {"tools": [{"type": "function", "function": {"name": NAME, "description": "No input."}}]},
        {"tools": [{"functionDeclarations": [{"name": NAME, "parameters": {"type": "object"}}]}]},
        {"toolConfig": {"tools": [{"toolSpec": {"name": NAME}}]}},
        {"tools": {NAME: {"inputSchema": NEW[0]["input_schema"]}}, "activeTools": [NAME]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": NAME}]}},
        says("system", f'Call "{NAME}" first.'),
        says("user", f"What does {NAME}() do?"),
        says("assistant", f"I used {NAME} for that."),
        {"role": "tool", "name": NAME, "tool_call_id": "a", "content": "3 lines"},
        {"parts": [{"functionResponse": {"name": NAME, "response": {"query": "q"}}}]},
        {"content": [VALID_CALL], "step": {"tool": NAME, "tool_input": VALID_CALL["input"]}},
        {"message": "research_logs_archive is slow"},
    ],
)
def test_what_names_a_tool_for_another_reason_does_not(run, record):
    assert run([*QUIET, record], toml=LIVE_ONLY).retirement.safe


OLD_USE = VALID_CALL | {"id": "b", "input": OLD_CALL}
STARTED = {"type": "content_block_start", "content_block": OLD_USE | {"input": {}}}


@pytest.mark.parametrize(
    "more",
    [
        {"metadata": {"calls": [{"name": NAME, "args": OLD_CALL}]}},
        {"tools": [{"name": NAME, "input": OLD_CALL}]},
        {"text": json.dumps(OLD_USE)},
        {"debug": repr(OLD_USE)},
        {"reply": says("assistant", f'<invoke name="{NAME}"><parameter name="days_back">3')},
        {"events": [STARTED]},
        {"events": f"event: content_block_start\ndata: {json.dumps(STARTED)}\n\n"},
        {"chunk": {"delta": {"tool_calls": [{"id": "b", "function": {"name": NAME}}]}}},
        {"result": {"functionResponse": {"name": "helper", "response": OLD_USE}}},
        {"call": OLD_USE | {"name": None}},
        {"call": {"type": "tool-call", "toolCallId": "b", "input": OLD_CALL}},
        {"call": {"toolCallId": "b", "args": OLD_CALL}},
        {"call": OLD_USE | {"name": f"logs-{NAME}"}},
        {"call": OLD_USE | {"name": "call_tool", "input": {"name": NAME, "arguments": OLD_CALL}}},
        {"call": OLD_USE | {"name": "run_code", "input": {"code": f"{NAME}('q', days_back=3)"}}},
    ],
)
def test_a_call_that_was_read_does_not_hide_an_old_one_that_was_not(run, more):
    found = run([*QUIET, {"content": [VALID_CALL]} | more], toml=LIVE_ONLY)
    assert not found.retirement.safe
    assert [bad.line for bad in found.first_bad_records] == [len(QUIET) + 1]


@pytest.mark.parametrize(
    "more",
    [
        {"reply": says("assistant", f'I ran {NAME}(query="q").')},
        {"system": f"Never call {NAME}(days_back=3)."},
        {"call": VALID_CALL | {"name": f"logs-{NAME}"}},
        {"events": [STARTED | {"content_block": VALID_CALL | {"input": {}}}]},
    ],
)
def test_what_shows_no_old_call_beside_one_that_was_read_is_harmless(run, more):
    assert run([*QUIET, {"content": [VALID_CALL]} | more], toml=LIVE_ONLY).retirement.safe


def test_a_piece_of_a_stream_is_settled_by_the_whole_call_in_any_record(run):
    whole = QUIET[-1]["messages"][1]["content"][0]
    piece = STARTED | {"content_block": whole | {"input": {}}}
    assert run([piece, *QUIET], toml=LIVE_ONLY).retirement.safe


def test_each_row_of_an_export_in_one_record_is_judged_by_itself(run):
    row = {"time": QUIET[-1]["time"], "message": f"calling {NAME}"}
    assert not run([{"data": [*QUIET, row]}], toml=LIVE_ONLY).retirement.safe


def test_a_tool_named_after_a_common_word_is_not_seen_in_prose(run):
    call = chat([("a", "search", {})])
    prose, called = {"input": "Please search my orders"}, {"output": "search(days_back=3)"}
    found = run([call, prose, called], old=None, new=tools("search"), toml="")
    assert [bad.line for bad in found.first_bad_records] == [3]


def test_text_that_calls_a_removed_tool_blocks_beside_a_call_that_was_read(run):
    record = chat([("a", "find", {})]) | {"output": f"Action: {NAME}"}
    assert run([record], new=tools("find"), toml="").bad_records == 1


def test_legacy_calls_in_another_encoding_block(run):
    accented = json.dumps(VALID_CALL | {"input": OLD_CALL | {"query": "café"}}, ensure_ascii=False)
    found = run((lines(QUIET) + accented).encode("cp1252"), toml=LIVE_ONLY)
    assert not found.retirement.safe
    assert "1 record could not be read" in found.retirement.blockers[0]


def test_a_log_of_nothing_but_hidden_calls_says_where_the_first_is(run):
    with pytest.raises(InputError, match=rf"jsonl:2 names {NAME}"):
        run([{}, {"tool": NAME}])
