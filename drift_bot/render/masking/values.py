"""The places in a JSON value that differ between samples, and how to mask each."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from drift_bot.block import InstabilityCause, Json, compact, pointer
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.masking.text import VaryingSpan, blank, list_sorter, varying_spans

Rewrite = Callable[[Json, RenderTime], Json]
"""Takes a value, and when it was rendered."""
# Earlier than any render, and later than any time that has been masked already.
_EARLIEST_UNIX_TIME = 1_400_000_000


class Variation(NamedTuple):
    """One place that differs between samples, with the value that each sample has there."""

    pointer: str
    """Into the value as the rewrites of the enclosing values leave it."""
    cause: InstabilityCause
    values: Sequence[Json]
    rewrite: Rewrite | None = None
    """None where nothing can be masked without the risk of hiding a real change."""
    types: tuple[type, ...] = ()
    """The types that `rewrite` takes. A value of any other type is left as it is."""


ByPointer = dict[str, list[Variation]]


def variations(values: Sequence[Json], when: RenderTime, at: str = "") -> Iterator[Variation]:
    """Finds where samples of a value differ. `when` is when the first of them was rendered."""
    kinds = {type(value) for value in values}
    if kinds == {dict}:
        yield from _in_objects(values, when, at)
    elif kinds == {list} and len(set(map(len, values))) == 1:
        if len(values) > 1 and _are_shuffled(values):
            sort = partial(sorted, key=orderless)
            yield Variation(at, "set-order", values, lambda array, _: sort(array), (list,))
            values = [sort(array) for array in values]
        for index, items in enumerate(zip(*values, strict=True)):
            yield from variations(items, when, at + pointer(index))
    elif kinds == {str}:
        yield from _in_strings(values, when, at)
    elif kinds <= {int, float}:
        for span in varying_spans([str(abs(value)) for value in values], when):
            yield Variation(at, span.cause, values, partial(_blank_number, span), (int, float))
    elif len(set(map(compact, values))) > 1:
        yield Variation(at, "unknown", values)


def masked(found: ByPointer, value: Json, when: RenderTime, at: str = "") -> Json:
    """Gives `value` with the rewrite of each variation applied at its pointer."""
    if not found:
        return value
    for variation in found.get(at, ()):
        if variation.rewrite and type(value) in variation.types:
            value = variation.rewrite(value, when)
    if isinstance(value, dict):
        return {key: masked(found, item, when, at + pointer(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(found, item, when, at + pointer(i)) for i, item in enumerate(value)]
    return value


def orderless(value: Json) -> bytes:
    """Gives bytes that are equal for values that differ only in the order of keys and items."""
    if isinstance(value, dict):
        return b"{%s}" % b",".join(sorted(compact(k) + orderless(v) for k, v in value.items()))
    if isinstance(value, list):
        return b"[%s]" % b",".join(sorted(map(orderless, value)))
    return compact(value)


def _are_shuffled(arrays: Sequence[list[Json]]) -> bool:
    orders = {tuple(map(orderless, array)) for array in arrays}
    return len(orders) > 1 and len(set(map(orderless, arrays))) == 1


def _in_strings(texts: Sequence[str], when: RenderTime, at: str) -> Iterator[Variation]:
    if len(set(texts)) > 1 and (sort := list_sorter(texts)):
        # Two readings of a clock can be anagrams too.
        times = varying_spans(texts[:1], when)
        if len({blank(times, text, when) for text in texts}) > 1:
            yield Variation(at, "set-order", texts, lambda text, _: sort(text), (str,))
            texts = [sort(text) for text in texts]
    spans = varying_spans(texts, when)
    for index, cause in enumerate(dict.fromkeys(span.cause for span in spans)):
        # The first rewrite masks them all.
        yield Variation(at, cause, texts, None if index else partial(blank, spans), (str,))


def _in_objects(objects: Sequence[Json], when: RenderTime, at: str) -> Iterator[Variation]:
    keys = [list(sample) for sample in objects]
    if len(set(map(frozenset, keys))) > 1:
        rename = _key_renamer(keys, when)
        yield Variation(at, "random-id" if rename else "unknown", keys, rename, (dict,))
        if rename:
            objects = [rename(sample, when) for sample in objects]
    elif len(set(map(tuple, keys))) > 1:
        yield Variation(at, "set-order", keys, lambda new, _: dict(sorted(new.items())), (dict,))
    for key in objects[0]:
        if all(key in sample for sample in objects):
            yield from variations([sample[key] for sample in objects], when, at + pointer(key))


def _key_renamer(keys: list[list[str]], when: RenderTime) -> Rewrite | None:
    """Gives a rewrite for keys that hold an id, as the names of generated `$defs` may."""
    if len(set(map(len, keys))) > 1:
        return None
    columns = list(zip(*keys, strict=True))
    fixed = {column[0] for column in columns if len(set(column)) == 1}
    masks = [varying_spans(column, when) for column in columns if column[0] not in fixed]
    if any(span.cause == "unknown" for span in itertools.chain(*masks)):
        return None

    def rename(value: Json, when: RenderTime) -> Json:
        unused = iter(masks)
        names = []
        for key in value:
            names.append(key if key in fixed else blank(next(unused, []), key, when))
        renamed = {}
        for index, (name, item) in enumerate(zip(names, value.values(), strict=True)):
            renamed[f"{name}{index}" if names.count(name) > 1 else name] = item
        return renamed

    return rename


def _blank_number(span: VaryingSpan, value: float, when: RenderTime) -> float:
    """Masks a number with a number, which a schema needs. A time keeps its unit and distance."""
    if span.cause != "timestamp":
        return 0
    text = str(value)
    if not re.fullmatch(span.pattern, text) or int(text[:10]) < _EARLIEST_UNIX_TIME:
        return value
    shift = span.shift(text, when)
    if shift and not when.shows_clock:
        return value
    per_second: int = 10 ** (len(str(int(value))) - 10)
    return (10**9 + shift) * per_second
