import datetime
import json

import pytest

from drift_bot.history.context import to_seconds
from tests.history.migration import DIALECTS, anthropic, chat, date, gemini

ARGUMENTS = {"query": "q", "days_back": 3}
TEXT = '{"query": "q", "days_back": 3}'
NAME = "search_logs"
USE = {"type": "tool_use", "id": "toolu_0123456789abcdef", "name": NAME, "input": ARGUMENTS}
MCP = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"} | {
    "params": {"name": NAME, "arguments": ARGUMENTS}
}
REPLY = {
    "candidates": [{"content": {"parts": [{"functionCall": {"name": NAME, "args": ARGUMENTS}}]}}]
}


@pytest.mark.parametrize(
    "record",
    [
        {"role": "assistant", "content": [USE]},
        {"content": [USE | {"name": f"mcp__logs__{NAME}"}]},
        {"choices": [{"message": {"function_call": {"name": NAME, "arguments": TEXT}}}]},
        {"output": [{"type": "mcp_call", "id": "m", "name": NAME, "arguments": TEXT}]},
        {"parts": [{"function_call": {"id": None, "name": NAME, "args": ARGUMENTS}, "text": None}]},
        {"tool_calls": [{"name": NAME, "args": ARGUMENTS, "id": "a", "type": "tool_call"}]},
        {"content": [{"type": "tool-call", "toolName": NAME, "input": ARGUMENTS}]},
        {"parts": [{"part_kind": "tool-call", "tool_name": NAME, "args": TEXT}]},
        {"content": [USE | {"name": f"default_api.{NAME}"}]},
        {"stream": "stdout", "log": json.dumps({"content": json.dumps([USE])}) + "\n"},
        {"content": [USE | {"input": {}, "partial_json": TEXT}]},
        {"parts": [{"type": f"tool-{NAME}", "toolCallId": "a", "rawInput": TEXT}]},
        {
            "parts": [
                {"type": "dynamic-tool", "toolName": NAME, "toolCallId": "a", "input": ARGUMENTS}
            ]
        },
        {
            "toolInvocations": [
                {"toolName": NAME, "toolCallId": "a", "args": ARGUMENTS, "result": 1}
            ]
        },
        {
            "gen_ai.prompt": "",
            "gen_ai.prompt.1.tool_calls.0.name": NAME,
            "gen_ai.prompt.1.tool_calls.0.arguments": TEXT,
        },
        {
            "attributes.llm.output_messages": [
                {
                    "message.tool_calls": [
                        {"tool_call.function.name": NAME, "tool_call.function.arguments": TEXT}
                    ]
                }
            ]
        },
        {"run_type": "tool", "name": NAME, "inputs": ARGUMENTS},
        {"openinference.span.kind": "TOOL", "tool.name": NAME, "input.value": TEXT},
        REPLY,
        MCP,
        MCP["params"],
        chat([("a", NAME, ARGUMENTS)]) | {"function_call": {"name": NAME}},
        {"name": "llm", "args": {"model": "m"} | chat([("a", NAME, ARGUMENTS)])},
    ],
)
def test_each_way_of_writing_a_call(run, record):
    found = run([record])
    assert (found.calls, found.legacy) == (1, 1)


@pytest.mark.parametrize(
    "record",
    [
        {"tools": [{"name": NAME, "arguments": {}}]},
        {"content": [{"type": "tool_result", "content": [USE | {"id": "x"}]}]},
        {"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": MCP["params"]}},
        MCP | {"method": "prompts/get"},
        {"type": "tool", "tool_call_id": "x", "content": json.dumps(MCP)},
        {"content": [{"type": "text", "text": json.dumps(MCP)}]},
        {"type": "content_block_start", "content_block": USE | {"input": {}}},
        {"content": [USE | {"type": "server_tool_use", "id": "x"}]},
    ],
)
def test_what_only_looks_like_a_call(run, record):
    assert run([record, USE]).calls == 1


@pytest.mark.parametrize("conversation", [{}, {"session_id": 7}])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_resent_calls_count_once_and_repeated_ones_do_not(run, dialect, conversation):
    calls = [(f"call_{n}", NAME, ARGUMENTS) for n in range(3)]
    found = run([conversation | dialect(calls[:turn]) for turn in (1, 2, 3, 3)])
    assert (found.calls, found.resent) == (3, 6)


def test_a_call_is_the_same_in_another_dialect_and_key_order(run):
    turned = dict(reversed(ARGUMENTS.items()))
    assert run([anthropic([("a", NAME, ARGUMENTS)]), chat([("a", NAME, turned)])]).calls == 1


def test_short_ids_belong_to_their_conversation(run):
    assert run([chat([("call_0", NAME, ARGUMENTS)]) | {"thread_id": n} for n in (1, 2)]).calls == 2


def test_a_reply_with_no_id_is_recognised_in_the_next_request(run):
    requests = [gemini([(None, NAME, ARGUMENTS)] * turn) for turn in range(3)]
    assert run([{"request": request, "response": REPLY} for request in requests]).calls == 3
    apart = [part | {"session": "s"} for request in requests for part in (request, REPLY)]
    assert run(apart).calls == 3


def test_a_call_with_no_name_is_rejected_and_not_lost(run):
    item = {"type": "function_call", "call_id": "a", "arguments": TEXT}
    assert run([USE | {"name": None}, item]).rejected == 2


def test_calls_in_a_truncated_body_are_a_bad_record(run):
    found = run([USE, {"body": json.dumps(USE)[:-5]}, {"body": '{"cut": "but no call'}])
    assert [bad.line for bad in found.first_bad_records] == [2]


@pytest.mark.parametrize(
    "record",
    [
        {"time": str(date(9)), "thread": {"created_at": str(date(0)), "messages": [USE]}},
        {"created_at": str(date(0)), "updated_at": str(date(9)), "messages": [USE]},
    ],
)
def test_a_conversations_start_does_not_date_its_calls(run, record):
    assert [row.date for row in run([record]).days if row.legacy] == [date(9)]


def test_mcp_resends_nothing(run):
    assert run([MCP, MCP]).calls == 2


def test_the_config_says_where_things_are(run):
    toml = """
        [history]
        time = "log.at"
        conversation = "chat.id"
        source = "log.via"
        started = "log.opened"
        sources.live = ["Web"]
    """
    log = {"at": "2026-03-20", "via": "web", "opened": "2026-03-10"}
    found = run([{"log": log, "chat.id": "c", "source": "replay", "content": [USE]}], toml=toml)
    assert [(str(day.date), day.source) for day in found.days] == [("2026-03-20", "live")]
    assert [(age.from_days, age.to_days) for age in found.ages] == [(8, 14)]


@pytest.mark.parametrize(("source", "day"), [("live", 0), ("replay", 9)])
def test_a_turns_own_time_dates_it_unless_it_is_replayed(run, source, day):
    turn = {"role": "assistant", "timestamp": str(date(0)), "content": [USE]}
    found = run([{"metadata": {"time": str(date(9)), "source": source}, "messages": [turn]}])
    assert [row.date for row in found.days if row.legacy] == [date(day)]


def day_of(value):
    return datetime.datetime.fromtimestamp(to_seconds(str(value)), datetime.UTC).date()


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-03", "2026-03-03 23:59:59", "2026-03-02T20:00:00-08:00", "20260303"),
        *("2026-03-03T01:02:03.123456789Z", "2026-03-03 01:02:03 UTC", "1772496000"),
        *(
            "Tue, 03 Mar 2026 23:30:00 GMT",
            "Mon, 2 Mar 2026 20:00:00 PST",
            "March 3rd, 2026 1:02 PM",
        ),
        "Wed Mar 04 2026 00:30:00 GMT+0100 (Central European Standard Time)",
        *(
            "03/Mar/2026:01:02:03 +0000",
            "2026/03/03 01:02",
            "03.03.2026",
            "2026-03-03 01:02:03,123",
        ),
        *(
            "2026-03-02 20:00:00.5 -0800 PST",
            "2026-03-03t01:02:03z",
            "20260303T010203Z",
            "20260303010203",
            "3 March 2026",
            "1.772496e+12",
        ),
        *(1772496000, 1772496000.5, 1772496000_000, 1772496000_000_000_000),
    ],
)
def test_times(value):
    assert day_of(value) == datetime.date(2026, 3, 3)


@pytest.mark.parametrize(
    "value",
    [
        "03/04/2026",
        "13/04/26",
        "March 3",
        "March 2026",
        "2026-03",
        "2026-03-03 01:02 IST",
        "12:00",
        0.25,
        0,
        "0001-01-01",
        float("inf"),
    ],
)
def test_what_is_not_clearly_a_time_is_not_guessed(value):
    assert to_seconds(str(value)) is None


@pytest.mark.parametrize("value", ["24/03/2026 01:02", "3/24/2026, 1:02:03 AM"])
def test_a_day_past_the_twelfth_tells_the_order(value):
    assert day_of(value) == datetime.date(2026, 3, 24)


@pytest.mark.parametrize(
    "time", [{"$date": {"$numberLong": "1772496000000"}}, {"_seconds": 1772496000}]
)
def test_a_time_that_a_database_exports_as_an_object(run, time):
    assert [row.date for row in run([{"createdAt": time, "content": [USE]}]).days] == [date(0)]
