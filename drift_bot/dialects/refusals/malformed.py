"""Slips in a body that read as harmless spellings, and that its API refuses."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.finding import display_json
from drift_bot.block.form import Form
from drift_bot.block.model import Dialect
from drift_bot.block.request import value_at
from drift_bot.dialects.refusals.refusal import Refusal

# Adapters from OpenAI's API leak these, and comparing two requests passes over them.
_NOT_ANTHROPIC_FIELDS = ("stream_options", "n")


def malformed(form: Form, api: Dialect) -> Iterator[Refusal]:
    match api:
        case "anthropic":
            yield from _in_messages_api(form)
        case "openai-chat":
            yield from _in_chat_completions(form)
        case "openai-responses":
            for place, block in _content_blocks(form):
                if block.get("type") == "text":
                    yield _refusal('a content part of type "text", not "input_text"', place)


def _in_messages_api(form: Form) -> Iterator[Refusal]:
    body = form.body
    for place, block in (*objects_in("system", body.get("system")), *_content_blocks(form)):
        # A marker on it is a refusal of its own.
        if block.get("type") == "text" and block.get("text") == "" and "cache_control" not in block:
            yield _refusal("an empty text block", place, reported=True)
    if isinstance(body.get("tool_choice"), str):
        yield _refusal("a string as tool_choice, not an object", "tool_choice")
    for field in _NOT_ANTHROPIC_FIELDS:
        if body.get(field) is not None:
            yield _refusal(f"the field {field}, which the Messages API lacks", field)


def _in_chat_completions(form: Form) -> Iterator[Refusal]:
    if form.body.get("stream_options") is not None and not form.body.get("stream"):
        yield _refusal("stream_options without stream", "stream_options")
    for place, turn in objects_in("messages", form.turns):
        if turn.get("tool_calls") == []:
            yield _refusal("an empty list of tool calls", place, reported=True)
        for call_place, call in objects_in(f"{place}.tool_calls", turn.get("tool_calls")):
            if not call.get("type"):
                yield _refusal("a tool call without its type", call_place)


def _content_blocks(form: Form) -> Iterator[tuple[str, dict[str, Json]]]:
    for place, turn in objects_in(form.turns_key or "", form.turns):
        yield from objects_in(f"{place}.content", value_at(turn, "content"))


def objects_in(place: str, values: Json) -> list[tuple[str, dict[str, Json]]]:
    """The objects of a list, each after its own place. Anything else has none."""
    members = enumerate(values if isinstance(values, list) else ())
    return [(f"{place}[{index}]", each) for index, each in members if isinstance(each, dict)]


def _refusal(problem: str, place: str, *, reported: bool = False) -> Refusal:
    return Refusal("malformed-request", problem, value=display_json(place), reported=reported)
