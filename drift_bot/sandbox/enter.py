"""A script that runs a command inside a sandbox, and ends as the command does.

Usage: enter.py KEEPER_PID FOLDER PROGRAM [ARGUMENT...]

It starts for every command, so it keeps to the few modules that load fastest.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import resource
import sys

# The user namespace comes first, since it gives the right to join the others.
_NAMESPACES = ("user", "net", "pid_for_children", "uts", "ipc", "mnt")
# https://man7.org/linux/man-pages/man2/prctl.2.html
_DROP_CAPABILITY, _NO_NEW_PRIVILEGES, _MOST_CAPABILITIES = 24, 38, 64
# A brake on a fork bomb until the keeper next counts. It counts threads, and does not bind root.
_MOST_THREADS = 8192


def _join(keeper: str) -> None:
    """Enters the keeper's namespaces, and gives up every privilege in them."""
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace in [os.open(f"/proc/{keeper}/ns/{name}", os.O_RDONLY) for name in _NAMESPACES]:
        if libc.setns(namespace, 0):
            sys.exit(f"drift-bot cannot enter its sandbox: {os.strerror(ctypes.get_errno())}")
        os.close(namespace)
    # Root would otherwise keep the right to undo the mounts.
    zero = ctypes.c_ulong(0)
    for capability in range(_MOST_CAPABILITIES):
        libc.prctl(_DROP_CAPABILITY, ctypes.c_ulong(capability), zero, zero, zero)
    libc.prctl(_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero)


def _become(folder: str, command: list[str]) -> None:
    """Replaces this process with the command, as a shell would start it."""
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    most = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if not 0 <= most <= _MOST_THREADS:
        resource.setrlimit(resource.RLIMIT_NPROC, (_MOST_THREADS, _MOST_THREADS))
    try:
        os.chdir(folder)
        os.execv(command[0], command)
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode(errors="replace"))
        os._exit(127)


def main() -> None:
    keeper, folder, *command = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _join(keeper)
    # Only a child is inside the sandbox's process namespace.
    if not os.fork():
        _become(folder, command)
    os.closerange(0, 3)
    code = os.waitstatus_to_exitcode(os.wait()[1])
    if code < 0:
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main()
