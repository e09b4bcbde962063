"""All that is known of the model APIs. Nothing outside this package knows one from another.

- One module for each API, such as `ollama`, ends in a `Dialect`: its paths, reply and refusals.
- The `read_` modules turn a body in any API into terms that are common to all.
- The `_rules` modules hold the refusals that several APIs share.
- `hosts` works out who gets a request, and `judge` what that host would newly refuse.

This module answers a request, for the stand-in for the providers.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

import re
from dataclasses import replace
from typing import Literal

from drift_bot.block import Request, compact, read_table
from drift_bot.dialects.dialect import ID_PATTERN, Answer, Call, Reply, serial_id
from drift_bot.dialects.embeddings import EMBEDDINGS, distinct_embeddings
from drift_bot.dialects.hosts import HOSTS, maker_of, platform_of
from drift_bot.dialects.read_block import (
    MAX_DEPTH,
    MAX_REQUESTS,
    MAX_TOOLS,
    has_tools,
    parse_block,
    parse_requests,
    saved_form,
    with_items,
)
from drift_bot.dialects.read_request import answer_schema, dialect_at_path, read
from drift_bot.dialects.read_settings import (
    CacheRequest,
    SettingsEntries,
    earlier_reasoning,
    entries_for,
    kept_headers,
    settings_of,
    without_usual,
)


def purpose_of(request: Request) -> Literal["model", "embeddings", "side"] | None:
    """Say what a request is for, or None if it is not the stand-in's to answer.

    A side call is a login, a token count or a list of models.
    """
    if _side_reply(request):
        return "side"
    if dialect := dialect_at_path(request):
        return "embeddings" if dialect is EMBEDDINGS else "model"
    return None


def reply_to(request: Request, answer: Answer, headers: dict[str, str], data: bytes = b"") -> Reply:
    """Put `answer` into the words of the request's API.

    `headers` are all of them, in lower case. `data` is the body, which may be no JSON.
    """
    if reply := _side_reply(request, data):
        return reply
    if dialect := dialect_at_path(request):
        return dialect.reply(read(replace(request, headers=headers | request.headers)), answer)
    return refusal(404, f"drift-bot's stand-in for the providers does not serve {request.path}")


def refusal(status: int, message: str) -> Reply:
    """Make an error reply in which every provider's client finds the message."""
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return Reply(compact({"error": error, "message": message}), status=status)


def _side_reply(request: Request, data: bytes = b"") -> Reply | None:
    address = f"{request.host or ''}{request.path or ''}".rstrip("/")
    for call in read_table("dialects/side_calls.toml")["calls"]:
        if found := re.search(call["address"], address, re.VERBOSE):
            # AWS names its action in the body, and its clients look for that name in the reply.
            action = re.search(rb"(?:^|&)Action=([A-Za-z]+)(?:&|$)", data)
            body = found.expand(call["reply"]).encode()
            body = body.replace(b"{Action}", action[1] if action else b"AssumeRole")
            return Reply(body, call.get("content_type", "application/json"))
    return None
