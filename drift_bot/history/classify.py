"""Sorts one call into valid, rejected, legacy or hybrid."""

from collections.abc import Hashable
from functools import cached_property
from typing import Literal

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block, Tool
from drift_bot.block.validate import Validator
from drift_bot.core.config.cost import History
from drift_bot.history.dialects import StoredCall
from drift_bot.history.fields import LegacyReason, ToolFields, carries, is_deprecated
from drift_bot.history.names import ToolNames
from drift_bot.history.replacements import Replacements, replacements_in

CallKind = Literal["valid", "rejected", "legacy", "hybrid", "unchecked"]

WHOLE_TOOL = ""
"""Stands for a field's name when the tool itself is removed or deprecated."""
_KINDS_BY_ACCEPTANCE: dict[bool | None, CallKind] = {
    True: "valid",
    False: "rejected",
    None: "unchecked",
}
_SHAPES = 256
_UNKNOWN_NAMES = 100
_NAME_CHARS = 64
_OTHER_NAMES = "(other names)"


class CallOutcome(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Made from the schemas' words alone, so that few are distinct and all can be shown."""

    tool: str
    kind: CallKind
    fields: tuple[tuple[str, LegacyReason], ...] = ()
    rejection: str | None = None
    """Why the new tools reject the call, which they may do to a legacy one as well."""
    newly: bool = False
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
    def replacements(self) -> Replacements:
        return replacements_in(self._settings, self.name, self.fields) if self.new else {}

    @cached_property
    def _whole(self) -> dict[str, LegacyReason]:
        if self.new is None:
            return {WHOLE_TOOL: "removed"}
        return {WHOLE_TOOL: "deprecated"} if is_deprecated(self.new) else {}

    @cached_property
    def legacy(self) -> dict[str, LegacyReason]:
        named: dict[str, LegacyReason] = dict.fromkeys(self.replacements, "replaced")
        return self._whole | named | (self.fields.legacy if self.new else {})

    @property
    def is_changed(self) -> bool:
        differs = self._old and self.new and self._old.schema != self.new.schema
        return bool(differs or self.legacy)

    @cached_property
    def _validators(self) -> tuple[Validator | None, ...]:
        return tuple(Validator(tool) if tool else None for tool in (self._old, self.new))

    def outcome(self, arguments: Json) -> CallOutcome:
        """Worked out once for each shape. The old tool matters only to a rejected call."""
        old, new = self._validators
        shape = new and new.shape(arguments)
        found = self._by_shape.get(shape) or self._remember(shape, arguments)
        if found.rejection and shape and old:
            before = old.shape(arguments)
            both = before and (shape, before)
            return self._by_shape.get(both) or self._remember(both, arguments)
        return found

    def _remember(self, shape: Hashable, arguments: Json) -> CallOutcome:
        found = self._work_out(arguments)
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
        kind = "legacy" if used else _KINDS_BY_ACCEPTANCE[accepted]
        return CallOutcome(
            self.name,
            "hybrid" if hybrid else kind,
            tuple(sorted(used.items())),
            rejection,
            newly=bool(before),
            undecided=accepted is None or before is None,
            outdated=bool(before) and not used and not self._has_new_field(arguments),
        )

    def _has_new_field(self, arguments: dict[str, Json]) -> bool:
        """An open object accepted such a field too, but only the new tools lead to it."""
        return any(carries(arguments, name) for name in self.fields.added)

    def _check(self, arguments: Json) -> tuple[bool | None, str | None]:
        if (validator := self._validators[1]) is None:
            return False, "the tool is gone"
        if arguments is not None and type(arguments) is not dict:
            return False, "the arguments are not a JSON object"
        accepted, error = (True, None) if arguments is None else validator.check(arguments)
        return accepted, self._reason(*error, arguments) if error else None

    def _accepted_before(self, arguments: Json) -> bool | None:
        if (validator := self._validators[0]) is None:
            return False
        return arguments is None or (type(arguments) is dict and validator.accepts(arguments))

    def _reason(self, keyword: str, location: str, arguments: Json) -> str:
        assert self.new
        if location:
            return f'fails "{keyword}" at {location}'
        if keyword == "required":
            required = self.new.schema.get("required", ())
            if missing := next((key for key in required if key not in arguments), None):
                return f"lacks {missing}, which is required"
        if keyword == "additionalProperties":
            return "has a field that is not declared"
        return f'fails "{keyword}"'


class Classifier:
    def __init__(self, old: Block | None, new: Block, settings: History) -> None:
        before = {tool.name: tool for tool in old.tools} if old else {}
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
            try:
                return self.tools[tool].outcome(call.arguments)
            except RecursionError:
                return CallOutcome(tool, "unchecked", undecided=True, outdated=True)
        name = _OTHER_NAMES if call.guessed else self._shown(call.name)
        return CallOutcome(name, "rejected", rejection="there is no such tool")

    def _shown(self, name: str) -> str:
        """Models sometimes write the arguments into the name, so only a plain name is kept."""
        is_plain = len(name) <= _NAME_CHARS and name.replace("-", "_").isidentifier()
        if is_plain and len(self._unknown) < _UNKNOWN_NAMES:
            self._unknown.add(name)
        return name if name in self._unknown else _OTHER_NAMES
