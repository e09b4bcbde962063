"""Cohere's Chat API in both of its versions: https://docs.cohere.com/reference/chat"""

from collections.abc import Iterator

from drift_bot.block import Form, Json, JsonObject, as_object, objects, value_at, without
from drift_bot.dialects import openai_chat, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Reply

_TOKENS = {"input_tokens": 1, "output_tokens": 1}
_USAGE = {"billed_units": _TOKENS, "tokens": _TOKENS}
_ROLES = {"USER": "user", "CHATBOT": "assistant", "SYSTEM": "system"}
_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}


def _reply(form: Form, answer: Answer) -> Reply:
    content: list[JsonObject] = []
    if answer.reasons(form.model, value_at(form.body, "thinking", "type")):
        content.append({"type": "thinking", "thinking": answer.thought})
    message: JsonObject = {"role": "assistant", "content": content}
    if answer.calls:
        # What the model says before a call is its plan, and no part of the content.
        message |= {"tool_plan": answer.text, "tool_calls": openai_chat.tool_calls(answer)}
    else:
        content.append({"type": "text", "text": answer.text})
    end = {"finish_reason": "TOOL_CALL" if answer.calls else "COMPLETE", "usage": _USAGE}
    if form.body.get("stream") is not True:
        return Reply.json({"id": answer.id("chat"), "message": message, **end})
    start = {"id": answer.id("chat"), "delta": {"message": {"role": "assistant"}}}
    events = [{"type": "message-start", **start}, *_events(message)]
    return Reply.server_sent([*events, {"type": "message-end", "delta": end}], named_by="type")


def _events(message: JsonObject) -> Iterator[Json]:
    def event(kind: str, index: int, **fields: Json) -> Json:
        return {"type": kind, "index": index, "delta": {"message": fields}}

    for index, block in enumerate(message["content"]):
        kind = block["type"]
        yield event("content-start", index, content=block | {kind: ""})
        yield event("content-delta", index, content={kind: block[kind]})
        yield {"type": "content-end", "index": index}
    if plan := message.get("tool_plan"):
        yield event("tool-plan-delta", 0, tool_plan=plan)
    for index, call in enumerate(message.get("tool_calls", ())):
        name, arguments = call["function"].values()
        start = call | {"function": {"name": name, "arguments": ""}}
        yield event("tool-call-start", index, tool_calls=start)
        yield event("tool-call-delta", index, tool_calls={"function": {"arguments": arguments}})
        yield {"type": "tool-call-end", "index": index}


def _respell_v1(body: JsonObject) -> JsonObject:
    """Rewrite it for Chat Completions. Version 1 keeps the newest turn apart from the history."""
    body = dict(body)
    latest = {"role": "USER", **{key: body.pop(key, None) for key in ("message", "tool_results")}}
    messages = []
    for turn in [*objects(body.pop("chat_history", None)), latest]:
        for result in objects(turn.get("tool_results")):
            name = value_at(result, "call", "name")
            messages.append({"role": "function", "name": name, "content": result.get("outputs")})
        calls = []
        for call in objects(turn.get("tool_calls")):
            function = {"name": call.get("name"), "arguments": call.get("parameters")}
            calls.append({"function": function})
        role = _ROLES.get(str(turn.get("role")), "user")
        messages.append({"role": role, "content": turn.get("message"), "tool_calls": calls})
    body |= {"preamble": None, "system": body.get("preamble"), "messages": messages}
    return body | {"tools": list(map(_as_function, objects(body.get("tools"))))}


def _as_function(tool: JsonObject) -> JsonObject:
    """Version 1 describes parameters by Python's types, and not by a schema."""
    schema: JsonObject = {"type": "object", "properties": {}, "required": []}
    for name, definition in as_object(tool.get("parameter_definitions")).items():
        kind = str(value_at(definition, "type"))
        # A type such as List[str] is kept under a made-up keyword, so that a change to it shows.
        described = {"type": _TYPES[kind]} if kind in _TYPES else {"x-type": kind}
        described["description"] = value_at(definition, "description") or ""
        schema["properties"][name] = described
        if value_at(definition, "required"):
            schema["required"].append(name)
    function = without(tool, "parameter_definitions") | {"parameters": schema}
    return {"type": "function", "function": function}


def _reply_v1(form: Form, answer: Answer) -> Reply:
    made = {"generation_id": answer.id("chat"), "meta": _USAGE, "finish_reason": "COMPLETE"}
    whole: JsonObject = {"text": answer.text, **made}
    events: list[JsonObject] = [
        {"event_type": "stream-start", "generation_id": answer.id("chat")},
        {"event_type": "text-generation", "text": answer.text},
    ]
    if answer.calls:
        whole["tool_calls"] = [{"name": c.name, "parameters": c.arguments} for c in answer.calls]
        events.append({"event_type": "tool-calls-generation", "tool_calls": whole["tool_calls"]})
    events.append({"event_type": "stream-end", "finish_reason": "COMPLETE", "response": whole})
    if form.path.endswith("-stream"):
        return Reply.aws_chunks(events)
    if form.body.get("stream") is True:
        return Reply.json_lines(events)
    return Reply.json(whole)


CHAT = Dialect(
    name="cohere",
    paths=r"/v2/chat$",
    needs=("messages",),
    reply=_reply,
    refusals=lambda block, form, to: turn_rules.unpaired_calls(form),
)
CHAT_V1 = Dialect(
    name="cohere-v1",
    paths=r"^/v1/chat$|/model/.*cohere\.command.*/invoke(-with-response-stream)?$",
    needs=("message", "tool_results"),
    recognises=lambda body: "chat_history" in body or "preamble" in body,
    respell=_respell_v1,
    reply=_reply_v1,
)
