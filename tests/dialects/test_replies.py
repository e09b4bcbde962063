import json

import pytest

from drift_bot.block import Request
from drift_bot.conversation import compare_blocks
from drift_bot.dialects import (
    Answer,
    Call,
    distinct_embeddings,
    parse_requests,
    purpose_of,
    read,
    reply_to,
)
from tests.dialects.bodies import HI, SCHEMA, outcome, sent

ASKING = {"model": "a", "messages": [HI]}


@pytest.mark.parametrize(
    ("host", "path", "body", "purpose"),
    [
        ("api.anthropic.com", "/v1/messages", ASKING, "model"),
        ("vllm.example", "/v1/chat/completions", ASKING, "model"),
        ("localhost", "/api/chat", ASKING, "model"),
        ("api.voyageai.com", "/v1/embeddings", {"model": "a", "input": "a"}, "embeddings"),
        ("api.anthropic.com", "/v1/messages/count_tokens", ASKING, "side"),
        ("api.openai.com", "/v1/moderations", {"input": "Hi"}, "side"),
        ("oauth2.googleapis.com", "/token", {}, "side"),
        ("login.microsoftonline.com", "/tenant/oauth2/v2.0/token", {}, "side"),
        ("sts.eu-west-1.amazonaws.com", "/", {}, "side"),
        ("localhost", "/api/tags", {}, "side"),
        ("discord.com", "/api/v10/channels/1/messages", {"content": "Hi"}, None),
        ("discord.com", "/api/oauth2/token", {}, None),
        ("slack.com", "/token", {}, None),
        ("api.line.me", "/v2/bot/messages", {"to": "a", "messages": []}, None),
        ("huggingface.co", "/api/models", {}, None),
        ("blog.example", "/api/tags", {}, None),
        ("forms.example", "/forms/1/responses", {"answers": []}, None),
    ],
)
def test_what_is_answered(host, path, body, purpose):
    request = Request(body, path, host)
    assert purpose_of(request) == purpose
    assert reply_to(request, Answer(), {}).status == (200 if purpose else 404)


@pytest.mark.parametrize(
    ("path", "fields", "reasons"),
    [
        ("/v1/messages", {"model": "claude-opus-5"}, True),
        ("/v1/messages", {"model": "claude-opus-5", "thinking": {"type": "disabled"}}, False),
        ("/v1/messages", {"model": "claude-sonnet-4-6"}, False),
        ("/v1/messages", {"model": "claude-sonnet-4-6", "thinking": {"type": "adaptive"}}, True),
        ("/model/us.anthropic.claude-sonnet-5/converse", {"messages": []}, True),
        ("/v1/models/gemini-3-flash:generateContent", {"contents": []}, True),
        ("/v1/models/gemini-2.0-flash:generateContent", {"contents": []}, False),
        ("/v1/responses", {"model": "gpt-5-mini"}, True),
        ("/v1/responses", {"model": "gpt-5.4"}, False),
        ("/v1/responses", {"model": "gpt-5.4", "reasoning": {"effort": "low"}}, True),
        ("/v1/responses", {"model": "gpt-4.1"}, False),
        ("/v1/chat/completions", {"model": "gpt-5"}, False),
        ("/v1/chat/completions", {"model": "deepseek-v4-pro"}, True),
    ],
)
def test_a_reply_reasons_where_the_model_would(path, fields, reasons):
    answer = Answer(calls=(Call("find", {}),))
    reply = reply_to(Request(fields, path), answer, {}).body.decode()
    assert (answer.signature in reply or answer.thought in reply) is reasons


def embedding(**fields):
    body = {"model": "text-embedding-3-small", "input": ["a"]} | fields
    return Request(body, "/v1/embeddings", "api.openai.com")


@pytest.mark.parametrize(
    ("head", "rules"),
    [
        ([embedding(input="b", encoding_format="base64"), embedding(encoding_format="base64")], []),
        ([embedding(model="text-embedding-3-large")], ["model-changed"]),
        ([embedding(dimensions=256)], ["setting-changed"]),
    ],
)
def test_an_embeddings_model_and_dimension_are_compared_and_its_texts_are_not(head, rules):
    old, new = (parse_requests(distinct_embeddings(side)) for side in ([embedding()], head))
    found = compare_blocks(old, new).findings
    assert [each.rule for each in found if each.verdict != "clean"] == rules


@pytest.mark.parametrize(("tool", "is_grounded"), [("google_search", True), ("urlContext", False)])
def test_geminis_search_gives_its_sources(tool, is_grounded):
    request = Request({"contents": [], "tools": [{tool: {}}]}, "/v1/models/a:generateContent")
    [candidate] = json.loads(reply_to(request, Answer(), {}).body)["candidates"]
    assert ("groundingMetadata" in candidate) == is_grounded


def test_a_text_always_gets_the_same_vector_and_another_text_another():
    reply = reply_to(embedding(input=["a", "b", "a"]), Answer(), {})
    first, other, again = (each["embedding"] for each in json.loads(reply.body)["data"])
    assert first == again != other
    assert sum(value**2 for value in first) == pytest.approx(1, abs=0.001)


FUNCTION = {"type": "function", "function": {"name": "find", "parameters": SCHEMA}}
CALL = {"id": "a", "function": {"name": "find", "arguments": {}}}
RESULT = {"role": "tool", "content": "depot"}
TURNS = {
    "/api/chat": {"messages": [HI, {"role": "assistant", "tool_calls": [CALL]}, RESULT]},
    "/v2/chat": {
        "messages": [
            HI,
            {"role": "assistant", "tool_calls": [CALL]},
            RESULT | {"tool_call_id": "a"},
        ]
    },
    "/v1/chat": {
        "chat_history": [
            {"role": "USER", "message": "Hi"},
            {"role": "CHATBOT", "tool_calls": [{"name": "find", "parameters": {}}]},
        ],
        "tool_results": [{"call": {"name": "find"}, "outputs": [{"at": "depot"}]}],
    },
    "/v1/conversations": {
        "inputs": [
            HI,
            {"type": "function.call", "tool_call_id": "a", "name": "find", "arguments": "{}"},
            {"type": "function.result", "tool_call_id": "a", "result": "depot"},
        ]
    },
}


@pytest.mark.parametrize("path", TURNS)
def test_each_api_reads_into_the_same_parts(path):
    parts = read(Request({"model": "a"} | TURNS[path], path)).parts
    kinds = [("user", "text"), ("assistant", "call"), ("user", "result")]
    assert [(part.role, part.kind) for part in parts] == kinds


def test_ollamas_format_is_an_output_schema():
    old, new = (sent("localhost", "/api/chat", ASKING | {"format": f}) for f in (SCHEMA, "json"))
    assert outcome(old, new) == "interface"
    assert (
        outcome(*(sent("localhost", "/api/chat", ASKING | f) for f in ({"format": ""}, {})))
        == "clean"
    )


def test_a_tool_of_coheres_first_version_is_compared_as_a_schema():
    def asking(required):
        code = {"type": "str", "required": required}
        tools = [{"name": "find", "parameter_definitions": {"code": code}}]
        return sent("api.cohere.com", "/v1/chat", {"message": "Hi", "tools": tools})

    assert outcome(asking(False), asking(True)) == "breaking"
