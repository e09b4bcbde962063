"""A place in a tool's arguments, and the words and values for a finding about it."""

import math
from typing import NamedTuple

from drift_bot.block import ABSENT, Finding, Json, change_verb, compact, pointer
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.evaluate import KINDS
from drift_bot.block.schema.inclusion import FAMILIES, Key
from drift_bot.block.schema.shape import OBJECTS, Case, Shape, Term

Sides = tuple[Json, Json]
"""A finding's old and new values. Either may be ABSENT."""

_NAMED_VALUES = 4
_VALUE_CHARS = 40


class Place(NamedTuple):
    """What base and head each ask of one value in the arguments."""

    old: Term
    new: Term
    pointer: str = ""
    label: str = ""
    """Such as `rows[].name`; empty for the arguments themselves."""
    parent: "Place | None" = None
    parent_cases: tuple[Case, ...] = ()
    """The old and the new case that it is a member of."""
    key: Key = ""
    is_optional: tuple[bool, bool] = (False, False)
    """Whether a call may leave it out, in base and in head."""

    def member(self, old: Case, new: Case, key: Key, had: Term, has: Term) -> "Place":
        """Go down to a property or item of an old and a new case of this place."""
        step, unwritten = ".*", "/additionalProperties"
        if isinstance(key, str):
            step, unwritten = f".{key}", pointer("properties", key)
        elif isinstance(key, int):
            step = f"[{key}]" if key < max(old.tuple_length, new.tuple_length) else "[]"
            unwritten = "/items"
        # Point at where it is written, in head if possible. Failing that, where it would be.
        is_removed = key in old.declared and key not in new.declared
        schemas = had if is_removed else has + had
        where = next((each.pointer for each in schemas if each.pointer), self.pointer + unwritten)
        label = self.label + step if self.label else step.removeprefix(".")
        is_optional = key not in old.required, key not in new.required
        return Place(had, has, where, label, self, (old, new), key, is_optional)

    def finding(
        self, rule: str, text: str, sides: Sides | None = None, where: str | None = None
    ) -> Finding:
        """Make a finding. Unless told otherwise, it points here and shows both schemas."""
        old, new = sides or (written(self.old), written(self.new))
        if self.label:
            text = f"{self.label}: {text}"
        about = {"pointer": where or self.pointer, "parameter": self.label or None}
        return Finding.of(rule, text, old, new, undecided=rule == "undecided", **about)


def loss_text(values: list[Json], cases: list[Case], left: Shape) -> str:
    """Say which values and cases are gone. `left` is the shape that remains."""
    if left.is_empty:
        return "accepts no value"
    listed_kinds = {KINDS[type(value)] for value in left.values.values()}
    if any(case.kind in listed_kinds for case in cases):
        return f"now accepts only {listing(list(left.values.values()), left.cases)}"
    return f"no longer accepts {listing(values, cases)}"


def listing(values: list[Json], cases: list[Case]) -> str:
    """Name the first few cases and values, as in `strings, 1, null`."""
    names = list(dict.fromkeys(map(_case_name, cases)))
    names += [_cut(compact(value).decode()) for value in values]
    text = ", ".join(names[:_NAMED_VALUES])
    if len(names) > _NAMED_VALUES:
        text += f" and {len(names) - _NAMED_VALUES:,} more"
    return text


def _cut(text: str) -> str:
    return text if len(text) <= _VALUE_CHARS else f"{text[:_VALUE_CHARS]}…"


def _case_name(case: Case) -> str:
    for name, values in case.tags.items():
        if len(values) == 1 and isinstance(tag := next(iter(values)), str):
            return f'objects with {name} "{_cut(tag)}"'
    return "integers" if case.kind == "number" and case.step == 1 else f"{case.kind}s"


def limit_change(keyword: str, old: Case, new: Case, is_tighter: bool) -> tuple[str, Sides]:
    """Put a change in a keyword such as `maxLength` into words, and give its values."""
    had, has = _limits(old, keyword), _limits(new, keyword)
    sides = had or ABSENT, has or ABSENT
    if keyword == "multipleOf" and (new if is_tighter else old).step == 1:
        return "no longer accepts fractions" if is_tighter else "now accepts fractions", sides
    verb = "tightened" if is_tighter else "loosened"
    if keyword == "pattern":  # A pattern can be tighter and looser at once.
        verb = "changed"
    return f"{keyword} {change_verb(bool(had), bool(has), verb)}", sides


def _limits(case: Case, keyword: str) -> Json:
    """Collect what a case says by one keyword and by those that bear on it."""
    limits: dict[str, list[Json]] = {}
    for name in FAMILIES.get(keyword, (keyword,)):
        if values := case.all(name):
            limits[name] = list(map(_lone if name == "type" else _as_json, values))
    if keyword == "maxItems" and case.max_size < min(limits.get(keyword, [math.inf])):
        limits[keyword] = [case.max_size]  # A closed tuple has a limit that it does not state.
    return {name: _lone(values) for name, values in limits.items()}


def _lone(values: list[Json]) -> Json:
    return values[0] if len(values) == 1 else values


def written(term: Term) -> Json:
    """Give the schemas as written, with what they refer to, so that any change in them shows."""
    schemas = [schema for schema in term if schema is not OBJECTS]  # We add that to each root.
    return _as_json(_lone(schemas)) if schemas else ABSENT


def _as_json(value: Json) -> Json:
    """Turn each Schema in a value back into plain JSON."""
    if isinstance(value, list):
        return list(map(_as_json, value))
    if type(value) is dict:
        return {key: _as_json(item) for key, item in value.items()}
    if not isinstance(value, Schema):
        return value
    if value.raw is True and value:  # We built it, so it has no written form.
        return not value.is_false and _as_json(dict(value))
    targets = {}  # by name, the schemas that it refers to and that are written elsewhere
    for each in reachable([value]):
        for _, _, child in each.children():  # A child lies inside its holder, unless referred to.
            if not f"{child.pointer}/".startswith((f"{each.pointer}/", f"{value.pointer}/")):
                targets[child.pointer.rpartition("/")[2]] = child.raw
    return value.raw | {"$defs": targets} if targets else value.raw
