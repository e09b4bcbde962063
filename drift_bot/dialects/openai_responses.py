"""OpenAI's Responses API."""

import re
from collections.abc import Iterator

from drift_bot.block.form import Form
from drift_bot.block.model import Block
from drift_bot.block.request import value_at
from drift_bot.dialects import turn_rules, wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.openai_chat import (
    asks_for_reasoning,
    function_refusals,
    output_schema_refusals,
)
from drift_bot.dialects.parts import loaded_tools, objects
from drift_bot.dialects.refusal import Refusal, refusal_of, reported_malformed
from drift_bot.dialects.refused_settings import refused_settings

_ID_PREFIXES = {"function_call": "fc", "message": "msg", "reasoning": "rs"}
_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
    response: Body = {"id": answer.id("resp"), "created_at": 1, "usage": _USAGE}
    if (form.request.path or "").endswith("/compact"):
        return wire.plain(response | _compacted(form, answer))
    response |= {
        "object": "response",
        "model": form.model or "model",
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "output": list(_output_items(form, answer)),
        "parallel_tool_calls": form.parallel_calls,
        "tool_choice": "auto",
        "tools": [],
    }
    if form.body.get("stream") is not True:
        return wire.plain(response)
    events = (
        {"type": f"response.{step}", "sequence_number": number, **fields}
        for number, (step, fields) in enumerate(_response_steps(response))
    )
    return wire.server_sent(events, named_by="type")


def _compacted(form: Form, answer: Answer) -> Body:
    """What the user said, and then one sealed item in place of all the rest."""
    output: list[Body] = []
    for part in form.parts:
        if (part.role, part.kind) == ("user", "text"):
            content = [{"type": "input_text", "text": part.content["text"]}]
            said = {"type": "message", "role": "user", "status": "completed", "content": content}
            output.append({"id": f"{answer.id('msg')}_{len(output)}", **said})
    sealed = {"id": answer.id("cmp"), "type": "compaction", "encrypted_content": answer.signature}
    return {"object": "response.compaction", "output": [*output, sealed]}


def _output_items(form: Form, answer: Answer) -> Iterator[Body]:
    included = "reasoning.encrypted_content" in str(form.body.get("include"))
    summarised = value_at(form.body, "reasoning", "summary")
    asked = asks_for_reasoning(form.body)
    if asked is None and (included or summarised):
        asked = True
    reasons = answer.reasons(form.model, asked)
    if reasons:
        summary = [{"type": "summary_text", "text": answer.thought}] if summarised else []
        # The SDK's types say that the encrypted content comes without being asked for.
        sealed = {"summary": summary, "encrypted_content": answer.signature}
        yield {"id": answer.id("rs"), "type": "reasoning", **sealed}
    # A model that reasons goes straight on to its calls, and OpenAI then ties the two together.
    if answer.text and not (reasons and answer.calls):
        yield {
            "id": answer.id("msg"),
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
        }
    yield from _calls(form, answer)


def _calls(form: Form, answer: Answer) -> Iterator[Body]:
    tools = objects(form.body.get("tools"))
    search = next((tool for tool in tools if tool.get("type") == "tool_search"), None)
    program_searches = value_at(search, "execution") == "client"
    by_name = {str(tool.get("name")): tool for tool in [*tools, *loaded_tools(form.turns)]}

    called = dict.fromkeys(call.name.partition(".")[0] for call in answer.calls)
    deferred = [by_name[name] for name in called if _is_deferred(by_name.get(name, {}))]
    if deferred and search and not program_searches:
        done = {"call_id": None, "execution": "server", "status": "completed"}
        paths = {"paths": [tool["name"] for tool in deferred]}
        yield {"id": answer.id("tsc"), "type": "tool_search_call", "arguments": paths, **done}
        yield {"id": answer.id("tso"), "type": "tool_search_output", "tools": deferred, **done}

    for call_id, call in answer.calls_by_id:
        item = {"id": call_id.replace("call", "fc", 1), "status": "completed", "call_id": call_id}
        namespace, _, name = call.name.partition(".")
        if call.name == "tool_search" and program_searches:
            searched = {"execution": "client", "arguments": call.arguments}
            yield {**item, "type": "tool_search_call", **searched}
            continue
        item["name"] = call.name
        if value_at(by_name, namespace, "type") == "namespace":
            item |= {"name": name, "namespace": namespace}
        elif search and _is_deferred(by_name.get(call.name, {})):
            item["namespace"] = call.name  # openai-agents finds a loaded function only by this
        if value_at(by_name, call.name, "type") == "custom":
            yield {**item, "type": "custom_tool_call", "input": call.arguments_text}
        else:
            yield {**item, "type": "function_call", "arguments": call.arguments_text}


def _is_deferred(tool: Body) -> bool:
    return any(each.get("defer_loading") for each in [tool, *objects(tool.get("tools"))])


def _response_steps(response: Body) -> Iterator[tuple[str, Body]]:
    yield "created", {"response": {**response, "status": "in_progress", "output": []}}
    for index, item in enumerate(response["output"]):
        for step, fields in _item_steps(item):
            place = {} if "item" in fields else {"item_id": item["id"]}
            yield step, {"output_index": index, **place, **fields}
    yield "completed", {"response": response}


def _item_steps(item: Body) -> Iterator[tuple[str, Body]]:
    if item["type"] == "function_call":
        yield "output_item.added", {"item": {**item, "status": "in_progress", "arguments": ""}}
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "message":
        [part] = item["content"]
        yield "output_item.added", {"item": {**item, "status": "in_progress", "content": []}}
        yield "content_part.added", {"content_index": 0, "part": {**part, "text": ""}}
        yield "output_text.delta", {"content_index": 0, "delta": part["text"], "logprobs": []}
        yield "output_text.done", {"content_index": 0, "text": part["text"], "logprobs": []}
        yield "content_part.done", {"content_index": 0, "part": part}
    elif item["type"] == "reasoning":
        yield "output_item.added", {"item": {**item, "summary": []}}
        for part in item["summary"]:
            yield "reasoning_summary_part.added", {"summary_index": 0, "part": {**part, "text": ""}}
            yield "reasoning_summary_text.delta", {"summary_index": 0, "delta": part["text"]}
            yield "reasoning_summary_text.done", {"summary_index": 0, "text": part["text"]}
            yield "reasoning_summary_part.done", {"summary_index": 0, "part": part}
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


def _refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    yield from refused_settings(block, form, destination.model, "openai")
    yield from turn_rules.by_reports(turn_rules.unanswered_calls(form))
    yield from turn_rules.illegal_call_ids(form, ".{1,64}")
    yield from output_schema_refusals(form)
    items = objects(form.turns)
    is_stored = form.body.get("store") is not False
    seen: set[str] = set()
    for index, item in enumerate(items):
        place, item_id = f"input[{index}]", str(item.get("id") or "")
        if any(part.get("type") == "text" for part in objects(item.get("content"))):
            problem = 'a content part of type "text", not "input_text"'
            yield refusal_of("malformed-request", problem, place)
        prefix = _ID_PREFIXES.get(str(item.get("type")), "")
        if item.get("id") is not None and not re.fullmatch(rf"{prefix}[\w-]+", item_id):
            problem = "an item with an id that OpenAI cannot have made"
            yield reported_malformed(problem, place)
        is_reasoning = item_id.startswith("rs_")
        if is_reasoning and item_id in seen:
            yield refusal_of("reasoning-repeated", "the same reasoning item twice", place)
        elif item_id and item_id in seen:  # https://github.com/earendil-works/pi/issues/5151
            yield reported_malformed("two items with one id", place)
        seen.add(item_id)
        if not is_reasoning:
            continue
        if not is_stored and not item.get("encrypted_content"):
            problem = "a reasoning item that is neither stored nor sent whole"
            yield refusal_of("reasoning-orphaned", problem, place)
        following = items[index + 1] if index + 1 < len(items) else {"role": "user"}
        is_result = str(following.get("type")).endswith("call_output")
        problem = "a reasoning item without the item that followed it"
        if is_result or following.get("role") not in (None, "assistant"):
            yield refusal_of("reasoning-orphaned", problem, place)


def _reasoning_refusals(base: Form, head: Form) -> Iterator[Refusal]:
    """A call that keeps its item's id must keep its reasoning. Without the id, it need not."""
    calls = [item for item in objects(head.turns) if item.get("type") == "function_call"]
    has_reasoning = any(str(item.get("id")).startswith("rs_") for item in objects(head.turns))
    keeps_ids = any(call.get("id") for call in calls) and head.body.get("store") is not False
    for each in turn_rules.reasoning_refusals(base, head):
        if each.rule == "reasoning-altered":
            yield each
        elif keeps_ids and not has_reasoning:
            yield each._replace(uncertain=False, reported=True)


RESPONSES = Dialect(
    name="openai-responses",
    paths=r"/responses(/compact)?$",
    needs=("model", "input", "prompt"),
    recognises=lambda body: body.get("input") is not None and "messages" not in body,
    reply=_reply,
    side_calls={
        r"/responses/input_tokens$": {"object": "response.input_tokens", "input_tokens": 1},
        r"^api\.openai\.com/v1/conversations$": {"id": "conv_1", "object": "conversation"},
    },
    refusals=_refusals,
    tool_refusals=lambda tool, document, destination: function_refusals(tool, document, 128),
    reasoning_refusals=_reasoning_refusals,
    tolerated="^user$",
    refuses_foreign_fields=True,
)
