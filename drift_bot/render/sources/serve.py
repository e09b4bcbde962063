"""`serve`: a server that is started before the source runs, and stopped afterwards."""

import contextlib
import errno
import random
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from drift_bot.core.addresses import LOOPBACK
from drift_bot.core.config.model import PORT_VARIABLE, Target
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.core.process import Child, Interrupted, raise_if_interrupted
from drift_bot.render.activity.rest import Rest
from drift_bot.render.run import Run

# Below the range that the system hands out, so nothing is given one while the server starts.
_FREE_PORTS = range(20_000, 30_000)
_ADDRESSES = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET, ""), (socket.AF_INET6, "::1"))
_PORT_IN_ADDRESS = re.compile(rf"{LOOPBACK}:(\d{{2,5}})\b")
_PORT_IN_FLAG = re.compile(r"(?:--port[= ]| -p |\bPORT=)(\d{2,5})\b")
_ANNOUNCEMENT = re.compile(
    r"(?i)\b(?:listening|running|serving|started|ready|local:)[^\n]*?"
    rf"(?:{LOOPBACK}:|\bport:? |\bon :?)(\d{{4,5}})\b"
)
# How long a server must rest: before we believe that it listens only on another port; before it
# gets a request, since it may add routes after it has opened its port; and before its log is
# quoted, since it logs a failed request's trace after it has answered.
_OTHER_PORT_SECONDS = 10
_READY_SECONDS = 0.05
_LAST_WORDS_SECONDS = 0.2
_CLOSING_SECONDS = 30
_TURN_SECONDS = 3600
_POLL_SECONDS = 0.05


def fixed_port(target: Target) -> int | None:
    """The port that the target's own text names, if it does not leave the choice to us."""
    source, command = target.source[1], target.serve or ""
    written = [target.env.get("PORT", "")]
    if not PORT_VARIABLE.search(source):
        written[:0] = _PORT_IN_ADDRESS.findall(source)
    if not PORT_VARIABLE.search(f"{source} {command}"):
        written += _PORT_IN_FLAG.findall(command) + _PORT_IN_ADDRESS.findall(command)
    return next((int(port) for port in written if port.isdecimal() and int(port) < 2**16), None)


def port_for(target: Target, *, contained: bool) -> int:
    """The value of PORT for one run."""
    if port := fixed_port(target):
        return port
    if contained:
        return _FREE_PORTS[0]
    shuffled = random.SystemRandom().sample(_FREE_PORTS, len(_FREE_PORTS))
    return next(port for port in shuffled if not _is_taken(port))


def announced_port(output: str) -> int | None:
    """The port on which a server's output says that it listens."""
    ports = _ANNOUNCEMENT.findall(output)
    return int(ports[-1]) if ports else None


@contextlib.contextmanager
def serving(run: Run) -> Iterator[Child | None]:
    """The target's server, once it listens. None for a target that has no `serve`."""
    command = run.target.serve
    if not command:
        yield None
        return
    port = int(run.env["PORT"])
    turn = contextlib.nullcontext() if run.contained else _turn_on(port, command)
    with turn, _started(replace(run, source=command), port) as server:
        yield server


@contextlib.contextmanager
def _started(run: Run, port: int) -> Iterator[Child]:
    """`run.source` is the server's command."""
    # Its input stays open, since some development servers stop when it closes.
    with replace(run, timeout=3 * run.timeout).start(stdin=True) as server:
        _wait_until_listening(run, server, port)
        server.wait(until=Rest(server, _READY_SECONDS).is_over)
        try:
            with _drained(server):
                yield server
        except DriftBotError as error:
            server.wait(until=Rest(server, _LAST_WORDS_SECONDS).is_over)
            finished = server.wait(until=lambda: True)
            if finished and isinstance(ending := run.ended(finished, ""), Undetermined):
                raise ending from error  # the machine ran short, which is no fault of the tree's
            # A client such as curl knows only the status. The cause is in the server's log.
            output = "\n".join(filter(None, [error.output, server.output]))
            raise type(error)(error.message, output) from error


def _after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def connect(run: Run, port: int, timeout: float) -> socket.socket:
    """To the run's own server, whichever of the loopback addresses it listens on."""
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        # A machine may have no IPv6.
        with contextlib.suppress(OSError), run.sandbox.new_socket(family) as connection:
            connection.settimeout(timeout)
            connection.connect((host, port))
            return connection.dup()
    raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")


def _is_open(run: Run, port: int) -> bool:
    try:
        connect(run, port, timeout=1).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _turn_on(port: int, command: str) -> Iterator[None]:
    """Runs that are not contained share the machine's ports, even with another drift-bot's.

    The lock is the UDP port of the same number, which the system frees however we end.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as lock:
        too_late = _after(_TURN_SECONDS)
        while not _bind(lock, "127.0.0.1", port):
            raise_if_interrupted()
            if too_late():
                raise Undetermined(f"another process has held port {port} for an hour")
            time.sleep(_POLL_SECONDS)
        if _is_taken(port):
            # Whatever it is would answer for both sides, and they would compare equal.
            raise Undetermined(f"port {port} is in use before `{command}` starts. Free it.")
        try:
            yield
        finally:
            _wait_until_free(port)


def _is_taken(port: int) -> bool:
    for family, host in _ADDRESSES:
        # A machine may have no IPv6.
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if not _bind(probe, host, port):
                return True
    return False


def _wait_until_free(port: int) -> None:
    """A killed server holds its port until it gets a processor to die on."""
    too_late = _after(_CLOSING_SECONDS)
    while _is_taken(port) and not too_late():
        time.sleep(_POLL_SECONDS)


def _bind(endpoint: socket.socket, host: str, port: int) -> bool:
    try:
        endpoint.bind((host, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True


def _wait_until_listening(run: Run, server: Child, port: int) -> None:
    too_late = _after(run.timeout)
    rest = Rest(server, _OTHER_PORT_SECONDS)
    wanted = f"port {port}" if fixed_port(run.target) else "$PORT"
    while not _is_open(run, port):
        if finished := server.wait(until=lambda: True):
            raise run.ended(finished, "before it listened")
        announced = announced_port(server.output)
        if announced not in (None, port) and (rest.is_complete() or too_late()):
            raise Undetermined(
                f"`{run.source}` listens on port {announced}, and not on {wanted}. "
                f"Pass it $PORT, or write {announced} in the address.",
                server.output,
            )
        if too_late():
            raise Undetermined(
                f"`{run.source}` did not listen on {wanted} within {run.timeout:g} s", server.output
            )


@contextlib.contextmanager
def _drained(server: Child) -> Iterator[None]:
    """Keep reading what the server prints, since a full pipe would stop it."""
    done = threading.Event()

    def drain() -> None:
        # Whoever talks to the server meets the same time-out or interruption, and reports it.
        with contextlib.suppress(Undetermined, Interrupted):
            server.wait(until=done.is_set)

    thread = threading.Thread(target=drain)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
