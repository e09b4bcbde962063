"""Changes to the keywords that reject nothing: wording, defaults, formats and the like."""

from collections.abc import Hashable, Iterator, Sequence

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.finding import Finding, change_verb, display_json
from drift_bot.block.schema.describe import about
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.shape import Case, Term
from drift_bot.block.schema.values import identity
from drift_bot.block.schema.witness import Place
from drift_bot.block.wording import Wording

TITLES = frozenset({"title"})
_EXAMPLES = frozenset({"examples", "example", "$comment", "markdownDescription", "errorMessage"})
LAYOUT = frozenset(
    {"$schema", "$id", "$anchor", "$dynamicAnchor", "discriminator", "propertyOrdering"}
)
_PRESENTATION = TITLES | _EXAMPLES | LAYOUT | {"description"}
_FLAGS = ("deprecated", "readOnly", "writeOnly")
_RULES = {
    "default": "default-changed",
    **dict.fromkeys(("format", "contentEncoding", "contentMediaType"), "format-changed"),
    **dict.fromkeys(_FLAGS, "flag-changed"),
}
BEHAVIOUR = frozenset(_RULES)
_IN_PLACE = frozenset({"allOf", "anyOf", "oneOf"})


def in_place(term: Term) -> Sequence[Schema]:
    """The schemas, with the branches of their unions: all that speak of the same value."""
    return term if all(map(_IN_PLACE.isdisjoint, term)) else reachable(term, _IN_PLACE)


def annotation_changes(place: Place, wording: Wording) -> Iterator[Finding]:
    old, new = _notes(place, 0), _notes(place, 1)
    for keyword in new | old:
        had, has = old.get(keyword, {}), new.get(keyword, {})
        if had.keys() == has.keys() or keyword in LAYOUT:
            continue
        removed = [value for key, (value, _) in had.items() if key not in has]
        added = [value for key, (value, _) in has.items() if key not in had]
        holder = next(s for key, (_, s) in (has | had).items() if (key in had) != (key in has))
        where = holder.pointer + pointer(keyword)
        if keyword == "description":
            before, after = ("\n".join(map(str, side)) for side in (removed, added))
            yield wording.change(before, after, where)
        else:
            yield _change(keyword, removed, added, where, place)


def moved_between(pairs: Sequence[tuple[Case, Case]]) -> dict[str, str]:
    """The rule for each default or flag that one branch lost and another gained."""
    lost: set[tuple[str, Hashable]] = set()
    gained: set[tuple[str, Hashable]] = set()
    for old, new in pairs:
        had, has = _defaults_and_flags(old), _defaults_and_flags(new)
        lost |= had - has
        gained |= has - had
    moved = sorted(keyword for keyword, _ in lost & gained)
    return {keyword: _RULES[keyword] for keyword in moved}


def _defaults_and_flags(case: Case) -> set[tuple[str, Hashable]]:
    found = set()
    for part in case.parts:
        for keyword, value in part.notes.items():
            unset = False if keyword in _FLAGS else None
            # The walk checks a format itself, since it means nothing on a branch that is no string.
            if keyword in _RULES and keyword != "format" and value is not unset:
                found.add((keyword, identity(value)))
    return found


def behaviour_differs(place: Place) -> bool:
    """Compares every default, format and flag below, for where members cannot be lined up."""
    return _behaviour(place.old) != _behaviour(place.new)


def _behaviour(schemas: Term) -> set[Hashable]:
    found: set[Hashable] = set()
    for schema in reachable(schemas):
        for keyword, name, child in [("", None, schema), *schema.children()]:
            for each in in_place((child,)):
                notes = ((k, identity(v)) for k, v in each.notes.items() if k not in _PRESENTATION)
                owner = name if keyword == "properties" else None
                found.update((owner, note) for note in notes if note != ("default", None))
    return found


def _notes(place: Place, side: int) -> dict[str, dict[Hashable, tuple[Json, Schema]]]:
    """On one side (0 is old): each annotation's distinct values, with the schema that has each."""
    notes: dict[str, dict[Hashable, tuple[Json, Schema]]] = {}
    term = (place.old, place.new)[side]
    for schema in in_place(term):
        for keyword, value in schema.notes.items():
            if not (keyword in _FLAGS and value is False):
                notes.setdefault(keyword, {}).setdefault(identity(value), (value, schema))
    if len(defaults := notes.get("default", {})) > 1:  # the outermost wins, unless in a branch
        first = next(iter(defaults))
        if defaults[first][1] in reachable(term, ("allOf",)):
            defaults = notes["default"] = {first: defaults[first]}
    if place.parent_cases and place.key not in place.parent_cases[side].required:
        defaults.pop(None, None)  # says no more than that the parameter may be left out
    return notes


def _displayed(values: list[Json]) -> str | None:
    if len(values) > 1:
        return display_json(sorted(values, key=compact))
    return display_json(values[0]) if values else None


def _change(
    keyword: str, removed: list[Json], added: list[Json], where: str, place: Place
) -> Finding:
    old, new = _displayed(removed), _displayed(added)
    verb = change_verb(bool(removed), bool(added))
    if keyword in _PRESENTATION:
        rule = "title" if keyword in TITLES else "examples"
        message = f"{'titles' if keyword in TITLES else keyword} {verb}"
        return Finding(
            rule=rule, verdict="cosmetic", message=message, pointer=where, old=old, new=new
        )
    statement = about(place, f"{keyword} {verb}")
    return Finding(
        rule=_RULES.get(keyword, "undecided"),
        verdict="interface",
        message=statement.message,
        parameter=statement.parameter,
        pointer=where,
        old=old,
        new=new,
        undecided=keyword not in _RULES,
    )
