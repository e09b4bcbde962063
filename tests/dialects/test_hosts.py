"""The host decides first, then the API, then the model."""

import pytest

from drift_bot.dialects import parse_block
from tests.dialects.bodies import (
    BEDROCK,
    CALL,
    HI,
    OUTPUT,
    REASONING,
    SCHEMA,
    THOUGHT,
    VERTEX,
    chat,
    claude,
    claude_turn,
    compared,
    converse,
    gemini,
    gemini_turn,
    outcome,
    responses,
    sent,
    without,
)

MANUAL = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
JSON_REPLY = {"generationConfig": {"responseMimeType": "application/json"}}
OPUS = "claude-opus-4-7"
PREFILLED = [HI, {"role": "assistant", "content": "{"}]


@pytest.mark.parametrize(
    ("host", "model", "configured", "expected"),
    [
        ("api.openai.com", "gpt-4.1", None, "broken: strict-open-object"),
        ("https://API.openai.com:443", "gpt-4.1", None, "broken: strict-open-object"),
        ("a.openai.azure.com", "my-deployment", None, "broken: strict-open-object"),
        (None, "gpt-4.1", None, "broken: strict-open-object"),
        (None, "my-deployment", "azure:my-deployment", "broken: strict-open-object"),
        ("api.anthropic.com", "claude-sonnet-4-6", None, "interface"),
        ("openrouter.ai", "anthropic/claude-sonnet-4.6", None, "interface"),
        ("openrouter.ai", "openai/gpt-4.1", None, "held: strict-open-object"),
        ("vllm.example", "gpt-4.1", None, "held: strict-open-object"),
        ("localhost", "gpt-4.1", None, "held: strict-open-object"),
        ("api.openai.com", "qwen3", None, "held: strict-open-object"),
        ("api.openai.com", "gpt-4.1", "vllm:gpt-4.1", "held: strict-open-object"),
        (None, "my-model", None, "held: strict-open-object"),
        (None, "openai/gpt-4.1", None, "held: strict-open-object"),
    ],
)
def test_whose_rules_judge_a_strict_tool(host, model, configured, expected):
    old, new = (chat(host=host, model=model, tool=tool) for tool in ({}, {"strict": True}))
    assert outcome(old, new, configured) == expected


@pytest.mark.parametrize(
    ("api", "common", "change", "expected"),
    [
        *(
            (claude, {"host": host, "model": OPUS}, {"temperature": 0.7}, "broken")
            for host in ("api.anthropic.com", BEDROCK, VERTEX, None)
        ),
        (claude, {"host": "gateway.example", "model": OPUS}, {"temperature": 0.7}, "held"),
        (chat, {"host": "openrouter.ai", "model": OPUS}, {"temperature": 0.7}, "interface"),
        (claude, {"model": OPUS}, {"temperature": 1.0}, "interface"),
        (claude, {}, {"temperature": 0.7}, "interface"),
        (claude, {"temperature": 0.7}, {"top_p": 0.9}, "broken"),
        (claude, MANUAL, {"temperature": 0}, "broken"),
        (claude, MANUAL, {"tool_choice": {"type": "any"}}, "broken"),
        (claude, {"thinking": {"type": "adaptive"}}, {"tool_choice": {"type": "any"}}, "interface"),
        (claude, MANUAL, {"max_tokens": 1024}, "broken"),
        (claude, {"model": OPUS}, MANUAL, "broken"),
        (claude, {"model": "claude-haiku-4-5"}, {"thinking": {"type": "adaptive"}}, "broken"),
        (claude, {"model": "claude-haiku-4-5"}, {"max_tokens": 64001}, "broken"),
        (converse, {"model": f"anthropic.{OPUS}"}, {"inferenceConfig": {"topP": 0.5}}, "broken"),
        (chat, {"model": "gpt-5"}, {"max_tokens": 9}, "broken"),
        (chat, {}, {"max_tokens": 9}, "interface"),
        (responses, {}, {"temperature": 0}, "broken"),
        (responses, {"model": "gpt-5.4"}, {"temperature": 0}, "interface"),
        (
            responses,
            {"model": "gpt-5.4", "temperature": 0},
            {"reasoning": {"effort": "low"}},
            "broken",
        ),
        (responses, {"model": "gpt-4.1"}, {"reasoning": {"effort": "low"}}, "broken"),
        (gemini, {"model": "gemini-2.5-flash"}, JSON_REPLY, "broken"),
        (gemini, {}, JSON_REPLY, "interface"),
        (gemini, {}, {"safetySettings": [{"category": 8, "threshold": 4}]}, "interface"),
        (chat, {"host": "localhost", "model": OPUS}, {"temperature": 0.7}, "held"),
        (chat, {"model": "ft:gpt-4o:acme:o2-support:a"}, {"max_tokens": 9}, "interface"),
        (chat, {"model": "gpt-5"}, {"frequency_penalty": 0.5}, "broken"),
        (chat, {"model": "gpt-5.2"}, {"stop": ["a"]}, "held"),
        (chat, {}, {"metadata": {"a": "b"}}, "held"),
        (chat, {"store": True}, {"metadata": {"a": "b"}}, "clean"),
        (responses, {"model": "gpt-5.3-codex"}, {"temperature": 0}, "interface"),
        (responses, {"model": "gpt-5.2-chat-latest"}, {"temperature": 0}, "broken"),
        (responses, {"model": "gpt-5.4-pro"}, {"top_p": 0.5}, "broken"),
        (claude, {"model": "claude-sonnet-5-5"}, {"thinking": {"type": "disabled"}}, "broken"),
        (claude, {"host": VERTEX}, {"thinking": {"type": "disabled"}}, "interface"),
        (claude, MANUAL | {"model": "claude-haiku-4-5"}, {"messages": PREFILLED}, "broken"),
    ],
)
def test_settings_that_a_model_refuses(api, common, change, expected):
    assert outcome(api(**common), api(**common | change)).partition(":")[0] == expected


def test_a_model_in_the_config_does_not_judge_a_request_that_names_another():
    old, new = claude(model="claude-haiku-4-5"), claude(model="claude-haiku-4-5", temperature=0)
    assert outcome(old, new, f"anthropic:{OPUS}") == "interface"


def deployed(name, **fields):
    path = f"/openai/deployments/{name}/chat/completions"
    return without(chat(host="a.openai.azure.com", path=path, **fields), "model")


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("gpt-5-mini", {"max_tokens": 9}, "broken: unsupported-setting"),
        ("gpt-5-mini", {"temperature": 0}, "broken: unsupported-setting"),
        ("gpt-51", {"temperature": 0}, "interface"),
        ("gpt-5-4-mini", {"temperature": 0}, "interface"),
        ("gpt-4o", {"n": 1, "seed": 1, "user": "a", "presence_penalty": 0}, "interface"),
        ("gpt-4o", {"messages": [HI | {"content": [{"type": "text", "text": "Hi"}]}]}, "clean"),
    ],
)
def test_an_azure_deployment_is_taken_for_the_model_in_its_name(name, change, expected):
    assert outcome(deployed(name), deployed(name, **change)) == expected


@pytest.mark.parametrize(("common", "expected"), [({}, "interface"), ({"store": False}, "held")])
def test_a_change_of_host_alone_is_never_clean(common, expected):
    assert outcome(chat(**common), chat(host="localhost:4000", **common)).startswith(expected)


def test_a_lost_signature_is_held_where_an_alias_hides_the_models_version():
    old, new = (gemini(*turns, model="gemini-flash-latest") for turns in (SIGNED, gemini_turn()))
    assert outcome(old, new) == "held: reasoning-missing"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (claude(), without(claude(), "max_tokens"), "broken: malformed-request"),
        (claude(), claude(stop_sequences="end"), "broken: malformed-request"),
        (claude(), claude(stream_options={}), "broken: undefined-field"),
        (claude(), claude(novelty=1), "held: undefined-field"),
        (
            claude(),
            claude({"role": "user", "content": [{"type": "novel"}]}),
            "held: undefined-field",
        ),
        (claude(), claude({"role": "system", "content": "a"}, HI), "broken: misplaced-turn"),
        (claude(), claude(HI, {"role": "assistant", "content": "{"}), "broken: misplaced-turn"),
        (chat(), chat(HI | {"novelty": 1}), "interface"),
        (responses(), responses({"type": "reasoning"}), "broken: malformed-request"),
        (
            responses(CALL, OUTPUT),
            responses(CALL | {"parsed": {}}, OUTPUT),
            "held: undefined-field",
        ),
        (gemini(), gemini(generation_config={"top_k": 1}), "interface"),
        (gemini(), gemini(generationConfig={"novelty": 1}), "held: undefined-field"),
        (gemini(), gemini(generationConfig={"audioTimestamp": True}), "held: undefined-field"),
        (converse(), converse(system="Be kind."), "broken: malformed-request"),
        (converse(), converse(system=[{"text": " "}]), "broken: malformed-request"),
        (chat(host="api.mistral.ai"), chat(host="api.mistral.ai", random_seed=1), "interface"),
        (chat(host="api.mistral.ai"), chat(host="api.mistral.ai", seed=1), "held: undefined-field"),
    ],
)
def test_the_body_against_its_definition(old, new, expected):
    assert outcome(old, new) == expected


def test_a_string_that_became_a_list_is_held_only_on_a_copy_and_is_named_once():
    def system(content, host):
        return chat({"role": "system", "content": content}, HI, host=host)

    blocks = [{"type": "text", "text": "Be kind."}]
    assert outcome(*(system(each, "api.openai.com") for each in ("Be kind.", blocks))) == "clean"
    assert outcome(*(system(each, "vllm.example") for each in (blocks, "Be kind."))) == "clean"
    [finding] = compared(*(system(each, "vllm.example") for each in ("Be kind.", blocks))).findings
    assert finding.message == "messages[system].content as a list, which vllm.example may refuse"
    assert (finding.verdict, finding.may_be_refused) == ("interface", True)


@pytest.mark.parametrize(
    ("host", "beta", "expected"),
    [
        ("api.anthropic.com", "fast-mode-2026-02-01", "interface"),
        (VERTEX, "fast-mode-2026-02-01", "broken: unsupported-beta"),
        (VERTEX, "novelty-2027-01-01", "held: unsupported-beta"),
    ],
)
def test_betas(host, beta, expected):
    assert outcome(claude(host=host, beta="a"), claude(host=host, beta=f"a,{beta}")) == expected


SIGNED = gemini_turn(thoughtSignature="c2ln")
NEXT_QUESTION = {"role": "user", "parts": [{"text": "And then?"}]}
NO_ID = {key: value for key, value in CALL.items() if key != "id"}


@pytest.mark.parametrize(
    ("api", "old", "new", "expected"),
    [
        (gemini, SIGNED, gemini_turn(), "broken: reasoning-missing"),
        (gemini, (*SIGNED, NEXT_QUESTION), (*gemini_turn(), NEXT_QUESTION), "interface"),
        (gemini, SIGNED, gemini_turn("function", thoughtSignature="c2ln"), "clean"),
        *(
            (claude, claude_turn(THOUGHT), claude_turn(*thoughts), expected)
            for thoughts, expected in [
                ([], "held: reasoning-missing"),
                ([THOUGHT | {"signature": ""}], "broken: reasoning-altered"),
                ([THOUGHT | {"signature": "YzJsbg=="}], "broken: reasoning-altered"),
                ([THOUGHT | {"thinking": "Hm"}], "broken: reasoning-altered"),
                ([THOUGHT | {"thinking": "Other.", "signature": "b3RoZXI="}], "interface"),
                ([THOUGHT, THOUGHT], "held: reasoning-repeated"),
            ]
        ),
        *(
            (responses, (REASONING, CALL, OUTPUT), items, expected)
            for items, expected in [
                ((CALL, OUTPUT), "broken: reasoning-missing"),
                ((NO_ID, OUTPUT), "interface"),
                ((REASONING, NO_ID, OUTPUT), "clean"),
                ((REASONING,), "broken: reasoning-orphaned"),
                ((REASONING, REASONING, CALL, OUTPUT), "broken: reasoning-repeated"),
            ]
        ),
    ],
)
def test_reasoning_that_is_lost_altered_orphaned_or_repeated(api, old, new, expected):
    assert outcome(api(*old), api(*new)) == expected


def test_lost_reasoning_is_called_reasoning():
    findings = compared(claude(*claude_turn(THOUGHT)), claude(*claude_turn())).findings
    assert {finding.touches for finding in findings} == {"the model's reasoning"}


@pytest.mark.parametrize("other_change", [{}, {"description": "New."}])
def test_a_tool_is_judged_again_at_another_host(other_change):
    old = chat(host="openrouter.ai", tool={"name": "files.read"})
    new = chat(host="api.openai.com", tool={"name": "files.read"} | other_change)
    assert outcome(old, new) == "broken: illegal-name"


def test_the_number_of_tools_is_judged_again_at_another_host():
    tools = [{"type": "function", "function": {"name": f"t{number}"}} for number in range(129)]
    assert (
        outcome(chat(host="openrouter.ai", tools=tools), chat(tools=tools)) == "broken: over-limit"
    )


def test_interactions_does_not_share_openais_pattern_for_names():
    def interaction(name):
        tools = [{"type": "function", "name": name, "parameters": SCHEMA}]
        body = {"model": "gemini-3-pro", "input": "Hi", "tools": tools}
        return sent("generativelanguage.googleapis.com", "/v1/interactions", body)

    assert outcome(interaction("read"), interaction("files.read")) == "breaking"


def listed(name="find", **fields):
    return [{"name": name, "inputSchema": SCHEMA, **fields}]


def with_header(name, kind="string"):
    properties = {"code": {"type": kind, "x-mcp-header": name}}
    return listed(inputSchema=SCHEMA | {"properties": properties})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (listed(), listed(outputSchema={"type": "array"}), "broken: root-not-object"),
        (listed(), listed(outputSchema={}), "broken: root-not-object"),
        (listed(), listed(outputSchema={"type": "object"}), "clean"),
        (listed(), listed(execution={"taskSupport": "required"}), "breaking"),
        (listed(), listed(execution={"taskSupport": "optional"}), "clean"),
        (with_header("A"), with_header("B"), "interface"),
        (with_header("A"), with_header("A B"), "broken: illegal-header-parameter"),
        (with_header("A"), with_header("A", "number"), "broken: illegal-header-parameter"),
        (listed(), listed() + listed("a/b"), "interface"),
    ],
)
def test_what_mcp_clients_refuse(old, new, expected):
    assert parse_block(new).dialect == "mcp"
    assert outcome(old, new, "deepseek-v4") == expected
