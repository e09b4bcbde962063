import pytest

from drift_bot.block import Request
from drift_bot.dialects import parse_requests
from drift_bot.dialects.judge import request_findings
from tests.block.helpers import STRING, closed, obj, ref, tool

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
POINT = {"cachePoint": {"type": "default"}}
SPEC = {"toolSpec": {"name": "t", "inputSchema": {"json": obj()}}}
HELLO = {"role": "user", "content": "Hello"}


def findings(*bodies, base=(), **sent):
    """With no `base`, the bodies follow a request that both sides send and that has no fault."""
    old = [Request(body, **sent) for body in base]
    new = [Request(body, **sent) for body in bodies]
    if not base:
        old = [Request({"model": "gpt-4.1", "messages": [{"role": "user", "content": "First"}]})]
        new = old + new
    return list(request_findings(parse_requests(old), parse_requests(new), None))


def found(body, **sent):
    return [finding.rule for finding in findings(body, **sent)]


def text(words="Hi", **more):
    return {"type": "text", "text": words, **more}


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def claude(*messages, **fields):
    return {
        "model": "claude-opus-5",
        "max_tokens": 9,
        "tools": [tool()],
        "messages": list(messages),
    } | fields


def marked(count, **fields):
    return claude(user(*[text(**MARK)] * count), HELLO, **fields)


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        (marked(4), []),
        (marked(5), ["too-many-markers"]),
        (marked(3, tools=[tool(**MARK)], system=[text(**MARK)]), ["too-many-markers"]),
        (marked(3, **MARK), []),
        (marked(4, **MARK), ["too-many-markers"]),
        (claude(user(*[text(**MARK)] * 4), **MARK), []),
        (claude(user(text(**HOUR)), **MARK), ["misplaced-marker"]),
        (claude(user(text(**HOUR), text(**MARK))), []),
        (claude(user(text(**HOUR)), tools=[tool(**MARK)]), ["misplaced-marker"]),
        (marked(1, **HOUR), ["misplaced-marker"]),
        (claude(user(text("", **MARK))), ["misplaced-marker"]),
        (claude(HELLO | MARK), ["misplaced-marker"]),
        (
            claude(
                HELLO, assistant({"type": "thinking", "thinking": "Hm", "signature": "a"} | MARK)
            ),
            ["misplaced-marker"],
        ),
        (claude(HELLO, tools=[tool(defer_loading=True, **MARK)]), ["misplaced-marker"]),
        (claude(HELLO, anthropic_version="bedrock-2023-05-31", **MARK), ["misplaced-marker"]),
        (claude(HELLO, anthropic_version="vertex-2023-10-16", **MARK), ["may-be-refused"]),
        ({"modelId": "nova", "messages": [user(*[{"text": "Hi"}, POINT] * 4)]}, []),
        (
            {"modelId": "nova", "messages": [user(*[{"text": "Hi"}, POINT] * 5)]},
            ["too-many-markers"],
        ),
        (marked(5, model="kimi-k3"), ["may-be-refused"]),
    ],
)
def test_markers(body, rules):
    assert found(body) == rules


def test_the_path_tells_the_platform():
    body = {"max_tokens": 9, "messages": [HELLO], "tools": [tool()]} | MARK
    streamed = "/model/anthropic.claude-opus-5/invoke-with-response-stream"
    assert found(body, path=streamed) == ["misplaced-marker"]
    assert found(body, path="/anthropic/v1/messages", host="bedrock-mantle.example") == [
        "may-be-refused"
    ]


def test_openai_takes_any_number_of_markers_and_a_gateway_may_drop_claudes():
    turns = [user(text(prompt_cache_breakpoint={"mode": "explicit"}, **MARK))] * 6
    path = "/v1/chat/completions"
    assert found({"model": "gpt-5.6", "messages": turns}, path=path) == []
    assert (
        found({"model": "anthropic/claude-opus-5", "messages": turns}, path=path)[0]
        == "may-be-refused"
    )


APIS = {
    "anthropic": (
        claude,
        lambda *ids: [
            assistant(*({"type": "tool_use", "id": i, "name": "t", "input": {}} for i in ids))
        ],
        lambda *ids: [user(*({"type": "tool_result", "tool_use_id": i} for i in ids))],
    ),
    "bedrock": (
        lambda *turns: {"modelId": "m", "messages": list(turns), "toolConfig": {"tools": [SPEC]}},
        lambda *ids: [
            assistant(*({"toolUse": {"toolUseId": i, "name": "t", "input": {}}} for i in ids))
        ],
        lambda *ids: [user(*({"toolResult": {"toolUseId": i, "content": []}} for i in ids))],
    ),
    "chat": (
        lambda *turns: {"model": "gpt-5", "messages": list(turns)},
        lambda *ids: [
            {
                "role": "assistant",
                "tool_calls": [
                    {"id": i, "type": "function", "function": {"name": "t", "arguments": ""}}
                    for i in ids
                ],
            }
        ],
        lambda *ids: [{"role": "tool", "tool_call_id": i, "content": ""} for i in ids],
    ),
    "responses": (
        lambda *turns: {"model": "gpt-5", "input": list(turns)},
        lambda *ids: [
            {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": "t", "arguments": ""}
            for i in ids
        ],
        lambda *ids: [{"type": "function_call_output", "call_id": i, "output": ""} for i in ids],
    ),
    "gemini": (
        lambda *turns: {"contents": list(turns)},
        lambda *ids: [{"role": "model", "parts": [{"functionCall": {"name": "t"}} for _ in ids]}],
        lambda *ids: [{"parts": [{"function_response": {"name": "t", "id": i}} for i in ids]}],
    ),
}


@pytest.mark.parametrize("api", APIS)
def test_calls_and_results_pair_up(api):
    body, calls, results = APIS[api]
    hello = {"gemini": {"parts": [{"text": "Hi"}]}, "bedrock": user({"text": "Hi"})}.get(api, HELLO)
    whole = [hello, *calls("a", "b"), *results("b", "a"), *calls("c"), *results("c")]
    assert found(body(*whole)) == []
    assert found(body(hello, *results("a"))) == ["result-without-call"]
    assert found(body(hello, *calls("a", "b"), *results("a"))) == ["call-without-result"]
    [finding] = findings(body(hello, *calls("a"), *results("a", "b")))
    assert finding.message.endswith("(by users' reports)") is (api != "anthropic")


@pytest.mark.parametrize("api", ["anthropic", "chat"])
def test_a_result_must_come_before_any_text(api):
    body, calls, results = APIS[api]
    assert found(body(HELLO, *calls("a"), *results("a"), HELLO)) == []
    assert found(body(HELLO, *calls("a"), HELLO, *results("a"))) == ["call-without-result"]


def test_a_call_that_the_provider_has_stored_need_not_be_sent():
    body, _, results = APIS["responses"]
    assert found(body(*results("a")) | {"previous_response_id": "resp_1"}) == []
    assert found(body({"type": "item_reference", "id": "fc"}, *results("a"))) == []


def test_a_free_text_tools_call_is_a_call():
    body, _, results = APIS["chat"]
    call = {"id": "a", "type": "custom", "custom": {"name": "t", "input": "x"}}
    assert found(body(HELLO, {"role": "assistant", "tool_calls": [call]}, *results("a"))) == []


def test_the_output_schema_is_held_to_the_same_subsets():
    schema = closed(obj("x", x=ref("D") | {"title": "X"})) | {"$defs": {"D": STRING}}
    holder = {"name": "out", "schema": schema, "strict": True}
    chat = {"model": "gpt-5", "messages": [HELLO]}
    assert found(chat | {"response_format": {"type": "json_schema", "json_schema": holder}}) == [
        "strict-ref-siblings"
    ]
    assert (
        found(
            chat
            | {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": holder | {"strict": False},
                }
            }
        )
        == []
    )
    assert found({"input": "Hi", "text": {"format": holder | {"type": "json_schema"}}}) == [
        "strict-ref-siblings"
    ]
    assert (
        found(claude(HELLO, output_config={"format": {"type": "json_schema", "schema": schema}}))
        == []
    )
    assert found(
        claude(HELLO, output_config={"format": {"type": "json_schema", "schema": obj()}})
    ) == ["strict-open-object"]
    config = {"responseMimeType": "application/json", "responseSchema": obj(x={"const": "a"})}
    assert found({"contents": [], "generationConfig": config}) == ["unsupported-keyword"]


@pytest.mark.parametrize(("count", "rules"), [(12, []), (13, ["over-limit"])])
def test_the_output_schema_counts_towards_anthropics_limits(count, rules):
    def optional(count):
        return closed(obj(**{f"p{n}": STRING for n in range(count)}))

    tools = [tool(optional(12), strict=True)]
    assert found(claude(HELLO, tools=tools, output_format={"schema": optional(count)})) == rules


@pytest.mark.parametrize(
    ("model", "rules"), [("gpt-5.4", []), ("gpt-5.5", ["unsupported-setting"])]
)
def test_retention(model, rules):
    assert found({"model": model, "input": "Hi", "prompt_cache_retention": "in_memory"}) == rules


def test_only_what_base_lacked_is_held_against_head_and_only_once():
    def rules(base, *head):
        return [finding.rule for finding in findings(*head, base=base)]

    assert rules([marked(4)], marked(5), marked(6)) == ["too-many-markers"]
    assert rules([marked(7)], marked(5), marked(6)) == []
    assert rules([marked(5)], marked(4)) == ["rule-mended"]


def test_a_fault_in_one_of_bases_requests_does_not_hide_the_same_fault_in_another():
    [finding] = findings(marked(5), marked(5), base=[marked(5), marked(4)])
    assert finding.rule == "too-many-markers"


def test_a_call_that_base_left_unanswered_does_not_hide_another_in_the_same_request():
    body, calls, results = APIS["anthropic"]
    old, new = (body(HELLO, *calls("a", "b"), last) for last in (*results("a"), HELLO))
    assert findings(old, base=[old]) == []
    assert [finding.rule for finding in findings(new, base=[old])] == ["call-without-result"]


def gpt(*messages, **fields):
    return {"model": "gpt-5", "messages": list(messages)} | fields


@pytest.mark.parametrize(
    ("good", "slip"),
    [
        (claude(HELLO), {"messages": [user(text(""), text())]}),
        (claude(HELLO, system=""), {"system": [text("")]}),
        (claude(HELLO, tool_choice={"type": "auto"}), {"tool_choice": "auto"}),
        (claude(HELLO, **HOUR), {"cache_control": {"type": "ephemeral", "ttl": 300}}),
        (claude(HELLO), {"system": [text(cache_control={"type": "default"})]}),
        (gpt(HELLO, stream=True, stream_options={}), {"stream": False}),
        (gpt(HELLO), {"messages": [HELLO, assistant(text()) | {"tool_calls": []}]}),
        (gpt(HELLO), {"messages": [HELLO, assistant() | {"tool_calls": [{"id": "a"}]}]}),
        ({"model": "gpt-5", "input": [HELLO]}, {"input": [user(text())]}),
    ],
)
def test_a_slip_that_reads_as_a_harmless_spelling_is_refused(good, slip):
    assert (found(good), set(found(good | slip))) == ([], {"malformed-request"})
