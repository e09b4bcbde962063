"""A sandbox made of Linux namespaces: its own files, network and processes."""

import marshal
import os
import re
import shutil
import socket
import struct
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from glob import glob
from pathlib import Path
from typing import Any

from drift_bot.core import limits
from drift_bot.core.addresses import Address
from drift_bot.core.errors import Undetermined
from drift_bot.core.folders import file_stamps
from drift_bot.core.process import Child, Command, arguments_of
from drift_bot.sandbox import network
from drift_bot.sandbox.interface import SandboxOptions
from drift_bot.sandbox.reads import watch_reads
from drift_bot.sandbox.sockets import handling
from drift_bot.sandbox.view import View, view_for

TREE = "/drift-bot-tree"
"""Where every run finds its tree."""
HOST_NAME = "drift-bot"

_SCRATCH = "/run/drift-bot"
_CAP_FILE = "/run/exceeded-cap"
_EMPTY_FOLDERS = (_SCRATCH, "/tmp", "/var/tmp", "/dev/shm")
_START_SECONDS = 120
_PYTHON = (sys.executable, "-I", "-S")
_HERE = Path(__file__).parent
_CAPS = {
    "memory": f"{limits.RUN_MEMORY_BYTES // limits.GIGABYTE} GB of memory",
    "processes": f"{limits.RUN_PROCESSES} processes",
}
_trying = threading.Lock()


def obstacle() -> str | None:
    """Says why runs cannot be contained on this machine. Gives None if they can."""
    with _trying:
        return _try_once()


@cache
def _try_once() -> str | None:
    if sys.platform != "linux":
        return "only Linux has the namespaces for it"
    with tempfile.TemporaryDirectory(prefix="drift-bot-") as empty:
        try:
            with _started_keeper(_plan(Path(empty), View())):
                return None
        except _NotAllowed as error:
            return str(error.__cause__)


@contextmanager
def open_sandbox(options: SandboxOptions) -> Iterator["Contained"]:
    plan = _plan(options.tree.root, view_for(options))
    plan["bound"] += [entry for entry in options.network if entry.startswith("/")]
    for path, data in options.files.items():
        plan["files"][_moved(str(path), options.tree.root)] = data
    # A file of ours takes the place of the machine's.
    plan["bound"] = [path for path in plan["bound"] if path not in plan["files"]]
    plan["links"] = {link: to for link, to in plan["links"].items() if link not in plan["files"]}
    with _started_keeper(plan) as keeper, ExitStack() as stack:
        yield Contained(options, keeper, stack)


class Contained:
    """See `interface.Sandbox` for what each member means."""

    contained = True
    own_address = f"http://127.0.0.1:{network.ANSWERER_PORT}"

    def __init__(self, options: SandboxOptions, keeper: "_Keeper", stack: ExitStack) -> None:
        """`stack` takes what is to be closed with the sandbox."""
        self.scratch = Path(f"{keeper.writes}{_SCRATCH}")
        self.new_socket: Callable[..., socket.socket] = keeper.new_socket
        self._options = options
        self._keeper = keeper
        self._files_at_first = file_stamps(keeper.writes)
        self._network = network.Network(options, keeper.new_socket)
        stack.enter_context(handling(self._network.handlers))
        checkout = f"/proc/{keeper.pid}/root{self._as_seen_inside(str(options.tree.checkout))}"
        self._reads = stack.enter_context(watch_reads(Path(checkout), with_git=True))

    def start(self, command: Command, cwd: Path, env: Mapping[str, str], **options: Any) -> Child:
        program, *arguments = arguments_of(command)
        found = str(cwd / program) if "/" in program else shutil.which(program, path=env["PATH"])
        if not found:
            raise Undetermined(f"cannot start `{options['name']}`: there is no program {program}")
        inside = map(self._as_seen_inside, (str(cwd), found, *arguments))
        enter = [*_PYTHON, str(_HERE / "enter.py"), str(self._keeper.pid), *inside]
        env = {name: self._as_seen_inside(value) for name, value in env.items()}
        return Child(enter, cwd=_HERE, env=env, new_socket=self.new_socket, **options)

    def _as_seen_inside(self, text: str) -> str:
        return _moved(text.replace(str(self.scratch), _SCRATCH), self._options.tree.root)

    def processes(self) -> list[str]:
        folders = glob(f"/proc/{self._keeper.pid}/root/proc/[0-9]*")
        return [folder for folder in folders if not folder.endswith("/1")]  # that is the keeper

    def written(self) -> dict[Path, Path]:
        files = {}
        for path, stamp in file_stamps(self._keeper.writes).items():
            inside = path.removeprefix(self._keeper.writes)
            if stamp != self._files_at_first.get(path) and not inside.startswith(f"{_SCRATCH}/"):
                files[Path(inside.replace(TREE, str(self._options.tree.root), 1))] = Path(path)
        return files

    def read(self) -> frozenset[str] | None:
        opened = self._reads()
        # `git show` gives a file's content without opening it.
        return None if opened is None or ".git/config" in opened else opened

    def refused(self) -> set[Address]:
        return self._network.refused()

    def reached_outside(self) -> bool:
        has_socket = any(entry.startswith("/") for entry in self._options.network)
        return self._network.was_left or has_socket or bool(self._options.named_paths)

    def exceeded_cap(self) -> str | None:
        note = Path(f"{self._keeper.writes}{_CAP_FILE}")
        if note.exists():
            return _CAPS.get(note.read_text(errors="replace"), _CAPS["memory"])
        if not os.statvfs(self._keeper.writes).f_bavail:
            return f"{limits.RUN_SCRATCH_BYTES // limits.GIGABYTE} GB of written files"
        return None


def _moved(text: str, root: Path) -> str:
    """Rewrites each path to the tree in `text` as a run sees it."""
    return _spellings_of(root).sub(TREE, text)


@lru_cache(maxsize=32)
def _spellings_of(root: Path) -> re.Pattern[str]:
    return re.compile(rf"(?:{re.escape(str(root))}|{re.escape(str(root.resolve()))})(?![\w.-])")


def _plan(root: Path, view: View) -> dict[str, Any]:
    """Describes what the script `keeper` is to build."""
    user, group = os.geteuid(), os.getegid()
    settings = {
        "hostname": HOST_NAME,
        "hosts": f"127.0.0.1 localhost {HOST_NAME}",
        "resolv.conf": f"nameserver {network.NAME_SERVER}",
        "nsswitch.conf": "hosts: files dns\npasswd: files\ngroup: files",
        "passwd": f"runner:x:{user}:{group}::{TREE}/home:/bin/sh",
    }
    return {
        "tree": str(root.resolve()),
        "tree_inside": TREE,
        "folders": view.folders,
        "bound": view.files,
        # Scripts that an installer wrote name the tree by its real path.
        "links": {**view.links, str(root.resolve()): TREE},
        "files": {f"/etc/{name}": f"{text}\n".encode() for name, text in settings.items()},
        "empty_folders": _EMPTY_FOLDERS,
        "host_name": HOST_NAME,
        "own_address": network.OWN_ADDRESS,
        "cap_file": _CAP_FILE,
        "scratch_bytes": limits.RUN_SCRATCH_BYTES,
        "memory_bytes": limits.RUN_MEMORY_BYTES,
        "processes": limits.RUN_PROCESSES,
    }


class _NotAllowed(Undetermined):
    """The kernel refused a step of making the sandbox."""


class _Keeper:
    """Our end of the socket to the script `keeper`."""

    def __init__(self, pid: int, channel: socket.socket) -> None:
        self.pid = pid
        self._channel = channel
        self._lock = threading.Lock()
        self.writes_descriptor = self._receive()
        self.writes = f"/proc/self/fd/{self.writes_descriptor}"
        """The folder that holds whatever is written inside, at the same paths."""

    def new_socket(
        self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0
    ) -> socket.socket:
        with self._lock:
            self._channel.sendall(struct.pack("3i", family, kind, protocol))
            return socket.socket(family, kind, protocol, self._receive())

    def _receive(self) -> int:
        """Takes the next file descriptor that the keeper sends. In its place may come an error."""
        message, descriptors, _, _ = socket.recv_fds(self._channel, 4096, 1)
        if not descriptors:
            raise OSError(message.decode(errors="replace") or "its first process has ended")
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]


@contextmanager
def _started_keeper(plan: dict[str, Any]) -> Iterator[_Keeper]:
    """Makes a sandbox. Leaving the context ends every process in it."""
    ours, theirs = socket.socketpair()
    ours.settimeout(_START_SECONDS)
    # Some Pythons cannot find their own library without this.
    env = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    command = [*_PYTHON, str(_HERE / "keeper.py")]
    with (
        tempfile.TemporaryDirectory(prefix="drift-bot-") as stage,
        Child(
            command, cwd=_HERE, env=env, timeout=_START_SECONDS, stdin=theirs, trusted=True
        ) as child,
        ours,
    ):
        theirs.close()
        ours.sendall(marshal.dumps({**plan, "stage": stage}))
        try:
            keeper = _Keeper(child.pid, ours)
        except TimeoutError as error:
            raise Undetermined("the sandbox did not start in time") from error
        except OSError as error:
            raise _NotAllowed(f"the sandbox could not be made: {error}") from error
        try:
            yield keeper
        finally:
            os.close(keeper.writes_descriptor)
