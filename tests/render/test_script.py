"""Whose request is whose, and what the script answers."""

import json
import random
import uuid
from types import SimpleNamespace

import jsonschema
import pytest

from drift_bot.block import Request
from drift_bot.dialects import parse_block
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.script import play, record
from tests.render.fuzz import with_other_value
from tests.render.loops import changes
from tests.render.talks import Talk, tool, user

HI = [user("hi")]
PREAMBLE = "You are part of a system of several agents, which hand work to each other. " * 5
HANDOFF = {"kind": "handoff", "name": "to_billing", "description": "Does it.", "agent": "billing"}


def called(answer):
    return [call.name for call in answer.calls]


@pytest.mark.parametrize(
    ("first", "second", "agents"),
    [
        (("Help.", "abc"), ("Help.", "bca"), 1),
        (("Help.", "abc"), ("Help.", "abcd"), 1),
        (("Help.", "a"), ("Help. This is question 2.", "a"), 1),
        ((f"{uuid.UUID(int=7**40)} Help.", "a"), (f"{uuid.UUID(int=11**30)} Help.", "a"), 1),
        (("Friday, 1 May 2026 09:15. Help.", "a"), ("Saturday, 2 May 2026 00:01. Help.", "a"), 1),
        (("Help.", "ab"), ("Help.", "cd"), 2),
        (("", "ab"), ("", "ac"), 2),
        ((PREAMBLE + "Do refunds.", "a"), (PREAMBLE + "Do bookings.", "a"), 2),
        (("Help.", "a"), ("Sum up.", ""), 2),
        (('Your internal name is "a".', "a"), ('Your internal name is "a". "b"', "a"), 1),
        (('Your internal name is "a1".', "a"), ('Your internal name is "a2".', "a"), 2),
    ],
)
def test_two_requests_are_one_agents_or_two(first, second, agents):
    talk = Talk(sealed=False)
    talk.ask(*first, HI)
    talk.ask(*second, HI)
    assert len(talk.sizes) == agents


def test_whoever_answers_an_invalid_call_is_the_same_agent():
    talk = Talk(**{"run-tools": []})
    answer = talk.ask("Plan.", "a", HI)
    talk.ask("Something else altogether.", "b", [*HI, user(f"{answer.call_ids}: unknown tool")])
    assert talk.sizes == [2]


def test_conversations_that_run_at_once_are_recorded_alike_in_any_order():
    rng, documents = random.Random(0), set()
    for _ in range(20):
        talk = Talk()
        running = [talk.steps("Help.", "a", [user(f"Order {n}?")]) for n in range(3)]
        while running:
            if next(chosen := rng.choice(running), "done"):
                running.remove(chosen)
        documents.add(talk.sample().document)
    assert len(documents) == 1


def test_outside_a_seal_a_handoff_needs_its_frameworks_word_for_name_and_description():
    def calls(tools, *notes):
        return called(Talk(*notes, sealed=False).ask("Route.", tools, HI))

    assert calls(["to_billing"]) == []
    assert calls([tool("to_billing", "Moves money.")], HANDOFF) == []
    assert calls(["to_billing"] * 2, HANDOFF) == []
    assert calls(["to_billing"], HANDOFF) == ["to_billing"]


def test_outside_a_seal_an_invalid_call_needs_a_framework_that_rejects_it():
    def calls(client, *notes):
        return called(Talk(*notes, sealed=False).ask("Help.", "ab", HI, client))

    assert calls("") == calls("Agents/Python") == []
    assert calls("", {"kind": "registered", "name": "a"}) == ["drift_bot_no_such_tool"]
    assert calls("Agents/Python", {"kind": "validated", "name": "b"}) == ["b"]


def test_a_handoff_back_is_not_a_new_agent():
    back = HANDOFF | {"name": "to_triage", "agent": "triage"}
    talk = Talk(HANDOFF, back, sealed=False)
    assert called(talk.ask("Route.", ["to_billing"], HI)) == ["to_billing"]
    assert called(talk.ask("Bill.", ["to_triage"], HI)) == ["to_triage"]
    assert called(talk.ask("Route.", ["to_billing"], HI)) == []
    assert talk.sizes == [2, 1]


def test_a_program_that_drops_our_calls_does_not_get_them_for_ever():
    talk = Talk()
    first = talk.ask("Help.", "a", HI)
    assert first.calls
    assert not talk.ask("Help.", "a", HI).calls
    later = [*HI, user(f"{first.call_ids} went well.")]
    assert talk.ask("Help.", "a", later).calls
    assert not talk.ask("Help.", "a", later).calls


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "none"}, []),
        ({"type": "tool", "name": "b"}, ["b"]),
        ({"type": "auto", "disable_parallel_tool_use": True}, ["a"]),
    ],
)
def test_the_tool_choice_is_obeyed(choice, expected):
    assert called(Talk().ask("Help.", "ab", HI, tool_choice=choice)) == expected


def test_retries_after_an_answer_that_the_request_forbade_are_not_recorded():
    talk = Talk(sealed=False)
    talk.ask("Help.", "a", HI, tool_choice={"type": "any"})
    talk.ask("Help.", "a", [*HI, {"role": "assistant", "content": "ok"}, user("Call a tool!")])
    assert talk.sizes == [1]


def test_a_search_that_the_program_runs_is_asked_for_each_tool_that_it_holds_back():
    search = tool("search_tools", properties={"words": {"type": "string"}}, required=["words"])
    hidden = [{"kind": "registered", "name": name} for name in ("refund", "ship", "shown")]
    answer = Talk(*hidden).ask("Help.", [search, "shown"], HI)
    queries = [call.arguments for call in answer.calls if call.name == "search_tools"]
    assert queries == [{"words": "refund"}, {"words": "ship"}]


def test_claude_codes_search_selects_the_listed_tools_once():
    search = tool("ToolSearch", properties={"query": {"type": "string"}}, required=["query"])
    talk, turns = Talk(), [user("Deferred: WebFetch, mcp__depot__find, mcp__depot__add")]
    first = talk.ask("Nonce a.", [search], turns)
    assert first.calls[0].arguments == {"query": "select:mcp__depot__add,mcp__depot__find"}
    for nonce in "bc":
        turns.append(user(f"{talk.play.turns[max(talk.play.turns)].call_ids}: none found"))
        last = talk.ask(f"Nonce a. {nonce}", [search], turns)
    assert not last.calls


SCHEMA = {
    "type": "object",
    "properties": {"safe": {"type": "boolean"}, "code": {"type": "string", "pattern": "^A\\d$"}},
    "required": ["safe", "code"],
}
STRUCTURED = {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}


def test_a_structured_request_gets_a_valid_answer():
    jsonschema.validate(json.loads(Talk().ask("Judge.", "", HI, **STRUCTURED).text), SCHEMA)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Plan. Reply in JSON.", {}),
        ('Reply in JSON, such as {"route": "billing", "n": 2}.', {"route": "billing", "n": 2}),
        ('JSON only: {"steps": [...], "done": true/false}', {"steps": ["example"], "done": True}),
        ('Give JSON with the keys "a", "b" and "c".', dict.fromkeys("abc", "example")),
        ("Return a JSON array of queries.", ["example"]),
        (f"Answer with JSON that fits this schema:\n{json.dumps(SCHEMA)}", None),
    ],
)
def test_a_prompt_that_asks_for_json_gets_it(prompt, expected):
    answer = json.loads(Talk().ask(prompt, "", HI).text)
    jsonschema.validate(answer, SCHEMA if expected is None else {"const": expected})


def test_answers_are_said_in_order_and_wait_for_a_request_that_they_fit():
    talk = Talk(answers=["billing", '{"safe": false}'])
    said = [
        talk.ask(prompt, "", HI, **fields).text
        for prompt, fields in [("A.", STRUCTURED), ("B.", {}), ("C.", STRUCTURED), ("D.", {})]
    ]
    assert said[1:] == ["billing", '{"safe": false}', "ok"]


def differences(base, head, tools=("a",), head_tools=None):
    """Between two loops, each given by the keywords of `Talk.steps`."""
    old = Talk().loop("Help.", tools, HI, **base).sample()
    new = Talk().loop("Help.", head_tools or tools, HI, **head).sample()
    return changes({"": old}, {"": new})


@pytest.mark.parametrize(
    ("old", "new", "is_drift"),
    [
        ("{'late': False}", '{"late": false}', True),
        ('{"city": "Zürich"}', '{"city": "Z\\u00fcrich"}', True),
        ('{"error": null, "n": 1}', '{"error":null,"n":1}', True),
        ("{'error': 'no such order'}", '{"error": "no such order"}', True),
        ("sunny", "Error: no such city", True),
        ("Due 2026-01-05 10:00", "Due 2026-01-05T10:00", True),
        ("Due Monday, 2026-01-05 10:00", "Due Friday, 2027-03-12 09:30", False),
        ("Error: boom", "An error occurred while running the tool: boom", False),
        ("3 logs say: connection refused", "1 log says: connection refused", True),
    ],
)
def test_the_form_of_a_result_counts_and_its_dates_and_errors_do_not(old, new, is_drift):
    found = differences({"run": lambda _: old}, {"run": lambda _: new})
    assert found == ({"a tool result changed"} if is_drift else set())


def test_a_reminder_after_the_results_is_compared_whatever_it_mentions():
    def sample(rule):
        talk = Talk()
        ids = talk.ask("Help.", "a", HI).call_ids
        results = [{"type": "tool_result", "tool_use_id": id, "content": "done"} for id in ids]
        talk.ask("Help.", "a", [*HI, user(results), user(f"If a has a connection error.\n{rule}")])
        talk.play.recordings[talk.plan.agents[0]].offline = True
        return {"": talk.sample()}

    assert changes(sample("Cite."), sample("Never cite.")) == {"a user turn changed"}


def test_a_random_call_id_is_made_steady_and_keeps_its_length():
    def recorded(call_id):
        talk = Talk()
        talk.ask("Help.", "a", HI)
        call = {"type": "tool_use", "id": call_id, "name": "a", "input": {}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": "done"}
        talk.ask("Help.", "a", [*HI, {"role": "assistant", "content": [call]}, user([result])])
        last = parse_block(json.loads(talk.sample().document)).later[-1]
        return [part.call_id for part in last.prompt if part.call_id]

    first, second = (f"tool-call-{uuid.uuid4()}" for _ in range(2))
    call_id, result_id = recorded(first)
    assert [call_id, result_id] == recorded(second)
    assert call_id == result_id
    assert len(call_id) == len(first)


def test_our_arguments_may_be_written_again_but_not_lost():
    tools = [tool("a", properties={"x": {}, "y": {}}, required=["x", "y"])]
    spaced = {"sent": lambda call: json.dumps(dict(reversed(call.arguments.items())))}
    compact = {"sent": lambda call: call.arguments_text}
    assert differences(spaced, compact, tools) == set()
    assert differences({}, {"sent": lambda _: {}}, tools) == {"a tool call changed"}


def test_a_tool_that_only_one_side_has_or_that_gets_other_arguments_is_one_finding():
    echo = {"run": lambda call: call.arguments_text}
    assert len(differences(echo, echo, "ab", "abc")) == 1
    old, new = ([tool("a", properties={"x": {"default": x}}, required=["x"])] for x in "pq")
    for one in (old, new):
        one[0]["input_schema"]["properties"]["x"]["type"] = "string"
    assert not any("result" in one for one in differences(echo, echo, old, new))


NOON = 1_798_286_400  # 2026-12-26 12:00:00


@pytest.mark.parametrize(
    ("sent", "at_once", "recorded"),
    [
        ("12:00:07 12:00:07 12:00:07", False, "12:00:07 12:00:07 12:00:07"),
        ("12:00:07 12:00:08 12:00:09", False, "12:00:07 12:00:08 12:00:08"),
        ("12:00:00 12:00:01 12:00:03", False, "12:00:00 12:00:01 12:00:01"),
        ("11:59:59 12:00:00 12:00:01", False, "11:59:59 12:00:00 12:00:00"),
        ("12:00:08 12:00:07 12:00:09", True, "12:00:08 12:00:08 12:00:08"),
        ("11:59:00 12:00:00", False, "11:59:00 11:59:00"),
        ("11:59 12:00", False, "11:59 11:59"),
        ("12:00:07.100 12:00:07.200", False, "12:00:07.100 12:00:07.200"),
    ],
)
@pytest.mark.parametrize("date", ["2026-12-26 ", ""])
def test_a_clock_ticks_only_where_it_had_to(monkeypatch, date, sent, at_once, recorded):
    clock = SimpleNamespace(time=lambda: NOON - 2, monotonic=lambda: now)
    now = 1
    for module in (play, record):
        monkeypatch.setattr(module, "time", clock)
    talk = Talk(sealed=False)
    clock.time = lambda: NOON + 10
    for reading in sent.split():
        answer = talk.ask(f"{date}{reading}", "a", HI)
        now = now if at_once else max(now, answer.not_before)
    recordings = [*talk.play.recordings.values()]
    document = record.document_of(recordings, RenderTime(NOON - 2, NOON + 10))
    requests = parse_block(document).requests
    assert [one.body["system"] for one in requests] == [date + each for each in recorded.split()]


def test_an_agent_that_gains_its_first_tools_gets_a_block_with_them():
    talk = Talk(sealed=False)
    for tools in ("", "a"):
        talk.ask('Your internal name is "desk".', tools, HI)
    assert [agent.has_tools for agent in talk.plan.agents] == [False, True]


def test_a_schema_in_geminis_dialect_and_litellms_spelling():
    schema = {"type": "OBJECT", "properties": {"n": {"type": "INTEGER"}}, "required": ["n"]}
    settings = {"response_mime_type": "application/json", "response_schema": schema}
    answer = Talk().ask("Help.", "", HI, generationConfig=settings)
    assert type(json.loads(answer.text)["n"]) is int


def test_a_mangled_request_is_recorded_or_named_as_unreadable():
    rng, outcomes = random.Random(1), set()
    turns = [{"role": "system", "content": [{"text": "x"}]}, user("hi")]
    body = {"model": "m", "tools": [tool("a", **SCHEMA)], "messages": turns, **STRUCTURED}
    for _ in range(300):
        talk, mangled = Talk(), with_other_value(rng, body)
        if isinstance(mangled, dict):
            talk.play.answer(Request(mangled, "/v1/messages"), "")
            outcomes.add(bool(talk.play.unreadable))
            assert talk.play.unreadable or not talk.sizes or talk.sample().block().requests
    assert outcomes == {True, False}
