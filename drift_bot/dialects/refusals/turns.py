"""Tool calls and results that do not pair up."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from drift_bot.block.finding import display_json
from drift_bot.block.form import Form, PromptPart
from drift_bot.block.model import Dialect
from drift_bot.dialects.refusals.refusal import Refusal

_ANYWHERE_LATER: tuple[Dialect, ...] = ("openai-responses", "ai-gateway")
"""The other APIs want the results in the very next turn."""


def unpaired_calls(form: Form, api: Dialect) -> Iterator[Refusal]:
    parts = form.parts
    if form.has_stored_history or any(_has_type(part, "item_reference") for part in parts):
        return  # the provider holds turns that we cannot see
    if api in _ANYWHERE_LATER:
        yield from _unpaired(parts, parts, parts, api)
        return
    turns = [list(group) for _, group in groupby(parts, key=lambda part: part.role)]
    # The last turn is never `before`: no result is due until something follows it.
    for before, turn in zip([[], *turns], turns, strict=False):
        in_time = turn if api == "gemini" else list(takewhile(_is_result, turn))
        yield from _unpaired(before, turn, in_time, api)


def _unpaired(
    before: list[PromptPart], after: list[PromptPart], in_time: list[PromptPart], api: Dialect
) -> Iterator[Refusal]:
    """`in_time` is as much of `after` as stands where the API wants results."""
    calls = [part for part in before if part.kind == "call" or _has_type(part, "custom")]
    for part in _left_over(filter(_is_result, after), calls, api):
        yield _refusal("result-without-call", "a tool result without its call", part, api)
    for part in _left_over(calls, filter(_is_result, in_time), api):
        yield _refusal("call-without-result", "a tool call not followed by its result", part, api)


def _left_over(
    parts: Iterable[PromptPart], partners: Iterable[PromptPart], api: Dialect
) -> Iterator[PromptPart]:
    unused = Counter(_key(partner, api) for partner in partners)
    for part in parts:
        unused[_key(part, api)] -= 1
        if unused[_key(part, api)] < 0:
            yield part


def _key(part: PromptPart, api: Dialect) -> str:
    """Gemini's ids are optional, and clients give them to one side only."""
    call_id = None if api == "gemini" else part.call_id or part.content.get("id")
    return str(call_id or part.content.get("name"))


def _is_result(part: PromptPart) -> bool:
    return part.kind == "result"


def _has_type(part: PromptPart, name: str) -> bool:
    return bool(part.content.get("type") == name)


def _refusal(rule: str, problem: str, part: PromptPart, api: Dialect) -> Refusal:
    # One that head lacks may only mean that head's conversation went another way.
    place = display_json(part.place)
    return Refusal(rule, problem, value=place, reported=api != "anthropic", disputed=True)
