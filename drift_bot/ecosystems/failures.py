"""Whether a failed install is the tree's own fault. An outage must never read as `broken`."""

import re

from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Finished

_NOT_THE_TREE = {
    "the disk is full": r"No space left on device|ENOSPC|Disk quota exceeded|File too large",
    "the lock file does not satisfy the manifest; lock again": (
        r"are in sync|OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH|lockfile needs to be updated"
        r"|lockfile would have been modified|changed significantly|Lockfile (hash )?doesn't match"
    ),
    "the registry could not be reached, or refused us": (
        r"error sending request|Request failed after|Failed to fetch|timed? ?out|dns error"
        r"|Connection(Error| refused| reset| aborted| closed)|ConnectError|Max retries exceeded"
        r"|Could not resolve host|name resolution|All attempts to connect|certificate"
        r"|\bE(CONN[A-Z]+|TIMEDOUT|NOTFOUND|AI_AGAIN|NETUNREACH|SOCKETTIMEDOUT|40[13]|429|5\d\d)\b"
        r"|FETCH_(40[13]|429|5\d\d|FAIL)|socket hang up|network (was disabled|connection)"
        r"|Unauthorized|Forbidden|Authorization error|Too Many Requests|Server Error|Bad Gateway"
        r"|Service Unavailable|ENOTCACHED|unable to access|Could not read from remote"
    ),
    "a program that it needs is missing": r"(?m)^(/bin/)?sh: .*not found$",
}


def classify(action: str, done: Finished) -> DriftBotError:
    # Installers wrap their lines, and the cause can be far from the end.
    said = (done.stdout + b"\n" + done.stderr).decode(errors="replace")
    unwrapped = re.sub(r"\n[\s│]+", " ", said)
    for reason, signs in _NOT_THE_TREE.items():
        if re.search(signs, unwrapped):
            return Undetermined(f"{action} failed: {reason}", done.output)
    if done.code < 0:
        return Undetermined(f"{action} was killed by signal {-done.code}", done.output)
    return Broken(f"{action} failed with exit code {done.code}", done.output)
