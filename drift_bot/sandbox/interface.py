"""What a sandbox is asked for, and what it offers."""

import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec

from drift_bot.core.addresses import Address
from drift_bot.core.process import Child, Command
from drift_bot.core.tree import Tree

Route = Callable[[socket.socket], Address | None]
"""Says whom a connection was meant for; None if the sandbox has dealt with it by itself."""


class Answerer(Protocol):
    """The server that takes the connections which do not leave the sandbox."""

    def stands_for(self, host: str) -> bool:
        """Whether this is a model provider, which stays out of reach whatever `network` says."""

    def listen_on(self, listener: socket.socket, route: Route) -> Callable[[], None]:
        """Gives the function to call whenever a connection waits there. That does not block."""


class SandboxOptions(msgspec.Struct, frozen=True):
    tree: Tree
    answerer: Answerer
    answered_ports: Collection[int] = ()
    """Connections to these ports go to `answerer`, at any host that `network` does not name."""
    network: Sequence[str] = ()
    """The hosts and sockets that the target's `network` lets a run reach."""
    programs: Collection[str] = ()
    """Words that may name a program on PATH. Those that do must be able to start."""
    named_paths: Collection[Path] = ()
    """Files and folders that the config names. They can be read, unless they are in a home."""
    own_folders: Collection[Path] = ()
    """Folders of drift-bot's own that the commands must be able to read."""
    files: Mapping[Path, bytes] = {}
    """What a contained run finds at these paths, in place of what is there."""


class Sandbox(Protocol):
    """A place to run commands. Each sees what the earlier ones there wrote.

    Paths are given as they are outside. The defaults are for a sandbox that cannot tell.
    """

    contained: bool
    scratch: Path
    """An empty folder for files that pass between drift-bot and the commands."""
    own_address: str
    """A loopback URL that reaches the answerer."""
    new_socket: Callable[..., socket.socket]
    """Makes a socket on the commands' network."""

    def start(self, command: Command, cwd: Path, env: Mapping[str, str], **options: Any) -> Child:
        """Starts a command inside. `options` are those of `Child`, and include its `name`."""

    def processes(self) -> list[str]:
        """Gives a folder of /proc for each process that the commands have now."""

    def written(self) -> dict[Path, Path]:
        """Gives each file that the commands have made or changed, and where to read it."""

    def read(self) -> frozenset[str] | None:
        """Gives the checkout's files that the commands opened, or None if that is not known."""
        return None

    def refused(self) -> set[Address]:
        """Gives the addresses to which the commands tried to connect, and nobody answered."""

    def reached_outside(self) -> bool:
        """Whether the commands may have read something that is no part of the tree."""
        return True

    def exceeded_cap(self) -> str | None:
        """Gives the limit for which the commands were stopped, such as "4 GB of memory"."""
        return None
