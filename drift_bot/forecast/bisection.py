"""Finding two neighbouring releases of which the older is safe and the newer drifts."""

from collections.abc import Callable, Sequence

from drift_bot.blame.search import OutOfTime


def bisect(releases: Sequence[str], drifts: Callable[[str], bool | None]) -> dict[str, bool | None]:
    """What was measured. `releases` are oldest first, and the one before them all is safe.

    `drifts` gives None for a release that cannot be measured. The newest goes first: if it does not
    drift on its own, there is nothing to look for.
    """
    seen: dict[str, bool | None] = {}
    safe, drifting = -1, len(releases)
    untried = list(range(len(releases)))
    while untried:
        index = _farthest_from_the_tried(untried) if seen else untried[-1]
        try:
            seen[releases[index]] = result = drifts(releases[index])
        except OutOfTime:
            break
        if result:
            drifting = index
        elif result is not None:
            safe = index
        untried = [other for other in untried if safe < other < drifting and other != index]
    return seen


def _farthest_from_the_tried(untried: Sequence[int]) -> int:
    """The middle of the longest run. Releases that do not install tend to stand together."""
    runs: list[list[int]] = []
    for index in untried:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    longest = max(runs, key=len)
    return longest[(len(longest) - 1) // 2]
