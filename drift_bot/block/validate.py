"""Checking a call's arguments against a tool, in any dialect, offline and in bounded time."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.schema.document import Document, Schema
from drift_bot.block.schema.evaluate import Evaluator
from drift_bot.block.schema.values import CannotTell

_ONE_BY_ONE = frozenset({"type", "properties", "required", "additionalProperties"})
"""A root with no other keyword judges each parameter by itself."""
_REMEMBERED = 128


class Rejection(NamedTuple):
    """Made from the schema alone, so it can be shown without leaking an argument."""

    keyword: str
    location: str
    """A pointer from the root of the input schema to the subschema that holds the keyword."""


class Validator:
    """`format` is an annotation, as in JSON Schema itself. A tool with no schema accepts all."""

    def __init__(self, tool: Tool) -> None:
        self._root = Document(tool).root
        self._evaluator = Evaluator()
        self._is_plain = self._root.keys() <= _ONE_BY_ONE
        self._properties: dict[str, Schema] = self._root.get("properties", {})
        self._remembered = lru_cache(_REMEMBERED, typed=True)(self._parameter_shape)

    def shape(self, arguments: Json) -> Hashable:
        """Equal for calls that have the same keys and nulls, and that `check` answers alike.

        It is quicker than `check`, as calls repeat most values. None unless the call is flat.
        """
        if not self._is_plain or type(arguments) is not dict:
            return None
        try:
            return tuple(map(self._remembered, arguments, arguments.values()))
        except (TypeError, CannotTell):  # an array or object has no hash
            return None

    def _parameter_shape(self, key: str, value: Json) -> Hashable:
        schema = self._properties.get(key, self._root.get("additionalProperties"))
        return key, value is None, self._evaluator.first_failure(schema, value) if schema else None

    def accepts(self, arguments: Json) -> bool | None:
        return self.check(arguments)[0]

    def check(self, arguments: Json) -> tuple[bool | None, Rejection | None]:
        """Whether they fit, and why not. None if a remote reference or runaway pattern decides."""
        try:
            failure = self._evaluator.first_failure(self._root, arguments)
        except CannotTell:
            return None, None
        return (False, Rejection(failure[0], failure[1].pointer)) if failure else (True, None)
