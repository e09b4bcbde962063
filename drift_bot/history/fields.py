"""Which fields of a tool are legacy: gone, deprecated, or named in `[history.replacements]`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.schema.document import UNRESOLVED, Document, Schema, reachable
from drift_bot.core.config.tables import FieldNames, History

LegacyReason = Literal["removed", "deprecated", "replaced"]

MAX_CONTAINERS = 20_000
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas")
# Providers drop the `deprecated` keyword, so people also say it first in the description.
_SAYS_DEPRECATED = re.compile(r"\W{0,9}deprecated\b", re.IGNORECASE)

_Schemas = frozenset[Schema]


@dataclass(eq=False)
class _Container:
    """An object or array in the arguments. Arrays add nothing to a field's dotted name."""

    legacy: dict[str, LegacyReason] = field(default_factory=dict)
    members: "dict[str, _Container]" = field(default_factory=dict)
    others: "_Container | None" = None
    items: "_Container | None" = None


class ToolFields:
    def __init__(self, old: Tool | None, new: Tool) -> None:
        self.legacy: dict[str, LegacyReason] = {}
        """By dotted name. A definition that is used twice is named after its first use."""
        self.added: set[str] = set()
        """The fields that only the new schema declares, if there is an old one."""
        self.complete = True
        self._old = _applying([Document(old).root] if old else [])
        self._new = _applying([Document(new).root])
        self._containers: dict[tuple[_Schemas, _Schemas], _Container] = {}
        self._waiting: list[tuple[_Container, _Schemas, _Schemas, str]] = []
        self._root = self._container(self._old, self._new, "")
        for waiting in self._waiting:  # grows as it is read
            self._fill(*waiting)

    def used_by(self, arguments: Json) -> dict[str, LegacyReason]:
        found: dict[str, LegacyReason] = {}
        if self.legacy:
            _find_used(self._root, arguments, "", found)
        return found

    def declares(self, name: str, side: Literal["old", "new"]) -> bool:
        schemas = self._old if side == "old" else self._new
        for step in name.split("."):
            schemas = _applying(_declared(schemas | _items(schemas)).get(step, ()))
        return bool(schemas)

    def _container(self, old: _Schemas, new: _Schemas, prefix: str) -> _Container | None:
        if not new or any(UNRESOLVED in schema for schema in new):
            return None
        if (old, new) not in self._containers:
            if len(self._containers) == MAX_CONTAINERS:
                self.complete = False
                return None
            self._containers[old, new] = _Container()
            self._waiting.append((self._containers[old, new], old, new, prefix))
        return self._containers[old, new]

    def _fill(self, container: _Container, old: _Schemas, new: _Schemas, prefix: str) -> None:
        before, after = _declared(old), _declared(new)
        container.legacy = dict.fromkeys(sorted(before.keys() - after.keys()), "removed")
        for key, schemas in sorted(after.items()):
            if all(map(_is_deprecated, schemas)):
                container.legacy[key] = "deprecated"
                continue
            had = _applying(before.get(key, ()))
            if member := self._container(had, _applying(schemas), f"{prefix}{key}."):
                container.members[key] = member
        self.legacy.update({prefix + key: why for key, why in container.legacy.items()})
        if self._old:
            self.added.update(prefix + key for key in after.keys() - before.keys())
        container.items = self._container(_items(old), _items(new), prefix)
        container.others = self._container(_others(old), _others(new), f"{prefix}*.")


def _find_used(
    container: _Container | None, value: Json, prefix: str, found: dict[str, LegacyReason]
) -> None:
    if container is None:
        return
    if type(value) is list and container.items:
        for item in value:
            _find_used(container.items, item, prefix, found)
    elif type(value) is dict:
        for key, member in value.items():
            if key in container.legacy:
                # Strict mode makes a model send null for a field that it does not use.
                if member is not None or container.legacy[key] == "removed":
                    found[prefix + key] = container.legacy[key]
            elif type(member) is dict or type(member) is list:
                # An undeclared key is the caller's data, so it stays out of the name.
                step = key if key in container.members else "*"
                _find_used(
                    container.members.get(key, container.others), member, f"{prefix}{step}.", found
                )


def carries(arguments: Json, name: str) -> bool:
    """Whether the field with this dotted name has a value other than null."""
    if type(arguments) is list:
        return any(carries(item, name) for item in arguments)
    if type(arguments) is not dict:
        return False
    first, dot, rest = name.partition(".")
    return arguments.get(name) is not None or (bool(dot) and carries(arguments.get(first), rest))


def is_deprecated(tool: Tool) -> bool:
    return _marked(tool.declaration)


def _is_deprecated(schema: Schema) -> bool:
    return any(_marked(each.notes) for each in reachable([schema], ("allOf",)))


def _marked(notes: dict[str, Json]) -> bool:
    said = _SAYS_DEPRECATED.match(str(notes.get("description")))
    return notes.get("deprecated") is True or bool(said)


def _applying(schemas: Iterable[Schema]) -> _Schemas:
    """The schemas, with all their branches that may describe the same value."""
    return frozenset(reachable(schemas, _SAME_VALUE))


def _declared(schemas: _Schemas) -> dict[str, list[Schema]]:
    found: dict[str, list[Schema]] = {}
    for schema in schemas:
        for key, member in schema.get("properties", {}).items():
            if not member.is_false:
                found.setdefault(key, []).append(member)
    return found


def _items(schemas: _Schemas) -> _Schemas:
    return _below(schemas, ("items", "prefixItems"))


def _others(schemas: _Schemas) -> _Schemas:
    return _below(schemas, ("additionalProperties", "patternProperties"))


def _below(schemas: _Schemas, keywords: tuple[str, ...]) -> _Schemas:
    found: list[Schema] = []
    for schema in schemas:
        found += [child for keyword, _, child in schema.children() if keyword in keywords]
    return _applying(found)


def replacements_in(settings: History, tool: str, fields: ToolFields) -> dict[str, tuple[str, ...]]:
    """For each old field of one tool, the fields that took its place."""
    found = {}
    for old, new in settings.replacements.items():
        # A bare field applies to each tool that declares one of its replacements.
        if not isinstance(new, dict) and any(fields.declares(n, "new") for n in _several(new)):
            found[old] = _several(new)
    if isinstance(own := settings.replacements.get(tool), dict):
        found |= {old: _several(new) for old, new in own.items()}
    return found


def mistake_in(settings: History, tools: Mapping[str, ToolFields], *, has_old: bool) -> str | None:
    """A mistyped name would match no call, and so read as a migration that is over."""
    for key, value in settings.replacements.items():
        if not isinstance(value, dict):
            scope, replacements = list(tools.values()), {key: value}
        elif key in tools:
            scope, replacements = [tools[key]], value
        else:
            return f'no new tool is named {key}. Put a dotted field in quotes: "a.b" = ["c"].'
        for old, new in replacements.items():
            if not _several(new):
                return f"{old} has no replacement. Name one, or leave it out."
            for name in _several(new):
                if not any(fields.declares(name, "new") for fields in scope):
                    return f"the new tools have no field {name}. Check its spelling."
            known = any(f.declares(old, "old") or f.declares(old, "new") for f in scope)
            if has_old and not known:
                return f"neither the old nor the new tools have a field {old}. Check its spelling."
    return None


def _several(names: FieldNames) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
