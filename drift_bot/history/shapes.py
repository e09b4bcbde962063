"""A short cut for the usual schema, an object whose parameters are judged one by one.

Calls repeat their keys and most of their values. Two calls with the same keys, whose values pass
or fail alike, get the same answer from such a schema, so only the first needs working out.
"""

from collections.abc import Hashable

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.schema.document import Document, Schema
from drift_bot.block.schema.evaluate import Failure, first_failure
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.values import CannotTell

_ONE_BY_ONE = frozenset({"type", "properties", "required", "additionalProperties"})
_REMEMBERED = 256
_SHORT_TEXT = 40


class Shapes:
    def __init__(self, tool: Tool | None) -> None:
        root = Document(tool).root if tool else Schema()
        self._applies = root.keys() <= _ONE_BY_ONE
        self._properties: dict[str, Schema] = root.get("properties", {})
        self._others: Schema | None = root.get("additionalProperties")
        self._matcher = Matcher()
        self._known: dict[tuple[Schema, type, Json], Failure | None] = {}

    def shape(self, arguments: dict[str, Json], *, flat_only: bool) -> Hashable:
        """Equal for calls with the same keys, nulls and failures. None if there is no short cut."""
        if not self._applies:
            return None
        parts: list[Hashable] = []
        known, properties, others = self._known, self._properties, self._others
        for key, value in arguments.items():
            kind, schema = type(value), properties.get(key, others)
            is_nested = kind is dict or kind is list
            if is_nested and flat_only:
                return None
            try:
                if not schema:
                    failure = None
                elif is_nested or (kind is str and len(value) > _SHORT_TEXT):
                    failure = first_failure(schema, value, self._matcher)
                elif (seen := (schema, kind, value)) in known:
                    failure = known[seen]
                else:
                    failure = known[seen] = first_failure(schema, value, self._matcher)
            except CannotTell:
                return None
            parts += key, value is None, failure
        if len(known) > _REMEMBERED:
            known.clear()
        return tuple(parts)
