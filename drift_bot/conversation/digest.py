"""Digests of all that is compared beside the tools, for pins, scans and batches.

They go by the model that a request names and by no config, so that anyone gets the same ones.
"""

from dataclasses import replace

from drift_bot.block import Block, Form, Json, compact, sha256, without
from drift_bot.block.conversations import RecordedRequest, conversations
from drift_bot.conversation.caching import marker_outline
from drift_bot.conversation.turns import comparable
from drift_bot.core.process import raise_if_interrupted
from drift_bot.dialects import parse_requests, settings_of
from drift_bot.impact.layout import setting_segments
from drift_bot.impact.rules import Rules, choose_model, rules_for


def part_digests(block: Block) -> dict[str, str]:
    """Digest each part of the requests. Mask the values that change on every run first."""
    rules = _rules(block.form)
    parts: dict[str, Json] = {}
    if block.instructions is not None:
        parts["instructions"] = block.instructions
    if block.breakpoints and not block.request:
        parts["cache markers"] = marker_outline(block, rules)
    # For each part, this holds one sequence of digests for each conversation.
    by_conversation: dict[str, set[tuple[str, ...]]] = {}
    for conversation in conversations(block):
        requests = [_request_digests(request, block, rules) for request in conversation]
        for name in requests[0]:
            values = [request[name] for request in requests]
            by_conversation.setdefault(name, set()).add(_until_settled(values))
    # Sorted, because conversations that run side by side can start in any order.
    parts |= {name: sorted(values) for name, values in by_conversation.items()}
    if by_conversation:
        parts["number of requests"] = len(block.requests)
    return {name: sha256(compact(value)) for name, value in parts.items()}


def first_request_digests(block: Block, *, with_turns: bool) -> dict[str, str]:
    """Give the digests that do not depend on the script, or on how the run was isolated.

    A part that is the same in every request has the digest that `part_digests` gives it.
    """
    if not block.request:
        return {}
    digests = part_digests(parse_requests([replace(block.request, host=None)]))
    digests = without(digests, "number of requests", "later tools")
    return digests if with_turns else without(digests, "turns")


def whole_digest(block: Block) -> str:
    """Digest the tools and all the parts. For a bare tool list, this is its fingerprint."""
    parts = part_digests(block)
    if parts:
        return sha256(compact([block.fingerprint, parts]))
    return block.fingerprint


def shared_prefix(block: Block) -> Json:
    """Give what, beside the tools, processes must have in common to share a cache."""
    if not (form := block.form):
        return None if block.instructions is None else {"instructions": block.instructions}
    rules = _rules(form)
    settings = settings_of(form, rules.settings)
    prefix = {"system": form.system, "output_schema": form.output_schema, "model": form.model}
    return prefix | {each.place: settings[each.place] for each in setting_segments(form, rules)}


def _until_settled(values: list[str]) -> tuple[str, ...]:
    """Drop the repeats at the end, so that one more turn does not change every part."""
    while len(values) > 1 and values[-1] == values[-2]:
        values.pop()
    return tuple(values)


def _rules(form: Form | None) -> Rules:
    return rules_for(choose_model(None, form, None), {})


def _request_digests(each: RecordedRequest, first: Block, rules: Rules) -> dict[str, str]:
    raise_if_interrupted()
    form = each.form
    # Pin files store digests of these, under these names, so neither may change.
    values = {
        "model": compact(form.model),
        "endpoint": compact([form.request.host, form.endpoint]),
        "settings": compact(settings_of(form, rules.settings), sort_keys=True),
        "system prompt": b",".join(comparable(each.system, rules)),
        "output schema": compact(form.output_schema),
        "cache markers": compact(marker_outline(each.block, rules)),
        "turns": b",".join(comparable(each.program_turns, rules)),
        "later tools": b"" if each.block.data == first.data else each.block.data,
    }
    return {name: sha256(value) for name, value in values.items()}
