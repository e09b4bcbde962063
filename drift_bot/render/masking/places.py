"""The places in a JSON value that differ between samples, each with the rule that evens it out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.instability import Cause
from drift_bot.render.masking import stretches
from drift_bot.render.masking.clock import Window

Rule = Callable[[Json], Json]


@dataclass(frozen=True)
class Place:
    pointer: str
    """Into the value as the rules of the enclosing places leave it."""
    cause: Cause
    values: Sequence[Json]
    rule: Rule | None = None
    """None where nothing can be masked without the risk of hiding a real change."""


def places(values: Sequence[Json], window: Window, at: str = "") -> Iterator[Place]:
    """`window` is when the first of `values` was rendered."""
    kinds = {float if type(value) is int else type(value) for value in values}
    if kinds == {dict}:
        yield from _in_objects(values, window, at)
    elif kinds == {list} and len(set(map(len, values))) == 1:
        yield from _in_arrays(values, window, at)
    elif kinds == {str}:
        yield from _in_strings(values, window, at)
    elif kinds == {float}:
        for stretch in stretches.template([str(abs(value)) for value in values], window).stretches:
            yield Place(at, stretch.cause, values, _for_numbers(stretch))
    elif len(set(map(compact, values))) > 1:
        yield Place(at, "unknown", values)


def apply(rules: Mapping[str, Sequence[Rule]], value: Json, at: str = "") -> Json:
    for rule in rules.get(at, ()):
        value = rule(value)
    if isinstance(value, dict):
        return {key: apply(rules, item, at + pointer(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [apply(rules, item, at + pointer(index)) for index, item in enumerate(value)]
    return value


def _in_strings(texts: Sequence[str], window: Window, at: str) -> Iterator[Place]:
    if len(set(texts)) > 1 and (sort := stretches.sorter(texts)):
        # Two readings of a clock can be anagrams too.
        timeless = stretches.template(texts[:1], window)
        if len(set(map(timeless, texts))) > 1:
            yield Place(at, "set-order", texts, _for_strings(sort))
            texts = [sort(text) for text in texts]
    if (template := stretches.template(texts, window)).stretches:
        yield Place(at, template.stretches[0].cause, texts, _for_strings(template))


def _in_arrays(arrays: Sequence[list[Json]], window: Window, at: str) -> Iterator[Place]:
    if len(arrays) > 1:
        orders = {tuple(map(_orderless, array)) for array in arrays}
        if len(orders) > 1 and len({tuple(sorted(order)) for order in orders}) == 1:
            yield Place(at, "set-order", arrays, _sorted_items)
            arrays = [_sorted_items(array) for array in arrays]
    for index, items in enumerate(zip(*arrays, strict=True)):
        yield from places(items, window, at + pointer(index))


def _in_objects(objects: Sequence[dict[str, Json]], window: Window, at: str) -> Iterator[Place]:
    keys = [list(one) for one in objects]
    if len(set(map(frozenset, keys))) > 1:
        renamed = _renamed(keys, window)
        yield Place(at, "random-id" if renamed else "unknown", keys, renamed)
        objects = [renamed(one) for one in objects] if renamed else objects
    elif len(set(map(tuple, keys))) > 1:
        yield Place(at, "set-order", keys, _sorted_keys)
    for key in objects[0]:
        if all(key in one for one in objects):
            yield from places([one[key] for one in objects], window, at + pointer(key))


def _renamed(keys: list[list[str]], window: Window) -> Rule | None:
    """For keys that hold an id, as the names of generated `$defs` may."""
    if len(set(map(len, keys))) > 1:
        return None
    columns = list(zip(*keys, strict=True))
    fixed = {column[0] for column in columns if len(set(column)) == 1}
    templates = [stretches.template(column, window) for column in columns if column[0] not in fixed]
    if any(stretch.cause == "unknown" for one in templates for stretch in one.stretches):
        return None

    def rule(value: Json) -> Json:
        if not isinstance(value, dict):
            return value
        unused = iter(templates)
        names = [
            key if key in fixed else next(unused, stretches.Template(()))(key) for key in value
        ]
        unique = [
            f"{name}{index}" if names.count(name) > 1 else name for index, name in enumerate(names)
        ]
        return dict(zip(unique, value.values(), strict=True))

    return rule


def _for_strings(change: Callable[[str], str]) -> Rule:
    return lambda value: change(value) if isinstance(value, str) else value


def _for_numbers(stretch: stretches.VaryingSpan) -> Rule:
    """A schema needs a number there. A time keeps its magnitude, so that its unit still shows."""

    def rule(value: Json) -> Json:
        if type(value) not in (int, float):
            return value
        if stretch.cause != "timestamp":
            return 0
        is_a_time = re.fullmatch(stretch.pattern, str(value))
        return 10 ** (len(str(int(value))) - 1) if is_a_time else value

    return rule


def _sorted_items(value: Json) -> Json:
    return sorted(value, key=_orderless) if isinstance(value, list) else value


def _sorted_keys(value: Json) -> Json:
    return {key: value[key] for key in sorted(value)} if isinstance(value, dict) else value


def _orderless(value: Json) -> bytes:
    if isinstance(value, dict):
        return b"{%s}" % b",".join(sorted(compact(k) + _orderless(v) for k, v in value.items()))
    if isinstance(value, list):
        return b"[%s]" % b",".join(sorted(map(_orderless, value)))
    return compact(value)
