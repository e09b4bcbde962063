"""What an installer's module provides."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from drift_bot.ecosystems.context import InstallContext


class Hold(NamedTuple):
    name: str
    version: str
    direct: bool


class Installer(Protocol):
    def install(self, context: InstallContext) -> None:
        """Install exactly what the lock says, without dev groups for Python or scripts for Node."""

    def relock(self, context: InstallContext) -> None:
        """Make the lock satisfy the manifest, moving no more than it must; write it if missing."""

    def hold(self, packages: Sequence[Hold]) -> str:
        """What a user runs or writes to keep these versions."""
