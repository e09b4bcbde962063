"""A body against its API's own definition, which `scripts/api-definitions` derives from the SDK.

A definition gives the fields of each type, starting from `Request`. A required field's name ends
in "!". Each field has a list of choices, and a choice is one of:

    "string", "number", "boolean", "null", "object", "any"    a value of that kind
    "=text"                                                    that very text
    "Name"                                                     an object of that type
    [choices]                                                  a list of those

`lacks` names the fields, as "Type.field", that some hosts do not take.
"""

import json
import marshal
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import resources
from itertools import chain
from typing import Literal, NamedTuple

from drift_bot.block.encoding import Json, camel_case
from drift_bot.block.request import value_at

_FOLDER = resources.files("drift_bot.dialects") / "definitions"
_TAGS = ("role", "type")
_KINDS = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
    dict: "object",
    list: "list",
}


class Use(NamedTuple):
    """One thing that a body uses."""

    path: str
    """Such as "messages[system].content". A member of a list is named by its role or type."""
    value: str
    """Its kind, such as "list". For a text that must be one of a few, that text in quotes."""
    fault: Literal["undefined", "missing", "wrong-type", "unknown-value"] | None = None
    field: str | None = None
    """As "Type.field"."""


class ApiDefinition:
    def __init__(self, document: Json) -> None:
        self.lacks: dict[str, list[str]] = document["lacks"]
        self._types: dict[str, dict[str, Json]] = {}
        self._required: dict[str, list[str]] = {}
        for name, fields in document["types"].items():
            self._types[name] = {key.rstrip("!"): choices for key, choices in fields.items()}
            self._required[name] = [key[:-1] for key in fields if key.endswith("!")]
        # Gemini reads a body as protobuf does: a name may be in snake case, and an enum a number.
        self._is_protobuf = "generationConfig" in self._types["Request"]
        self._remembered = lru_cache(maxsize=4096)(self._of_member)

    def defines(self, setting: str) -> bool:
        return setting in self._types["Request"]

    def uses(self, body: dict[str, Json]) -> list[Use]:
        """Without repeats, in the body's order."""
        return list(dict.fromkeys(self._of_object(body, "Request", "")))

    def _of_object(self, value: dict[str, Json], name: str, path: str) -> Iterator[Use]:
        fields, prefix = self._types[name], f"{path}." if path else ""
        if self._is_protobuf:
            value = {camel_case(key): member for key, member in value.items()}
        for key in self._required[name]:
            if key not in value:
                yield Use(prefix + key, "nothing", "missing")
        for key, member in value.items():
            if key in fields:
                yield from self._of_value(member, fields[key], prefix + key, f"{name}.{key}")
            else:
                yield Use(prefix + key, _KINDS[type(member)], "undefined")

    def _of_value(self, value: Json, choices: Json, path: str, field: str) -> Iterator[Use]:
        kind = _KINDS[type(value)]
        lists = [choice for choice in choices if isinstance(choice, list)]
        names = [choice for choice in choices if isinstance(choice, str)]
        records = [name for name in names if name in self._types]
        if self._is_protobuf and "string" in names and not path.endswith(".text"):
            names.append("number")  # the definition does not tell an enum from another string
        if kind == "list" and lists:
            yield Use(path, kind, None, field)
            members = list(chain(*lists))
            for member in value:
                # Each request repeats the turns before it. `marshal` is the quickest key for one.
                yield from self._remembered(marshal.dumps((member, members), 2), path)
        elif kind in names or "any" in names:
            yield Use(path, kind, None, field)
        elif kind == "object" and records:
            yield Use(path, kind, None, field)
            yield from self._of_best_fit(value, records, path)
        elif kind == "string" and any(name.startswith("=") for name in names):
            use = Use(path, f'"{value[:60]}"', None, field)
            yield use if f"={value}" in names else use._replace(fault="unknown-value")
        else:
            yield Use(path, kind, "wrong-type", field)

    def _of_member(self, key: bytes, path: str) -> list[Use]:
        member, choices = marshal.loads(key)
        tags = [value_at(member, tag) for tag in _TAGS]
        tag = next((each[:60] for each in tags if isinstance(each, str)), "")
        return list(dict.fromkeys(self._of_value(member, choices, f"{path}[{tag}]", "")))

    def _of_best_fit(self, value: dict[str, Json], records: list[str], path: str) -> list[Use]:
        for tag in _TAGS:
            if not isinstance(value.get(tag), str):
                continue
            tagged = [name for name in records if tag in self._types[name]]
            fitting = [
                name
                for name in tagged
                if f"={value[tag]}" in self._types[name][tag] or "string" in self._types[name][tag]
            ]
            if tagged and not fitting:
                return [Use(f"{path}.{tag}", f'"{value[tag][:60]}"', "unknown-value")]
            records = fitting or records
        readings = [list(self._of_object(value, name, path)) for name in records]
        return min(readings, key=_unlikeliness)


def _unlikeliness(uses: list[Use]) -> tuple[int, int]:
    """Of the types that an object may be meant as, the one that it breaks least is taken."""
    faults = [use.fault for use in uses if use.fault]
    return len(faults), sum(fault in ("missing", "wrong-type") for fault in faults)


@cache
def definition_of(api: str) -> ApiDefinition | None:
    file = _FOLDER / f"{api}.json"
    return ApiDefinition(json.loads(file.read_bytes())) if file.is_file() else None


@cache
def plain_uses(api: str, on_platform: bool) -> set[tuple[str, str]]:
    """Each path and value that every copy of an API takes. Empty if nobody is known to copy it.

    A cloud platform runs its maker's own models, so it takes more than a stranger's copy does.
    """
    data = resources.files("drift_bot.dialects").joinpath("plain_requests.json").read_bytes()
    plain = json.loads(data)
    bodies = plain.get(api, [])
    if on_platform:
        bodies += plain.get(f"{api} on a platform", [])
    definition, found = definition_of(api), set()
    for body in bodies:
        assert definition
        found |= {(use.path, use.value) for use in definition.uses(body)}
    return found
