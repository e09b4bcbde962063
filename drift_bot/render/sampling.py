"""Taking several samples of one tree, when two copies may clash over a port or a lock file."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.render.sample import Sample, render_once


class _ReadWriteLock:
    """Renders share the machine, except for a retry, which waits to have it to itself."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sharing = 0
        self._entries = 0
        self._taken = False

    @contextmanager
    def shared(self) -> Iterator[Callable[[], bool]]:
        """Gives a function that tells whether anyone else has held the lock meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: not self._taken)
            self._sharing += 1
            self._entries += 1
            crowded, entry = self._sharing > 1, self._entries
        try:
            yield lambda: crowded or self._entries > entry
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


_machine = _ReadWriteLock()


def take_samples(
    tree: Tree, target: Target, seeds: Sequence[int], *, parallel: bool
) -> list[Sample]:
    """A render that fails beside another, of this side or any other, is tried once more alone."""
    taken: dict[int, Sample] = {}
    failures: list[Broken | Undetermined] = []

    def attempt(seed: int) -> None:
        try:
            if not failures:
                taken[seed] = render_once(tree, target, seed)
        except (Broken, Undetermined) as error:
            failures.append(error)

    workers = len(seeds) if parallel else 1
    with _machine.shared() as had_company, ThreadPoolExecutor(workers) as pool:
        list(pool.map(attempt, seeds))
        may_have_clashed = parallel or had_company()
    if failures:
        if not taken and not (may_have_clashed and isinstance(failures[0], Broken)):
            raise failures[0]
        with _machine.alone():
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
