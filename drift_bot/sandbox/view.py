"""Which of the machine's files a contained run can see: the system's, and its runtimes'.

Paths are strings here. Every run needs a view, and with pathlib it took as long to work one out as
to make the sandbox.
"""

import os
import pwd
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from os.path import dirname, islink, realpath

import msgspec

from drift_bot.core.tree import Tree
from drift_bot.sandbox.interface import SandboxOptions

_SYSTEM = ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/gnu")
# The sandbox has its own.
_NEVER_SHOWN = ("/dev", "/proc", "/sys")
_RUNTIMES = ("python", "python3", "node", "npm", "bun", "deno", "uv", "go", "java", "ruby", "git")
# A folder that holds one of these is a runtime's, and nothing else: a virtual environment, a conda
# environment, Go, Java or .NET.
_RUNTIME_MARKERS = ("pyvenv.cfg", "conda-meta", "go.env", "lib/jrt-fs.jar", "host/fxr")
_LIBRARY_FOLDERS = ("lib", "lib64", "libexec")
# Variables that point builds and programs at a toolchain's own files.
_TOOLCHAIN_VARIABLES = ("LD_LIBRARY_PATH", "GOPROXY", "CARGO_HOME", "RUSTUP_HOME")
_MOST_LINKS = 40
_DEEPEST_ENVIRONMENT = 3


class View(msgspec.Struct):
    """What a run sees of the machine. Each is at the same path inside as outside."""

    folders: list[str] = []
    files: list[str] = []
    links: dict[str, str] = {}


def view_for(options: SandboxOptions) -> View:
    """Works out the view that lets a run's programs start, and shows no home folder."""
    homes = _homes()
    root = realpath(options.tree.root)
    hidden = [*homes, root]
    holes = [*hidden, *_mount_points()]

    view = View()
    existing = filter(os.path.exists, _wanted_paths(options, homes))
    for path in sorted({_follow(path, view.links) for path in existing}):
        if _is_in_any(path, [*view.folders, *view.files, root, *_NEVER_SHOWN]):
            continue
        # Such as the folder above ~/bin. A system folder is shown all the same, but for that part.
        holds_hidden = any(_is_in_any(one, [path]) for one in hidden)
        if path in _SYSTEM or not holds_hidden:
            _add(view, path, holes, hidden)
    for link in list(view.links):
        if _is_in_any(link, [*view.folders, root, *_NEVER_SHOWN]):
            del view.links[link]
    return view


def _wanted_paths(options: SandboxOptions, homes: list[str]) -> set[str]:
    tree = options.tree
    wanted = {*_SYSTEM, *map(str, options.own_folders), *map(str, tree.readable)}
    wanted.update(_toolchain_paths(tree))
    for path in options.named_paths:
        if not _is_in_any(realpath(path), homes):
            wanted.add(str(path))

    programs = set(_linked_programs(tree))
    for word in {*_RUNTIMES, *options.programs}:
        if "/" not in word and (found := shutil.which(word, path=tree.env.get("PATH", ""))):
            programs.add(os.path.abspath(found))
    for program in programs:
        wanted.update(_installation_of(program, homes))
    return wanted


def _add(view: View, path: str, holes: list[str], hidden: list[str]) -> None:
    """Adds a path. Without privilege, a folder with a mount below it is shown piece by piece."""
    if path in hidden or not os.access(path, os.R_OK):
        return
    if islink(path):
        view.links[path] = os.readlink(path)
    elif os.path.isfile(path):
        view.files.append(path)
    elif not os.path.isdir(path):
        return  # a socket, a pipe or a device
    elif any(hole.startswith(f"{path}/") for hole in holes):
        for name in os.listdir(path):
            _add(view, f"{path}/{name}", holes, hidden)
    else:
        view.folders.append(path)


def _toolchain_paths(tree: Tree) -> Iterator[str]:
    """Gives the folders that PATH and the toolchains' own variables name."""
    for folder in tree.env.get("PATH", "").split(os.pathsep):
        if folder.startswith("/"):
            # The shims of pyenv and its like call the version manager around them.
            yield folder.rstrip("/").removesuffix("/shims")
    for name in _TOOLCHAIN_VARIABLES:
        for value in re.split("[:,]", tree.env.get(name, "").replace("file://", "")):
            if value.startswith("/"):
                yield value


def _linked_programs(tree: Tree) -> Iterator[str]:
    """Gives the programs that an install has linked to, such as interpreters."""
    if tree.python:
        yield str(tree.python)
    for folder, below, files in os.walk(tree.root):
        if folder.endswith("/bin"):
            yield from filter(islink, (f"{folder}/{name}" for name in files))
        below[:] = set(below) - {"lib", "node_modules", tree.checkout.name}
        if folder.removeprefix(str(tree.root)).count("/") > _DEEPEST_ENVIRONMENT:
            below.clear()


def _installation_of(program: str, homes: list[str]) -> Iterator[str]:
    """Gives the folders that a program needs, and those of each program that it links to."""
    for _ in range(_MOST_LINKS):
        if dirname(program) in ("/usr/bin", "/bin") and not islink(program):
            return
        yield program
        folder = realpath(dirname(program))
        prefix = dirname(folder)
        before, modules, _ = f"{folder}/".partition("/node_modules/")
        if modules:
            yield before + modules
        elif any(os.path.exists(f"{prefix}/{marker}") for marker in _RUNTIME_MARKERS):
            yield prefix
        else:
            yield folder
            if prefix not in homes:
                yield from (f"{prefix}/{name}" for name in _LIBRARY_FOLDERS)
        if not islink(program):
            return
        program = os.path.join(folder, os.readlink(program))


def _follow(path: str, links: dict[str, str]) -> str:
    """Gives the real path of one that exists, and adds the links on the way there to `links`."""
    real = "/"
    for part in path.split("/"):
        if part == "..":
            real = dirname(real)
        elif part not in ("", "."):
            real = os.path.join(real, part)
        if islink(real):
            links[real] = os.readlink(real)
            real = _follow(os.path.join(dirname(real), links[real]), links)
    return real


def _homes() -> list[str]:
    names = ["/home", "/root", os.environ.get("HOME", "/")]
    with suppress(KeyError):  # a container's user may have no entry
        names.append(pwd.getpwuid(os.geteuid()).pw_dir)
    return sorted(set(map(realpath, names)) - {"/", *_SYSTEM})


def _mount_points() -> list[str]:
    """Reads https://man7.org/linux/man-pages/man5/proc_pid_mountinfo.5.html."""
    points = []
    with open("/proc/self/mountinfo", "rb") as rows:
        for row in rows:
            # A space in a name is written as \040.
            name = row.split()[4].decode("unicode_escape").encode("latin-1")
            points.append(os.fsdecode(name))
    return points


def _is_in_any(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder.rstrip('/')}/" for folder in folders))
