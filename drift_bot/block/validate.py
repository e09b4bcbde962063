"""Checking a call's arguments against a tool, in any dialect, offline and in bounded time."""

from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.schema.document import Document
from drift_bot.block.schema.evaluate import first_failure
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.values import CannotTell


class Rejection(NamedTuple):
    """Made from the schema alone, so it can be shown without leaking an argument."""

    keyword: str
    location: str
    """A pointer from the root of the input schema to the subschema that holds the keyword."""


class Validator:
    """`format` is an annotation, as in JSON Schema itself. A tool with no schema accepts all."""

    def __init__(self, tool: Tool) -> None:
        self._root = Document(tool).root
        self._matcher = Matcher()

    def accepts(self, arguments: Json) -> bool | None:
        return self.check(arguments)[0]

    def check(self, arguments: Json) -> tuple[bool | None, Rejection | None]:
        """Whether they fit, and why not. None if a remote reference or runaway pattern decides."""
        try:
            failure = first_failure(self._root, arguments, self._matcher)
        except CannotTell:
            return None, None
        return (False, Rejection(failure[0], failure[1].pointer)) if failure else (True, None)
