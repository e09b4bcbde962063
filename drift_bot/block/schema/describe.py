"""Words and values for findings about schemas."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact
from drift_bot.block.finding import display_json
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.evaluate import type_of
from drift_bot.block.schema.inclusion import OtherKeys
from drift_bot.block.schema.shape import OBJECTS, Case, Shape, Term
from drift_bot.block.schema.witness import Place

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


class Statement(NamedTuple):
    parameter: str | None
    text: str
    extra_keys_only: bool = False

    @property
    def message(self) -> str:
        return f"{self.parameter}: {self.text}" if self.parameter else self.text


def about(place: Place, text: str) -> Statement:
    return Statement(place.label or None, text)


def loss(place: Place, values: list[Json], cases: list[Case], left: Shape) -> Statement:
    if left.is_empty:
        return _closure(place, closed=True)
    listed_kinds = {type_of(value).replace("integer", "number") for value in left.values.values()}
    if any(case.kind in listed_kinds for case in cases):
        return about(place, f"now accepts only {_listing(list(left.values.values()), left.cases)}")
    return about(place, f"no longer accepts {_listing(values, cases)}")


def gain(place: Place, values: list[Json], cases: list[Case], had: Shape) -> Statement:
    if had.is_empty:
        return _closure(place, closed=False)
    return about(place, f"now accepts {_listing(values, cases)}")


def sides(place: Place) -> Sides:
    return written(place.old), written(place.new)


def _closure(place: Place, *, closed: bool) -> Statement:
    """For a place that accepts nothing on one side."""
    if isinstance(place.key, OtherKeys) and place.parent:
        statement = about(place.parent, f"{'closed' if closed else 'opened'} to extra keys")
        return statement._replace(extra_keys_only=closed and not _was_a_map(place))
    return about(place, "accepts no value" if closed else "accepts values again")


def _was_a_map(others: Place) -> bool:
    """Whether an object's undeclared keys were its data, as those of a `dict` field are."""
    assert others.parent and others.parent_cases
    is_arguments = others.parent.parent is None
    return any(others.old) or not (is_arguments or others.parent_cases[0].parameters)


def _listing(values: list[Json], cases: list[Case]) -> str:
    names = list(dict.fromkeys(map(_case_name, cases)))
    names += [_cut(compact(value).decode()) for value in values]
    more = len(names) - _NAMED_VALUES
    return ", ".join(names[:_NAMED_VALUES]) + (f" and {more:,} more" if more > 0 else "")


def _cut(text: str) -> str:
    return text if len(text) <= _VALUE_CHARS else f"{text[:_VALUE_CHARS]}…"


def _case_name(case: Case) -> str:
    for name, values in case.tags.items():
        if len(values) == 1 and isinstance(tag := next(iter(values)), str):
            return f'objects with {name} "{_cut(tag)}"'
    return "integers" if case.kind == "number" and case.step == 1 else f"{case.kind}s"


def limit(case: Case, keyword: str) -> str | None:
    """What a case says on one subject, as JSON text."""
    found: dict[str, list[Json]] = {}
    for name in _FAMILIES.get(keyword, (keyword,)):
        if values := case.all(name):
            found[name] = list(map(_lone if name == "type" else _as_json, values))
    if keyword == "maxItems" and case.max_size < min(found.get(keyword, [float("inf")])):
        found[keyword] = [case.max_size]  # a closed tuple has a limit that it does not state
    if not found:
        return None
    return display_json({name: _lone(values) for name, values in found.items()})


def _lone(values: Sequence[Json]) -> Json:
    return values[0] if len(values) == 1 else list(values)


def limit_change(place: Place, keyword: str, old: Case, new: Case, narrower: bool) -> Statement:
    if keyword == "multipleOf" and (new if narrower else old).step == 1:
        return about(place, "no longer accepts fractions" if narrower else "now accepts fractions")
    had, has = limit(old, keyword), limit(new, keyword)
    if had is None:
        verb = "added"
    elif has is None:
        verb = "removed"
    elif keyword == "pattern":
        verb = "changed"
    else:
        verb = "tightened" if narrower else "loosened"
    return about(place, f"{keyword} {verb}")


def written(term: Term) -> str | None:
    """The schemas as JSON text, with what they refer to, so that any change in them shows."""
    schemas = [schema for schema in term if schema is not OBJECTS]  # we add that to each root
    return display_json(_as_json(_lone(schemas))) if schemas else None


def _as_json(value: Json) -> Json:
    if isinstance(value, Schema):
        return _with_targets(value)
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    return value


def _with_targets(schema: Schema) -> Json:
    if schema.raw is True and schema:  # built by us, so it has no written form
        return not schema.is_false and _as_json(dict(schema))
    if not schema.refers or not isinstance(schema.raw, dict):
        return schema.raw
    targets = dict(_outside(schema))
    return {**schema.raw, "$defs": targets} if targets else schema.raw


def _outside(schema: Schema) -> Iterable[tuple[str, Json]]:
    """The schemas that it refers to and that are written elsewhere, by name."""
    for each in reachable([schema]):
        for _, _, child in each.children():
            if not f"{child.pointer}/".startswith((f"{each.pointer}/", f"{schema.pointer}/")):
                yield child.pointer.rpartition("/")[2], child.raw
