"""OpenAI's Chat Completions, which most other servers copy."""

from drift_bot.block import Block, Form, JsonObject, as_object, objects, without
from drift_bot.block.schema.document import Document
from drift_bot.dialects import anthropic, field_rules, gemini, schema_rules, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Refusal, Refusals, Reply
from drift_bot.dialects.hosts import Destination, maker_of
from drift_bot.dialects.read_settings import values_of

USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


def tool_calls(answer: Answer) -> list[JsonObject]:
    calls = []
    for call_id, call in answer.calls_by_id:
        function = {"name": call.name, "arguments": call.arguments_text}
        calls.append({"id": call_id, "type": "function", "function": function})
    return calls


def completion(form: Form, answer: Answer) -> JsonObject:
    message: JsonObject = {"role": "assistant", "content": answer.text or None}
    finish = "stop"
    if answer.calls and form.body.get("functions") and not form.body.get("tools"):
        # A client that sends the older `functions` reads only the older kind of call.
        finish = "function_call"
        message[finish] = tool_calls(answer)[0]["function"]
    elif answer.calls:
        finish = "tool_calls"
        message[finish] = tool_calls(answer)
    if answer.reasons(form.model, *values_of(form.body, "reasoning_switch")):
        _add_reasoning(message, form, answer)
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {
        "id": answer.id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": form.model or "model",
        "system_fingerprint": "fp",
        # OpenRouter's clients demand a provider and a native reason.
        "provider": "drift-bot",
        "choices": [choice | {"native_finish_reason": finish}],
        "usage": USAGE,
    }


def _add_reasoning(message: JsonObject, form: Form, answer: Answer) -> None:
    """This API has no field for reasoning, so each host has made up its own."""
    host = form.request.host or ""
    model = form.model or ""
    if host.endswith("openrouter.ai"):
        message["reasoning"] = answer.thought
        message["reasoning_details"] = [_openrouter_detail(model, answer)]
    elif host.endswith("googleapis.com") and "gemini" in model:
        # https://ai.google.dev/gemini-api/docs/thought-signatures
        signed = message.get("tool_calls", [message])[0]
        signed["extra_content"] = {"google": {"thought_signature": answer.signature}}
    elif host.endswith(("groq.com", "ollama.com")):
        message["reasoning"] = answer.thought
    elif maker_of(model) != "OpenAI" and not host.endswith(("anthropic.com", "mistral.ai")):
        message["reasoning_content"] = answer.thought  # OpenAI's models show none, on any host.


def _openrouter_detail(model: str, answer: Answer) -> JsonObject:
    """OpenRouter wraps each maker's signed reasoning, which a client must send back.

    https://openrouter.ai/docs/guides/best-practices/reasoning-tokens
    """
    if "gemini" in model or "openai/" in model:
        signed_id = answer.id("call" if answer.calls else "rs")
        sealed = {"data": answer.signature, "id": signed_id}
        style = "google-gemini-v1" if "gemini" in model else "openai-responses-v1"
        return {"type": "reasoning.encrypted", **sealed, "format": style, "index": 0}
    detail = {"type": "reasoning.text", "text": answer.thought, "format": "unknown", "index": 0}
    if "claude" in model:
        detail |= {"signature": answer.signature, "format": "anthropic-claude-v1"}
    return detail


def _reply(form: Form, answer: Answer) -> Reply:
    whole = completion(form, answer)
    if form.body.get("stream") is not True:
        return Reply.json(whole)
    [choice] = whole["choices"]
    message = choice["message"]
    # The role and any reasoning come first, then the text, and then each call.
    deltas = [without(message, "content", "function_call", "tool_calls")]
    deltas += [{key: message[key]} for key in ("content", "function_call") if message.get(key)]
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [{"index": index, **call}]})
    chunk = without(whole, "usage") | {"object": "chat.completion.chunk"}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices[-1]["finish_reason"] = choice["finish_reason"]
    chunks = [chunk | {"choices": [each]} for each in choices]
    chunks[-1]["usage"] = USAGE
    return Reply.server_sent(chunks, ending=b"data: [DONE]\n\n")


def _refusals(block: Block, form: Form, to: Destination) -> Refusals:
    yield from field_rules.refused_settings(block, form, to.model, "openai")
    yield from field_rules.refused_settings(block, form, to.model, "openai-chat")
    yield from turn_rules.by_reports(turn_rules.unpaired_calls(form))
    yield from turn_rules.illegal_call_ids(form, ".{1,40}")
    # A gateway rewrites the output schema for other makers' models.
    if to.maker == "OpenAI" or not to.host.translates:
        yield from output_schema_refusals(form)
    if to.maker == "Anthropic":  # A gateway may pass these on to Claude.
        yield from anthropic.marker_refusals(form, to)
        yield from field_rules.refused_settings(block, form, to.model, "claude")
    if to.host.name in ("Gemini", "Vertex AI"):
        yield from gemini.unsigned_calls(form, to)
    for index, turn in enumerate(objects(form.turns)):
        if turn.get("tool_calls") == []:
            problem = "an empty list of tool calls"
            yield Refusal("malformed-request", problem, f"messages[{index}]", reported=True)
    # OpenAI takes any text as a call's arguments. Other servers parse it, and want an object:
    # https://github.com/openclaw/openclaw/issues/24859
    for part in form.parts:
        arguments = part.content.get("arguments")
        is_no_object = isinstance(arguments, str) and not arguments.lstrip().startswith("{")
        if part.kind == "call" and is_no_object and not to.has_known_rules:
            yield Refusal("new-form", "a call's arguments that are no JSON object", part.place)


def output_schema_refusals(form: Form) -> Refusals:
    document = schema_rules.output_schema(form)
    if document is None:
        return []
    refusals = list(schema_rules.root_not_object(document))
    if schema_rules.is_strict(document.tool):
        refusals += schema_rules.openai_strict(document, "the output schema")
        refusals += schema_rules.dangling(document)
    else:
        # OpenAI documents the rule about the root for strict mode only.
        refusals = [refusal._replace(uncertain=True) for refusal in refusals]
    return schema_rules.under("/output_schema", refusals)


def function_refusals(document: Document, longest_name: int) -> Refusals:
    yield from schema_rules.illegal_name(document, f"[a-zA-Z0-9_-]{{1,{longest_name}}}")
    if document.tool.schema not in (None, {}):
        yield from schema_rules.root_not_object(document)
    yield from schema_rules.at_root(document, ("enum", "not"))
    root = as_object(document.root.raw)
    has_members = root.keys() & {"properties", "$ref", *schema_rules.UNIONS}
    if root.get("type") == "object" and not has_members:
        # This is disputed, since some clients add them.
        problem = "the schema's root has no properties, not even empty ones"
        yield Refusal("root-without-properties", problem, root, "", reported=True, disputed=True)
    if schema_rules.is_strict(document.tool):
        yield from schema_rules.openai_strict(document, "a strict tool")
    else:
        yield from schema_rules.at_root(document, schema_rules.UNIONS)
        # Some reports say that only strict mode minds these.
        for refusal in schema_rules.arrays_without_items(document):
            yield refusal._replace(reported=True, disputed=True)


CHAT_COMPLETIONS = Dialect(
    name="openai-chat",
    # Vertex serves Mistral's models in this API, and Mistral its own agents.
    paths=r"/(chat|agents)/completions$|/publishers/.*:(stream)?[rR]awPredict$",
    needs=("model", "messages"),
    reply=_reply,
    refusals=_refusals,
    tool_refusals=lambda document, to: function_refusals(document, 64),
    list_refusals=lambda tools: schema_rules.over_limit("tools", len(tools), 128),
    tolerated=r"^messages\[\w*\]\.|^tools$|^tool_choice$|^user$",
    refuses_foreign_fields=True,
)
