"""The places in a JSON value that differ between samples, and how to mask each."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.instability import InstabilityCause
from drift_bot.render.masking import spans
from drift_bot.render.masking.clock import RenderTime

Rewrite = Callable[[Json], Json]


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
    kinds = {float if type(value) is int else type(value) for value in values}
    if kinds == {dict}:
        yield from _in_objects(values, when, at)
    elif kinds == {list} and len(set(map(len, values))) == 1:
        yield from _in_arrays(values, when, at)
    elif kinds == {str}:
        yield from _in_strings(values, when, at)
    elif kinds == {float}:
        for span in spans.text_mask([str(abs(value)) for value in values], when).spans:
            yield Variation(at, span.cause, values, _for_numbers(span))
    elif len(set(map(compact, values))) > 1:
        yield Variation(at, "unknown", values)


def apply(rewrites: Mapping[str, Sequence[Rewrite]], value: Json, at: str = "") -> Json:
    for rewrite in rewrites.get(at, ()):
        value = rewrite(value)
    if isinstance(value, dict):
        return {key: apply(rewrites, item, at + pointer(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [apply(rewrites, item, at + pointer(index)) for index, item in enumerate(value)]
    return value


def _in_strings(texts: Sequence[str], when: RenderTime, at: str) -> Iterator[Variation]:
    if len(set(texts)) > 1 and (sort := spans.sorter(texts)):
        # Two readings of a clock can be anagrams too.
        timeless = spans.text_mask(texts[:1], when)
        if len(set(map(timeless, texts))) > 1:
            yield Variation(at, "set-order", texts, _for_strings(sort))
            texts = [sort(text) for text in texts]
    if (mask := spans.text_mask(texts, when)).spans:
        yield Variation(at, mask.spans[0].cause, texts, _for_strings(mask))


def _in_arrays(arrays: Sequence[list[Json]], when: RenderTime, at: str) -> Iterator[Variation]:
    if len(arrays) > 1:
        orders = {tuple(map(_orderless, array)) for array in arrays}
        if len(orders) > 1 and len({tuple(sorted(order)) for order in orders}) == 1:
            yield Variation(at, "set-order", arrays, _sorted_items)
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
        objects = [renamed(one) for one in objects] if renamed else objects
    elif len(set(map(tuple, keys))) > 1:
        yield Variation(at, "set-order", keys, _sorted_keys)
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
    if any(span.cause == "unknown" for one in masks for span in one.spans):
        return None

    def rewrite(value: Json) -> Json:
        if not isinstance(value, dict):
            return value
        unused = iter(masks)
        names = [key if key in fixed else next(unused, spans.TextMask(()))(key) for key in value]
        unique = [
            f"{name}{index}" if names.count(name) > 1 else name for index, name in enumerate(names)
        ]
        return dict(zip(unique, value.values(), strict=True))

    return rewrite


def _for_strings(change: Callable[[str], str]) -> Rewrite:
    return lambda value: change(value) if isinstance(value, str) else value


def _for_numbers(span: spans.VaryingSpan) -> Rewrite:
    """A schema needs a number there. A time keeps its magnitude, so that its unit still shows."""

    def rewrite(value: Json) -> Json:
        if type(value) not in (int, float):
            return value
        if span.cause != "timestamp":
            return 0
        is_a_time = re.fullmatch(span.pattern, str(value))
        return 10 ** (len(str(int(value))) - 1) if is_a_time else value

    return rewrite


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
