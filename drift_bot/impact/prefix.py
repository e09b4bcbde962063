"""The shared start of a request, laid out as a provider's cache sees it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.encoding import Json, compact
from drift_bot.block.model import Block
from drift_bot.block.request import Request
from drift_bot.core.config.cost import DeferredTools
from drift_bot.impact.rules import Rules

_Piece = tuple[bytes, list[Json]]
"""Some bytes, and the cache markers that follow them."""


@dataclass(frozen=True)
class Prefix:
    data: bytes
    breakpoints: frozenset[int]
    """Offsets into `data`."""
    cached: int
    """How many bytes of `data` the provider is asked to cache."""
    caches_history: bool
    ttl: int | None
    history_ttl: int | None


def lay_out(block: Block, rules: Rules) -> Prefix:
    """Without a whole request, nothing shows that caching is off, so it is taken to be on."""
    request = block.request or Request({})
    system = list(_system(request))
    schema = request.output_schema
    parts: dict[str, list[_Piece]] = {
        "tools": list(_tools(block, rules.deferred_tools)),
        "system": system,
        "output-schema": [] if schema is None else [(compact(schema), [])],
    }
    data, marked = bytearray(), {}
    for piece, markers in (piece for part in rules.order for piece in parts[part]):
        data += piece
        if markers:
            marked[len(data)] = markers[-1]
    later = Request({**request.body, "system": None}).markers
    options = _table(request.body.get("prompt_cache_options"))
    by_marker = rules.breakpoints == "required" or options.get("mode") == "explicit"
    whole = block.request is None or bool(later) or not by_marker
    if str(_table(request.body.get("cache_control")).get("mode")).upper() == "OFF":
        whole, marked = False, {}
    default_ttl = _ttl(options) or rules.ttl_seconds
    last_on_prefix = [*marked.values()][-1:] or later[:1] or [None]
    ttl = _ttl(last_on_prefix[0]) or default_ttl
    return Prefix(
        bytes(data),
        frozenset(marked),
        cached=len(data) if whole else max(marked, default=0),
        caches_history=whole,
        ttl=ttl,
        history_ttl=(_ttl(later[-1]) or default_ttl) if later else ttl,
    )


def surviving_tokens(base: Prefix, head: Prefix, rules: Rules, unseen: int = 0) -> int:
    """What head can still read of base's entries. `unseen` tokens come before what we have."""
    shared = common_prefix_length(base.data, head.data)
    tokens = 0
    if rules.survives == "blocks":
        tokens = (unseen + rules.tokens(shared)) // rules.block_tokens * rules.block_tokens
    elif rules.survives == "breakpoints":
        kept = [offset for offset in base.breakpoints & head.breakpoints if offset <= shared]
        tokens = unseen + rules.tokens(max(kept)) if kept else 0
    return tokens if tokens >= rules.minimum_tokens else 0


def _tools(block: Block, deferred: DeferredTools) -> Iterator[_Piece]:
    markers = {breakpoint.items: [breakpoint.marker] for breakpoint in block.breakpoints}
    for count, item in enumerate(block.items, start=1):
        shown = item if deferred == "inside" else _loaded(item, deferred)
        yield b"" if shown is None else compact(shown) + b",", markers.get(count, [])


def _loaded(item: dict[str, Json], deferred: DeferredTools) -> Json:
    """What the prefix holds of a tool that may be loaded only on demand."""
    if item.get("type") == "namespace" and isinstance(members := item.get("tools"), list):
        return {**item, "tools": [tool for tool in members if not tool.get("defer_loading")]}
    if not item.get("defer_loading"):
        return item
    return None if deferred == "outside" else [item.get("name"), item.get("description")]


def _system(request: Request) -> Iterator[_Piece]:
    parts = request.body.get("system")
    if not isinstance(parts, list):
        yield from ((compact(part), []) for part in request.system)
        return
    for part in parts:
        alone = Request({"system": [part]})
        yield b"".join(map(compact, alone.system[0])), alone.markers
    yield from _system(Request({**request.body, "system": None}))


def _table(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _ttl(marker: Json) -> int | None:
    found = re.fullmatch(r"([0-9]{1,4})([mh])", str(_table(marker).get("ttl")))
    return int(found[1]) * {"m": 60, "h": 3600}[found[2]] if found else None
