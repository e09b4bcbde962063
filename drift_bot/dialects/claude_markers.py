"""Cache markers that Claude refuses: too many, or in the wrong place."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.finding import display_json
from drift_bot.block.form import Form
from drift_bot.block.request import value_at
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.refusal import Refusal, refusal_of

_MOST_MARKERS = 4


class _Item(NamedTuple):
    """A tool or a content block."""

    place: str
    value: dict[str, Json]

    @property
    def marker(self) -> Json:
        return self.value.get("cache_control") or self.value.get("cachePoint")

    @property
    def lasts_an_hour(self) -> bool:
        return bool(value_at(self.marker, "ttl") == "1h")


def marker_refusals(form: Form, destination: Destination) -> Iterator[Refusal]:
    items = _items(form)
    marked = [item for item in items if item.marker]
    for item in marked:
        if what := _uncacheable(item.value):
            yield _misplaced(f"a cache marker on {what}", item)
    automatic = _Item("the top level", form.body)
    for item in (*marked, automatic):
        if _is_unknown(item.value.get("cache_control")):
            problem = "a cache marker of an unknown type or lifetime"
            yield refusal_of("malformed-request", problem, item.place)
    if automatic.marker:
        if destination.host.name == "Bedrock" and "mantle" not in (form.request.host or ""):
            yield _misplaced("a top-level cache marker on bedrock-runtime", automatic)
        # It stands for a marker on the last block, and adds nothing to one that is there.
        if not items or not items[-1].marker:
            marked.append(automatic)
        elif items[-1].lasts_an_hour != automatic.lasts_an_hour:
            problem = "the top-level cache marker and the last block's have different lifetimes"
            yield _misplaced(problem, items[-1])
    for earlier, later in pairwise(marked):
        if later.lasts_an_hour and not earlier.lasts_an_hour:
            yield _misplaced("a one-hour cache marker after a five-minute one", later)
    if len(marked) > _MOST_MARKERS:
        places = display_json([item.place for item in marked])
        yield Refusal("too-many-markers", f"more than {_MOST_MARKERS} cache markers", value=places)


def marked_messages(form: Form) -> Iterator[Refusal]:
    """Gateways take a marker on a whole message, and the Messages API does not."""
    for turn in _listed("messages", form.turns):
        if turn.marker:
            yield _misplaced("a cache marker on a message, and not on one of its blocks", turn)


def _items(form: Form) -> list[_Item]:
    """In the order of the prompt."""
    tools = form.body.get("tools") or value_at(form.body, "toolConfig", "tools")
    items = [*_listed("tools", tools), *_listed("system", form.body.get("system"))]
    for turn in _listed("messages", form.turns):
        content = turn.value.get("content")
        if isinstance(content, str):
            items.append(_Item(turn.place, {"text": content}))
        for block in _listed(f"{turn.place}.content", content):
            items += [*_listed(f"{block.place}.content", block.value.get("content")), block]
    return items


def _listed(place: str, values: Json) -> list[_Item]:
    members = enumerate(values if isinstance(values, list) else ())
    return [_Item(f"{place}[{index}]", each) for index, each in members if isinstance(each, dict)]


def _is_unknown(marker: Json) -> bool:
    has_lifetime = value_at(marker, "ttl") in (None, "5m", "1h")
    return bool(marker) and not (has_lifetime and value_at(marker, "type") == "ephemeral")


def _uncacheable(value: dict[str, Json]) -> str | None:
    if value.get("defer_loading"):
        return "a deferred tool"
    if value.get("type") in ("thinking", "redacted_thinking"):
        return "a thinking block"
    return "an empty text block" if value.get("text") == "" else None


def _misplaced(problem: str, item: _Item) -> Refusal:
    return refusal_of("misplaced-marker", problem, item.place)
