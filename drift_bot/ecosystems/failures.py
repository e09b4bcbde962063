"""Whose fault a failed install is. An outage must never read as `broken`, nor the reverse.

The signs are whole phrases and error codes that tools print. A lone word such as "timeout" or
"certificate" is as likely to be a name in a compiler's complaint.
"""

import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Finished


class FailedRelease(NamedTuple):
    name: str
    version: str


class Outage(Undetermined):
    """A registry could not be reached, or refused us."""

    release: FailedRelease | None = None
    """Set where the installer's words would be the same if this had no build for the runtime."""


class StaleLock(Undetermined):
    """The lock does not satisfy its manifest."""


class Unresolvable(Broken):
    """No set of versions satisfies the requirements."""


class Unbuildable(Broken):
    """A release has no build for this runtime, and none could be made from its source."""

    release: FailedRelease | None = None
    unresolvable = False
    """No build was even tried: the resolver refused it, or what its build needs."""


def _any_of(*signs: str) -> re.Pattern[str]:
    return re.compile("|".join(signs), re.MULTILINE)


# How a shell or npm passes on that the system killed its child, mostly for want of memory.
_KILLED_IN_A_SHELL = 128 + signal.SIGKILL
_DISK = _any_of(r"No space left on device", r"\bENOSPC\b", "Disk quota exceeded", "File too large")
_MEMORY = _any_of(
    r"\bMemoryError(:|$)|Cannot allocate memory|\bENOMEM\b|JavaScript heap out of memory",
    r"memory allocation of \d+ bytes failed|runtime: out of memory|virtual memory exhausted",
    r"Killed signal terminated program|signal: (9|killed)\b|^Killed$",
)
_STALE = _any_of(
    r"package-lock\.json.* are in sync",  # npm
    r"ERR_PNPM_(OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH)",
    r"lockfile (needs to be updated|would have been modified)",  # Yarn
    r"lockfile had changes, but lockfile is frozen",  # Bun
    r"`uv\.lock` needs to be updated",
    r"pyproject\.toml changed significantly",  # Poetry
    r"Lockfile (hash )?doesn't match",  # PDM
    r"(but|because) --(locked|frozen) was passed",  # Cargo
    r"missing go\.sum entry|updates to go\.mod needed|inconsistent vendoring",
)
# All that pip says of an index that answers with an error.
_NONE_FOUND = "from versions: none"
_REFUSAL = r"(40[137]|408|429|5\d\d)"
_NETWORK = _any_of(
    # uv
    r"error sending request for url|Request failed after \d+ retr|Failed to fetch: ",
    r"network (timeout|was disabled)|Network connectivity is disabled",
    # pip
    f"after connection broken by|{_NONE_FOUND}",
    # Poetry and PDM
    r"All attempts to connect to|Authorization error accessing|or network condition",
    r"Max retries exceeded with url|\[(Connect|Read|Pool|Proxy|RemoteProtocol)(Error|Timeout)\]",
    # npm, pnpm, Yarn and Bun
    r"\bE(CONN(REFUSED|RESET|ABORTED)|TIMEDOUT|NOTFOUND|AI_AGAIN|(NET|HOST)UNREACH)\b",
    rf"\b(ESOCKETTIMEDOUT|ENOTCACHED|ERR_SOCKET_TIMEOUT)\b|\bcode E{_REFUSAL}\b|socket hang up",
    rf"ERR_PNPM_(META_)?FETCH_({_REFUSAL}|FAIL)|trouble with your network connection",
    rf"\b(Connection(Refused|Closed)|FailedToOpenSocket)\b|\bGET \S+ - {_REFUSAL}\b|YN0041",
    # git, Go and Cargo
    r"fatal: (unable to access|Could not read from remote|could not read Username)",
    r"\bdial tcp\b|TLS handshake timeout|i/o timeout",
    r"spurious network error|failed to download from",
    # What any of them passes on from the system, from TLS or from HTTP.
    r"Connection (refused|reset by peer|aborted|timed out)|(Read|operation) timed out",
    r"Could(n't| not) resolve host|failure in name resolution|Name or service not known",
    r"Network is unreachable|CERTIFICATE_VERIFY_FAILED|invalid peer certificate",
    r"SELF_SIGNED_CERT|UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF)|CERT_HAS_EXPIRED",
    rf"\b{_REFUSAL}\W{{1,3}}(Unauthorized|Forbidden|Too Many|(Client|Server) Error|Bad Gateway)",
    rf"\b{_REFUSAL}\W{{1,3}}(Internal Server Error|Service Unavailable|Gateway Time)",
    rf"(HTTP [Ee]rror|returned error:) {_REFUSAL}\b",
)
_NO_PROGRAM = _any_of(r"^(/bin/)?sh: .*not found$")
_NO_SOLUTION = _any_of("No solution found", "is missing an upload date")
_NO_BUILD = _any_of(
    r"Failed to (?:download and )?build `([\w.-]+)==",  # uv
    r"([\w.-]+)==\S+ has no wheels with a matching Python",
    r"(?:Distribution|Package) `([\w.-]+)[^`]*` can't be installed",
    r"not a problem with poetry but .*? ([\w.-]+) \(\d",  # Poetry
    r"Unable to find installation candidates for ([\w.-]+)",
    r"✖ Install ([\w.-]+) \S+ failed",  # PDM
    r"(?:Failed building wheel for|generating package metadata\.\s+╰─>) ([\w.-]+)",  # pip, Pipenv
    r"No matching distribution found for ([\w.-]+)==",
)


def classify(action: str, done: Finished) -> DriftBotError:
    said = _unwrapped((done.stdout + b"\n" + done.stderr).decode(errors="replace"))
    if done.code < 0 or done.code == _KILLED_IN_A_SHELL:
        number = -done.code if done.code < 0 else signal.SIGKILL.value
        return Undetermined(f"{action} was killed by signal {number}", done.output)
    for kind, signs, reason in (
        (Undetermined, _DISK, "the disk is full"),
        (Undetermined, _MEMORY, "memory ran out"),
        (StaleLock, _STALE, "the lock file does not satisfy the manifest; lock again"),
    ):
        if signs.search(said):
            return kind(f"{action} failed: {reason}", done.output)
    if _NETWORK.search(said):
        reason = "the registry could not be reached, or refused us"
        outage = Outage(f"{action} failed: {reason}", done.output)
        outage.release = _release_at_fault(said) if _NONE_FOUND in said else None
        return outage
    if _NO_PROGRAM.search(said):
        return Undetermined(f"{action} failed: a program that it needs is missing", done.output)
    message = f"{action} failed with exit code {done.code}"
    if release := _release_at_fault(said):
        unbuildable = Unbuildable(message, done.output)
        unbuildable.release, unbuildable.unresolvable = release, bool(_NO_SOLUTION.search(said))
        return unbuildable
    return (Unresolvable if _NO_SOLUTION.search(said) else Broken)(message, done.output)


def _release_at_fault(said: str) -> FailedRelease | None:
    if not (failed := _NO_BUILD.search(said)):
        return None
    name = next(filter(None, failed.groups()))
    # As in `kit==1.0`, `kit (1.0)`, `kit 1.0` and "`kit` (v1.0)".
    version = re.search(rf"(?<![\w.-]){re.escape(name)}`?(?:==| \(?v?)(\d[\w.!+]*)", said)
    return FailedRelease(name, version[1].rstrip(".")) if version else None


def stale_lock(lock: str | None, unmet: Sequence[str]) -> StaleLock:
    return StaleLock(
        f"the manifest now asks for {', '.join(sorted(unmet))}, which {lock} does not provide. "
        "Lock again, or the change cannot be measured."
    )


def stale_note(lock: str | None, unmet: Sequence[str]) -> str:
    listed = ", ".join(sorted(unmet))
    return f"{lock} does not provide {listed}, which the manifest already asked for on base."


def _unwrapped(said: str) -> str:
    """Installers wrap a long message. They indent what follows, or leave a space at the break."""
    return re.sub(r" *\n[ \t│]+| +\n", " ", said)
