"""Changes around the block: cache markers, and the rest of a captured request."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.model import Block
from drift_bot.block.request import Request

_PARTS = {
    "system": ("system-prompt", "the system prompt changed"),
    "output_schema": ("output-schema", "the output schema changed"),
    "model": ("model-changed", "the model changed"),
}


def request_changes(base: Block, head: Block) -> Iterator[Finding]:
    # A saved tool list says nothing of the request, so it cannot have lost what a request had.
    both = base.request is not None and head.request is not None
    had, has = _markers(base, both), _markers(head, both)
    if had and not _markers(head, True):
        message = "the last cache marker is gone, so nothing is cached"
        lost = display_json(list({compact(marker): marker for _, marker in had}.values()))
        yield Finding(rule="marker-lost", verdict="interface", message=message, old=lost)
    elif had != has:
        message = "cache markers moved or changed" if had else "cache markers added"
        yield Finding(
            rule="marker-moved", message=message, old=display_json(had), new=display_json(has)
        )
    if base.request is not None and head.request is not None:
        yield from _body_changes(base.request, head.request)


def _markers(block: Block, with_request: bool) -> list[tuple[str, Json]]:
    """Each marker, after where it stands: behind the last tool, behind a named one, or later."""
    last_of_item = {tool.path[0]: tool.name for tool in block.tools}
    found = [
        (
            "tools" if each.items == len(block.items) else last_of_item.get(each.items - 1, ""),
            each.marker,
        )
        for each in block.breakpoints
    ]
    later = block.request.markers if block.request and with_request else []
    return found + [("request", marker) for marker in later]


def _body_changes(base: Request, head: Request) -> Iterator[Finding]:
    for part, (rule, message) in _PARTS.items():
        old, new = getattr(base, part), getattr(head, part)
        unknown = (
            part == "model" and None in (old, new) and (base.path is None) != (head.path is None)
        )
        # A model reads a schema's keys in order, but only the text of a system prompt.
        had, has = (compact(value, sort_keys=part == "system") for value in (old, new))
        if had != has and not unknown:
            yield Finding(
                rule=rule,
                verdict="interface",
                message=message,
                old=display_json(old),
                new=display_json(new),
            )
    before = [key for key in base.body if key in head.body]
    after = [key for key in head.body if key in base.body]
    if before != after:
        message = "the request's top-level keys are in another order"
        yield Finding(
            rule="request-key-order",
            message=message,
            old=display_json(before),
            new=display_json(after),
        )
