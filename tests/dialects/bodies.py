"""Small valid requests in each API, and what becomes of a change to them."""

from drift_bot.conversation import compare_blocks
from drift_bot.dialects import parse_block

SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
HI = {"role": "user", "content": "Hi"}
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"
VERTEX = "us-east5-aiplatform.googleapis.com"


def sent(host, path, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return {"host": host, "path": path, "headers": headers, "body": body}


def claude(*turns, host="api.anthropic.com", beta="", tool=(), model="claude-sonnet-4-6", **fields):
    tools = [{"name": "find", "input_schema": SCHEMA, **dict(tool)}]
    body = {"max_tokens": 4096, "tools": tools, "messages": [*turns] or [HI]} | fields
    path = "/v1/messages"
    if host == BEDROCK:
        path, body["anthropic_version"] = f"/model/anthropic.{model}/invoke", "bedrock-2023-05-31"
    elif host == VERTEX:
        path = f"/v1/projects/p/locations/l/publishers/anthropic/models/{model}:rawPredict"
    else:
        body["model"] = model
    return sent(host, path, body, anthropic_beta=beta)


def chat(*turns, host="api.openai.com", path="/v1/chat/completions", tool=(), **fields):
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA, **dict(tool)}}]
    body = {"model": "gpt-4.1", "tools": tools, "messages": [*turns] or [HI]}
    return sent(host, path, body | fields)


def responses(*items, host="api.openai.com", tool=(), **fields):
    tools = [{"type": "function", "name": "find", "parameters": SCHEMA, **dict(tool)}]
    body = {"model": "gpt-5-mini", "tools": tools, "input": [HI, *items]}
    return sent(host, "/v1/responses", body | fields)


def gemini(*turns, model="gemini-3-pro-preview", schema=SCHEMA, **fields):
    tools = [{"functionDeclarations": [{"name": "find", "parameters": schema}]}]
    body = {"tools": tools, "contents": [{"role": "user", "parts": [{"text": "Hi"}]}, *turns]}
    path = f"/v1beta/models/{model}:generateContent"
    return sent("generativelanguage.googleapis.com", path, body | fields)


def converse(*turns, model="us.anthropic.claude-sonnet-4-6", **fields):
    tools = {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]}
    body = {
        "toolConfig": tools,
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}, *turns],
    }
    return sent(BEDROCK, f"/model/{model}/converse", body | fields)


def without(request, key):
    return request | {"body": {name: v for name, v in request["body"].items() if name != key}}


def claude_turn(*before, result="tool_result", call_id="a"):
    call = {"type": "tool_use", "id": call_id, "name": "find", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": "depot"}
    if result == "text":
        answer = {"type": "text", "text": "depot"}
    reply = {"role": "assistant", "content": [*before, call]}
    return HI, reply, {"role": "user", "content": [answer]}


def chat_turn(call=(), call_id="a", **fields):
    made = {"id": call_id, "type": "function", "function": {"name": "find", "arguments": "{}"}}
    reply = {"role": "assistant", "tool_calls": [made | dict(call)], **fields}
    return HI, reply, {"role": "tool", "tool_call_id": call_id, "content": "depot"}


def gemini_turn(role="user", **signed):
    reply = {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}, **signed}]}
    return reply, {"role": role, "parts": [{"functionResponse": {"name": "find", "response": {}}}]}


THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "find", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "depot"}


def compared(old, new, model=None):
    return compare_blocks(parse_block(old), parse_block(new), model=model)


def outcome(old, new, model=None):
    """Such as "broken: too-many-markers" or "held: new-form", or else the verdict."""
    comparison = compared(old, new, model)
    for finding in comparison.findings:
        if finding.verdict == "broken":
            return f"broken: {finding.rule}"
    causes = [finding.cause for finding in comparison.findings if finding.may_be_refused]
    return f"held: {causes[0]}" if causes else comparison.verdict
