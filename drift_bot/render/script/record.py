"""An agent's requests in a form that two runs of one program have in common."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from drift_bot.block.encoding import Json, compact
from drift_bot.block.request import Request
from drift_bot.dialects import ID_PATTERN, read, serial_id
from drift_bot.dialects.parse import parse_requests, saved_form
from drift_bot.render.masking.clock import RenderTime, SteadyClock
from drift_bot.render.masking.variations import map_strings
from drift_bot.render.script.identity import Identity, opening_of

_UUID = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"


def document_of(requests: Sequence[Request], when: RenderTime, *, ticked: bool = False) -> Json:
    """What `parse_block` takes. `ticked` says that a second passed after the first request."""
    clock = SteadyClock(when)
    steady = []
    for index, request in enumerate(requests):
        clock.begin_request(ticked=ticked and index == 1)
        steady.append(replace(request, body=map_strings(request.body, clock.rewrite)))
    ordered = _in_settled_order(steady)
    return _renumbered(saved_form(parse_requests(ordered)), ordered)


def _in_settled_order(requests: Sequence[Request]) -> list[Request]:
    """Conversations that run at once reach us in any order, so sort them by how they open."""
    conversations: dict[str, list[Request]] = {}
    owners: dict[str, str] = {}
    opening = ""
    for request in requests:
        parts = read(request).parts
        own_opening = opening_of(parts)
        ids = re.findall(ID_PATTERN, compact(request.body).decode())
        has_history = read(request).has_stored_history or any(
            part.role == "assistant" for part in parts
        )
        if known := [owners[each] for each in ids if each in owners]:
            opening = known[-1]
        elif own_opening in conversations or not (conversations and has_history):
            opening = own_opening
        conversations.setdefault(opening, []).append(request)
        for call in request.calls:
            owners |= dict.fromkeys(re.findall(ID_PATTERN, str(call.id)), opening)

    # The first request gives the block its tools and its prompt, so it must stand for them all.
    firsts = [parse_requests(conversation[:1]) for conversation in conversations.values()]
    if len({(block.data, Identity.of(block)) for block in firsts}) > 1:
        return list(requests)
    return [request for key in sorted(conversations) for request in conversations[key]]


def _renumbered(document: Json, requests: Sequence[Request]) -> Json:
    """Number our ids, and the random ones that a framework gave to calls, as they first appear."""
    call_ids = (part.call_id or "" for request in requests for part in read(request).parts)
    random_ids = {found for call_id in call_ids for found in re.findall(_UUID, call_id)}
    pattern = re.compile("|".join([ID_PATTERN, *sorted(random_ids)]))
    # Bodies first, so that a call which no request repeats takes no number from one that does.
    bodies = compact([request.body for request in requests]).decode()
    text = compact(document).decode()
    in_order = dict.fromkeys(pattern.findall(bodies) + pattern.findall(text))
    numbers = {found: serial_id(number) for number, found in enumerate(in_order, 1)}
    return json.loads(pattern.sub(lambda found: numbers[found[0]], text))
