"""Finds the tool that a call names, and sorts the call into valid, rejected, legacy or hybrid.

A field is legacy if it is gone, deprecated, or named in `[history.replacements]`.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from drift_bot.block import Block, Json, Tool, children, differ, first
from drift_bot.block.schema.document import UNRESOLVED, Document, Schema, reachable
from drift_bot.block.schema.evaluate import Evaluator
from drift_bot.block.schema.keywords import COMBINATORS
from drift_bot.block.schema.values import CannotTell
from drift_bot.core.config.tables import History
from drift_bot.core.errors import InputError
from drift_bot.history.formats import StoredCall
from drift_bot.history.model import LegacyReason

WHOLE_TOOL = ""
"""Stands for a field's name when the tool itself is removed or deprecated."""

_MOST_LEVELS = 20_000
_REMEMBERED = 256
_ONE_BY_ONE = {"type", "properties", "required", "additionalProperties"}
"""A schema with no other keyword judges each parameter by itself."""
_UNKNOWN_NAMES = 100
_NAME_CHARS = 64
_LONGEST_NAME = 256
# As in "mcp__logs__search", "logs__search", "default_api.search" and the AI SDK's "tool-search".
_HOST_PREFIX = re.compile(r"tool-|(?:mcp__)?.+?(?:__|[.:/])")
# Providers drop the `deprecated` keyword, so people also say it first in the description.
_SAYS_DEPRECATED = re.compile(r"\W{0,9}deprecated\b", re.IGNORECASE)
_SAME_VALUE = COMBINATORS | {"then", "else", "dependentSchemas"}
_KIND_BY_FIT = {True: "valid", False: "rejected", None: "unchecked"}

_Step = str | int
"""A property's name, or one of the two constants below."""
_ITEMS, _OTHER_KEYS = 0, 1
_STEPS = {"items": _ITEMS, "prefixItems": _ITEMS}
_STEPS |= {"additionalProperties": _OTHER_KEYS, "patternProperties": _OTHER_KEYS}
_STEP_NAMES: dict[_Step, str] = {_ITEMS: "", _OTHER_KEYS: "*."}

_Field = tuple[str, LegacyReason]
_Rules = dict[str | None, dict[str, tuple[str, ...]]]
"""`[history.replacements]`: by tool, or None for any, each old field with its successors."""
_Sides = tuple[frozenset[Schema], frozenset[Schema]]
"""All the old and all the new schemas that may describe one value."""


class Judgement(msgspec.Struct, frozen=True, gc=False):
    """How a call was judged. It quotes only the schemas, so few differ and all can be shown."""

    tool: str
    kind: str
    """One of valid, rejected, legacy, hybrid and unchecked."""
    rejection: str | None = None
    """Why the new tools reject the call, which they may do to a legacy one as well."""
    fields: tuple[_Field, ...] = ()
    newly_rejected: bool = False
    """It is rejected, and the old tools accepted it."""
    undecided: bool = False
    is_old: bool = False
    """It is in the old shape: legacy, hybrid, or rejected since a narrowing."""


class _Level(NamedTuple):
    """An object or array in the arguments. Arrays add nothing to a field's dotted name."""

    legacy: dict[str, LegacyReason]
    below: dict[_Step, _Sides]


class ToolClassifier:
    """Judges the calls to one tool, which may be on only one side."""

    def __init__(self, name: str, old: Tool | None, new: Tool | None, rules: _Rules) -> None:
        self.name = name
        # Each is a list of the root schema, and is empty where the side lacks the tool.
        self.old = [Document(old).root] if old else []
        self.new = [Document(new).root] if new else []
        self._evaluator = Evaluator()
        self.parameters = set(_members(_branches(self.old + self.new)))

        self.replacements: dict[str, tuple[str, ...]] = {}
        # A bare field applies to each tool that declares one of its successors.
        for field, successors in rules.get(None, {}).items():
            if any(_has(self.new, each) for each in successors):
                self.replacements[field] = successors
        if new:
            self.replacements |= rules.get(name, {})

        self._whole: dict[str, LegacyReason] = {}
        if new is None or _is_marked(new.declaration):
            self._whole[WHOLE_TOOL] = "deprecated" if new else "removed"
        self.legacy: dict[str, LegacyReason] = dict.fromkeys(self.replacements, "replaced")
        """By dotted name. A definition that is used twice is named after its first use."""
        self.legacy |= self._whole
        self._added: set[str] = set()
        self._root = _branches(self.old), _branches(self.new)
        self._levels: dict[_Sides, _Level] = {}
        self._find_legacy_fields()
        self.is_changed = bool(self.legacy or (old and new and differ(old.schema, new.schema)))

        self._summarisers = []
        """For the new and then the old tool, if both judge each parameter by itself."""
        if all(root.keys() <= _ONE_BY_ONE for root in self.old + self.new):
            remembered = lru_cache(_REMEMBERED, typed=True)
            self._summarisers = [remembered(partial(self._summary, r)) for r in self.new + self.old]
        self._outcomes: dict[Hashable, Judgement] = {}

    def _find_legacy_fields(self) -> None:
        """Walk both schemas in step, breadth first. A recursive one gives levels in a cycle."""
        queue = [(self._root, "")]
        for sides, prefix in queue:
            _, new = sides
            # Where the new tools do not say what they take, no field is known to be gone.
            if sides in self._levels or not new or any(UNRESOLVED in schema for schema in new):
                continue
            if len(self._levels) == _MOST_LEVELS:
                limit = f"the limit of {_MOST_LEVELS:,} subschemas"
                raise InputError(f"the tool {self.name} has more than {limit}.")
            level = self._levels[sides] = _Level({}, {})
            before, after = map(_members, sides)
            for key in sorted(before | after, key=lambda key: (isinstance(key, int), key)):
                if isinstance(key, str) and not before[key]:
                    self._added.add(prefix + key)
                if isinstance(key, str) and all(map(_is_deprecated, after[key])):
                    why: LegacyReason = "deprecated" if after[key] else "removed"
                    level.legacy[key] = self.legacy[prefix + key] = why
                else:
                    level.below[key] = _branches(before[key]), _branches(after[key])
                    queue.append((level.below[key], prefix + _STEP_NAMES.get(key, f"{key}.")))

    def _legacy_in(self, value: Json, sides: _Sides | None, prefix: str) -> Iterator[_Field]:
        """Find the legacy fields that a value uses. `prefix` starts their dotted names."""
        if sides is None or sides not in self._levels:
            return
        legacy, below = self._levels[sides]
        for key, member in children(value):
            if type(value) is list:
                yield from self._legacy_in(member, below.get(_ITEMS), prefix)
            elif key in legacy:
                # Strict mode makes a model send null for a field that it does not use.
                if member is not None or legacy[key] == "removed":
                    yield prefix + key, legacy[key]
            elif isinstance(member, dict | list) and key in below:
                yield from self._legacy_in(member, below[key], f"{prefix}{key}.")
            elif isinstance(member, dict | list):  # The key is the caller's data, so it is hidden.
                yield from self._legacy_in(member, below.get(_OTHER_KEYS), f"{prefix}*.")

    def outcome(self, arguments: Json) -> Judgement:
        """Judge one call's arguments.

        Calls repeat most of their values. So a flat call is first looked up by the summaries of its
        parameters, which is four times as quick as working it out.
        """
        summary: tuple[Hashable, ...] = ()
        try:
            for summarise in self._summarisers:
                summary += tuple(map(summarise, arguments, arguments.values()))
                if known := self._outcomes.get(summary):
                    return known
        except (AttributeError, TypeError, CannotTell):  # It is no object, or not a flat one.
            summary = ()
        try:
            outcome = self._work_out(arguments)
        except RecursionError:
            return Judgement(self.name, "unchecked", undecided=True, is_old=True)
        if not outcome.rejection and summary:  # Then the old tool's half of it does not matter.
            summary = summary[: len(arguments)]
        if summary and len(self._outcomes) < _REMEMBERED:
            self._outcomes[summary] = outcome
        return outcome

    def _summary(self, root: Schema, key: str, value: Json) -> Hashable:
        """Reduce one parameter to all that one side makes of it."""
        schema = root.get("properties", {}).get(key, root.get("additionalProperties"))
        return key, value is None, self._evaluator.first_failure(schema, value) if schema else None

    def _work_out(self, arguments: Json) -> Judgement:
        used = self._whole | dict(self._legacy_in(arguments, self._root, ""))
        carries = partial(_carries, arguments)
        kind = "legacy"
        for field, successors in self.replacements.items():
            if carries(field):
                used[field] = self.legacy[field]
                if any(map(carries, successors)):
                    kind = "hybrid"
        fits, rejection = self._check(self.new, arguments)
        fitted = self._check(self.old, arguments)[0] if rejection else False
        if not used:
            kind = _KIND_BY_FIT[fits]
        # A rejected call is old if the old tools may have accepted it. An open object accepted a
        # new field too, but only the new tools lead a model to send one.
        is_outdated = fitted is not False and not any(map(carries, self._added))
        return Judgement(
            self.name,
            kind,
            rejection,
            fields=tuple(sorted(used.items())),
            newly_rejected=bool(fitted),
            undecided=fits is None or fitted is None,
            is_old=bool(used or is_outdated),
        )

    def _check(self, side: list[Schema], arguments: Json) -> tuple[bool | None, str | None]:
        """Say whether one side accepts them (None if that cannot be told), and why not."""
        if not side:
            return False, "the tool is gone"
        if arguments is None:  # free text
            return True, None
        if type(arguments) is not dict:
            return False, "the arguments are not a JSON object"
        try:
            failure = self._evaluator.first_failure(side[0], arguments)
        except CannotTell:
            return None, None
        return (False, _reason(*failure, arguments)) if failure else (True, None)

    def could_take(self, value: Json) -> bool:
        """Say whether it is an object with one of the tool's parameters, old or new."""
        return isinstance(value, dict) and not self.parameters.isdisjoint(value)


class Classifier(dict[str, ToolClassifier]):
    """Maps the name of each tool on either side to the classifier of its calls."""

    def __init__(self, old: Block | None, new: Block, settings: History) -> None:
        self._rules: _Rules = defaultdict(dict)
        for key, value in settings.replacements.items():
            scope, table = (key, value) if isinstance(value, dict) else (None, {key: value})
            for field, names in table.items():
                self._rules[scope][field] = (names,) if isinstance(names, str) else names
        old_tools = old.tools if old else ()
        before = {tool.name: tool for tool in old_tools}
        after = {tool.name: tool for tool in new.tools}
        for name in after | before:
            self[name] = ToolClassifier(name, before.get(name), after.get(name), self._rules)
        self.changed = [name for name, tool in self.items() if tool.is_changed]
        """Only a tool that changed can have an old shape."""
        self.changed.sort(key=len, reverse=True)
        names = "|".join(map(re.escape, self.changed)) or "(?!)"
        self.may_name_changed = re.compile(names).search
        """Searches a text for their names. It is quick enough to run on every text."""
        self.changed_in = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])").findall
        """Lists the changed tools in a text, or in a longer name such as "logs_search"."""
        self._unknown: set[str] = set()

    def resolve(self, name: str) -> str | None:
        """Find the tool that a name means, whatever a host put before it."""
        if name not in self and (prefix := _HOST_PREFIX.match(name[:_LONGEST_NAME])):
            name = name[prefix.end() :]
        return name if name in self else None

    def outcome(self, call: StoredCall) -> Judgement:
        """Judge a call to any tool, known or not."""
        if (tool := self.resolve(call.name)) is not None:
            return self[tool].outcome(call.arguments)
        # Models sometimes write the arguments into the name, so only a plain name is shown.
        is_plain = len(call.name) <= _NAME_CHARS and call.name.replace("-", "_").isidentifier()
        has_room = call.name in self._unknown or len(self._unknown) < _UNKNOWN_NAMES
        name = "(other names)"
        if is_plain and has_room and not call.guessed:
            name = call.name
            self._unknown.add(name)
        return Judgement(name, "rejected", "there is no such tool")

    def check_config(self, *, has_old: bool) -> None:
        """Refuse a mistyped name, which would match no call and so read as a finished migration."""
        if mistake := first(self._mistakes(has_old)):
            raise InputError(f"[history.replacements]: {mistake}.")

    def _mistakes(self, has_old: bool) -> Iterator[str]:
        for scope, table in self._rules.items():
            tools = [tool for name, tool in self.items() if tool.new and scope in (None, name)]
            if scope and not tools:
                yield f'no new tool is named {scope}. Put a dotted field in quotes: "a.b" = ["c"]'
            for old, successors in table.items():
                if not successors:
                    yield f"{old} has no replacement. Name one, or leave it out"
                for name in successors:
                    if not any(_has(tool.new, name) for tool in tools):
                        yield f"the new tools have no field {name}. Check its spelling"
                if has_old and not any(_has(tool.old + tool.new, old) for tool in tools):
                    neither = "neither the old nor the new tools"
                    yield f"{neither} have a field {old}. Check its spelling"


def _reason(keyword: str, schema: Schema, arguments: Json) -> str:
    """Say why a call is rejected, in words that come from the schema and never from the call."""
    if schema.pointer:
        return f'fails "{keyword}" at {schema.pointer}'
    missing = [key for key in schema.get("required", ()) if key not in arguments]
    if keyword == "required" and missing and missing[0]:
        return f"lacks {missing[0]}, which is required"
    if keyword == "additionalProperties":
        return "has a field that is not declared"
    return f'fails "{keyword}"'


def _branches(schemas: Iterable[Schema]) -> frozenset[Schema]:
    """Collect the schemas, with all their branches that may describe the same value."""
    return frozenset(reachable(schemas, _SAME_VALUE))


def _members(schemas: Iterable[Schema]) -> dict[_Step, list[Schema]]:
    """Collect what describes each property, the items and the other keys. Other steps give []."""
    members: dict[_Step, list[Schema]] = defaultdict(list)
    for schema in schemas:
        for keyword, name, child in schema.children():
            if keyword in _STEPS:
                members[_STEPS[keyword]].append(child)
            elif keyword == "properties" and not child.is_false:
                members[str(name)].append(child)
    return members


def _has(schemas: list[Schema], field: str) -> bool:
    """Say whether the schemas declare the field with this dotted name."""
    for step in field.split("."):
        items = _members(_branches(schemas))[_ITEMS]
        schemas = _members(_branches(schemas + items))[step]
    return bool(schemas)


def _is_deprecated(schema: Schema) -> bool:
    return any(_is_marked(each.notes) for each in reachable([schema], ("allOf",)))


def _is_marked(notes: dict[str, Json]) -> bool:
    said = _SAYS_DEPRECATED.match(str(notes.get("description")))
    return notes.get("deprecated") is True or bool(said)


def _carries(arguments: Json, field: str) -> bool:
    """Say whether the field with this dotted name has a value other than null."""
    if type(arguments) is not dict:
        return type(arguments) is list and any(_carries(item, field) for item in arguments)
    start, dot, rest = field.partition(".")
    return arguments.get(field) is not None or (bool(dot) and _carries(arguments.get(start), rest))
