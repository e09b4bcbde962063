"""Running a user's commands where they can do no harm. docs/security.md says what is promised.

`open_sandbox` is the way in. On Linux it gives a `Contained`, built from these parts:

- `view` chooses the machine's folders that a run may read;
- `keeper` makes the namespaces and the mounts, and is the sandbox's first process;
- `enter` starts each command inside;
- `network` answers the run's name look-ups and connections.

Where the system allows none of that, it gives an `Uncontained`.
"""

from contextlib import AbstractContextManager

from drift_bot.sandbox import contained, uncontained
from drift_bot.sandbox.contained import obstacle
from drift_bot.sandbox.interface import Sandbox, SandboxOptions

__all__ = ["Sandbox", "SandboxOptions", "obstacle", "open_sandbox"]


def open_sandbox(options: SandboxOptions) -> AbstractContextManager[Sandbox]:
    """Makes the best sandbox that this machine allows."""
    if obstacle():
        return uncontained.open_sandbox(options)
    return contained.open_sandbox(options)
