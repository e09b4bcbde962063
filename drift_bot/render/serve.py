"""`serve`: a server that is started before the source runs, and stopped afterwards."""

import contextlib
import errno
import random
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from drift_bot.core.addresses import LOOPBACK
from drift_bot.core.config.model import PORT_VARIABLE, Target
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.core.process import Child, raise_if_interrupted
from drift_bot.render.idle import IdleTimer
from drift_bot.render.run import Run

# Below the range that the system hands out, so nothing is given one while the server starts.
_FREE_PORTS = range(20_000, 30_000)
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_PORT_IN_ADDRESS = rf"{LOOPBACK}:(\d{{2,5}})\b"
_PORT_IN_FLAG = r"(?:--port[= ]| -p |\bPORT=)(\d{2,5})\b"
_ANNOUNCEMENT = (
    r"(?i)\b(?:listening|running|serving|started|ready|local:)[^\n]*?"
    rf"(?:{LOOPBACK}:|\bport:? |\bon :?)(\d{{4,5}})\b"
)
# How long a server must be idle before we believe that it listens only on another port.
_OTHER_PORT_SECONDS = 10
# The same before it gets a request, since it may add routes after it has opened its port.
_READY_SECONDS = 0.05
# The same before its log is quoted, since it logs a failed request's trace after it has answered.
_LOGGING_SECONDS = 0.2


def fixed_port(target: Target) -> int | None:
    """Gives the port that the target's own text names, if it does not leave the choice to us."""
    source, command = target.source[1], target.serve or ""
    written = []
    if not PORT_VARIABLE.search(source):
        written += re.findall(_PORT_IN_ADDRESS, source)
    written.append(target.env.get("PORT", ""))
    if not PORT_VARIABLE.search(f"{source} {command}"):
        written += re.findall(_PORT_IN_FLAG, command) + re.findall(_PORT_IN_ADDRESS, command)
    return next((int(port) for port in written if port.isdecimal() and int(port) < 2**16), None)


def port_for(target: Target, *, contained: bool) -> int:
    """Chooses the value of PORT for one render."""
    if port := fixed_port(target):
        return port
    if contained:
        return _FREE_PORTS[0]  # each sandbox has a network of its own
    shuffled = random.SystemRandom().sample(_FREE_PORTS, len(_FREE_PORTS))
    return next(filter(_is_free, shuffled))


def announced_port(output: str) -> int | None:
    """Finds the port on which a server's output says that it listens."""
    ports = re.findall(_ANNOUNCEMENT, output)
    return int(ports[-1]) if ports else None


@contextlib.contextmanager
def serving(run: Run) -> Iterator[Child | None]:
    """Starts the target's server, and gives it once it listens. With no `serve`, gives None."""
    if not run.target.serve:
        yield None
        return
    run = replace(run, source=run.target.serve)
    port = int(run.env["PORT"])
    lock = contextlib.nullcontext() if run.sandbox.contained else _port_lock(port, run.source)
    # Its input stays open, since some development servers stop when it closes.
    with lock, replace(run, timeout=3 * run.timeout).start(stdin=True) as server:
        _wait_until_listening(run, server, port)
        server.wait(until=IdleTimer(_READY_SECONDS, server).is_over)
        try:
            with _drained(server):
                yield server
        except DriftBotError as error:
            server.wait(until=IdleTimer(_LOGGING_SECONDS, server).is_over)
            finished = server.wait(until=lambda: True)
            if finished and isinstance(ending := run.ended(finished), Undetermined):
                raise ending from error  # the machine ran short, which is no fault of the tree's
            # A client such as curl knows only the status. The cause is in the server's log.
            raise type(error)(error.message, f"{error.output}\n{server.output}".strip()) from error


def connect(run: Run, port: int, timeout: float) -> socket.socket | None:
    """Connects to the run's own server, whichever of the loopback addresses it listens on."""
    for family, host in _LOOPBACKS:
        with contextlib.suppress(OSError), run.sandbox.new_socket(family) as connection:
            connection.settimeout(timeout)
            connection.connect((host, port))
            return connection.dup()
    return None


def _wait_until_listening(run: Run, server: Child, port: int) -> None:
    deadline = time.monotonic() + run.timeout
    idle = IdleTimer(_OTHER_PORT_SECONDS, server)
    wanted = f"port {port}" if fixed_port(run.target) else "$PORT"
    while not (connection := connect(run, port, timeout=1)):
        if finished := server.wait(until=lambda: True):
            raise run.ended(finished, "before it listened")
        announced = announced_port(server.output)
        is_late = time.monotonic() > deadline
        if announced not in (None, port) and (idle.has_run_out() or is_late):
            problem = f"`{run.source}` listens on port {announced}, and not on {wanted}."
            remedy = f"Pass it $PORT, or write {announced} in the address."
            raise Undetermined(f"{problem} {remedy}", server.output)
        if is_late:
            problem = f"`{run.source}` did not listen on {wanted} within {run.timeout:g} s"
            raise Undetermined(problem, server.output)
    connection.close()


@contextlib.contextmanager
def _drained(server: Child) -> Iterator[None]:
    """Keep reading what the server prints, since a full pipe would stop it."""
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        # Its error is dropped: whoever talks to the server meets the same time-out or interruption.
        pool.submit(server.wait, until=done.is_set)
        try:
            yield
        finally:
            done.set()


@contextlib.contextmanager
def _port_lock(port: int, command: str) -> Iterator[None]:
    """Waits for a port. Runs that are not contained share ports, even with other drift-bots.

    The lock is the UDP port of the same number, which the system frees however we end.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as lock:
        if not _wait_for(lambda: _bind(lock, "127.0.0.1", port), seconds=3600):
            raise Undetermined(f"another process has held port {port} for an hour")
        if not _is_free(port):
            # Whatever it is would answer for both sides, and they would compare equal.
            raise Undetermined(f"port {port} is in use before `{command}` starts. Free it.")
        try:
            yield
        finally:
            # A killed server holds its port until it gets a processor to die on.
            _wait_for(lambda: _is_free(port), seconds=30)


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        raise_if_interrupted()
        time.sleep(0.02)
    return holds


def _is_free(port: int) -> bool:
    for family, host in (*_LOOPBACKS, (socket.AF_INET, "")):
        with contextlib.suppress(OSError), socket.socket(family) as probe:  # there may be no IPv6
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if not _bind(probe, host, port):
                return False
    return True


def _bind(endpoint: socket.socket, host: str, port: int) -> bool:
    """Gives False if the port is in use."""
    try:
        endpoint.bind((host, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
