"""Which renders may run side by side.

Two that do may clash over a port or a lock file. Worse, one side's server may answer for both, and
the two would compare equal. So a result counts only if its render ran alone, or if a probe watched
it and saw it share nothing.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from msgspec.structs import replace

from drift_bot.core.config.model import PORT_VARIABLE, Target
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.render.rendering import Render
from drift_bot.render.sample import render

# One program, perhaps given its input. A shell could start others that no probe sees.
_ONE_PROGRAM = re.compile(
    r"(?:(?:echo|printf|cat) [^|&;`\n]*\| *)?(?:exec )?(?:\w+=\S* )*"
    r"(?P<program>[\w./-]+)(?: [^|&;`\n]*)?"
)
_WATCHED_PROGRAM = re.compile(r"(.*/)?(python[\d.]*|uv|node|npm|npx|tsx)")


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
_known_to_share: set[tuple[str, str | None]] = set()
"""The source and `serve` commands of the targets that have been seen to."""


def render_seeds(
    tree: Tree, target: Target, seeds: Sequence[int], *, parallel: bool
) -> list[Render]:
    """A render that fails or shares something beside another is done once more, alone."""
    commands = target.source[1], target.serve
    done: dict[int, Render] = {}
    watchable = _can_be_watched(tree, target)
    if watchable and commands not in _known_to_share:
        done, had_company = _beside_others(tree, target, seeds, parallel)
        if had_company and not all(one.isolated for one in done.values()):
            _known_to_share.add(commands)
            done.clear()
    for seed in seeds:
        if seed not in done:
            with _machine.alone():
                done[seed] = _render_alone(tree, target, seed, others_worked=bool(done))
    if not watchable:
        return [replace(done[seed], reached_outside=True) for seed in seeds]
    return [done[seed] for seed in seeds]


def _can_be_watched(tree: Tree, target: Target) -> bool:
    kind, source = target.source
    if target.serve:
        # The client talks to the port that it is given, and so to this render's own server.
        return bool(PORT_VARIABLE.search(source)) and _is_one_program(tree, target.serve)
    return kind == "import" or _is_one_program(tree, source)


def _is_one_program(tree: Tree, command: str) -> bool:
    found = _ONE_PROGRAM.fullmatch(command.strip().replace("2>&1", ""))
    if not found or "$(" in command or re.search(r"\.sh\b", command):
        return False
    program = found["program"]
    is_console_script = (
        tree.python and "/" not in program and (tree.python.parent / program).exists()
    )
    return bool(_WATCHED_PROGRAM.fullmatch(program) or is_console_script)


def _beside_others(
    tree: Tree, target: Target, seeds: Sequence[int], parallel: bool
) -> tuple[dict[int, Render], bool]:
    """The renders that worked, and whether any other ran at the same time."""
    done: dict[int, Render] = {}
    failures: list[Broken | Undetermined] = []

    def attempt(seed: int) -> None:
        try:
            if not failures:
                done[seed] = render(tree, target, seed)
        except (Broken, Undetermined) as error:
            failures.append(error)

    workers = len(seeds) if parallel else 1
    with _machine.shared() as others_came, ThreadPoolExecutor(workers) as pool:
        list(pool.map(attempt, seeds))
        had_company = workers > 1 or others_came()
    if failures and not done and not (had_company and isinstance(failures[0], Broken)):
        raise failures[0]
    return done, had_company


def _render_alone(tree: Tree, target: Target, seed: int, *, others_worked: bool) -> Render:
    try:
        return render(tree, target, seed)
    except Broken as error:
        if not others_worked:
            raise
        message = f"{error.message}, under PYTHONHASHSEED={seed} though not in another run"
        raise Broken(message, error.output) from error
