"""Differences in how something is written, where what it means is the same."""

from collections.abc import Iterator
from itertools import zip_longest

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.schema.annotations import LAYOUT, in_place
from drift_bot.block.schema.document import Schema
from drift_bot.block.schema.keywords import (
    DEFINITIONS,
    ONE_SCHEMA,
    SCHEMA_LIST,
    SCHEMA_MAP,
    SUBSCHEMA_KEYWORDS,
)
from drift_bot.block.schema.witness import Place

_NESTING_KEYWORDS = SUBSCHEMA_KEYWORDS | {*DEFINITIONS, "additionalItems"}
_NAMED_KEYWORDS = 4


def key_order(old: Json, new: Json, where: str = "") -> Iterator[tuple[str, list[str], list[str]]]:
    """Each object whose surviving keys stand in another order, with both orders."""
    if isinstance(old, dict) and isinstance(new, dict):
        had, has = [key for key in old if key in new], [key for key in new if key in old]
        if had != has:
            yield where, had, has
        for key in has:
            if isinstance(new[key], dict | list):
                yield from key_order(old[key], new[key], where + pointer(key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from key_order(*pair, f"{where}/{index}")


def respelling(place: Place, *, same_members: bool) -> Iterator[Finding]:
    """The outermost difference at a place whose own limits are the same on both sides."""
    for old, new in zip_longest(in_place(place.old), in_place(place.new), fillvalue=Schema()):
        if old is new:
            continue
        had, has = _own(old), _own(new)
        if repr(had) == repr(has):  # `==` would hold 1 equal to 1.0 and to true
            continue
        differing = sorted(k for k in had | has if repr(had.get(k, ...)) != repr(has.get(k, ...)))
        if not same_members:
            differing = [keyword for keyword in differing if keyword not in _NESTING_KEYWORDS]
        if differing:
            before = {keyword: had[keyword] for keyword in differing if keyword in had}
            after = {keyword: has[keyword] for keyword in differing if keyword in has}
            named = ", ".join(differing[:_NAMED_KEYWORDS])
            if compact(before, sort_keys=True) != compact(after, sort_keys=True):
                yield Finding(
                    rule="respelled",
                    verdict="cosmetic",
                    message=f"same meaning, other spelling ({named})",
                    pointer=new.pointer or place.pointer,
                    old=display_json(before),
                    new=display_json(after),
                )
                return


def _own(schema: Schema) -> dict[str, Json]:
    """A schema as written, less its subschemas and annotations, which get their own findings."""
    own: dict[str, Json] = {}
    for keyword, value in schema.raw.items() if isinstance(schema.raw, dict) else ():
        if keyword in schema.notes and keyword not in LAYOUT:
            if keyword == "default" and value is None:
                own[keyword] = value
        elif (keyword in SCHEMA_MAP or keyword in DEFINITIONS) and isinstance(value, dict):
            own[keyword] = dict.fromkeys(sorted(value), "…")
        elif keyword in SCHEMA_LIST and isinstance(value, list):
            own[keyword] = ["…"] * len(value)
        elif keyword in ONE_SCHEMA and value and value is not True:
            own[keyword] = "…"
        else:
            own[keyword] = value
    return own
