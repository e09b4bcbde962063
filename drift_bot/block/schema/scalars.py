"""Numbers and strings: which limits of one case another case does not already keep."""

import math
import re
from collections.abc import Iterable, Iterator

from drift_bot.block.schema.automaton import distinguish
from drift_bot.block.schema.shape import HARD_PATTERN_STEPS, Case, Shape
from drift_bot.block.schema.values import plain

_LISTED_NUMBERS = 256
_COUNTED_LENGTH = 300


def number_gaps(old: Case, new: Case) -> Iterator[str]:
    for keyword, sign in (("minimum", 1), ("maximum", -1)):
        had, has = old.bound(sign), new.bound(sign)
        if has is not None and (had is None or had < has):
            yield keyword
    if new.step is not None and (old.step is None or old.step % new.step):
        yield "multipleOf"


def few_numbers(case: Case) -> Iterable[float] | None:
    low, high = case.bound(1), case.bound(-1)
    if low is None or high is None:
        return None
    if low.value == -high.value:
        return [plain(low.value)]
    if case.step is None or (count := (-high.value - low.value) // case.step) >= _LISTED_NUMBERS:
        return None
    # The highest comes early, since the ends are the likeliest to have been cut off.
    return (plain(low.value + index * case.step) for index in (count, *range(count)))


def string_gaps(old: Case, new: Case) -> Iterator[str]:
    for keyword, pattern in _unmet(old, new):
        if pattern is None or outside(old, pattern) is not False:
            yield keyword


def string_probes(old: Case, new: Case, keyword: str) -> Iterator[str]:
    for unmet, pattern in _unmet(old, new):
        if unmet == keyword and pattern and isinstance(found := outside(old, pattern), str):
            yield found


def is_listed(old: Case, new: Shape) -> bool:
    """Whether every string that matches is one of the listed ones."""
    listed = [re.escape(value) for value in new.values.values() if isinstance(value, str)]
    if not listed or not old.all("pattern"):
        return False
    return outside(old, f"^(?:{'|'.join(listed)})$") is False


def outside(case: Case, pattern: str | None) -> str | bool:
    """A string of the case that fails `pattern`; else whether there may be one."""
    own = tuple(case.all("pattern"))
    found = distinguish(own, pattern)
    if isinstance(found, str) and not case.min_size <= len(found) <= case.max_size:
        most = case.max_size if case.max_size <= _COUNTED_LENGTH else math.inf
        found = distinguish((*own, _sized(min(case.min_size, _COUNTED_LENGTH), most)), pattern)
    if found is True:
        case.shapes.budget.spend(HARD_PATTERN_STEPS)
    return found


def _unmet(old: Case, new: Case) -> Iterator[tuple[str, str | None]]:
    """Each limit that `old` does not plainly keep, as a pattern where its patterns might."""
    patterns = old.all("pattern")
    if old.min_size < new.min_size:
        countable = patterns and new.min_size <= _COUNTED_LENGTH
        yield "minLength", _sized(new.min_size, math.inf) if countable else None
    if old.max_size > new.max_size:
        countable = patterns and new.max_size <= _COUNTED_LENGTH
        yield "maxLength", _sized(0, new.max_size) if countable else None
    yield from (("pattern", pattern) for pattern in new.all("pattern") if pattern not in patterns)


def _sized(least: int, most: float) -> str:
    return f"^[^]{{{least},{'' if most == math.inf else most}}}$"
