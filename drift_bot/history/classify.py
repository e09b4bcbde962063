"""Finds the tool that a call names, and sorts the call into valid, rejected, legacy or hybrid."""

import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Literal

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block, Tool
from drift_bot.block.schema.document import Document, reachable
from drift_bot.block.schema.values import GAVE_UP
from drift_bot.block.validate import Validator
from drift_bot.core.config.tables import History
from drift_bot.history.fields import (
    LegacyReason,
    ToolFields,
    carries,
    is_deprecated,
    replacements_in,
)
from drift_bot.history.formats import StoredCall

CallKind = Literal["valid", "rejected", "legacy", "hybrid", "unchecked"]

WHOLE_TOOL = ""
"""Stands for a field's name when the tool itself is removed or deprecated."""
_SHAPES = 256
_UNKNOWN_NAMES = 100
_NAME_CHARS = 64
_OTHER_NAMES = "(other names)"

# As in "mcp__logs__search", "logs__search", "default_api.search" and the AI SDK's "tool-search".
_HOST_PREFIX = re.compile(r"tool-|(?:mcp__)?.+?(?:__|[.:/])")
_LONGEST_NAME = 256
_WORD = re.compile(r"""([\w-]+(?:\.[\w-]+)*)(\(|\s*\{|\\*["'>]|\s+Action Input)?""")
"""With what follows it, if that makes it look like a call and not like prose."""
_UNLIKE_A_WORD = re.compile(r"[_.\d-]|[a-z][A-Z]")


class CallOutcome(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Made from the schemas' words alone, so that few are distinct and all can be shown."""

    tool: str
    kind: CallKind
    fields: tuple[tuple[str, LegacyReason], ...] = ()
    rejection: str | None = None
    """Why the new tools reject the call, which they may do to a legacy one as well."""
    newly_rejected: bool = False
    """It is rejected, and the old tools accepted it."""
    undecided: bool = False
    outdated: bool = False
    """It is newly rejected and has no new field, as after a narrowing."""

    @property
    def is_old(self) -> bool:
        return self.outdated or self.kind in ("legacy", "hybrid")


class ToolClassifier:
    def __init__(self, name: str, old: Tool | None, new: Tool | None, settings: History) -> None:
        self.name, self._old, self.new, self._settings = name, old, new, settings
        self._by_shape: dict[Hashable, CallOutcome] = {}

    @cached_property
    def fields(self) -> ToolFields:
        assert self.new
        return ToolFields(self._old, self.new)

    @cached_property
    def replacements(self) -> dict[str, tuple[str, ...]]:
        return replacements_in(self._settings, self.name, self.fields) if self.new else {}

    @cached_property
    def _whole(self) -> dict[str, LegacyReason]:
        """Why the tool itself is legacy, if it is."""
        if self.new is None:
            return {WHOLE_TOOL: "removed"}
        return {WHOLE_TOOL: "deprecated"} if is_deprecated(self.new) else {}

    @cached_property
    def legacy(self) -> dict[str, LegacyReason]:
        if self.new is None:
            return self._whole
        named: dict[str, LegacyReason] = dict.fromkeys(self.replacements, "replaced")
        return self._whole | named | self.fields.legacy

    @property
    def is_changed(self) -> bool:
        differs = self._old and self.new and self._old.schema != self.new.schema
        return bool(differs or self.legacy)

    @cached_property
    def _old_validator(self) -> Validator | None:
        return Validator(self._old) if self._old else None

    @cached_property
    def _new_validator(self) -> Validator | None:
        return Validator(self.new) if self.new else None

    def outcome(self, arguments: Json) -> CallOutcome:
        """Cached by `Validator.shape`. The old tool matters only to rejections."""
        old, new = self._old_validator, self._new_validator
        shape = new and new.shape(arguments)
        found = self._by_shape.get(shape) or self._remember(shape, arguments)
        if found.rejection and shape and old:
            before = old.shape(arguments)
            both = before and (shape, before)
            return self._by_shape.get(both) or self._remember(both, arguments)
        return found

    def _remember(self, shape: Hashable, arguments: Json) -> CallOutcome:
        try:
            found = self._work_out(arguments)
        except GAVE_UP:
            return CallOutcome(self.name, "unchecked", undecided=True, outdated=True)
        if shape and len(self._by_shape) < _SHAPES:
            self._by_shape[shape] = found
        return found

    def _work_out(self, arguments: Json) -> CallOutcome:
        accepted, rejection = self._check(arguments)
        used = self.fields.used_by(arguments) if self.new else {}
        used |= self._whole
        hybrid = False
        for old, new in self.replacements.items():
            if carries(arguments, old):
                used[old] = self.legacy[old]
                hybrid = hybrid or any(carries(arguments, name) for name in new)
        before = self._accepted_before(arguments) if accepted is False else False
        kind: CallKind
        if used:
            kind = "hybrid" if hybrid else "legacy"
        elif accepted is None:
            kind = "unchecked"
        else:
            kind = "valid" if accepted else "rejected"
        return CallOutcome(
            self.name,
            kind,
            tuple(sorted(used.items())),
            rejection,
            newly_rejected=bool(before),
            undecided=accepted is None or before is None,
            outdated=bool(before) and not used and not self._has_new_field(arguments),
        )

    def _has_new_field(self, arguments: dict[str, Json]) -> bool:
        """An open object accepted such a field too, but only the new tools lead to it."""
        return any(carries(arguments, name) for name in self.fields.added)

    def _check(self, arguments: Json) -> tuple[bool | None, str | None]:
        """Whether the new tool accepts them (None if that cannot be told), and why not."""
        if self._new_validator is None:
            return False, "the tool is gone"
        if arguments is None:  # free text
            return True, None
        if type(arguments) is not dict:
            return False, "the arguments are not a JSON object"
        accepted, error = self._new_validator.check(arguments)
        return accepted, self._reason(*error, arguments) if error else None

    def _accepted_before(self, arguments: Json) -> bool | None:
        if (validator := self._old_validator) is None:
            return False
        return arguments is None or (type(arguments) is dict and validator.accepts(arguments))

    def _reason(self, keyword: str, location: str, arguments: Json) -> str:
        assert self.new
        if location:
            return f'fails "{keyword}" at {location}'
        if keyword == "required":
            missing = [key for key in self.new.schema.get("required", ()) if key not in arguments]
            if missing and missing[0]:
                return f"lacks {missing[0]}, which is required"
        if keyword == "additionalProperties":
            return "has a field that is not declared"
        return f'fails "{keyword}"'


class Classifier:
    def __init__(self, old: Block | None, new: Block, settings: History) -> None:
        old_tools = old.tools if old else ()
        before = {tool.name: tool for tool in old_tools}
        after = {tool.name: tool for tool in new.tools}
        self.tools = {
            name: ToolClassifier(name, before.get(name), after.get(name), settings)
            for name in after | before
        }
        changed = (name for name, tool in self.tools.items() if tool.is_changed)
        self.names = ToolNames([*before.values(), *after.values()], changed)
        self._unknown: set[str] = set()

    def outcome(self, call: StoredCall) -> CallOutcome:
        if (tool := self.names.resolve(call.name)) is not None:
            return self.tools[tool].outcome(call.arguments)
        name = _OTHER_NAMES if call.guessed else self._shown(call.name)
        return CallOutcome(name, "rejected", rejection="there is no such tool")

    def _shown(self, name: str) -> str:
        """Models sometimes write the arguments into the name, so only a plain name is kept."""
        is_plain = len(name) <= _NAME_CHARS and name.replace("-", "_").isidentifier()
        if is_plain and len(self._unknown) < _UNKNOWN_NAMES:
            self._unknown.add(name)
        return name if name in self._unknown else _OTHER_NAMES


class ToolNames:
    """The tools' names, as hosts prefix them and as text mentions them."""

    def __init__(self, tools: Iterable[Tool], changed: Iterable[str]) -> None:
        self._tools: dict[str, list[Tool]] = {}
        for tool in tools:
            self._tools.setdefault(tool.name, []).append(tool)
        self.all = frozenset(self._tools)
        self.changed = sorted(changed, key=len, reverse=True)
        names = "|".join(map(re.escape, self.changed)) or "(?!)"
        self.may_name_changed = re.compile(names).search
        """Only a tool that changed can have an old shape. This is quick enough for every text."""
        self.changed_in = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])").findall
        """Those in a text, or in a longer name such as "logs_search"."""
        self._parameters: dict[str, set[str]] = {}

    def resolve(self, name: str) -> str | None:
        """The tool that a name means, whatever a host put before it."""
        if name in self.all:
            return name
        prefix = _HOST_PREFIX.match(name) if len(name) <= _LONGEST_NAME else None
        if prefix and (bare := name[prefix.end() :]) in self.all:
            return bare
        return None

    def could_take(self, tool: str, value: Json) -> bool:
        """Whether it is an object with one of the tool's parameters, old or new."""
        if tool not in self._parameters:
            roots = (Document(each).root for each in self._tools[tool])
            self._parameters[tool] = set()
            for schema in reachable(roots, ("allOf", "anyOf", "oneOf")):
                self._parameters[tool].update(schema.get("properties", ()))
        return isinstance(value, dict) and not self._parameters[tool].isdisjoint(value)

    def mentioned(self, texts: list[str], in_prose: bool) -> Iterator[str]:
        """The tools that the texts name. `in_prose` says that they are the model's words."""
        yield from filter(None, map(self.resolve, texts))
        for word, as_call in dict.fromkeys(_WORD.findall("\0".join(texts))):
            tool = self.resolve(word) or next(filter(word.endswith, self.changed_in(word)), None)
            # A model may say which tool it used, and a tool may be named after a common word.
            if tool and (as_call or (not in_prose and _UNLIKE_A_WORD.search(tool))):
                yield tool
