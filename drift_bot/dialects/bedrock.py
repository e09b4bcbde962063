"""Bedrock's Converse API, and `invoke`, which takes each model's own body."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import Document, reachable
from drift_bot.dialects import anthropic, openai_chat, schema_rules, strict_mode, turn_rules, wire
from drift_bot.dialects.claude_markers import marker_refusals
from drift_bot.dialects.definition import definition_of
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.refusal import Refusal, refusal_of
from drift_bot.dialects.refused_settings import refused_settings

_INVOKE = r"/invoke(-with-response-stream)?$"
_COUNTS = {
    "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
    "metrics": {"latencyMs": 1},
}


def _converse(form: Form, answer: Answer, headers: Headers) -> Reply:
    content: list[Json] = []
    own_fields = form.body.get("additionalModelRequestFields")
    switches = ("thinking", "reasoning_config", "reasoningConfig")
    switch = next(filter(None, (value_at(own_fields, name) for name in switches)), None)
    thinking = anthropic.thinking_of(form.model, switch, answer)
    if thinking is not None:
        thought = {"text": thinking, "signature": answer.signature}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if answer.text:
        content.append({"text": answer.text})
    for call_id, call in answer.calls_by_id:
        made = {"toolUseId": call_id, "name": call.name, "input": call.arguments}
        content.append({"toolUse": made})

    stop = {"stopReason": "tool_use" if answer.calls else "end_turn"}
    events = [
        ("messageStart", {"role": "assistant"}),
        *_block_events(content, answer),
        ("messageStop", stop),
        ("metadata", _COUNTS),
    ]
    path = form.request.path or ""
    if path.endswith("/converse-stream"):
        return wire.aws_stream(events)
    if path.endswith("/invoke-with-response-stream"):
        return wire.aws_chunks({kind: event} for kind, event in events)
    message = {"role": "assistant", "content": content}
    return wire.plain({"output": {"message": message}, **stop, **_COUNTS})


def _block_events(content: list[Json], answer: Answer) -> Iterator[tuple[str, Json]]:
    calls = dict(answer.calls_by_id)
    for index, block in enumerate(content):
        place = {"contentBlockIndex": index}
        deltas = [block]
        if call := block.get("toolUse"):
            made = {"toolUseId": call["toolUseId"], "name": call["name"]}
            yield "contentBlockStart", {**place, "start": {"toolUse": made}}
            deltas = [{"toolUse": {"input": calls[call["toolUseId"]].arguments_text}}]
        elif thought := value_at(block, "reasoningContent", "reasoningText"):
            deltas = [{"reasoningContent": {key: text}} for key, text in thought.items() if text]
        for delta in deltas:
            yield "contentBlockDelta", {**place, "delta": delta}
        yield "contentBlockStop", place


def _invoke(form: Form, answer: Answer, headers: Headers) -> Reply:
    """https://docs.aws.amazon.com/bedrock/latest/userguide/model-parameters.html"""
    is_streamed = (form.request.path or "").endswith("-stream")
    model, text = form.model or "", answer.text
    reply: Body
    if "messages" in form.request.body:
        reply = openai_chat.completion(form, answer)
        for choice in reply["choices"]:
            choice["stop_reason"] = choice["finish_reason"]  # Mistral's name for it
            if is_streamed:
                choice["delta"] = choice["message"]
    elif "meta." in model:
        counts = {"prompt_token_count": 1, "generation_token_count": 1}
        reply = {"generation": text, "stop_reason": "stop", **counts}
    elif "amazon." in model:
        result = {"outputText": text, "completionReason": "FINISH", "tokenCount": 1}
        reply = result if is_streamed else {"inputTextTokenCount": 1, "results": [result]}
    elif "mistral." in model:
        reply = {"outputs": [{"text": text, "stop_reason": "stop"}]}
    elif "anthropic." in model:
        reply = {"completion": text, "stop_reason": "stop_sequence"}
    else:
        reply = {"choices": [{"text": text, "stop_reason": "stop"}]}
    return wire.aws_chunks([reply]) if is_streamed else wire.plain(reply)


def _prompt_as_turn(body: Body) -> Body:
    body = dict(body)
    for key in ("prompt", "inputText"):
        if key in body:
            body["messages"] = [{"role": "user", "content": body.pop(key)}]
    return body


def _refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    yield from refused_settings(block, form, destination.model, "bedrock")
    yield from marker_refusals(form, destination)
    yield from turn_rules.by_reports(turn_rules.unpaired_calls(form))
    yield from turn_rules.illegal_call_ids(form, "[a-zA-Z0-9_.:-]{1,64}")
    yield from turn_rules.empty_texts(form, blank=True)
    if destination.maker != "Anthropic":
        return
    yield from anthropic.claude_refusals(block, form, destination)
    # Bedrock merges these into a request of the Messages API.
    own_fields = form.body.get("additionalModelRequestFields")
    messages = definition_of("anthropic")
    for name in own_fields if isinstance(own_fields, dict) else ():
        if messages and not messages.defines(name) and name != "reasoning_config":
            problem = f"the field {name}, which Claude does not define"
            yield refusal_of("undefined-field", problem, name, subject=name, uncertain=True)


def _tool_refusals(tool: Tool, document: Document, destination: Destination) -> Iterator[Refusal]:
    yield from schema_rules.illegal_name(tool, "[a-zA-Z0-9_-]{1,64}")
    yield from schema_rules.root_not_object(tool, document)
    if tool.declaration.get("description") == "":  # botocore's model asks for one character
        yield Refusal("malformed-request", "an empty description")
    if schema_rules.is_strict(tool):
        yield from schema_rules.root_unions(document, reported=True)
        for schema in reachable([document.root]):
            yield from strict_mode.open_object(schema, "a strict tool")


CONVERSE = Dialect(
    name="bedrock",
    # Nova's own body is that of Converse.
    paths=rf"/model/.+/converse(-stream)?$|/model/.*amazon\.nova.*{_INVOKE}",
    needs=("messages", "promptVariables"),
    recognises=lambda body: (
        not body.keys().isdisjoint(("modelId", "inferenceConfig"))
        or value_at(body, "toolConfig", "tools") is not None
    ),
    reply=_converse,
    side_calls={r"/model/.+/count-tokens$": {"inputTokens": 1}},
    refusals=_refusals,
    tool_refusals=_tool_refusals,
    reasoning_refusals=anthropic.thinking_refusals,
)
INVOKE = Dialect(
    name="bedrock-invoke",
    paths=rf"/model/.+{_INVOKE}",
    needs=("messages", "prompt", "inputText"),
    respell=_prompt_as_turn,
    reply=_invoke,
)
