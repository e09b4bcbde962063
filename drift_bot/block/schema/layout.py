"""Telling that schemas are the same from their arrangement, without knowing what they mean."""

from collections.abc import Hashable, Sequence

from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.keywords import SCHEMA_LIST, SCHEMA_MAP, SUBSCHEMA_KEYWORDS
from drift_bot.block.schema.values import Budget, identity


class Layouts:
    """Remembers what it has compared, so that asking again of a subschema costs nothing."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._known: dict[tuple[Schema, Schema], bool] = {}

    def same(self, old: Sequence[Schema], new: Sequence[Schema]) -> bool:
        """Whether they have the same assertions in the same arrangement."""
        return len(old) == len(new) and all(map(self._same, old, new))

    def untouched(self, old: Sequence[Schema], new: Sequence[Schema]) -> bool:
        """Whether they are written the same, and so is all that they refer to."""
        if len(old) != len(new):
            return False
        pairs = list(zip(old, new, strict=True))
        seen = set(pairs)
        for a, b in pairs:
            self._budget.spend()
            if a.raw != b.raw or repr(a.raw) != repr(b.raw):  # `==` alone holds 1 equal to true
                return False
            if a.refers or a.raw is True:
                if (children := _children(a, b)) is None:
                    return False
                pairs += [pair for pair in children if pair not in seen]
                seen.update(children)
        return True

    def _same(self, old: Schema, new: Schema) -> bool:
        if (old, new) in self._known:
            return self._known[old, new]
        pairs = [(old, new)]
        parents: dict[tuple[Schema, Schema], tuple[Schema, Schema] | None] = {(old, new): None}
        for pair in pairs:
            self._budget.spend()
            children = None if self._known.get(pair) is False else _children(*pair)
            if children is None:  # they differ, and so do all the pairs that led here
                failed: tuple[Schema, Schema] | None = pair
                while failed:
                    self._known[failed] = False
                    failed = parents[failed]
                return False
            for child in children:
                if child not in parents and not self._known.get(child):
                    parents[child] = pair
                    pairs.append(child)
        self._known.update(dict.fromkeys(pairs, True))
        return True


def _children(old: Schema, new: Schema) -> list[tuple[Schema, Schema]] | None:
    """Their subschemas side by side; None when their own assertions differ."""
    if old.keys() != new.keys() or old.get(UNRESOLVED, "") is None:
        return None
    pairs: list[tuple[Schema, Schema]] = []
    for keyword, had in old.items():
        has = new[keyword]
        if keyword not in SUBSCHEMA_KEYWORDS:
            if repr(had) != repr(has) and _value(keyword, had) != _value(keyword, has):
                return None
        elif keyword in SCHEMA_MAP:
            if had.keys() != has.keys():
                return None
            pairs += [(child, has[name]) for name, child in had.items()]
        elif keyword not in SCHEMA_LIST:
            pairs.append((had, has))
        elif len(had) == len(has):
            pairs += zip(had, has, strict=True)
        else:
            return None
    return pairs


def _value(keyword: str, value: list[object]) -> Hashable:
    is_set = keyword in ("required", "enum", "type")
    return frozenset(map(identity, value)) if is_set else identity(value)
