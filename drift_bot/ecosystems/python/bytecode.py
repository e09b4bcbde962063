"""Bytecode shared between trees and checks. Compiling it is about half of a first run.

A run's own bytecode is thrown away with all else that it writes, since a run could forge it. So we
compile, with a clean interpreter, and keep the result in the cache.

Each .pyc holds a hash of its source, which Python checks on import. A file that a build has patched
is therefore compiled anew, and never runs as its old self: https://peps.python.org/pep-0552/
"""

import contextlib
import marshal
import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from drift_bot.core import limits, process, shell
from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.ecosystems.python import interpreter
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import join, parent

# The cache has one entry for each package. It maps the hash of a source file to that file's place
# in site-packages and its bytecode, oldest first.
_Entry = dict[str, tuple[str, bytes]]
_ENTRY_BYTES = 48 * limits.MEGABYTE
_COMPILER = Path(__file__).with_name("compiler.py")
_MOST_FILES = 100  # for one process
# With fewer, starting a process takes longer than a run would take to compile them itself.
_FEWEST_FILES = 4

# Trees take turns, so that head finds in the cache what base has just compiled.
_turn = threading.Lock()


class Bytecode:
    """The bytecode of one virtual environment's packages. Paths start at its site-packages."""

    def __init__(self, venv: Venv, context: InstallContext) -> None:
        self._venv = venv
        self._context = context
        self._cache = context.cache
        self._suffix = f".cpython-{venv.series.replace('.', '')}.pyc"
        self._package_of: dict[str, str] = {}
        self._digest_of: dict[str, str] = {}
        self._missed: set[str] = set()

    def load(self) -> None:
        """Put in place what the cache holds, and compile what else is likely to be imported."""
        changed, unknown = [], []
        with _turn:
            for package, distribution in self._venv.distributions().items():
                entry = self._read(package)
                # What an earlier run imported of a package is a better guide than any guess.
                imported = {file for file, _ in entry.values()}
                for file, digest in distribution.record.items():
                    if not file.endswith(".py"):
                        continue
                    self._package_of[file] = package
                    self._digest_of[file] = digest
                    if digest in entry:
                        self._place(file, entry[digest][1])
                    elif file in imported:
                        changed.append(file)
                    elif not entry:
                        unknown.append(file)
            self._compile(changed, _share_of(changed))
            self._compile(_likely_imported(self._context, self._venv, unknown), _MOST_FILES)

    def note(self, written: Mapping[Path, Path]) -> None:
        """Learn, from the files that a run wrote, which sources it had to compile itself."""
        start = f"{self._venv.site_packages}/"
        for path in map(str, written):
            if path.startswith(start) and path.endswith(self._suffix):
                stem = path.removeprefix(start).removesuffix(self._suffix)
                self._missed.add(stem.replace("__pycache__/", "") + ".py")

    def catch_up(self) -> None:
        """Compile the sources that runs had to compile themselves, for later runs."""
        missed, self._missed = self._missed, set()
        missed &= self._package_of.keys()
        if not missed:
            return  # without waiting for another tree's turn to end
        with _turn:
            # The other side's run has most likely missed the same files.
            for package in {self._package_of[file] for file in missed}:
                entry = self._read(package)
                for file in [file for file in missed if self._digest_of[file] in entry]:
                    self._place(file, entry[self._digest_of[file]][1])
                    missed.remove(file)
            self._compile(missed, _share_of(missed))

    def _compile(self, files: Iterable[str], per_process: int) -> None:
        """Compile on all cores, which start on the first files while the rest are being found."""
        remaining = iter(files)
        entries: dict[str, _Entry] = {}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs: list[Future[list[tuple[str, str, bytes]]]] = []
            while some := list(islice(remaining, per_process)):
                if jobs or len(some) >= _FEWEST_FILES:
                    jobs.append(pool.submit(self._run_compiler, some))
            for job in jobs:
                for file, digest, bytecode in job.result():
                    self._place(file, bytecode)
                    entries.setdefault(self._package_of[file], {})[digest] = file, bytecode
        for package, entry in entries.items():
            self._store(package, entry)

    def _place(self, file: str, bytecode: bytes) -> None:
        # This runs for thousands of files, where pathlib would take as long as the writing.
        folder, name = os.path.split(f"{self._venv.site_packages}/{file}")
        place = f"{folder}/__pycache__/{name.removesuffix('.py')}{self._suffix}"
        with contextlib.suppress(OSError):
            os.mkdir(f"{folder}/__pycache__")
        # A wheel's own bytecode may be a link to a file in uv's cache, so none is overwritten.
        with contextlib.suppress(OSError), open(place, "xb", buffering=0) as target:
            target.write(bytecode)

    def _name(self, package: str) -> str:
        return "pyc-" + key(self._venv.version, self._venv.site_packages.parent.name, package)

    def _read(self, package: str) -> _Entry:
        data = self._cache.read(self._name(package))
        return msgspec.msgpack.decode(data, type=_Entry) if data else {}

    def _store(self, package: str, new: _Entry) -> None:
        entry = self._read(package) | new
        size = sum(len(bytecode) for _, bytecode in entry.values())
        while size > _ENTRY_BYTES:
            oldest = next(iter(entry))
            size -= len(entry.pop(oldest)[1])
        self._cache.write(self._name(package), msgspec.msgpack.encode(entry))

    def _run_compiler(self, files: list[str]) -> list[tuple[str, str, bytes]]:
        """List each file that compiles, with its hash and bytecode. A failure costs only time."""
        python = interpreter.find(self._context)
        if self._venv.python.resolve() != python:
            return []  # an `install` made this environment, with an interpreter that we don't know
        command = [str(python), "-I", "-S", str(_COMPILER), *files]
        folder = self._venv.site_packages
        try:
            done = process.run(command, cwd=folder, env={}, timeout=limits.RENDER_SECONDS)
        except DriftBotError:
            return []
        return [] if done.code else list(marshal.loads(done.stdout))


def _share_of(files: Collection[str]) -> int:
    """Work out how many files to give each process, so that every core gets some."""
    even_share = len(files) // (os.cpu_count() or 1) + _FEWEST_FILES
    return min(even_share, _MOST_FILES)


# A guess at which installed files a program will import, made without running any of it. It only
# decides what is compiled ahead of time, and Python compiles whatever the guess leaves out.

# A statement at the margin, or an import that is one level in.
_STATEMENT = re.compile(
    rb"^(?:(?P<opening>def|class|async|if|try|else|elif|except|with|for)\b(?P<condition>.*)"
    rb"|(?P<indent> {4})?(?:import (?P<modules>[\w., ]+)"
    rb"|from (?P<package>[\w.]+) import (?P<names>\([^)]*\)|.*)))",
    re.MULTILINE,
)


class Import(NamedTuple):
    """`import module`, or `from module import name`."""

    module: str
    name: str = ""


def _likely_imported(
    context: InstallContext, venv: Venv, installed: Iterable[str]
) -> Iterator[str]:
    """Yield those of the `installed` files that the target imports as it starts."""
    target, revision = context.target, context.revision
    words = shell.mentioned(target.start_commands)
    scripts = [join(target.folder, word) for word in words if word.endswith(".py")]
    roots = [*map(parent, scripts), target.folder, join(context.recipe.project, "src")]
    # The project's own modules come before installed ones of the same name.
    files = dict.fromkeys(installed, venv.site_packages)
    for root in reversed(roots):
        own = (path.removeprefix(f"{root}/") for path in revision.below(root))
        files |= dict.fromkeys(own, context.checkout / root)
    # A word may be a module, as after `-m`; a script; or a command that a package installed.
    start = [*map(Import, words), *(Import(f"{word}.__main__") for word in words)]
    programs = [context.checkout / script for script in scripts]
    programs += [venv.path / "bin" / word for word in words if not re.search("/|python", word)]
    for program in programs:
        start += _imports(_source_of(program), "")[0]
    for file in reachable(start, files):
        if files[file] is venv.site_packages:
            yield file


def reachable(start: Iterable[Import], files: Mapping[str, Path]) -> Iterator[str]:
    """Yield each file that these imports lead to.

    `files` maps each path that can be imported, such as "a/b.py", to the folder that it starts at.
    """
    pending = list(start)
    seen: set[Import] = set()
    origins: dict[str, dict[str, str]] = {}  # for each module, where its lazy names come from
    while pending:
        if (wanted := pending.pop()) in seen:
            continue
        seen.add(wanted)
        module, name = wanted
        if module not in origins:
            origins[module] = {}
            pending.append(Import(module.rpartition(".")[0]))
            if file := _file_of(module, files):
                yield file
                package = file.rpartition("/")[0].replace("/", ".")
                eager, lazy = _imports(_source_of(files[file] / file), package)
                pending += eager
                origins[module] = {one.name: one.module for one in lazy}
        if name and name in origins[module]:
            pending.append(Import(origins[module][name], name))
        elif name:
            pending.append(Import(f"{module}.{name}"))


def _file_of(module: str, files: Mapping[str, Path]) -> str | None:
    stem = module.replace(".", "/")
    return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in files), None)


def _source_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return b""


def _imports(source: bytes, package: str) -> tuple[list[Import], list[Import]]:
    """List the imports that run when a file does, and those that run when their name is asked for.

    A module with a `__getattr__` usually lists the second kind under `if TYPE_CHECKING`.
    """
    eager: list[Import] = []
    lazy: list[Import] = []
    runs = for_typing = False
    for match in _STATEMENT.finditer(source):
        if match["opening"]:
            runs = match["opening"] in (b"try", b"else")
            for_typing = b"TYPE_CHECKING" in match["condition"]
        elif runs or not match["indent"]:
            eager += _listed(match, package)
        elif for_typing:
            lazy += _listed(match, package)
    return eager, lazy if b"__getattr__" in source else []


def _listed(statement: re.Match[bytes], package: str) -> Iterator[Import]:
    if statement["modules"]:
        yield from map(Import, _names(statement["modules"]))
        return
    module = statement["package"].decode()
    # A relative import starts from the file's own package, and each further dot goes one up.
    if dots := len(module) - len(module.lstrip(".")):
        module = f"{package.rsplit('.', dots - 1)[0]}.{module[dots:]}".strip(".")
    yield from (Import(module, name) for name in _names(statement["names"]))


def _names(listed: bytes) -> list[str]:
    items = re.sub(rb"#.*", b"", listed).strip(b"() \r").split(b",")
    return [words[0].decode(errors="replace") for item in items if (words := item.split())]
