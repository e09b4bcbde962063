"""One side of a comparison, installed and ready to run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from drift_bot.block import Request


@dataclass(frozen=True)
class Tree:
    root: Path
    """A scratch folder that holds everything below, and that no other tree shares."""
    checkout: Path
    project: Path
    """The target's folder inside the checkout: the working folder of its commands."""
    env: Mapping[str, str] = field(repr=False)
    """The whole environment of the user's program: no credentials, the tree first on PATH."""
    python: Path | None = None
    """The tree's own interpreter; None in a tree that has only Node."""
    readable: tuple[Path, ...] = ()
    """Folders outside `root` that its programs need, beside those of the runtimes on PATH."""
    after_run: Callable[[Mapping[Path, Path]], None] | None = None
    """Told of each file that a run wrote, and where to read it before it is thrown away."""
    on_request: Callable[[Request, Path], None] | None = None
    """Told of each model request before it is answered, with the folder of the run's notes."""
