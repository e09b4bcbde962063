"""The one runner: every child gets a time limit, bounded output, and no survivors."""

import atexit
import contextlib
import fcntl
import itertools
import os
import selectors
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

from drift_bot.core import limits, reaper
from drift_bot.core.errors import Undetermined

# A string is a user's command line, and runs in `sh`.
Command = str | Sequence[str | Path]

_POLL_SECONDS = 0.02
_CATCH_UP_SECONDS = 0.5
_CHUNK_BYTES = 1 << 16


class Interrupted(BaseException):
    """Raised in worker threads once the user has asked the run to stop."""


class Finished(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace").strip()

    @property
    def output(self) -> str:
        """The end of what the child printed, for an error message."""
        return _quote(self.stdout, self.stderr)


def _quote(stdout: bytes | bytearray, stderr: bytes | bytearray) -> str:
    both = stdout[-_CHUNK_BYTES:].strip() + b"\n" + stderr[-_CHUNK_BYTES:]
    said = both.decode(errors="replace").strip()
    if len(said) <= limits.QUOTED_OUTPUT_CHARS:
        return said
    # Start at a word, so that no secret is cut in half and thereby hidden from redaction.
    return "… " + said[-limits.QUOTED_OUTPUT_CHARS :].split(maxsplit=1)[-1]


class _Supervisor:
    """Tells the reaper process which groups are alive, and carries the request to stop."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._tag = ""
        self._serial = itertools.count()
        self._lock = threading.Lock()
        self._reaper: subprocess.Popen[bytes] | None = None

    def new_tag(self) -> str:
        """Make the mark that one child and its descendants carry. The first starts the reaper."""
        with self._lock:
            if self._reaper is None:
                self._tag = os.urandom(12).hex()
                self._reaper = subprocess.Popen(
                    [sys.executable, "-I", "-S", reaper.__file__, self._tag],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
                atexit.register(self._reaper.communicate)
            return f"{self._tag}.{next(self._serial)}."

    def tell(self, line: str) -> None:
        assert self._reaper and self._reaper.stdin
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._reaper.stdin.write(f"{line}\n".encode())


_supervisor = _Supervisor()


def interrupt() -> None:
    """Make every running and future child end, whichever thread waits for it."""
    _supervisor.stopping.set()


def raise_if_interrupted() -> None:
    if _supervisor.stopping.is_set():
        raise Interrupted


def arguments_of(command: Command) -> list[str]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else [*map(str, command)]


class Child:
    """A running process. Leaving the `with` block kills it and all that it started."""

    def __init__(
        self,
        command: Command,
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        stdin: bool | socket.socket | IO[bytes] = False,
        name: str | None = None,
        new_socket: Callable[..., socket.socket] = socket.socket,
        trusted: bool = False,
    ) -> None:
        """`stdin` is true for a pipe, which `send` writes to.

        A `trusted` program, such as git, starts nothing that leaves its process group. That saves
        a search through all the machine's processes when it ends.
        """
        self._trusted = trusted
        argv = arguments_of(command)
        self.new_socket = new_socket
        """Makes a socket on the child's network, which in a sandbox is not ours."""
        self._name = name or (command if isinstance(command, str) else Path(argv[0]).name)
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._tag = _supervisor.new_tag()
        self._stdout, self._stderr, self._unsent = bytearray(), bytearray(), bytearray()
        self._received = 0
        self._killed = False
        # When drift-bot runs drift-bot, the outer run must still know its grandchildren.
        tags = os.environ.get(reaper.TAG_VARIABLE, "") + self._tag
        pipe_or_nothing = subprocess.PIPE if stdin else subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, reaper.TAG_VARIABLE: tags},
                stdin=pipe_or_nothing if isinstance(stdin, bool) else stdin.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Undetermined(f"cannot start `{self._name}`: {error}") from error
        self.pid = self._process.pid
        _supervisor.tell(f"+{self.pid}")
        self._selector = selectors.DefaultSelector()
        pipes = (self._process.stdout, self._stdout), (self._process.stderr, self._stderr)
        for pipe, buffer in pipes:
            self._selector.register(cast(IO[bytes], pipe), selectors.EVENT_READ, buffer)
        if self._process.stdin:
            os.set_blocking(self._process.stdin.fileno(), False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        self._selector.close()
        self._process.__exit__(None, None, None)

    @property
    def output(self) -> str:
        """The end of what the child has said and the caller has not consumed."""
        return _quote(self._stdout, self._stderr)

    def long_output(self) -> str:
        """As `output`, but with room for whole stack traces, and with all that is printed by now.

        The thread that waits for the child is given a moment to read what is still in the pipes.
        """
        give_up = time.monotonic() + _CATCH_UP_SECONDS
        with contextlib.suppress(ValueError):  # the child has ended, and its pipes are closed
            while self._selector.select(0) and time.monotonic() < give_up:
                time.sleep(0.001)
        return (self._stdout[-_CHUNK_BYTES:] + b"\n" + self._stderr).decode(errors="replace")

    def pids(self) -> set[int]:
        """List the child and all that it has started."""
        return reaper.family(self._tag)

    def send(self, data: bytes) -> None:
        """Queue input. It is written while the caller waits, so a deaf child cannot block us."""
        self._unsent += data

    def has_unread_input(self) -> bool:
        assert self._process.stdin
        if self._unsent or self._process.stdin.closed:
            return bool(self._unsent)
        # FIONREAD gives the number of bytes that wait in the pipe.
        return any(fcntl.ioctl(self._process.stdin, termios.FIONREAD, bytes(4)))

    def input_pipe(self) -> str:
        """Name the child's stdin as /proc does among a process's open files."""
        assert self._process.stdin
        return f"pipe:[{os.fstat(self._process.stdin.fileno()).st_ino}]"

    def close_input(self) -> None:
        assert self._process.stdin
        self._unsent.clear()
        self._process.stdin.close()

    def read_line(self, until: Callable[[], bool] | None = None) -> bytes | None:
        """Read a line of stdout. Give None once the child has ended, or `until()` is true."""
        searched = 0
        while (end := self._stdout.find(b"\n", searched)) < 0:
            searched = len(self._stdout)
            if until and until():
                return None
            if not self._pump():
                end = len(self._stdout) - 1
                break
        line = bytes(self._stdout[: end + 1])
        del self._stdout[: end + 1]
        return line or None

    def wait(self, until: Callable[[], bool] | None = None) -> Finished | None:
        """Run to the end. Give None if `until()` became true while the child was running."""
        while self._pump():
            if until and until():
                return None
        return Finished(self._process.returncode, bytes(self._stdout), bytes(self._stderr))

    def _pump(self) -> bool:
        """Move bytes for a moment. False once the child has ended and its pipes are drained."""
        raise_if_interrupted()
        if time.monotonic() > self._deadline:
            raise Undetermined(f"`{self._name}` timed out after {self._timeout:g} s", self.output)
        self._write()
        ended = self._process.poll() is not None
        if ended:
            # What it forked may hold the pipes open, and may go on writing.
            self._kill()
        elif not self._selector.get_map():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_SECONDS)
            return True
        ready = self._selector.select(0 if ended else _POLL_SECONDS)
        for key, _ in ready:
            self._read(key)
        return bool(ready) or not ended

    def _kill(self) -> None:
        if not self._killed:
            if not self._trusted:
                reaper.kill_tagged(self._tag)
            reaper.kill_group(self._process.pid)
            _supervisor.tell(f"-{self._process.pid}")
            self._killed = True

    def _write(self) -> None:
        if self._unsent and self._process.stdin:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                del self._unsent[: os.write(self._process.stdin.fileno(), self._unsent)]

    def _read(self, key: selectors.SelectorKey) -> None:
        chunk = os.read(key.fd, _CHUNK_BYTES)
        if not chunk:
            self._selector.unregister(key.fileobj)
        key.data.extend(chunk)
        del self._stderr[:-_CHUNK_BYTES]  # only its end is ever quoted
        self._received += len(chunk)
        if self._received > limits.CHILD_OUTPUT_BYTES:
            megabytes = limits.CHILD_OUTPUT_BYTES // limits.MEGABYTE
            raise Undetermined(f"`{self._name}` printed more than the limit of {megabytes} MB")


def run(
    command: Command,
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    given: bytes = b"",
    trusted: bool = False,
) -> Finished:
    """Run a child to its end, with `given` as its input. A time-out or a flood is Undetermined."""
    with contextlib.ExitStack() as stack:
        stdin: bool | IO[bytes] = False
        if given:
            stdin = stack.enter_context(tempfile.TemporaryFile())
            os.pwrite(stdin.fileno(), given, 0)
        child = Child(command, cwd=cwd, env=env, timeout=timeout, stdin=stdin, trusted=trusted)
        return cast(Finished, stack.enter_context(child).wait())
