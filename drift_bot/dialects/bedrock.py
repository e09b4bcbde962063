"""Bedrock's Converse API, and `invoke`, which takes each model's own body."""

from collections.abc import Iterator

from drift_bot.block import Block, Form, Json, JsonObject, as_object, first, value_at, without
from drift_bot.block.schema.document import Document, reachable
from drift_bot.dialects import anthropic, field_rules, openai_chat, schema_rules, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Refusal, Refusals, Reply
from drift_bot.dialects.hosts import Destination

_INVOKE = r"/invoke(-with-response-stream)?$"
_USAGE = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
_METADATA = {"usage": _USAGE, "metrics": {"latencyMs": 1}}


def _converse(form: Form, answer: Answer) -> Reply:
    content: list[Json] = []
    own_fields = as_object(form.body.get("additionalModelRequestFields"))
    switches = map(own_fields.get, ("thinking", "reasoning_config", "reasoningConfig"))
    thinking = anthropic.thinking_of(form.model, first(filter(None, switches)), answer)
    if thinking is not None:
        thought = {"text": thinking, "signature": answer.signature}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if answer.text:
        content.append({"text": answer.text})
    for call_id, call in answer.calls_by_id:
        made = {"toolUseId": call_id, "name": call.name, "input": call.arguments}
        content.append({"toolUse": made})

    stop = {"stopReason": "tool_use" if answer.calls else "end_turn"}
    if form.path.endswith("/converse-stream"):
        return Reply.aws_events(_events(content, stop, answer))
    if form.path.endswith("/invoke-with-response-stream"):
        return Reply.aws_chunks({kind: event} for kind, event in _events(content, stop, answer))
    message = {"role": "assistant", "content": content}
    return Reply.json({"output": {"message": message}, **stop, **_METADATA})


def _events(content: list[Json], stop: Json, answer: Answer) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    calls = iter(answer.calls)
    for index, block in enumerate(content):
        place = {"contentBlockIndex": index}
        deltas = [block]
        if call := block.get("toolUse"):
            yield "contentBlockStart", {**place, "start": {"toolUse": without(call, "input")}}
            deltas = [{"toolUse": {"input": next(calls).arguments_text}}]
        elif thought := value_at(block, "reasoningContent", "reasoningText"):
            deltas = [{"reasoningContent": {key: text}} for key, text in thought.items() if text]
        for delta in deltas:
            yield "contentBlockDelta", {**place, "delta": delta}
        yield "contentBlockStop", place
    yield "messageStop", stop
    yield "metadata", _METADATA


def _invoke(form: Form, answer: Answer) -> Reply:
    """Answer in the words of the model's own maker.

    https://docs.aws.amazon.com/bedrock/latest/userguide/model-parameters.html
    """
    is_streamed = form.path.endswith("-stream")
    model = form.model or ""
    text = answer.text
    # The models that take messages here answer as Chat Completions does.
    if "messages" in form.request.body:
        reply = openai_chat.completion(form, answer)
        [choice] = reply["choices"]
        choice["stop_reason"] = choice["finish_reason"]  # This is Mistral's name for it.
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
    return Reply.aws_chunks([reply]) if is_streamed else Reply.json(reply)


def _prompt_as_turn(body: JsonObject) -> JsonObject:
    for key in ("prompt", "inputText"):
        if key in body:
            body = without(body, key) | {"messages": [{"role": "user", "content": body[key]}]}
    return body


def _recognises(body: JsonObject) -> bool:
    has_tools = value_at(body, "toolConfig", "tools") is not None
    return has_tools or "modelId" in body or "inferenceConfig" in body


def _refusals(block: Block, form: Form, to: Destination) -> Refusals:
    yield from field_rules.refused_settings(block, form, to.model, "bedrock")
    yield from anthropic.marker_refusals(form, to)
    yield from turn_rules.by_reports(turn_rules.unpaired_calls(form))
    yield from turn_rules.illegal_call_ids(form, "[a-zA-Z0-9_.:-]{1,64}")
    yield from turn_rules.empty_texts(form, blank=True)
    if to.maker == "Anthropic":
        yield from anthropic.claude_refusals(block, form, to)
        # Bedrock merges these into a request of the Messages API.
        messages = field_rules.definition_of("anthropic")
        for name in as_object(form.body.get("additionalModelRequestFields")):
            if name != "reasoning_config" and not messages.defines(name):
                problem = f"the field {name}, which Claude does not define"
                yield Refusal("undefined-field", problem, name, subject=name, uncertain=True)


def _tool_refusals(document: Document, to: Destination) -> Refusals:
    yield from schema_rules.illegal_name(document, "[a-zA-Z0-9_-]{1,64}")
    yield from schema_rules.root_not_object(document)
    # botocore's model asks for at least one character.
    if document.tool.declaration.get("description") == "":
        yield Refusal("malformed-request", "an empty description")
    if schema_rules.is_strict(document.tool):
        yield from schema_rules.at_root(document, schema_rules.UNIONS)
        for schema in reachable([document.root]):
            yield from schema_rules.open_object(schema, "a strict tool")


CONVERSE = Dialect(
    name="bedrock",
    # Nova's own body is that of Converse.
    paths=rf"/model/.+/converse(-stream)?$|/model/.*amazon\.nova.*{_INVOKE}",
    needs=("messages", "promptVariables"),
    recognises=_recognises,
    reply=_converse,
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
