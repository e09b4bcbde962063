"""Whose fault a failed install is. An outage must never read as `broken`, nor the reverse."""

import re
import signal
from collections.abc import Sequence

from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems.documents import facts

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


# The causes in failures.toml, in the order in which they are tried.
_CAUSES = (
    ("full_disk", Undetermined, "the disk is full"),
    ("no_memory", Undetermined, "memory ran out"),
    ("stale_lock", StaleLock, "the lock file does not satisfy the manifest; lock again"),
    ("outage", Outage, "the registry could not be reached, or refused us"),
    ("no_program", Undetermined, "a program that it needs is missing"),
    ("no_solution", Unresolvable, ""),
    ("no_build", Unbuildable, ""),
)


def classify(action: str, done: Finished) -> DriftBotError:
    """Choose the error to raise for a failed step of an install or a build, by what it printed."""
    if done.code < 0 or done.code == _KILLED_IN_A_SHELL:
        number = abs(done.code) % _SHELL_SIGNAL_BASE
        return Undetermined(f"{action} was killed by signal {number}", done.output)

    said = (done.stdout + b"\n" + done.stderr).decode(errors="replace")
    # Installers wrap a long message. They indent what follows, or leave a space at the break.
    said = re.sub(r" *\n[ \t│]+| +\n", " ", said)
    message = f"{action} failed with exit code {done.code}"
    for cause, kind, reason in _CAUSES:
        if _sign_of(cause, said):
            error = kind(f"{action} failed: {reason}" if reason else message, done.output)
            # pip has the same words for an index that fails and for a release with no wheel.
            may_lack_a_build = kind is not Outage or "from versions: none" in said
            if isinstance(error, ReleaseFailure) and may_lack_a_build:
                error.release = _release_named(said)
            return error
    return Broken(message, done.output)


def _sign_of(cause: str, said: str) -> re.Match[str] | None:
    return re.search("|".join(facts("failures.toml")[cause]), said, re.MULTILINE)


def _release_named(said: str) -> tuple[str, str] | None:
    """Find the name and the version of the release that had no build."""
    if not (sign := _sign_of("no_build", said)):
        return None
    name = next(filter(None, sign.groups()))
    # As in `kit==1.0`, `kit (1.0)`, `kit 1.0` and "`kit` (v1.0)".
    version = re.search(rf"(?<![\w.-]){re.escape(name)}`?(?:==| \(?v?)(\d[\w.!+]*)", said)
    return (name, version[1].rstrip(".")) if version else None


def stale_lock(lock: str | None, unmet: Sequence[str]) -> StaleLock:
    return StaleLock(
        f"the manifest now asks for {', '.join(sorted(unmet))}, which {lock} does not provide. "
        "Lock again, or the change cannot be measured."
    )


def stale_note(lock: str | None, unmet: Sequence[str]) -> str:
    listed = ", ".join(sorted(unmet))
    return f"{lock} does not provide {listed}, which the manifest already asked for on base."
