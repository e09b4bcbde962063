"""Base's requests against head's."""

import json
import random

import pytest

from drift_bot.block import compact, display_json, edits, sha256
from drift_bot.block.scripted import UNKNOWN_TOOL
from drift_bot.conversation import compare_blocks
from drift_bot.dialects import parse_block
from tests.conversation.bodies import (
    MARK,
    PROMPT,
    SCHEMA,
    assistant,
    chat,
    claude,
    dialogue,
    findings,
    gateway,
    gemini,
    impact,
    outcome,
    responses,
    sent,
    text,
    tool,
    user,
)

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "found"}
USE = {"type": "tool_use", "id": "c1", "name": "find", "input": {}}
USED = {"type": "tool_result", "tool_use_id": "c1", "content": "found"}
SERVER = [{"name": "find", "inputSchema": SCHEMA}]
LEGACY = {"model": "gpt-4", "messages": [user("hi")]}


def beta(value):
    return sent(claude(), path="/v1/messages", headers={"Anthropic-Beta": value})


REFUSALS = ("may-be-refused", "rule-mended")
EQUAL = {
    "streaming": (chat(), chat(stream=True, stream_options={"include_usage": True})),
    "tracing": (claude(metadata={"user_id": "a"}), claude(metadata={"user_id": "b"})),
    "credentials and versions": (
        sent(claude(), headers={"x-api-key": "a", "user-agent": "sdk/1"}),
        sent(claude(), headers={"x-api-key": "b", "user-agent": "sdk/2", "traceparent": "00"}),
    ),
    "null": (chat(), chat(temperature=None)),
    "1 and 1.0": (chat(temperature=1), chat(temperature=1.0)),
    "defaults": (responses(), responses(tool_choice="auto", include=[], store=True, text={})),
    "plain text": (responses(), responses(text={"format": {"type": "text"}})),
    "auto": (claude(), claude(tool_choice={"type": "auto", "disable_parallel_tool_use": False})),
    "one text block": (claude(user("a")), claude(user([text("a")]), system=[text(PROMPT)])),
    "input as a string": (
        responses(input="a"),
        responses({"type": "message", **user([{"type": "input_text", "text": "a"}])}),
    ),
    "joined turns": (claude(user("a"), user("b")), claude(user([text("a"), text("b")]))),
    "no content": (
        chat(user("a"), assistant(None, tool_calls=[CALL]), RESULT),
        chat(user("a"), assistant("", tool_calls=[CALL], refusal=None), RESULT),
    ),
    "call ids and is_error": (
        claude(user("a"), assistant([USE]), user([USED])),
        claude(
            user("a"),
            assistant([USE | {"id": "c2"}]),
            user([USED | {"tool_use_id": "c2", "content": [text("found")], "is_error": False}]),
        ),
    ),
    "Gemini's two cases": (
        gemini(
            generationConfig={"maxOutputTokens": 5}, systemInstruction={"parts": [{"text": "a"}]}
        ),
        gemini(
            generation_config={"max_output_tokens": 5},
            system_instruction={"role": "user", "parts": [{"text": "a"}]},
        ),
    ),
    "a streamed path": (
        sent(gemini(), path="/v1/models/gemini-2.5-pro:generateContent"),
        sent(gemini(), path="/v1/models/gemini-2.5-pro:streamGenerateContent"),
    ),
    "the order of betas": (beta("a,b"), beta("b, a")),
    "a beta moved to the body": (
        beta("a"),
        sent(claude(anthropic_beta=["a"]), path="/v1/messages"),
    ),
    "a body saved without its headers": (beta("a"), claude()),
    "a marker's default lifetime": (
        claude(**MARK),
        claude(cache_control={"type": "ephemeral", "ttl": "5m"}),
    ),
    "the automatic marker": (claude(user([text("a", **MARK)])), claude(user("a"), **MARK)),
    "the only retention": (
        chat(model="gpt-5.5", prompt_cache_retention="24h"),
        chat(model="gpt-5.5"),
    ),
    "a list against a request": (claude(**MARK), [tool()]),
    "the AI SDK's default reasoning": (gateway(reasoning="provider-default"), gateway()),
    "Bedrock's default latency": (
        {"modelId": "m", "messages": [], "performanceConfig": {"latency": "standard"}},
        {"modelId": "m", "messages": []},
    ),
    "the order of `include`": (responses(include=["a", "b"]), responses(include=["b", "a"])),
    "a credential in the body": (
        claude(mcp_servers=[{"url": "u", "authorization_token": "a"}]),
        claude(mcp_servers=[{"url": "u", "authorization_token": "b"}]),
    ),
    "the AI SDK's version": (gateway(headers={"user-agent": "ai/6"}), gateway()),
    "instructions that one side does not show": (SERVER, {"tools": SERVER, "instructions": "a"}),
    "conversations in another order": (
        [claude(user("a")), claude(user("b"))],
        [claude(user("b")), claude(user("a"))],
    ),
}

CHANGED = {
    "a beta header in the gateway's body": (
        gateway(),
        gateway(headers={"Anthropic-Beta": "a"}),
        "beta-header",
    ),
    "max_tokens": (claude(), claude(max_tokens=64_000), "setting-changed"),
    "effort": (responses(), responses(reasoning={"effort": "low"}), "setting-changed"),
    "a forced tool": (claude(), claude(tool_choice={"type": "any"}), "setting-changed"),
    "an unknown field": (chat(), chat(novel={"a": 1}), "setting-changed"),
    "an MCP server's address": (
        claude(mcp_servers=[{"url": "u"}]),
        claude(mcp_servers=[{"url": "v"}]),
        "setting-changed",
    ),
    "an empty switch": (chat(), chat(web_search_options={}), "setting-changed"),
    "1 is not true": (chat(novel=1), chat(novel=True), "setting-changed"),
    "store has no default in chat": (chat(), chat(store=True), "setting-changed"),
    "a fixed cache key": (chat(), chat(prompt_cache_key="a"), "setting-changed"),
    "a gateway option": (gateway(), gateway(maxOutputTokens=5), "setting-changed"),
    "a beta": (beta("a"), beta("a,b"), "beta-header"),
    "a host": (sent(chat(), host="a.test"), sent(chat(), host="b.test"), "endpoint-changed"),
    "a path": (sent(chat(), path="/v1/x"), sent(chat(), path="/v2/x"), "endpoint-changed"),
    "the model": (chat(), chat(model="gpt-4o"), "model-changed"),
    "a schema": (chat(), chat(response_format={"type": "json_object"}), "output-schema"),
    "a schema in snake case": (
        gemini(generation_config={"response_schema": SCHEMA}),
        gemini(),
        "output-schema",
    ),
    "a second schema": (
        claude(output_config={"format": SCHEMA}, output_format=SCHEMA),
        claude(output_config={"format": SCHEMA}, output_format={}),
        "output-schema",
    ),
    "functions beside tools": (chat(), chat(functions=[{"name": "a"}]), "setting-changed"),
    "the id of stored reasoning": (
        responses(user("a"), {"type": "reasoning", "id": "rs_1", "summary": []}),
        responses(user("a"), {"type": "reasoning", "summary": []}),
        "turn-changed",
    ),
    "empty reasoning": (
        chat(user("a"), assistant("b", reasoning_content="")),
        chat(user("a"), assistant("b")),
        "turn-dropped",
    ),
    "the prompt": (claude(), claude(system="Be kind."), "system-prompt"),
    "its role": (
        chat(),
        chat(messages=[{"role": "developer", "content": PROMPT}, user("hi")]),
        "system-prompt",
    ),
    "a gateway's prompt": (gateway(), gateway({"role": "system", "content": "a"}), "system-prompt"),
    "a turn": (claude(user("a")), claude(user("b")), "turn-changed"),
    "a field on a turn": (chat(user("a")), chat(user("a") | {"name": "b"}), "turn-added"),
    "joined turns": (
        chat(user("a"), user("b")),
        chat(user([text("a"), text("b")])),
        "turn-changed",
    ),
    "reasoning": (
        chat(user("a"), assistant("", reasoning_content="Hm.", tool_calls=[CALL]), RESULT),
        chat(user("a"), assistant("", tool_calls=[CALL]), RESULT),
        "turn-dropped",
    ),
    "one more request": (dialogue(length=2), dialogue(length=3), "request-count"),
    "instructions": (
        {"tools": SERVER, "instructions": ""},
        {"tools": SERVER, "instructions": "Search first."},
        "mcp-instructions",
    ),
    "a legacy function": (
        LEGACY | {"functions": [{"name": "a", "parameters": SCHEMA}]},
        LEGACY | {"functions": [{"name": name, "parameters": SCHEMA} for name in "ab"]},
        "tool-added",
    ),
    "an agent with no tools": (LEGACY, LEGACY | {"seed": 1}, "setting-changed"),
}


@pytest.mark.parametrize("name", EQUAL)
def test_what_the_model_cannot_tell_apart_is_clean(name):
    old, new = EQUAL[name]
    assert outcome(old, new) == outcome(new, old) == ("clean", [])


@pytest.mark.parametrize("name", CHANGED)
def test_what_reaches_the_model_is_a_change(name):
    old, new, rule = CHANGED[name]
    verdict, rules = outcome(old, new)
    assert (verdict, [each for each in rules if each not in REFUSALS]) == ("interface", [rule])


def test_key_order_is_a_remark():
    assert outcome(chat(), dict(reversed(chat().items()))) == ("clean", ["request-key-order"])


def test_a_change_that_every_request_repeats_is_found_once():
    assert outcome(dialogue(), dialogue(max_tokens=5)) == ("interface", ["setting-changed"])


def test_a_tool_that_only_a_later_request_has_is_compared():
    def side(schema):
        first, second = dialogue(length=2)
        return [first, second | {"tools": [tool(), tool("loaded", input_schema=schema)]}]

    verdict, rules = outcome(side(SCHEMA), side(SCHEMA | {"required": ["code"]}))
    assert (verdict, rules) == ("breaking", ["narrowed"])


def test_a_refusal_in_a_later_request_is_found():
    first = claude(user("a"))
    whole = claude(user("a"), assistant([USE]), user([USED]))
    assert outcome([first, whole], [first, claude(user("a"), user([USED]))])[0] == "broken"


def scripted(error, *, valid=False, call_id="c1"):
    calls = [{"id": "c1", "name": "find", "valid": valid}]
    use = USE | {"id": call_id, "input": {"code": error}}
    result = USED | {"tool_use_id": call_id, "content": error}
    second = claude(user("a"), assistant([use]), user([result]))
    return {"requests": [{"body": claude(user("a")), "calls": calls}, {"body": second}]}


@pytest.mark.parametrize("call_id", ["c1", "the framework's own"])
def test_the_answer_to_a_call_that_we_made_invalid_is_never_drift(call_id):
    old, new = (scripted(error, call_id=call_id) for error in ("No such tool", "Unknown tool"))
    assert outcome(old, new) == ("clean", [])


def test_the_result_of_a_valid_call_is_compared_and_its_arguments_are_not():
    [found] = findings(scripted("one", valid=True), scripted("two", valid=True))
    assert (found.message, found.pointer) == ("a tool result changed", "/messages/2")


@pytest.mark.parametrize("arguments", [None, '{"code": "a"}'])
def test_how_our_arguments_are_sent_back_is_compared(arguments):
    new = scripted("a")
    new["requests"][1]["body"]["messages"][1]["content"][0]["input"] = arguments
    assert "turn-changed" in outcome(scripted("a"), new)[1]


def test_an_error_retold_to_the_next_agent_is_never_drift():
    def handed_over(opening, error):
        calls = [{"id": None, "name": UNKNOWN_TOOL, "valid": False}]
        retold = user(f"{opening}\n[desk] called `{UNKNOWN_TOOL}`:\n{error}")
        return sent(claude(user("a"), retold), earlier_calls=calls)

    assert outcome(handed_over("Context:", "a"), handed_over("Context:", "b")) == ("clean", [])
    assert outcome(handed_over("Context:", "a"), handed_over("Note:", "a"))[0] == "interface"


def test_edits_far_into_a_long_prompt_are_shown_and_the_digest_is_as_released():
    filler = "".join(f"Rule {number} is to be followed. " for number in range(5000))
    old, new = f"{filler}Be kind. {filler}Sign off.", f"{filler}Be rude. {filler}Never sign off."
    [found] = findings(claude(system=old), claude(system=new))
    assert [(edit.old, edit.new) for edit in found.edits] == [
        ("kind", "rude"),
        ("Sign", "Never sign"),
    ]
    assert found.edits[0].offset == len(filler) + len("Be ")
    released = ["system-prompt", None, None, display_json([old]), display_json([new])]
    assert found.digest == sha256(compact(released))[:16]


def test_applying_the_edits_gives_the_new_text():
    rng = random.Random(1)
    words = ["a", "cache", "caché", "turn.", "\n", "the", "prefix", "12", "—"]
    for _ in range(500):
        tokens = rng.choices(words, k=rng.randrange(60))
        old = " ".join(tokens)
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(tokens) + 1)
            tokens[at : at + rng.randrange(3)] = rng.choices(words, k=rng.randrange(3))
        new, rebuilt = " ".join(tokens), old
        for edit in reversed(edits(old, new)):
            assert edit.old != edit.new
            rebuilt = rebuilt[: edit.offset] + edit.new + rebuilt[edit.offset + len(edit.old) :]
        assert rebuilt == new


def test_a_long_history_is_compared_by_position():
    old = [user(str(number)) for number in range(1200)]
    new = [user("first"), *old[1:-1], user("last"), user("more")]
    verdict, rules = outcome(claude(*old), claude(*new))
    assert (verdict, rules) == ("interface", ["turn-changed", "turn-changed", "turn-added"])


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_no_malformed_body_crashes_the_comparison():
    rng = random.Random(2)
    junk = [None, 1, "", "a", [], [None], {}, {"type": []}, {"text": 1}, [[]], True, MARK]
    bodies = [body for pair in EQUAL.values() for body in pair if "model" in body]
    for _ in range(120):
        good = rng.choice(bodies)
        bad = json.loads(json.dumps(good))
        rest = [(holder, key) for holder, key in places(bad) if not _in_tools(bad, holder, key)]
        holder, key = rng.choice(rest)
        holder[key] = rng.choice(junk)
        assert outcome(bad, bad)[0] == "clean"
        assert outcome(good, bad)[0] != "error"
        conversation = {"requests": [{"body": body} for body in (bad, good, bad)]}
        assert impact(good, conversation, verdict="interface")


def _in_tools(body, holder, key):
    return key == "tools" or any(holder is h for h, _ in places(body["tools"]))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (chat(), chat(service_tier="default"), "clean"),
        (chat(), chat(service_tier="priority"), "interface"),
        (chat(model="gpt-5"), chat(model="gpt-5", reasoning_effort="medium"), "clean"),
        (responses(), responses(reasoning={"effort": "none"}), "clean"),
        (responses(), responses(reasoning={"effort": "medium"}), "interface"),
        (claude(), claude(output_config={"effort": "high"}), "clean"),
        (
            claude(output_config={"effort": "low"}),
            claude(output_config={"effort": "high"}),
            "interface",
        ),
    ],
)
def test_the_models_own_default_written_out_is_a_remark(old, new, verdict):
    rule = "setting-unseen" if verdict == "clean" else "setting-changed"
    assert outcome(old, new) == (verdict, [rule])


@pytest.mark.parametrize(
    ("model", "verdict"), [("claude-sonnet-4-5", "clean"), ("claude-sonnet-4-6", "unstable")]
)
def test_a_client_may_drop_the_reasoning_that_the_model_would_drop(model, verdict):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    call = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
    result = user([{"type": "tool_result", "tool_use_id": "a", "content": "depot"}])

    def talk(*kept):
        during = (user("hi"), assistant([thought, call]), result)
        after = (user("hi"), assistant([*kept, call]), result, assistant("ok"), user("more"))
        return [claude(*turns, model=model, **MARK) for turns in (during, after)]

    assert outcome(talk(thought), talk())[0] == verdict


@pytest.mark.parametrize(
    ("call_ids", "result_ids", "outputs", "verdict"),
    [
        ("xy", "xy", ("depot", "2 kg"), "clean"),
        ("ba", "ba", ("depot", "2 kg"), "clean"),
        ("ab", "ba", ("ok", "ok"), "clean"),
        ("ab", "ba", ("depot", "2 kg"), "interface"),
        ("ba", "ab", ("depot", "2 kg"), "interface"),
    ],
)
def test_ids_count_only_for_which_call_a_result_answers(call_ids, result_ids, outputs, verdict):
    def talk(call_ids, result_ids):
        calls = [
            {"type": "tool_use", "id": call_id, "name": name, "input": {}}
            for call_id, name in zip(call_ids, ("find", "weigh"), strict=True)
        ]
        results = [
            {"type": "tool_result", "tool_use_id": call_id, "content": output}
            for call_id, output in zip(result_ids, outputs, strict=True)
        ]
        return claude(user("hi"), assistant(calls), user(results))

    assert outcome(talk("ab", "ab"), talk(call_ids, result_ids))[0] == verdict


def test_a_tool_that_the_programs_own_search_loads_is_compared():
    def loading(kind):
        schema = {"type": "object", "properties": {"code": {"type": kind}}}
        tools = [{"type": "function", "name": "late", "parameters": schema}]
        search = {"call_id": "a", "execution": "client"}
        call = {"type": "tool_search_call", "arguments": {}, **search}
        return responses(user("hi"), call, {"type": "tool_search_output", "tools": tools, **search})

    assert outcome(loading("string"), loading("integer"))[0] == "breaking"


@pytest.mark.parametrize(("model", "is_lost"), [(None, True), ("vllm:gpt-5.4", False)])
def test_a_server_of_the_users_own_does_not_route_by_the_cache_key(model, is_lost):
    old, new = (
        [chat(user(name), prompt_cache_key=key and name) for name in "ab"] for key in (None, 1)
    )
    comparison = compare_blocks(parse_block(old), parse_block(new), model=model)
    assert (comparison.verdict == "unstable") is is_lost
