"""Which of the machine's files a contained run can see: the system's, and its runtimes'."""

import os
import pwd
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from drift_bot.core.tree import Tree
from drift_bot.sandbox.interface import SandboxOptions

_SYSTEM = ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/gnu")
_SYSTEM_PROGRAMS = (Path("/usr/bin"), Path("/bin"))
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


@dataclass
class View:
    """Each is at the same path inside as outside."""

    folders: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    links: dict[Path, Path] = field(default_factory=dict)


def view_for(options: SandboxOptions) -> View:
    tree, homes = options.tree, _homes()
    paths = [*options.own_folders, *tree.readable, *_toolchain_paths(tree)]
    paths += [path for path in options.named_paths if not _is_in_any(path.resolve(), homes)]
    return _view(
        root=tree.root.resolve(),
        homes=homes,
        paths=tuple(paths),
        programs=tuple(sorted(_linked_programs(tree))),
        commands=frozenset({*_RUNTIMES, *options.programs}),
        search_path=tree.env.get("PATH", ""),
    )


@lru_cache(maxsize=32)  # it takes as long as making the sandbox, and a tree has many runs
def _view(
    *,
    root: Path,
    homes: tuple[Path, ...],
    paths: tuple[Path, ...],
    programs: tuple[Path, ...],
    commands: frozenset[str],
    search_path: str,
) -> View:
    wanted = {*map(Path, _SYSTEM), *paths}
    found = {shutil.which(word, path=search_path) for word in commands if "/" not in word}
    for program in {*programs, *map(Path, filter(None, found))}:
        wanted.update(_installation_of(program, homes))

    view = View()
    hidden = [*homes, root]
    holes = [*hidden, *_mount_points()]
    for path in sorted({_follow(path, view.links) for path in wanted if os.access(path, os.F_OK)}):
        if _is_in_any(path, [*view.folders, *view.files, root, *map(Path, _NEVER_SHOWN)]):
            continue
        # Such as the folder above ~/bin. A system folder is shown all the same, but for that part.
        if any(one.is_relative_to(path) for one in hidden) and str(path) not in _SYSTEM:
            continue
        _add(view, path, holes, hidden)
    for link in list(view.links):
        if _is_in_any(link, [*view.folders, root, *map(Path, _NEVER_SHOWN)]):
            del view.links[link]
    return view


def _add(view: View, path: Path, holes: list[Path], hidden: list[Path]) -> None:
    """Without privilege, a folder that has a mount below it can be shown only piece by piece."""
    if path in hidden or not os.access(path, os.R_OK):
        return
    if path.is_symlink():
        view.links[path] = path.readlink()
    elif path.is_file():
        view.files.append(path)
    elif not path.is_dir():
        return  # a socket, a pipe or a device
    elif any(str(hole).startswith(f"{path}/") for hole in holes):
        for child in path.iterdir():
            _add(view, child, holes, hidden)
    else:
        view.folders.append(path)


def _toolchain_paths(tree: Tree) -> Iterator[Path]:
    for folder in map(Path, tree.env.get("PATH", "").split(os.pathsep)):
        if folder.is_absolute():
            # The shims of pyenv and its like call the version manager around them.
            yield folder.parent if folder.name == "shims" else folder
    for name in _TOOLCHAIN_VARIABLES:
        for value in re.split("[:,]", tree.env.get(name, "").replace("file://", "")):
            if value.startswith("/"):
                yield Path(value)


def _linked_programs(tree: Tree) -> Iterator[Path]:
    """An install links to what it did not copy: interpreters, and programs that trees share."""
    if tree.python:
        yield tree.python
    for folder, below, files in os.walk(tree.root):
        if folder.endswith("/bin"):
            yield from filter(Path.is_symlink, (Path(folder, name) for name in files))
        below[:] = set(below) - {"lib", "node_modules", tree.checkout.name}
        if len(Path(folder).relative_to(tree.root).parts) > _DEEPEST_ENVIRONMENT:
            below.clear()


def _installation_of(program: Path, homes: tuple[Path, ...]) -> Iterator[Path]:
    """The folders that a program needs, and those of each program that it is a link to."""
    for _ in range(_MOST_LINKS):
        if program.parent in _SYSTEM_PROGRAMS and not program.is_symlink():
            return
        yield program
        folder = program.parent.resolve()
        prefix = folder.parent
        if "node_modules" in folder.parts:
            yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
        elif any(os.access(prefix / marker, os.F_OK) for marker in _RUNTIME_MARKERS):
            yield prefix
        else:
            yield folder
            if prefix not in homes:
                yield from (prefix / name for name in _LIBRARY_FOLDERS)
        if not program.is_symlink():
            return
        program = folder / program.readlink()


def _follow(path: Path, links: dict[Path, Path]) -> Path:
    """The real path of one that exists. The links on the way there are added to `links`."""
    real = Path("/")
    for part in path.absolute().parts[1:]:
        real = real.parent if part == ".." else real / part
        if real.is_symlink():
            links[real] = real.readlink()
            real = _follow(real.parent / links[real], links)
    return real


def _homes() -> tuple[Path, ...]:
    names = ["/home", "/root", os.environ.get("HOME", "/")]
    with suppress(KeyError):  # a container's user may have no entry
        names.append(pwd.getpwuid(os.geteuid()).pw_dir)
    homes = {Path(name).resolve() for name in names}
    return tuple(home for home in sorted(homes) if str(home) not in ("/", *_SYSTEM))


def _mount_points() -> list[Path]:
    """https://man7.org/linux/man-pages/man5/proc_pid_mountinfo.5.html"""
    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    octal_escape = re.compile(rb"\\(\d{3})")
    names = (
        octal_escape.sub(lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in rows
    )
    return [Path(os.fsdecode(name)) for name in names]


def _is_in_any(path: Path, folders: Iterable[Path]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))
