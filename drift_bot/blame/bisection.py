"""Finding two neighbouring releases of which the older is safe and the newer drifts."""

from collections.abc import Callable, Sequence

from drift_bot.blame.search import OutOfTime

# How many releases in a row may be no evidence before the search gives up.
_DETOURS = 4


def bisect(releases: Sequence[str], drifts: Callable[[str], bool | None]) -> dict[str, bool | None]:
    """What was measured. `releases` are oldest first, and the one before them all is safe.

    The newest goes first: if it does not drift on its own, there is nothing to look for.
    """
    seen: dict[str, bool | None] = {}
    low, high = -1, len(releases)
    pending = [high - 1] if releases else []
    try:
        while pending:
            index = pending.pop(0)
            seen[releases[index]] = result = drifts(releases[index])
            if result is not None:
                low, high = (low, index) if result else (index, high)
                untried = (i for i in range(low + 1, high) if releases[i] not in seen)
                pending = sorted(untried, key=lambda i: abs(2 * i - low - high))[: _DETOURS + 1]
    except OutOfTime:
        pass
    return seen
