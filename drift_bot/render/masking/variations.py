"""The places in a JSON value that differ between samples, and how to mask each."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.instability import InstabilityCause
from drift_bot.render.masking import orders, spans
from drift_bot.render.masking.clock import RenderTime

Rewrite = Callable[[Json, RenderTime], Json]
"""Takes a value, and when it was rendered."""
# Earlier than any render, and later than any time that has been masked already.
_EARLIEST_UNIX_TIME = 1_400_000_000


@dataclass(frozen=True)
class Variation:
    pointer: str
    """Into the value as the rewrites of the enclosing values leave it."""
    cause: InstabilityCause
    values: Sequence[Json]
    rewrite: Rewrite | None = None
    """None where nothing can be masked without the risk of hiding a real change."""


def variations(values: Sequence[Json], when: RenderTime, at: str = "") -> Iterator[Variation]:
    """`when` is when the first of `values` was rendered."""
    kinds = {type(value) for value in values}
    if kinds == {dict}:
        yield from _in_objects(values, when, at)
    elif kinds == {list} and len(set(map(len, values))) == 1:
        yield from _in_arrays(values, when, at)
    elif kinds == {str}:
        yield from _in_strings(values, when, at)
    elif kinds <= {int, float}:
        for span in spans.text_mask([str(abs(value)) for value in values], when).spans:
            yield Variation(at, span.cause, values, _for_numbers(span))
    elif len(set(map(compact, values))) > 1:
        yield Variation(at, "unknown", values)


def apply(
    rewrites: Mapping[str, Sequence[Rewrite]], value: Json, when: RenderTime, at: str = ""
) -> Json:
    if not rewrites:
        return value
    for rewrite in rewrites.get(at, ()):
        value = rewrite(value, when)
    if isinstance(value, dict):
        return {key: apply(rewrites, item, when, at + pointer(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [apply(rewrites, item, when, at + pointer(i)) for i, item in enumerate(value)]
    return value


def _in_strings(texts: Sequence[str], when: RenderTime, at: str) -> Iterator[Variation]:
    if len(set(texts)) > 1 and (sort := orders.sorter(texts)):
        # Two readings of a clock can be anagrams too.
        timeless = spans.text_mask(texts[:1], when)
        if len({timeless(text, when) for text in texts}) > 1:
            yield Variation(at, "set-order", texts, _for_strings(lambda text, _: sort(text)))
            texts = [sort(text) for text in texts]
    mask = spans.text_mask(texts, when)
    for index, cause in enumerate(dict.fromkeys(span.cause for span in mask.spans)):
        # The first rewrite masks them all.
        yield Variation(at, cause, texts, None if index else _for_strings(mask))


def _in_arrays(arrays: Sequence[list[Json]], when: RenderTime, at: str) -> Iterator[Variation]:
    if len(arrays) > 1:
        seen = {tuple(map(orderless, array)) for array in arrays}
        if len(seen) > 1 and len({tuple(sorted(order)) for order in seen}) == 1:
            yield Variation(at, "set-order", arrays, lambda value, _: _sorted_items(value))
            arrays = [_sorted_items(array) for array in arrays]
    for index, items in enumerate(zip(*arrays, strict=True)):
        yield from variations(items, when, at + pointer(index))


def _in_objects(
    objects: Sequence[dict[str, Json]], when: RenderTime, at: str
) -> Iterator[Variation]:
    keys = [list(one) for one in objects]
    if len(set(map(frozenset, keys))) > 1:
        renamed = _renamed(keys, when)
        yield Variation(at, "random-id" if renamed else "unknown", keys, renamed)
        if renamed:
            objects = [renamed(one, when) for one in objects]
    elif len(set(map(tuple, keys))) > 1:
        yield Variation(at, "set-order", keys, lambda value, _: _sorted_keys(value))
    for key in objects[0]:
        if all(key in one for one in objects):
            yield from variations([one[key] for one in objects], when, at + pointer(key))


def _renamed(keys: list[list[str]], when: RenderTime) -> Rewrite | None:
    """For keys that hold an id, as the names of generated `$defs` may."""
    if len(set(map(len, keys))) > 1:
        return None
    columns = list(zip(*keys, strict=True))
    fixed = {column[0] for column in columns if len(set(column)) == 1}
    masks = [spans.text_mask(column, when) for column in columns if column[0] not in fixed]
    for mask in masks:
        if any(span.cause == "unknown" for span in mask.spans):
            return None

    def rewrite(value: Json, when: RenderTime) -> Json:
        if not isinstance(value, dict):
            return value
        unused = iter(masks)
        names = list(value)
        for index, key in enumerate(value):
            if key not in fixed and (mask := next(unused, None)):
                names[index] = mask(key, when)
        unique = list(names)
        for index, name in enumerate(names):
            if names.count(name) > 1:
                unique[index] = f"{name}{index}"
        return dict(zip(unique, value.values(), strict=True))

    return rewrite


def _for_strings(change: Callable[[str, RenderTime], str]) -> Rewrite:
    return lambda value, when: change(value, when) if isinstance(value, str) else value


def _for_numbers(span: spans.VaryingSpan) -> Rewrite:
    """A schema needs a number there. A time keeps its unit and its distance from now."""

    def rewrite(value: Json, when: RenderTime) -> Json:
        if type(value) not in (int, float):
            return value
        if span.cause != "timestamp":
            return 0
        text = str(value)
        if not re.fullmatch(span.pattern, text) or int(text[:10]) < _EARLIEST_UNIX_TIME:
            return value
        shift = span.shift(text, when)
        if shift and not when.shows_clock:
            return value
        per_second = 10 ** (len(str(int(value))) - 10)
        return (10**9 + shift) * per_second

    return rewrite


def _sorted_items(value: Json) -> Json:
    return sorted(value, key=orderless) if isinstance(value, list) else value


def _sorted_keys(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    return {key: value[key] for key in sorted(value)}


def orderless(value: Json) -> bytes:
    if isinstance(value, dict):
        return b"{%s}" % b",".join(sorted(compact(k) + orderless(v) for k, v in value.items()))
    if isinstance(value, list):
        return b"[%s]" % b",".join(sorted(map(orderless, value)))
    return compact(value)
