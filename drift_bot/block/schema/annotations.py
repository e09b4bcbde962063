"""Changes that reject no call: wording, defaults, formats, and how a schema is spelled."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

from drift_bot.block import Finding, Json, Wording, change_verb, compact, display_json, pointer
from drift_bot.block.schema import keywords
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.keywords import COMBINATORS
from drift_bot.block.schema.place import Place, Sides
from drift_bot.block.schema.shape import Case, Term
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


def in_place(term: Term) -> Sequence[Schema]:
    """The schemas, with the branches of their unions: all that speak of the same value."""
    return term if all(map(COMBINATORS.isdisjoint, term)) else reachable(term, COMBINATORS)


def annotation_changes(place: Place, wording: Wording) -> Iterator[Finding]:
    """Report each annotation at one place whose values differ between the sides."""
    is_optional = [False, False]
    if place.parent_cases:
        is_optional = [place.key not in case.required for case in place.parent_cases]
    old, new = map(_notes, (place.old, place.new), is_optional)
    for keyword in new | old:
        had, has = old.get(keyword, {}), new.get(keyword, {})
        if had.keys() == has.keys() or keyword in _LAYOUT:
            continue
        removed = [holder.notes[keyword] for key, holder in had.items() if key not in has]
        added = [holder.notes[keyword] for key, holder in has.items() if key not in had]
        changed = had.keys() ^ has.keys()
        holder = next(schema for key, schema in (has | had).items() if key in changed)
        where = holder.pointer + pointer(keyword)
        verb = change_verb(bool(removed), bool(added))
        sides = _displayed(removed), _displayed(added)
        if keyword == "description":
            yield wording.change("\n".join(map(str, removed)), "\n".join(map(str, added)), where)
        elif keyword == "title":
            yield _cosmetic("title", f"titles {verb}", sides, where)
        elif keyword in _EXAMPLES:
            yield _cosmetic("examples", f"{keyword} {verb}", sides, where)
        else:
            rule = BEHAVIOUR.get(keyword, "undecided")
            yield place.finding(rule, f"{keyword} {verb}", sides, where)


def _notes(term: Term, is_optional: bool) -> dict[str, dict[Hashable, Schema]]:
    """For each annotation, the first schema that has each of its values."""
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


def _displayed(values: list[Json]) -> str | None:
    if len(values) > 1:
        return display_json(sorted(values, key=compact))
    return display_json(values[0]) if values else None


def _cosmetic(rule: str, message: str, sides: Sides, where: str) -> Finding:
    old, new = sides
    return Finding(rule=rule, verdict="cosmetic", message=message, pointer=where, old=old, new=new)


def moved_between(pairs: Sequence[tuple[Case, Case]]) -> list[str]:
    """The defaults and flags that one branch lost and another gained."""
    lost, gained = set(), set()
    for old, new in pairs:
        had, has = _defaults_and_flags(old), _defaults_and_flags(new)
        lost |= had - has
        gained |= has - had
    return sorted({keyword for keyword, _ in lost & gained})


def _defaults_and_flags(case: Case) -> set[tuple[str, Hashable]]:
    notes = set()
    for part in case.parts:
        # The walk checks a format itself, since it means nothing on a branch that is no string.
        for keyword in part.notes.keys() & BEHAVIOUR.keys() - {"format"}:
            if part.notes[keyword] is not (False if keyword in _FLAGS else None):
                notes.add((keyword, identity(part.notes[keyword])))
    return notes


def behaviour_below(term: Term) -> set[Hashable]:
    """Every default, format and flag at any depth, for where members cannot be lined up."""
    behaviour: set[Hashable] = set()
    for schema in reachable(term):
        for keyword, name, child in [("", None, schema), *schema.children()]:
            for branch in in_place((child,)):
                owner = name if keyword == "properties" else None
                for note, value in branch.notes.items():
                    if note not in _PRESENTATION and (note, value) != ("default", None):
                        behaviour.add((owner, note, identity(value)))
    return behaviour


def respelling(place: Place, *, same_members: bool) -> Iterator[Finding]:
    """The outermost difference at a place whose own limits are the same on both sides."""
    for old, new in zip_longest(in_place(place.old), in_place(place.new), fillvalue=Schema()):
        had, has = _spelling(old), _spelling(new)
        if repr(had) == repr(has):  # `==` would hold 1 equal to 1.0 and to true.
            continue
        differing = []
        for keyword in sorted(had | has):
            is_same = repr(had.get(keyword, ...)) == repr(has.get(keyword, ...))
            if not is_same and (same_members or keyword not in _NESTING):
                differing.append(keyword)
        before = {keyword: had[keyword] for keyword in differing if keyword in had}
        after = {keyword: has[keyword] for keyword in differing if keyword in has}
        if differing and compact(before, sort_keys=True) != compact(after, sort_keys=True):
            message = f"same meaning, other spelling ({', '.join(differing[:_NAMED_KEYWORDS])})"
            sides = display_json(before), display_json(after)
            yield _cosmetic("respelled", message, sides, new.pointer or place.pointer)
            return


def _spelling(schema: Schema) -> dict[str, Json]:
    """A schema as written, less its subschemas and annotations, which get their own findings."""
    if not isinstance(schema.raw, dict):
        return {}
    spelling: dict[str, Json] = {}
    for keyword, value in schema.raw.items():
        if keyword in schema.notes and keyword not in _LAYOUT:
            if keyword == "default" and value is None:
                spelling[keyword] = value
        elif keyword in _MAPS and isinstance(value, dict):
            spelling[keyword] = dict.fromkeys(sorted(value), "…")
        elif keyword in keywords.SCHEMA_LIST and isinstance(value, list):
            spelling[keyword] = ["…"] * len(value)
        elif keyword in keywords.ONE_SCHEMA and value and value is not True:
            spelling[keyword] = "…"
        else:
            spelling[keyword] = value
    return spelling


def key_order(old: Json, new: Json, where: str = "") -> Iterator[tuple[str, list[str], list[str]]]:
    """Each object whose surviving keys stand in another order, with both orders."""
    if isinstance(old, dict) and isinstance(new, dict):
        had = [key for key in old if key in new]
        has = [key for key in new if key in old]
        if had != has:
            yield where, had, has
        for key in has:
            if isinstance(new[key], dict | list):
                yield from key_order(old[key], new[key], where + pointer(key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from key_order(*pair, f"{where}/{index}")
