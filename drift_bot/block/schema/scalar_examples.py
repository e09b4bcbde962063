"""Numbers and strings to try for a case, the plausible ones first. Not all of them fit it."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice

from drift_bot.block.schema import scalars, syntax
from drift_bot.block.schema.shape import Case
from drift_bot.block.schema.values import Exact, exact, plain

_LONGEST_STRING = 131_073
_TRIES = 600
_UUID = "123e4567-e89b-42d3-a456-426614174000"
# After a typical value come those that a pattern generated for the format tends to refuse.
_FORMATTED = {
    "date": ["2025-01-15", "2024-02-29"],
    "date-time": [
        "2025-01-15T09:30:00Z",
        "2025-01-15T09:30:00+02:00",
        "2025-01-15T09:30Z",
        "2025-01-15t09:30:00z",
    ],
    "time": ["09:30:00Z", "09:30:00+02:00", "09:30:00"],
    "duration": ["P1D", "PT1H30M", "P1W"],
    "email": ["ada@example.com", "ada+x@example.com", "a=b@example.com", "ada@localhost"],
    "hostname": ["example.com", "localhost"],
    "ipv4": ["192.0.2.1"],
    "ipv6": ["2001:db8::1", "::ffff:192.0.2.1"],
    "uri": ["https://example.com/a", "mailto:ada@example.com"],
    "uuid": [_UUID, _UUID.upper(), "12345678-1234-0234-1234-123456789012"],
}
_TEXTS = ("example", "Two words", "a", "A", "1", "a-1", "a_b", "a.b", "a/b", "é", "", " ", "a\nb")


def numbers(case: Case) -> Iterator[float]:
    step = case.step or 1
    low, high = case.bound(1), case.bound(-1)
    edges = [sign * bound.value for sign, bound in ((1, low), (-1, high)) if bound]
    candidates = [step, *(edge + shift * step for edge in edges for shift in (0, 1, -1))]
    if case.step is None:
        candidates += [Fraction(3, 2), *(edge + Fraction(n, 2) for edge in edges for n in (1, -1))]
        candidates.append(Fraction(sum(edges), 2))
    start = (edges[0] // step) * step if edges else 0
    candidates += [Fraction(0), -step]
    yield from _finite(candidates)
    yield from _finite(start + (n if low or not high else -n) * step for n in range(_TRIES))


def near_bounds(old: Case, new: Case, keyword: str) -> Iterator[float]:
    sign = 1 if keyword == "minimum" else -1
    if keyword == "multipleOf" and new.step:
        half = Fraction(new.step, 2)
        yield from _finite(exact(number) + half for number in islice(numbers(new), 8))
    if keyword == "multipleOf" or (bound := new.bound(sign)) is None:
        return
    step = old.step or 1
    edge = sign * (bound.value // step) * step
    yield from _finite([edge, edge - sign * step, sign * bound.value])
    if had := old.bound(sign):
        yield from _finite([sign * had.value, Fraction(sign * (had.value + bound.value), 2)])


def _finite(numbers: Iterable[Exact]) -> Iterator[float]:
    return (plain(number) for number in numbers if -(10**308) < number < 10**308)


def strings(case: Case) -> Iterator[str]:
    for name in case.formats:
        yield from _FORMATTED.get(name, ())
    for part in case.parts:
        if isinstance(default := part.notes.get("default"), str):
            yield default
    for pattern in case.all("pattern"):
        yield from syntax.samples(pattern)
    yield from _TEXTS
    yield from stretched(case, case.min_size)
    if case.max_size < math.inf:
        yield from stretched(case, int(case.max_size))
    if case.all("pattern") and isinstance(found := scalars.outside(case, None), str):
        yield found
    yield from (f"item{number}" for number in range(_TRIES))


def stretched(case: Case, size: int) -> Iterator[str]:
    """Strings of one length, made from typical ones by cutting, or by repeating one character."""
    if size > _LONGEST_STRING:
        return
    typical = [text for pattern in case.all("pattern") for text in syntax.samples(pattern)[:3]]
    typical += [_FORMATTED[name][0] for name in case.formats if name in _FORMATTED]
    for text in (*typical, "a"):
        for index in reversed(range(min(len(text), 40))):
            yield (text[:index] + text[index] * (size - len(text)) + text[index:])[:size]
