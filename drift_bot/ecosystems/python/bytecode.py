"""Bytecode shared between trees and checks. Compiling it is about half of a first run.

A run's own bytecode is thrown away with all else that it writes, since a run could forge it. So we
compile, with a clean interpreter, and keep the result in the cache.

Each .pyc holds a hash of its source, which Python checks on import. A file that a build has patched
is therefore compiled anew, and never runs as its old self: https://peps.python.org/pep-0552/
"""

import contextlib
import marshal
import os
import threading
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import msgspec

from drift_bot.core import limits, process
from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.ecosystems.python import imports, interpreter
from drift_bot.ecosystems.python.venv import Venv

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
            self._compile(imports.likely(self._context, self._venv, unknown), _MOST_FILES)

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
            os.mkdir(f"{folder}/__pycache__")  # noqa: PTH102
        # A wheel's own bytecode may be a link to a file in uv's cache, so none is overwritten.
        with contextlib.suppress(OSError), open(place, "xb", buffering=0) as target:  # noqa: PTH123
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
