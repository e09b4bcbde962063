"""OpenAI's Responses API."""

import re
from collections.abc import Iterator

from drift_bot.block import Block, Form, JsonObject, first, objects, value_at
from drift_bot.dialects import field_rules, openai_chat, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Refusal, Refusals, Reply
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.read_prompt import loaded_tools
from drift_bot.dialects.read_settings import values_of

_ID_PREFIXES = {"function_call": "fc", "message": "msg", "reasoning": "rs"}
_MESSAGE = {"type": "message", "role": "assistant", "status": "completed"}
_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


def _reply(form: Form, answer: Answer) -> Reply:
    response: JsonObject = {"id": answer.id("resp"), "created_at": 1, "usage": _USAGE}
    if form.path.endswith("/compact"):
        output = list(_compacted(form, answer))
        return Reply.json(response | {"object": "response.compaction", "output": output})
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
        return Reply.json(response)
    events = []
    for number, (step, fields) in enumerate(_steps(response)):
        events.append({"type": f"response.{step}", "sequence_number": number, **fields})
    return Reply.server_sent(events, named_by="type")


def _compacted(form: Form, answer: Answer) -> Iterator[JsonObject]:
    """Keep what the user said, and put one encrypted item in place of all the rest."""
    said = [part for part in form.parts if part.role == "user" and part.kind == "text"]
    for index, part in enumerate(said):
        text = {"type": "input_text", "text": part.content["text"]}
        yield {"id": f"{answer.id('msg')}_{index}", **_MESSAGE, "role": "user", "content": [text]}
    yield {"id": answer.id("cmp"), "type": "compaction", "encrypted_content": answer.signature}


def _output_items(form: Form, answer: Answer) -> Iterator[JsonObject]:
    included = "reasoning.encrypted_content" in str(form.body.get("include"))
    summarised = value_at(form.body, "reasoning", "summary")
    switches = values_of(form.body, "reasoning_switch")
    if (included or summarised) and not switches:
        switches = [True]  # A client asks for these only if it expects the model to reason.
    reasons = answer.reasons(form.model, *switches)
    if reasons:
        summary = [{"type": "summary_text", "text": answer.thought}] if summarised else []
        # The SDK's types say that the encrypted content comes without being asked for.
        content = {"summary": summary, "encrypted_content": answer.signature}
        yield {"id": answer.id("rs"), "type": "reasoning", **content}
    # A model that reasons goes straight on to its calls, and OpenAI then ties the two together.
    if answer.text and not (reasons and answer.calls):
        text = {"type": "output_text", "text": answer.text, "annotations": []}
        yield {"id": answer.id("msg"), **_MESSAGE, "content": [text]}
    yield from _calls(form, answer)


def _calls(form: Form, answer: Answer) -> Iterator[JsonObject]:
    tools = objects(form.body.get("tools"))
    search = first(tool for tool in tools if tool.get("type") == "tool_search")
    program_searches = value_at(search, "execution") == "client"
    by_name = {str(tool.get("name")): tool for tool in tools + loaded_tools(form.turns)}

    # OpenAI finds a deferred tool before it calls it, and the program must send that search back.
    called = dict.fromkeys(call.name.partition(".")[0] for call in answer.calls)
    deferred = [by_name[name] for name in called if _is_deferred(by_name.get(name, {}))]
    if deferred and search and not program_searches:
        done = {"call_id": None, "execution": "server", "status": "completed"}
        paths = {"paths": [tool["name"] for tool in deferred]}
        yield {"id": answer.id("tsc"), "type": "tool_search_call", "arguments": paths, **done}
        yield {"id": answer.id("tso"), "type": "tool_search_output", "tools": deferred, **done}

    for call_id, call in answer.calls_by_id:
        item = {"id": call_id.replace("call", "fc", 1), "status": "completed", "call_id": call_id}
        if call.name == "tool_search" and program_searches:
            searched = {"execution": "client", "arguments": call.arguments}
            yield {**item, "type": "tool_search_call", **searched}
            continue
        item["name"] = call.name
        namespace, _, name = call.name.partition(".")
        if value_at(by_name, namespace, "type") == "namespace":
            item |= {"name": name, "namespace": namespace}
        elif search and _is_deferred(by_name.get(call.name, {})):
            item["namespace"] = call.name  # openai-agents finds a loaded function only by this.
        if value_at(by_name, call.name, "type") == "custom":
            yield {**item, "type": "custom_tool_call", "input": call.arguments_text}
        else:
            yield {**item, "type": "function_call", "arguments": call.arguments_text}


def _is_deferred(tool: JsonObject) -> bool:
    return any(each.get("defer_loading") for each in [tool, *objects(tool.get("tools"))])


def _steps(response: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """Give the name and the fields of each event of a stream."""
    yield "created", {"response": response | {"status": "in_progress", "output": []}}
    for index, item in enumerate(response["output"]):
        for step, fields in _item_steps(item):
            place = {} if "item" in fields else {"item_id": item["id"]}
            yield step, {"output_index": index, **place, **fields}
    yield "completed", {"response": response}


def _item_steps(item: JsonObject) -> Iterator[tuple[str, JsonObject]]:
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


def _refusals(block: Block, form: Form, to: Destination) -> Refusals:
    yield from field_rules.refused_settings(block, form, to.model, "openai")
    yield from turn_rules.unanswered_calls(form)
    yield from turn_rules.illegal_call_ids(form, ".{1,64}")
    yield from openai_chat.output_schema_refusals(form)
    items = objects(form.turns)
    seen: set[str] = set()
    for index, item in enumerate(items):
        place = f"input[{index}]"
        item_id = str(item.get("id") or "")
        if any(part.get("type") == "text" for part in objects(item.get("content"))):
            problem = 'a content part of type "text", not "input_text"'
            yield Refusal("malformed-request", problem, place)
        prefix = _ID_PREFIXES.get(str(item.get("type")), "")
        if item.get("id") is not None and not re.fullmatch(rf"{prefix}[\w-]+", item_id):
            problem = "an item with an id that OpenAI cannot have made"
            yield Refusal("malformed-request", problem, place, reported=True)
        is_reasoning = item_id.startswith("rs_")
        if is_reasoning and item_id in seen:
            yield Refusal("reasoning-repeated", "the same reasoning item twice", place)
        elif item_id and item_id in seen:  # https://github.com/earendil-works/pi/issues/5151
            yield Refusal("malformed-request", "two items with one id", place, reported=True)
        seen.add(item_id)
        if is_reasoning and form.body.get("store") is False and not item.get("encrypted_content"):
            problem = "a reasoning item that is neither stored nor sent whole"
            yield Refusal("reasoning-orphaned", problem, place)
        is_followed = index + 1 < len(items) and _is_from_model(items[index + 1])
        if is_reasoning and not is_followed:
            problem = "a reasoning item without the item that followed it"
            yield Refusal("reasoning-orphaned", problem, place)


def _is_from_model(item: JsonObject) -> bool:
    is_result = str(item.get("type")).endswith("call_output")
    return not is_result and item.get("role") in (None, "assistant")


def _reasoning_refusals(refusals: Refusals, head: Form) -> Refusals:
    """A call that keeps its item's id must keep its reasoning. Without the id, it need not."""
    items = objects(head.turns)
    has_reasoning = any(str(item.get("id")).startswith("rs_") for item in items)
    keeps_ids = any(item.get("type") == "function_call" and item.get("id") for item in items)
    for refusal in refusals:
        if refusal.rule == "reasoning-altered":
            yield refusal
        elif keeps_ids and not has_reasoning and head.body.get("store") is not False:
            yield refusal._replace(uncertain=False, reported=True)


RESPONSES = Dialect(
    name="openai-responses",
    paths=r"/responses(/compact)?$",
    needs=("model", "input", "prompt"),
    recognises=lambda body: body.get("input") is not None and "messages" not in body,
    reply=_reply,
    refusals=_refusals,
    tool_refusals=lambda document, to: openai_chat.function_refusals(document, 128),
    reasoning_refusals=_reasoning_refusals,
    tolerated="^user$",
    refuses_foreign_fields=True,
)
