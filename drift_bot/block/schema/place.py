"""A place in a tool's arguments, and the words and values for a finding about it."""

from collections.abc import Sequence
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.evaluate import KINDS
from drift_bot.block.schema.inclusion import Key
from drift_bot.block.schema.shape import OBJECTS, Case, Shape, Term

Sides = tuple[str | None, str | None]
"""A finding's old and new values."""

_NAMED_VALUES = 4
_VALUE_CHARS = 40
# A change in one of these keywords is shown with the others that bear on it.
_FAMILIES = {
    "minimum": ("minimum", "exclusiveMinimum"),
    "maximum": ("maximum", "exclusiveMaximum"),
    "multipleOf": ("multipleOf", "type"),
    "if": ("if", "then", "else"),
    "contains": ("contains", "minContains", "maxContains"),
}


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

    def member(self, old: Case, new: Case, key: Key, had: Term, has: Term) -> "Place":
        """The place of a property or item of two of its cases."""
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
        return Place(had, has, where, label, self, (old, new), key)

    def finding(
        self, rule: str, text: str, sides: Sides | None = None, where: str | None = None
    ) -> Finding:
        """Unless told otherwise, it points at this place and shows both of its schemas."""
        old, new = sides or (written(self.old), written(self.new))
        return Finding(
            rule=rule,
            verdict="breaking" if rule == "parameter-removed" else "interface",
            message=f"{self.label}: {text}" if self.label else text,
            parameter=self.label or None,
            pointer=self.pointer if where is None else where,
            old=old,
            new=new,
            undecided=rule == "undecided",
        )


def loss_text(values: list[Json], cases: list[Case], left: Shape) -> str:
    """Words for values and cases that are gone, given the shape that is left."""
    if left.is_empty:
        return "accepts no value"
    listed_kinds = {KINDS[type(value)] for value in left.values.values()}
    if any(case.kind in listed_kinds for case in cases):
        return f"now accepts only {listing(list(left.values.values()), left.cases)}"
    return f"no longer accepts {listing(values, cases)}"


def listing(values: list[Json], cases: list[Case]) -> str:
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
    """Words and values for a change in a keyword such as `maxLength`."""
    had, has = sides = _limit(old, keyword), _limit(new, keyword)
    if keyword == "multipleOf" and (new if is_tighter else old).step == 1:
        return "no longer accepts fractions" if is_tighter else "now accepts fractions", sides
    if had is None:
        verb = "added"
    elif has is None:
        verb = "removed"
    elif keyword == "pattern":
        verb = "changed"
    else:
        verb = "tightened" if is_tighter else "loosened"
    return f"{keyword} {verb}", sides


def _limit(case: Case, keyword: str) -> str | None:
    """What a case says on one subject, as JSON text."""
    limits: dict[str, list[Json]] = {}
    for name in _FAMILIES.get(keyword, (keyword,)):
        if values := case.all(name):
            limits[name] = list(map(_lone if name == "type" else _as_json, values))
    if keyword == "maxItems" and case.max_size < min(limits.get(keyword, [float("inf")])):
        limits[keyword] = [case.max_size]  # A closed tuple has a limit that it does not state.
    if not limits:
        return None
    return display_json({name: _lone(values) for name, values in limits.items()})


def _lone(values: Sequence[Json]) -> Json:
    return values[0] if len(values) == 1 else list(values)


def written(term: Term) -> str | None:
    """The schemas as JSON text, with what they refer to, so that any change in them shows."""
    schemas = [schema for schema in term if schema is not OBJECTS]  # We add that to each root.
    return display_json(_as_json(_lone(schemas))) if schemas else None


def _as_json(value: Json) -> Json:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if type(value) is dict:
        return {key: _as_json(item) for key, item in value.items()}
    if not isinstance(value, Schema):
        return value
    if value.raw is True and value:  # We built it, so it has no written form.
        return not value.is_false and _as_json(dict(value))
    if not value.refers:
        return value.raw
    targets = {}  # by name, the schemas that it refers to and that are written elsewhere
    for each in reachable([value]):
        for _, _, child in each.children():
            if not f"{child.pointer}/".startswith((f"{each.pointer}/", f"{value.pointer}/")):
                targets[child.pointer.rpartition("/")[2]] = child.raw
    return value.raw | {"$defs": targets} if targets else value.raw
