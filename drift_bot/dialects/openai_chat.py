"""OpenAI's Chat Completions, which most other servers copy."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import Document
from drift_bot.dialects import schema_rules, strict_mode, turn_rules, wire
from drift_bot.dialects.claude_markers import marker_refusals
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.gemini import unsigned_calls
from drift_bot.dialects.hosts import Destination, maker_of
from drift_bot.dialects.parts import objects
from drift_bot.dialects.refusal import Refusal, over_limit, refusal_of, reported_malformed
from drift_bot.dialects.refused_settings import refused_settings

# How a request to OpenAI, vLLM, DeepSeek, OpenRouter and their like turns reasoning on or off.
_REASONING_SWITCHES = (
    ("reasoning_effort",),
    ("reasoning", "effort"),
    ("reasoning", "enabled"),
    ("reasoning", "max_tokens"),
    ("thinking", "type"),
    ("enable_thinking",),
    ("chat_template_kwargs", "enable_thinking"),
)


def asks_for_reasoning(body: Body) -> bool | None:
    """None where the request does not say."""
    switches = [value_at(body, *path) for path in _REASONING_SWITCHES]
    given = [switch for switch in switches if switch is not None]
    if not given:
        return None
    return any(switch not in (False, "none", "disabled") for switch in given)


def completion(form: Form, answer: Answer) -> Body:
    message: Body = {"role": "assistant", "content": answer.text or None}
    calls: list[Body] = []
    for call_id, call in answer.calls_by_id:
        function = {"name": call.name, "arguments": call.arguments_text}
        calls.append({"id": call_id, "type": "function", "function": function})
    finish = "stop"
    if calls and form.body.get("functions") and not form.body.get("tools"):
        finish = "function_call"
        message[finish] = calls[0]["function"]
    elif calls:
        finish = "tool_calls"
        message[finish] = calls
    if answer.reasons(form.model, asks_for_reasoning(form.body)):
        _add_reasoning(message, form, answer)
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {
        "id": answer.id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": form.model or "model",
        "system_fingerprint": "fp",
        "provider": "drift-bot",  # OpenRouter's clients demand this, and the native reason
        "choices": [choice | {"native_finish_reason": finish}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def _add_reasoning(message: Body, form: Form, answer: Answer) -> None:
    """This API has no field for reasoning, so each host has made up its own."""
    host, model = form.request.host or "", form.model or ""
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
        message["reasoning_content"] = answer.thought  # OpenAI shows none, wherever it runs


def _openrouter_detail(model: str, answer: Answer) -> Body:
    """https://openrouter.ai/docs/guides/best-practices/reasoning-tokens"""
    if "gemini" in model or "openai/" in model:
        return {
            "type": "reasoning.encrypted",
            "data": answer.signature,
            "id": answer.call_ids[0] if answer.calls else answer.id("rs"),
            "format": "google-gemini-v1" if "gemini" in model else "openai-responses-v1",
            "index": 0,
        }
    detail = {"type": "reasoning.text", "text": answer.thought, "format": "unknown", "index": 0}
    if "claude" in model:
        detail |= {"signature": answer.signature, "format": "anthropic-claude-v1"}
    return detail


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
    whole = completion(form, answer)
    if form.body.get("stream") is not True:
        return wire.plain(whole)
    [choice], usage = whole.pop("choices"), whole.pop("usage")
    message = choice["message"]
    content = message.pop("content")
    calls = message.pop("tool_calls", [])
    legacy_call = message.pop("function_call", None)
    deltas: list[Json] = [message]  # the role, and any reasoning
    if content:
        deltas.append({"content": content})
    if legacy_call:
        deltas.append({"function_call": legacy_call})
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]

    whole["object"] = "chat.completion.chunk"
    chunks = [
        whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        for delta in deltas
    ]
    chunks[-1]["choices"][0]["finish_reason"] = choice["finish_reason"]
    chunks[-1]["usage"] = usage
    return wire.server_sent(chunks, done=True)


def output_schema_refusals(form: Form) -> Iterator[Refusal]:
    tool = strict_mode.output_schema_tool(form)
    if tool is None:
        return
    document = Document(tool)
    found = list(schema_rules.root_not_object(tool, document))
    if schema_rules.is_strict(tool):
        found += strict_mode.openai_strict(document, tool.name)
        found += schema_rules.dangling(document)
    else:
        # OpenAI documents the rule for strict mode only.
        found = [each._replace(uncertain=True) for each in found]
    yield from strict_mode.in_output_schema(found)


def function_refusals(tool: Tool, document: Document, longest_name: int) -> Iterator[Refusal]:
    yield from schema_rules.illegal_name(tool, f"[a-zA-Z0-9_-]{{1,{longest_name}}}")
    if tool.schema not in (None, {}):
        yield from schema_rules.root_not_object(tool, document)
    yield from schema_rules.openai_root(document)
    if schema_rules.is_strict(tool):
        yield from strict_mode.openai_strict(document, "a strict tool")
        return
    yield from schema_rules.root_unions(document, reported=True)
    for each in schema_rules.arrays_without_items(document, reported=True):
        yield each._replace(disputed=True)  # some reports say that only strict mode minds


def _refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    yield from refused_settings(block, form, destination.model, "openai", "openai-chat")
    yield from turn_rules.by_reports(turn_rules.unpaired_calls(form))
    yield from turn_rules.illegal_call_ids(form, ".{1,40}")
    if destination.maker == "OpenAI" or not destination.host.translates:
        yield from output_schema_refusals(form)
    if destination.maker == "Anthropic":  # a gateway may pass them on
        yield from marker_refusals(form, destination)
        yield from refused_settings(block, form, destination.model, "claude")
    if destination.host.name in ("Gemini", "Vertex AI"):
        yield from unsigned_calls(form, destination)
    for index, turn in enumerate(objects(form.turns)):
        if turn.get("tool_calls") == []:
            yield reported_malformed("an empty list of tool calls", f"messages[{index}]")
    if not destination.has_known_rules:
        yield from _unreadable_arguments(form)


def _unreadable_arguments(form: Form) -> Iterator[Refusal]:
    """OpenAI takes any text. Other servers parse it, and want an object.

    https://github.com/openclaw/openclaw/issues/24859
    """
    for part in form.parts:
        arguments = part.content.get("arguments") if part.kind == "call" else None
        if isinstance(arguments, str) and not arguments.lstrip().startswith("{"):
            yield refusal_of("new-form", "a call's arguments that are no JSON object", part.place)


CHAT_COMPLETIONS = Dialect(
    name="openai-chat",
    # Vertex serves Mistral's models in this API, and Mistral its own agents.
    paths=r"/(chat|agents)/completions$|/publishers/.*:(stream)?[rR]awPredict$",
    needs=("model", "messages"),
    reply=_reply,
    side_calls={
        r"/v\d\w*/models$": {"object": "list", "data": [], "models": [], "has_more": False},
        r"/v1/moderations$": {
            "id": "modr_1",
            "model": "omni-moderation-latest",
            "results": [{"flagged": False, "categories": {}, "category_scores": {}}],
        },
    },
    refusals=_refusals,
    tool_refusals=lambda tool, document, destination: function_refusals(tool, document, 64),
    list_refusals=lambda tools: over_limit("tools", len(tools), 128),
    tolerated=r"^messages\[\w*\]\.|^tools$|^tool_choice$|^user$",
    refuses_foreign_fields=True,
)
