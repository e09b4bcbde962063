"""Whose fault a failed install is. An outage must never read as `broken`, nor the reverse."""

import re
import signal
from collections.abc import Sequence
from pathlib import Path

from drift_bot.core import parse
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Finished

# This is how a shell or npm passes on that the system killed its child, mostly for want of memory.
_SHELL_SIGNAL_BASE = 128
_KILLED_IN_A_SHELL = _SHELL_SIGNAL_BASE + signal.SIGKILL


class StaleLock(Undetermined):
    """The lock does not satisfy its manifest."""


class ReleaseFailure(DriftBotError):
    """A failure that may come from one release having no build for the runtime."""

    release: tuple[str, str] | None = None
    """Its name and version, where the installer gives them."""


class Outage(ReleaseFailure, Undetermined):
    """A registry could not be reached, or refused us."""


class Unbuildable(ReleaseFailure, Broken):
    """A release has no build for this runtime, and none could be made from its source."""


class Unresolvable(Unbuildable):
    """No set of versions satisfies the requirements of the project, or of a package's build."""


# The causes in failures.toml that say nothing of the project, in the order in which they are tried.
_NOT_THE_PROJECTS_FAULT = (
    ("full_disk", Undetermined, "the disk is full"),
    ("no_memory", Undetermined, "memory ran out"),
    ("stale_lock", StaleLock, "the lock file does not satisfy the manifest; lock again"),
    ("outage", Outage, "the registry could not be reached, or refused us"),
    ("no_program", Undetermined, "a program that it needs is missing"),
)


def classify(action: str, done: Finished) -> DriftBotError:
    """Choose the error to raise for a failed step of an install or a build, by what it printed."""
    if done.code < 0 or done.code == _KILLED_IN_A_SHELL:
        number = abs(done.code) % _SHELL_SIGNAL_BASE
        return Undetermined(f"{action} was killed by signal {number}", done.output)

    said = (done.stdout + b"\n" + done.stderr).decode(errors="replace")
    # Installers wrap a long message. They indent what follows, or leave a space at the break.
    said = re.sub(r" *\n[ \t│]+| +\n", " ", said)
    signs = parse.toml(Path(__file__).with_suffix(".toml").read_bytes())
    found = {cause: re.search("|".join(signs[cause]), said, re.MULTILINE) for cause in signs}
    release = _release_named(found["no_build"])

    for cause, kind, reason in _NOT_THE_PROJECTS_FAULT:
        if found[cause]:
            error: DriftBotError = kind(f"{action} failed: {reason}", done.output)
            # pip has the same words for an index that fails and for a release with no wheel.
            if isinstance(error, Outage) and "from versions: none" in said:
                error.release = release
            return error
    message = f"{action} failed with exit code {done.code}"
    if found["no_solution"]:
        error = Unresolvable(message, done.output)
    elif release:
        error = Unbuildable(message, done.output)
    else:
        return Broken(message, done.output)
    error.release = release
    return error


def _release_named(sign: re.Match[str] | None) -> tuple[str, str] | None:
    if sign is None:
        return None
    name = next(filter(None, sign.groups()))
    # As in `kit==1.0`, `kit (1.0)`, `kit 1.0` and "`kit` (v1.0)".
    version = re.search(rf"(?<![\w.-]){re.escape(name)}`?(?:==| \(?v?)(\d[\w.!+]*)", sign.string)
    return (name, version[1].rstrip(".")) if version else None


def stale_lock(lock: str | None, unmet: Sequence[str]) -> StaleLock:
    return StaleLock(
        f"the manifest now asks for {', '.join(sorted(unmet))}, which {lock} does not provide. "
        "Lock again, or the change cannot be measured."
    )


def stale_note(lock: str | None, unmet: Sequence[str]) -> str:
    listed = ", ".join(sorted(unmet))
    return f"{lock} does not provide {listed}, which the manifest already asked for on base."
