"""Finds the tool that a call names, and sorts the call into valid, rejected, legacy or hybrid.

A field is legacy if it is gone, deprecated, or named in `[history.replacements]`.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block, Tool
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


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """Made from the schemas' words alone, so that few are distinct and all can be shown."""

    tool: str
    kind: str
    """One of valid, rejected, legacy, hybrid and unchecked."""
    rejection: str | None = None
    """Why the new tools reject the call, which they may do to a legacy one as well."""
    fields: tuple[tuple[str, LegacyReason], ...] = ()
    newly_rejected: bool = False
    """It is rejected, and the old tools accepted it."""
    undecided: bool = False
    is_old: bool = False
    """It is legacy or hybrid, or newly rejected with no new field, as after a narrowing."""


class _Rule(NamedTuple):
    """One line of `[history.replacements]`."""

    tool: str | None
    field: str
    successors: tuple[str, ...]


class _Level(NamedTuple):
    """An object or array in the arguments. Arrays add nothing to a field's dotted name."""

    legacy: dict[str, LegacyReason]
    below: "dict[_Step, _Level]"


class ToolClassifier:
    """Judges the calls to one tool, which may be on only one side."""

    def __init__(self, name: str, old: Tool | None, new: Tool | None, rules: list[_Rule]) -> None:
        self.name = name
        # Each is a list of the root schema, and is empty where the side lacks the tool.
        self.old = [Document(old).root] if old else []
        self.new = [Document(new).root] if new else []
        self._evaluator = Evaluator()
        self.parameters = set(_members(_branches(self.old + self.new)))

        self.replacements: dict[str, tuple[str, ...]] = {}
        for tool, field, successors in rules:
            # A bare field applies to each tool that declares one of its successors.
            if tool is None and any(_has(self.new, each) for each in successors):
                self.replacements.setdefault(field, successors)
            elif tool == name and new:
                self.replacements[field] = successors

        self._whole: dict[str, LegacyReason] = {}
        if new is None or _is_marked(new.declaration):
            self._whole[WHOLE_TOOL] = "deprecated" if new else "removed"
        self.legacy: dict[str, LegacyReason] = dict.fromkeys(self.replacements, "replaced")
        """By dotted name. A definition that is used twice is named after its first use."""
        self.legacy |= self._whole
        self._added: set[str] = set()
        self.is_complete = True
        self._root = self._find_legacy_fields()
        self.is_changed = bool(self.legacy or (old and new and old.schema != new.schema))

        # These two spare most calls a full evaluation, which is four times as slow.
        self._outcomes: dict[Hashable, Outcome] = {}
        self._summarisers = []
        if all(root.keys() <= _ONE_BY_ONE for root in self.old + self.new):
            remembered = lru_cache(_REMEMBERED, typed=True)
            self._summarisers = [remembered(partial(self._summary, r)) for r in self.new + self.old]

    def _find_legacy_fields(self) -> _Level | None:
        """Walks both schemas in step, breadth first. A recursive one gives levels in a cycle."""
        top = _Level({}, {})
        levels: dict[tuple[frozenset[Schema], ...], _Level] = {}
        queue: list[tuple[_Level, _Step, list[Schema], list[Schema], str]]
        queue = [(top, _ITEMS, self.old, self.new, "")]
        for parent, step, old, new, prefix in queue:
            had, has = sides = _branches(old), _branches(new)
            if any(UNRESOLVED in schema for schema in has) or not has:
                continue
            if sides in levels:
                parent.below[step] = levels[sides]
                continue
            if len(levels) == _MOST_LEVELS:
                self.is_complete = False
                continue
            level = parent.below[step] = levels[sides] = _Level({}, {})
            before, after = _members(had), _members(has)
            for key in sorted(before | after, key=lambda key: (isinstance(key, int), key)):
                if isinstance(key, int):
                    inner = prefix if key == _ITEMS else f"{prefix}*."
                    queue.append((level, key, before[key], after[key], inner))
                    continue
                if self.old and not before[key]:
                    self._added.add(prefix + key)
                if all(map(_is_deprecated, after[key])):
                    why: LegacyReason = "deprecated" if after[key] else "removed"
                    level.legacy[key] = self.legacy[prefix + key] = why
                else:
                    queue.append((level, key, before[key], after[key], f"{prefix}{key}."))
        return top.below.get(_ITEMS)

    def outcome(self, arguments: Json) -> Outcome:
        """Calls repeat most of their values, so flat ones are looked up by a summary of each."""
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
            return Outcome(self.name, "unchecked", undecided=True, is_old=True)
        if summary and len(self._outcomes) < _REMEMBERED:
            # The old tool's half of the summary matters only if the new tool rejects the call.
            if not outcome.rejection:
                summary = summary[: len(arguments)]
            self._outcomes[summary] = outcome
        return outcome

    def _summary(self, root: Schema, key: str, value: Json) -> Hashable:
        """All that one side makes of one parameter and that can bear on a call's outcome."""
        schema = root.get("properties", {}).get(key, root.get("additionalProperties"))
        return key, value is None, self._evaluator.first_failure(schema, value) if schema else None

    def _work_out(self, arguments: Json) -> Outcome:
        used = dict(self._whole)  # the legacy fields that the call uses
        _find_used(self._root, arguments, "", used)
        kind = "legacy"
        for field, successors in self.replacements.items():
            if _carries(arguments, field):
                used[field] = self.legacy[field]
                if any(_carries(arguments, name) for name in successors):
                    kind = "hybrid"
        fits, rejection = self._check(self.new, arguments)
        fitted = self._check(self.old, arguments)[0] if rejection else False
        if not used:
            kind = _KIND_BY_FIT[fits]
        # An open object accepted a new field too, but only the new tools lead a model to send it.
        is_outdated = fitted and not any(_carries(arguments, name) for name in self._added)
        return Outcome(
            self.name,
            kind,
            rejection,
            fields=tuple(sorted(used.items())),
            newly_rejected=bool(fitted),
            undecided=fits is None or fitted is None,
            is_old=bool(used or is_outdated),
        )

    def _check(self, side: list[Schema], arguments: Json) -> tuple[bool | None, str | None]:
        """Whether one side accepts them (None if that cannot be told), and why not."""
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
        """Whether it is an object with one of the tool's parameters, old or new."""
        return isinstance(value, dict) and not self.parameters.isdisjoint(value)


class Classifier(dict[str, ToolClassifier]):
    """Maps the name of each tool on either side to the classifier of its calls."""

    def __init__(self, old: Block | None, new: Block, settings: History) -> None:
        self._rules = []
        for key, value in settings.replacements.items():
            scope, table = (key, value) if isinstance(value, dict) else (None, {key: value})
            for field, names in table.items():
                successors = (names,) if isinstance(names, str) else names
                self._rules.append(_Rule(scope, field, successors))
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
        """This is quick enough for every text."""
        self.changed_in = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])").findall
        """The changed tools in a text, or in a longer name such as "logs_search"."""
        self._unknown: set[str] = set()

    def resolve(self, name: str) -> str | None:
        """The tool that a name means, whatever a host put before it."""
        if name not in self and (prefix := _HOST_PREFIX.match(name[:_LONGEST_NAME])):
            name = name[prefix.end() :]
        return name if name in self else None

    def outcome(self, call: StoredCall) -> Outcome:
        if (tool := self.resolve(call.name)) is not None:
            return self[tool].outcome(call.arguments)
        # Models sometimes write the arguments into the name, so only a plain name is shown.
        is_plain = len(call.name) <= _NAME_CHARS and call.name.replace("-", "_").isidentifier()
        if is_plain and not call.guessed and len(self._unknown) < _UNKNOWN_NAMES:
            self._unknown.add(call.name)
        is_shown = call.name in self._unknown and not call.guessed
        name = call.name if is_shown else "(other names)"
        return Outcome(name, "rejected", "there is no such tool")

    def check_config(self, *, has_old: bool) -> None:
        """Refuse a mistyped name, which would match no call and so read as a finished migration."""
        for rule in self._rules:
            tools = [tool for name, tool in self.items() if tool.new and rule.tool in (None, name)]
            if mistake := _mistake_in(rule, tools, has_old):
                raise InputError(f"[history.replacements]: {mistake}.")
        for name, tool in self.items():
            if not tool.is_complete:
                limit = f"the limit of {_MOST_LEVELS:,} subschemas"
                raise InputError(f"the tool {name} has more than {limit}.")


def _mistake_in(rule: _Rule, tools: list[ToolClassifier], has_old: bool) -> str | None:
    if rule.tool and not tools:
        return f'no new tool is named {rule.tool}. Put a dotted field in quotes: "a.b" = ["c"]'
    if not rule.successors:
        return f"{rule.field} has no replacement. Name one, or leave it out"
    for name in rule.successors:
        if not any(_has(tool.new, name) for tool in tools):
            return f"the new tools have no field {name}. Check its spelling"
    if has_old and not any(_has(tool.old + tool.new, rule.field) for tool in tools):
        return f"neither the old nor the new tools have a field {rule.field}. Check its spelling"
    return None


def _reason(keyword: str, schema: Schema, arguments: Json) -> str:
    """Why a call is rejected, in words that come from the schema and never from the call."""
    if schema.pointer:
        return f'fails "{keyword}" at {schema.pointer}'
    missing = [key for key in schema.get("required", ()) if key not in arguments]
    if keyword == "required" and missing and missing[0]:
        return f"lacks {missing[0]}, which is required"
    if keyword == "additionalProperties":
        return "has a field that is not declared"
    return f'fails "{keyword}"'


def _branches(schemas: Iterable[Schema]) -> frozenset[Schema]:
    """The schemas, with all their branches that may describe the same value."""
    return frozenset(reachable(schemas, _SAME_VALUE))


def _members(schemas: Iterable[Schema]) -> dict[_Step, list[Schema]]:
    """What describes each property, the items and the other keys. Empty for any other step."""
    members: dict[_Step, list[Schema]] = defaultdict(list)
    for schema in schemas:
        for keyword, name, child in schema.children():
            if keyword in _STEPS:
                members[_STEPS[keyword]].append(child)
            elif keyword == "properties" and not child.is_false:
                members[str(name)].append(child)
    return members


def _has(schemas: list[Schema], field: str) -> bool:
    """Whether the schemas declare the field with this dotted name."""
    for step in field.split("."):
        items = _members(_branches(schemas))[_ITEMS]
        schemas = _members(_branches(schemas + items))[step]
    return bool(schemas)


def _is_deprecated(schema: Schema) -> bool:
    return any(_is_marked(each.notes) for each in reachable([schema], ("allOf",)))


def _is_marked(notes: dict[str, Json]) -> bool:
    said = _SAYS_DEPRECATED.match(str(notes.get("description")))
    return notes.get("deprecated") is True or bool(said)


def _find_used(level: _Level | None, value: Json, at: str, found: dict[str, LegacyReason]) -> None:
    """Adds each legacy field in the value to `found`. `at` is the start of their dotted names."""
    if level and type(value) is list:
        for item in value:
            _find_used(level.below.get(_ITEMS), item, at, found)
    elif level and type(value) is dict:
        for key, member in value.items():
            if key in level.legacy:
                # Strict mode makes a model send null for a field that it does not use.
                if member is not None or level.legacy[key] == "removed":
                    found[at + key] = level.legacy[key]
            elif isinstance(member, (dict, list)):
                # An undeclared key is the caller's data, so it stays out of the name.
                step, name = (key, key) if key in level.below else (_OTHER_KEYS, "*")
                _find_used(level.below.get(step), member, f"{at}{name}.", found)


def _carries(arguments: Json, field: str) -> bool:
    """Whether the field with this dotted name has a value other than null."""
    if type(arguments) is not dict:
        return type(arguments) is list and any(_carries(item, field) for item in arguments)
    first, dot, rest = field.partition(".")
    return arguments.get(field) is not None or (bool(dot) and _carries(arguments.get(first), rest))
