"""Gives each call a key that is the same whenever a conversation sends it again."""

import json
from collections import Counter

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.history.context import Context
from drift_bot.history.dialects import StoredCall

_UNIQUE_ID_CHARS = 16
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Sending(msgspec.Struct, gc=False):
    key: int
    call: StoredCall
    context: Context
    unique_id: str | None = None
    unsure: bool = False
    """A new call with the same arguments could get that key too."""


def has_unique_id(call: StoredCall) -> bool:
    """Some servers count "call_0", "search:0" or "call_search_logs_0" up in each conversation."""
    id_ = str(call.id)
    return len(id_.replace(call.name, "")) >= _UNIQUE_ID_CHARS and ":" not in id_


class CallKeys:
    def __init__(self) -> None:
        self._lone_calls: Counter[int | None] = Counter()
        self.start_turns(None)

    def start_turns(self, turns: list[Json] | None) -> None:
        """The calls that follow are in this list of turns, or in none."""
        self.turns = turns
        self._opening: int | None = None
        self._in_turns: dict[int, int] = {}

    def sending(self, call: StoredCall, arguments: str, context: Context) -> Sending:
        """`arguments` are the call's, from `canonical`."""
        conversation = context.conversation
        content = call.name, arguments, call.ran
        if call.id not in (None, ""):
            id_ = str(call.id)
            if has_unique_id(call):
                return Sending(hash((id_, content)), call, context, id_)
            key = hash((conversation, id_, content))
            return Sending(key, call, context, unsure=conversation is None or not self.turns)
        if turns := self.turns:
            # With no id, the nth call of a kind is the same in each of a conversation's requests.
            if conversation is None and self._opening is None:
                self._opening = hash(canonical(turns[: 1 + (turns[0].get("role") == "system")]))
            kind = hash((conversation or self._opening, content))
            nth = self._in_turns[kind] = self._in_turns.get(kind, 0) + 1
            return Sending(hash((kind, nth)), call, context, unsure=True)
        # Outside a list of turns nothing is re-sent, but a request may hold this call too.
        lone = hash((conversation, content)) if conversation else None
        self._lone_calls[lone] += 1
        return Sending(hash((lone, self._lone_calls[lone])), call, context, unsure=lone is not None)


def canonical(value: Json) -> str:
    try:
        return _sorted_json(value).decode()
    except UnicodeEncodeError:  # half of a surrogate pair, as truncated text has
        return json.dumps(value, sort_keys=True)
