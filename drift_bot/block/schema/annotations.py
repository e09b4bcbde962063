"""Changes that reject no call: wording, defaults, formats, and how a schema is spelled."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

from drift_bot.block import ABSENT, Finding, Json, Wording, change_verb, children, compact, pointer
from drift_bot.block.schema import keywords
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.keywords import COMBINATORS
from drift_bot.block.schema.place import Place
from drift_bot.block.schema.shape import Case, Shape, Term
from drift_bot.block.schema.values import identity

_FLAGS = ("deprecated", "readOnly", "writeOnly")
BEHAVIOUR = {
    "default": "default-changed",
    **dict.fromkeys(("format", "contentEncoding", "contentMediaType"), "format-changed"),
    **dict.fromkeys(_FLAGS, "flag-changed"),
}
"""The annotations that change what a model or a handler does, with the rule for each."""

_EXAMPLES = {"examples", "example", "$comment", "markdownDescription", "errorMessage"}
_LAYOUT = {"$schema", "$id", "$anchor", "$dynamicAnchor", "discriminator", "propertyOrdering"}
_PRESENTATION = _EXAMPLES | _LAYOUT | {"title", "description"}
_MAPS = keywords.SCHEMA_MAP | keywords.DEFINITIONS
_NESTING = keywords.SUBSCHEMA_KEYWORDS | keywords.DEFINITIONS | {"additionalItems"}
_NAMED_KEYWORDS = 4


def in_place(term: Term) -> list[Schema]:
    """List the schemas with the branches of their unions, which all speak of the same value."""
    return reachable(term, COMBINATORS)


def annotation_changes(place: Place, wording: Wording) -> Iterator[Finding]:
    """Report each annotation at one place whose values differ between the sides."""
    old, new = map(_notes, (place.old, place.new), place.is_optional)
    for keyword in new | old:
        had, has = old.get(keyword, {}), new.get(keyword, {})
        if had.keys() == has.keys() or keyword in _LAYOUT:
            continue
        removed = [schema.notes[keyword] for key, schema in had.items() if key not in has]
        added = [schema.notes[keyword] for key, schema in has.items() if key not in had]
        changed = had.keys() ^ has.keys()
        holder = next(schema for key, schema in (has | had).items() if key in changed)
        where = holder.pointer + pointer(keyword)
        verb = change_verb(bool(removed), bool(added))
        sides = _shown(removed), _shown(added)
        if keyword == "description":
            yield wording.change("\n".join(map(str, removed)), "\n".join(map(str, added)), where)
        elif keyword == "title":
            yield Finding.of("title", f"titles {verb}", *sides, pointer=where)
        elif keyword in _EXAMPLES:
            yield Finding.of("examples", f"{keyword} {verb}", *sides, pointer=where)
        else:  # Nobody knows what an unknown keyword does, so a change in one is undecided.
            rule = BEHAVIOUR.get(keyword, "undecided")
            yield place.finding(rule, f"{keyword} {verb}", sides, where)


def _notes(term: Term, is_optional: bool) -> dict[str, dict[Hashable, Schema]]:
    """Find the distinct values of each annotation, and the first schema that has each."""
    notes: dict[str, dict[Hashable, Schema]] = {}
    for schema in in_place(term):
        for keyword, value in schema.notes.items():
            if not (keyword in _FLAGS and value is False):
                notes.setdefault(keyword, {}).setdefault(identity(value), schema)
    if len(defaults := notes.get("default", {})) > 1:
        first, holder = next(iter(defaults.items()))
        if holder in reachable(term, ("allOf",)):  # The outermost wins, unless it is in a branch.
            defaults = notes["default"] = {first: holder}
    if is_optional:
        defaults.pop(None, None)  # It says no more than that the parameter may be left out.
    return notes


def _shown(values: list[Json]) -> Json:
    if len(values) > 1:
        return sorted(values, key=compact)
    return values[0] if values else ABSENT


def moved_between(pairs: Sequence[tuple[Case, Case]], old: Shape, new: Shape) -> list[str]:
    """Name the annotations that went from one branch to another, so the place still has them."""
    lost, gained = set(), set()
    for before, after in pairs:
        had, has = _defaults_and_flags(before), _defaults_and_flags(after)
        lost |= had - has
        gained |= has - had
    moved = sorted({keyword for keyword, _ in lost & gained})
    # A format means nothing on a branch that is no string, so it is judged by strings alone.
    formats_differ = any(a.kind == "string" and a.formats != b.formats for a, b in pairs)
    if formats_differ and _formats(old) == _formats(new):
        moved.append("format")
    return moved


def _formats(shape: Shape) -> set[str]:
    return set().union(*(case.formats for case in shape.cases))


def _defaults_and_flags(case: Case) -> set[tuple[str, Hashable]]:
    notes = set()
    for part in case.parts:
        for keyword, value in part.notes.items():
            unset = False if keyword in _FLAGS else None
            if keyword in BEHAVIOUR and keyword != "format" and value is not unset:
                notes.add((keyword, identity(value)))
    return notes


def behaviour_differs(place: Place) -> bool:
    """Compare every default, format and flag at any depth, where members cannot be lined up."""
    return _behaviour_below(place.old) != _behaviour_below(place.new)


def _behaviour_below(term: Term) -> set[Hashable]:
    behaviour: set[Hashable] = set()
    for schema in reachable(term):
        # A property's name is kept too, so that a default which moves to another one shows.
        for name, member in [(None, schema), *schema.get("properties", {}).items()]:
            for branch in in_place((member,)):
                for keyword, value in branch.notes.items():
                    if keyword not in _PRESENTATION and (keyword, value) != ("default", None):
                        behaviour.add((name, keyword, identity(value)))
    return behaviour


def respelling(place: Place, *, same_members: bool) -> Iterator[Finding]:
    """Report the outermost difference at a place whose own limits are the same on both sides."""
    for old, new in zip_longest(in_place(place.old), in_place(place.new), fillvalue=Schema()):
        had, has = _spelling(old, same_members), _spelling(new, same_members)
        if compact(had, sort_keys=True) == compact(has, sort_keys=True):
            continue
        for keyword in had.keys() & has.keys():
            if repr(had[keyword]) == repr(has[keyword]):  # `==` would hold 1 equal to true.
                del had[keyword], has[keyword]
        named = ", ".join(sorted(had | has)[:_NAMED_KEYWORDS])
        message = f"same meaning, other spelling ({named})"
        yield Finding.of("respelled", message, had, has, pointer=new.pointer or place.pointer)
        return


def _spelling(schema: Schema, with_members: bool) -> dict[str, Json]:
    """Outline a schema as written. Its subschemas and annotations get their own findings."""
    spelling = {}
    for keyword, value in sorted(children(schema.raw)):
        is_annotation = keyword in schema.notes and keyword not in _LAYOUT
        if is_annotation and (keyword, value) != ("default", None):
            continue
        if keyword in _MAPS and isinstance(value, dict):
            value = dict.fromkeys(sorted(value), "…")
        elif keyword in keywords.SCHEMA_LIST and isinstance(value, list):
            value = ["…"] * len(value)
        elif keyword in keywords.ONE_SCHEMA and value and value is not True:
            value = "…"
        if with_members or keyword not in _NESTING:
            spelling[keyword] = value
    return spelling


def key_order(old: Json, new: Json, where: str = "") -> Iterator[tuple[str, list[str], list[str]]]:
    """Find each object whose surviving keys stand in another order, with both orders."""
    before, after = dict(children(old)), dict(children(new))
    had = [key for key in before if key in after]
    has = [key for key in after if key in before]
    if had != has:
        yield where, had, has
    for key in has:
        if isinstance(after[key], dict | list):
            yield from key_order(before[key], after[key], where + pointer(key))
