"""Taking several samples of one tree, when the program may not bear a twin beside it."""

import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.render.sample import Sample, render_once

_CLASH = re.compile(r"(?i)address already in use|EADDRINUSE|database is locked|already running")


class _ReadWriteLock:
    """Renders share the machine, except for a retry, which waits to have it to itself."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sharing = 0
        self._taken = False

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken)
            self._sharing += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharing -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken)
            self._taken = True
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._sharing)
            yield
        finally:
            with self._changed:
                self._taken = False
                self._changed.notify_all()


_floor = _ReadWriteLock()


def take_samples(
    tree: Tree, target: Target, seeds: Sequence[int], *, parallel: bool
) -> list[Sample]:
    def attempt(seed: int) -> Sample | Broken | Undetermined:
        try:
            return render_once(tree, target, seed)
        except (Broken, Undetermined) as error:
            return error

    with _floor.shared():
        if parallel:
            with ThreadPoolExecutor(len(seeds)) as pool:
                outcomes = list(pool.map(attempt, seeds))
        else:
            outcomes = []
            for seed in seeds:
                outcomes.append(attempt(seed))
                if not isinstance(outcomes[-1], Sample):
                    break
    taken = {
        seed: one for seed, one in zip(seeds, outcomes, strict=False) if isinstance(one, Sample)
    }
    failures = [one for one in outcomes if not isinstance(one, Sample)]
    if failures:
        # The other side's renders can hold a port too, so that all of this side's fail.
        if not taken and not any(_CLASH.search(failure.output) for failure in failures):
            raise failures[0]
        with _floor.alone():
            for seed in seeds:
                taken[seed] = taken.get(seed) or _retry(tree, target, seed, bool(taken))
    return [taken[seed] for seed in seeds]


def _retry(tree: Tree, target: Target, seed: int, others_worked: bool) -> Sample:
    try:
        return render_once(tree, target, seed)
    except Broken as error:
        if not others_worked:
            raise
        message = f"{error.message}, under PYTHONHASHSEED={seed} though not in another run"
        raise Broken(message, error.output) from error
