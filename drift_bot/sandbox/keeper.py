"""A script that makes one sandbox, and stays as its first process until its input closes.

Its input is a socket to drift-bot. It reads the plan from there, answers with the folder that
takes the run's writes, and then hands out sockets of the sandbox's network on request. When it
ends, the kernel kills every other process inside. It needs no privilege, since it makes a user
namespace first: https://man7.org/linux/man-pages/man7/user_namespaces.7.html

It starts for every run, so it keeps to the few modules that load fastest.
"""

# ruff: noqa: SIM105

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import fcntl
import marshal
import os
import select
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# User, mount, network, process, host name and IPC: https://man7.org/linux/man-pages/man2/unshare.2.html
_NAMESPACES = 0x10000000 | 0x20000 | 0x40000000 | 0x20000000 | 0x4000000 | 0x8000000
# https://man7.org/linux/man-pages/man2/mount.2.html
_NO_DEVICES, _BIND, _RECURSIVE, _PRIVATE, _DETACH = 4, 0x1000, 0x4000, 0x40000, 2
_PROC_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec, as the machine's own /proc has
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
# https://man7.org/linux/man-pages/man7/netdevice.7.html
_SET_FLAGS, _SET_ADDRESS, _UP = 0x8914, 0x8916, 1
# https://man7.org/linux/man-pages/man7/rtnetlink.7.html
_NEW_ROUTE, _REQUEST_AND_CREATE, _OUT_INTERFACE = 24, 0x401, 4
_LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL = 255, 4, 254, 2

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_WATCH_SECONDS = 0.1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result < 0:
        raise OSError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def _write(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = os.fsencode(source), os.fsencode(target), kind.encode()
    _check(_libc.mount(*names, ctypes.c_ulong(flags), options.encode()), f"mount {source}")


def _bind_read_only(source: str, target: str) -> None:
    """Devices and sockets can still be written to, but not removed or given other permissions."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        _write(target, b"")
    _mount(source, target, flags=_BIND | _RECURSIVE)
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    arguments = _AT_CWD, os.fsencode(target), _AT_RECURSIVE, attributes
    result = _libc.syscall(_MOUNT_SETATTR, *arguments, ctypes.c_size_t(len(attributes)))
    _check(result, f"make {source} read-only")


def _overlay(source: str, target: str, number: int) -> None:
    """Show a folder, with writes going to memory. No socket can be reached through an overlay.

    https://docs.kernel.org/filesystems/overlayfs.html
    """
    layers = {"lowerdir": source, "upperdir": f"written{target}", "workdir": f"work/{number}"}
    os.makedirs(layers["upperdir"], exist_ok=True)
    os.makedirs(layers["workdir"])
    # By descriptor, since a comma or a colon in a path would end the option.
    opened = {name: os.open(path, os.O_PATH) for name, path in layers.items()}
    options = [f"{name}=/proc/self/fd/{descriptor}" for name, descriptor in opened.items()]
    try:
        _mount(source, f"root{target}", "overlay", _NO_DEVICES, ",".join([*options, "userxattr"]))
    finally:
        for descriptor in opened.values():
            os.close(descriptor)


def _make_files(plan: "dict[str, Any]") -> int:
    """Build the run's file system and move into it. Returns the folder that takes its writes."""
    _mount("/", "/", flags=_RECURSIVE | _PRIVATE)
    _mount("tmpfs", plan["stage"], "tmpfs", _NO_DEVICES, f"size={plan['scratch_bytes']},mode=755")
    os.chdir(plan["stage"])
    for folder in ("root", "written/proc", "written/dev/pts"):
        os.makedirs(folder)
    for folder in plan["empty_folders"]:
        os.makedirs(f"written{folder}", exist_ok=True)
    for path, data in plan["files"].items():
        _write(f"written{path}", data)
    device_links = {f"/dev/{name}": target for name, target in _DEVICE_LINKS.items()}
    for path, target in {**plan["links"], **device_links}.items():
        os.makedirs(os.path.dirname(f"written{path}"), exist_ok=True)
        os.symlink(target, f"written{path}")
    # The same folder twice: `root` gets the mounts, and `written` goes on showing only the writes.
    _mount("written", "root", flags=_BIND)

    _overlay(plan["tree"], plan["tree_inside"], 0)
    for number, folder in enumerate(plan["folders"], 1):
        try:
            _overlay(folder, folder, number)
        except OSError:
            pass  # it stays empty: we may not read it, or its file system takes no overlay
    for path in (*plan["bound"], "/sys", *(f"/dev/{name}" for name in _DEVICES)):
        if os.path.exists(path):
            _bind_read_only(path, f"root{path}")
    _mount("devpts", "root/dev/pts", "devpts", options="newinstance,ptmxmode=0666")
    _mount("proc", "root/proc", "proc", _PROC_FLAGS)
    _vary_process_ids()
    # Root's id alone would let a program change the kernel's settings through these.
    for name in ("sys", "sysrq-trigger", "irq", "bus", "fs"):
        if os.path.exists(f"root/proc/{name}"):
            _bind_read_only(f"root/proc/{name}", f"root/proc/{name}")

    written = os.open("written", os.O_RDONLY)
    os.chdir("root")
    _check(_libc.pivot_root(b".", b"."), "change the root folder")
    _check(_libc.umount2(b".", _DETACH), "let go of the machine's files")
    os.chdir("/")
    return written


def _vary_process_ids() -> None:
    """A process id in a prompt differs between workers, so it must differ between runs too."""
    first = 1000 + int.from_bytes(os.urandom(2), "big") % 8000
    try:
        _write("root/proc/sys/kernel/ns_last_pid", b"%d" % first)
    except OSError:
        pass  # a kernel may be built without this file


def _make_network(own_address: str) -> None:
    """Make every IPv4 address this network's own, so that each connection can be seen."""
    control = _socket.socket()
    fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    # With only 127.0.0.1, the C library would take the machine to have no IPv4.
    address = struct.pack("16sH2x4s16x", b"lo:0", _socket.AF_INET, _socket.inet_aton(own_address))
    fcntl.ioctl(control, _SET_ADDRESS, address)
    control.close()

    # As `ip route add local default dev lo` does.
    route = struct.pack("B3x4B4x", _socket.AF_INET, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL)
    route += struct.pack("HHI", 8, _OUT_INTERFACE, _socket.if_nametoindex("lo"))
    kernel = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW)
    kernel.send(struct.pack("IHH8x", 16 + len(route), _NEW_ROUTE, _REQUEST_AND_CREATE) + route)
    kernel.close()
    _write("/proc/sys/net/ipv4/ip_unprivileged_port_start", b"0")


def _send_descriptor(channel: _socket.socket, descriptor: int) -> None:
    rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor)
    channel.sendmsg([b"+"], [rights])
    os.close(descriptor)


def _exceeded_cap(plan: "dict[str, Any]") -> str | None:
    """Names the cap that the run is past. Resource limits would bind only one process each."""
    processes = [name for name in os.listdir("/proc") if name.isdigit()]
    if len(processes) > plan["processes"]:
        return "processes"
    pages = 0
    for process in processes:
        try:
            with open(f"/proc/{process}/statm", "rb") as file:
                _, resident, shared, *_ = map(int, file.read().split())
        except (OSError, ValueError):
            continue  # it has just ended
        pages += resident - shared
    return "memory" if pages * os.sysconf("SC_PAGE_SIZE") > plan["memory_bytes"] else None


def _serve(channel: _socket.socket, plan: "dict[str, Any]") -> None:
    """Hands out sockets until drift-bot hangs up, and checks the caps in between."""
    while True:
        if select.select([channel], [], [], _WATCH_SECONDS)[0]:
            if not (request := channel.recv(12)):
                return
            try:
                _send_descriptor(channel, _socket.socket(*struct.unpack("3i", request)).detach())
            except OSError:
                channel.send(b"-")
        elif cap := _exceeded_cap(plan):
            _write(plan["cap_file"], cap.encode())
            os.kill(-1, _signal.SIGKILL)  # all but the first process of this namespace


def main() -> None:
    with open(0, "rb", closefd=False) as stream:
        plan = marshal.load(stream)
    channel = _socket.socket(fileno=0)
    user, group = os.geteuid(), os.getegid()
    try:
        _check(_libc.unshare(_NAMESPACES), "make namespaces")
        _write("/proc/self/setgroups", b"deny")
        _write("/proc/self/uid_map", b"%d %d 1" % (user, user))
        _write("/proc/self/gid_map", b"%d %d 1" % (group, group))
        # Only a child is inside the new process namespace.
        if os.fork():
            channel.close()
            os.wait()
            return
        _socket.sethostname(plan["host_name"])
        _make_network(plan["own_address"])
        written = _make_files(plan)
    except OSError as error:
        channel.send(str(error).encode(errors="replace"))
        return
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # so that orphans leave no zombies
    _send_descriptor(channel, written)
    _serve(channel, plan)


if __name__ == "__main__":
    main()
    os._exit(0)
