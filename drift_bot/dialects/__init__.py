"""All that is known of the model APIs: their paths, bodies, replies and refusals.

Each API has one module, which ends in a `Dialect` that `reading.DIALECTS` lists. Nothing outside
this package depends on which API a request is written for.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

import re
from typing import Literal

from drift_bot.block.request import Request
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Answer, Call, Headers, Reply, serial_id
from drift_bot.dialects.embeddings import EMBEDDINGS, distinct_embeddings
from drift_bot.dialects.hosts import HOSTS, maker_of, platform_of
from drift_bot.dialects.logins import login_reply
from drift_bot.dialects.parse import (
    MAX_DEPTH,
    MAX_REQUESTS,
    MAX_TOOLS,
    has_tools,
    parse_block,
    parse_requests,
    saved_form,
    with_items,
)
from drift_bot.dialects.reading import (
    DIALECTS,
    answer_schema,
    dialect_at_path,
    kept_headers,
    read,
)
from drift_bot.dialects.settings import (
    SettingsEntries,
    cache_request,
    earlier_reasoning,
    entries_for,
    settings_of,
    without_usual,
)
from drift_bot.dialects.turn_rules import ID_PATTERN
from drift_bot.dialects.wire import refusal


def purpose_of(request: Request) -> Literal["model", "embeddings", "side"] | None:
    """A side call is a login, a token count or a list of models. None is not ours to answer."""
    if _side_reply(request):
        return "side"
    dialect = dialect_at_path(request)
    if dialect is None:
        return None
    return "embeddings" if dialect is EMBEDDINGS else "model"


def reply_to(request: Request, answer: Answer, headers: Headers, data: bytes = b"") -> Reply:
    """`data` is the body as it was sent, which for a login may be no JSON."""
    if reply := _side_reply(request, data):
        return reply
    if dialect := dialect_at_path(request):
        return dialect.reply(read(request), answer, headers)
    return refusal(404, f"drift-bot's stand-in for the providers does not serve {request.path}")


def _side_reply(request: Request, data: bytes = b"") -> Reply | None:
    address = f"{request.host or ''}{request.path or ''}".rstrip("/")
    for dialect in DIALECTS:
        for pattern, document in dialect.side_calls.items():
            if re.search(pattern, address):
                return wire.plain(document)
    return login_reply(address, data)
