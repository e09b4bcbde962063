"""Whose request is whose, and what the script answers."""

import json
import random
import re
import uuid
from types import SimpleNamespace

import jsonschema
import pytest

from drift_bot.dialects.parse import parse_block
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.probe import notes
from drift_bot.render.script import gaps, play
from drift_bot.render.script.play import Style
from drift_bot.render.script.record import document_of
from drift_bot.render.script.tools import function_pattern
from tests.render.talks import Talk, tool, user

HI = [user("hi")]
PREAMBLE = "You are part of a system of several agents, which hand work to each other. " * 5
HANDOFF = {"kind": "handoff", "name": "to_billing", "description": "Does it.", "agent": "billing"}
TEXT_ONLY = Style(invalid_calls=False)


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
def test_two_requests_are_one_agents_or_two(tmp_path, first, second, agents):
    talk = Talk(tmp_path, style=TEXT_ONLY)
    talk.ask(*first, HI)
    talk.ask(*second, HI)
    assert len(talk.sizes) == agents


def test_whoever_answers_an_invalid_call_is_the_same_agent(tmp_path):
    talk = Talk(tmp_path)
    answer = talk.ask("Plan.", "a", HI)
    assert talk.notebook.has(notes.CALL_OPEN)
    talk.ask("Something else altogether.", "b", [*HI, user(f"{answer.call_ids[0]}: unknown tool")])
    assert talk.sizes == [2]
    assert not talk.notebook.has(notes.CALL_OPEN)


def test_the_guard_stays_while_any_invalid_call_is_unanswered(tmp_path):
    talk = Talk(tmp_path)
    first, second = (talk.steps("Help.", "a", [user(text)]) for text in "xy")
    next(first), next(second), list(first)
    assert talk.notebook.has(notes.CALL_OPEN)
    list(second)
    assert not talk.notebook.has(notes.CALL_OPEN)


def test_conversations_that_run_at_once_are_recorded_alike_in_any_order(tmp_path):
    rng, documents = random.Random(0), set()
    for _ in range(20):
        talk = Talk(tmp_path)
        running = [talk.steps("Help.", "a", [user(f"Order {n}?")]) for n in range(3)]
        while running:
            if next(chosen := rng.choice(running), "done"):
                running.remove(chosen)
        documents.add(talk.sample().document)
    assert len(documents) == 1


def test_a_handoff_needs_the_frameworks_word_for_name_and_description(tmp_path):
    own = tool("to_billing", "Moves money.")
    assert Talk(tmp_path, style=TEXT_ONLY).ask("Route.", ["to_billing"], HI).calls == ()
    assert Talk(tmp_path, HANDOFF, style=TEXT_ONLY).ask("Route.", [own], HI).calls == ()
    assert (
        Talk(tmp_path, HANDOFF, style=TEXT_ONLY).ask("Route.", ["to_billing"] * 2, HI).calls == ()
    )
    assert Talk(tmp_path, HANDOFF, style=TEXT_ONLY).ask("Route.", ["to_billing"], HI).calls


def test_a_handoff_that_leads_nowhere_is_named_and_its_error_is_ours(tmp_path):
    talk = Talk(tmp_path, HANDOFF, style=TEXT_ONLY)
    talk.loop("Route.", ["to_billing"], HI)
    [agent] = talk.play.progress.agents
    assert [call.valid for request in agent.requests for call in request.calls] == [False]
    assert list(gaps.of_agent(agent, talk.play.progress, TEXT_ONLY)) == [
        "The handoff to `billing` was not followed: no request from that agent came after the call."
    ]


def test_a_handoff_back_is_not_a_new_agent(tmp_path):
    back = HANDOFF | {"name": "to_triage", "agent": "triage"}
    talk = Talk(tmp_path, HANDOFF, back, style=TEXT_ONLY)
    assert talk.ask("Route.", ["to_billing"], HI).calls[0].name == "to_billing"
    assert talk.ask("Bill.", ["to_triage"], HI).calls[0].name == "to_triage"
    assert talk.ask("Route.", ["to_billing"], HI).calls == ()
    assert (talk.sizes, talk.play.progress.reached) == ([2, 1], {"billing", "triage"})


def test_openai_agents_gets_no_call_unless_a_tool_is_known_to_refuse_it(tmp_path):
    validated = {"kind": "validated", "name": "b"}
    assert Talk(tmp_path).ask("Help.", "ab", HI, "Agents/Python").calls == ()
    assert Talk(tmp_path, validated).ask("Help.", "ab", HI, "Agents/Python").calls[0].name == "b"


def test_a_program_that_drops_the_invalid_call_does_not_get_it_for_ever(tmp_path):
    talk = Talk(tmp_path)
    assert talk.ask("Help.", "a", HI).calls[0].name == notes.UNKNOWN_TOOL
    assert talk.ask("Help.", "a", HI).calls == ()


@pytest.mark.parametrize("choice", [{"type": "none"}, {"type": "tool", "name": "a"}])
def test_a_tool_choice_that_rules_our_call_out_gets_text(tmp_path, choice):
    assert Talk(tmp_path).ask("Help.", "a", HI, tool_choice=choice).calls == ()


def test_retries_after_an_answer_that_the_request_forbade_are_not_recorded(tmp_path):
    talk = Talk(tmp_path, style=TEXT_ONLY)
    talk.ask("Help.", "a", HI, tool_choice={"type": "any"})
    talk.ask("Help.", "a", [*HI, {"role": "assistant", "content": "ok"}, user("Call a tool!")])
    assert talk.sizes == [1]


def test_a_structured_request_gets_a_valid_answer_once_tools_have_been_sent(tmp_path):
    schema = {
        "type": "object",
        "properties": {
            "safe": {"type": "boolean"},
            "code": {"type": "string", "pattern": "^A\\d$"},
        },
        "required": ["safe", "code"],
    }
    wanted = {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    talk = Talk(tmp_path)
    assert talk.ask("Judge.", "", HI, **wanted).text == "ok"
    answer = json.loads(talk.ask("Help.", "a", HI, **wanted).text)
    jsonschema.validate(answer, schema)
    assert answer["safe"] is True
    denying = Talk(tmp_path, style=Style(booleans=False))
    assert json.loads(denying.ask("Judge.", "", HI, **wanted).text)["safe"] is False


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
def test_a_clock_ticks_only_where_it_had_to(tmp_path, monkeypatch, date, sent, at_once, recorded):
    clock = SimpleNamespace(time=lambda: NOON - 2, monotonic=lambda: now)
    now = 1
    monkeypatch.setattr(play, "time", clock)
    talk = Talk(tmp_path, style=TEXT_ONLY)
    clock.time = lambda: NOON + 10
    for reading in sent.split():
        answer = talk.ask(f"{date}{reading}", "a", HI)
        now = now if at_once else max(now, answer.not_before)
    [agent] = talk.play.progress.agents
    when, ticked = RenderTime(NOON - 2, NOON + 10), agent.held_until is not None
    requests = parse_block(document_of(agent.requests, when, ticked=ticked)).requests
    assert [one.body["system"] for one in requests] == [date + each for each in recorded.split()]


def test_the_names_that_a_tools_function_may_have():
    fits = re.compile(function_pattern(["get-weather", "天気"]), re.IGNORECASE).fullmatch
    assert all(map(fits, ["get_weather", "getWeather", "_tool_get_weather", "GetWeatherImpl"]))
    assert not any(map(fits, ["get", "get_weather_prompt", "run", "run_tool"]))


def test_an_agent_that_gains_its_first_tools_gets_a_block_with_them(tmp_path):
    talk = Talk(tmp_path, style=TEXT_ONLY)
    for tools in ("", "a"):
        talk.ask('Your internal name is "desk".', tools, HI)
    assert [agent.has_tools for agent in talk.play.progress.agents] == [False, True]


def test_a_schema_in_geminis_dialect_and_litellms_spelling(tmp_path):
    schema = {"type": "OBJECT", "properties": {"n": {"type": "INTEGER"}}, "required": ["n"]}
    settings = {"response_mime_type": "application/json", "response_schema": schema}
    answer = Talk(tmp_path).ask("Help.", "a", HI, generationConfig=settings)
    assert type(json.loads(answer.text)["n"]) is int
