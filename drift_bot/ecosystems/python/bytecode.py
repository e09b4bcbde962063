"""Bytecode shared between trees and checks. Compiling it is about half of a first run.

A run's own bytecode is thrown away with all else that it writes. So we compile, with a clean
interpreter, and store the result by the hash of its source. No tree's code has a hand in that, and
bytecode is only ever put beside the very source that it was compiled from.
"""

import base64
import contextlib
import hashlib
import os
import struct
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import msgspec

from drift_bot.core import limits, process
from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.python import imports, interpreter
from drift_bot.ecosystems.python.venv import Venv

# One package's, by source hash: where the source was in site-packages, and the .pyc. Oldest first.
_Pack = dict[str, tuple[str, bytes]]
_PACK_BYTES = 48 * limits.MEGABYTE
_STAMP = slice(4, 16)  # of a .pyc: its flags, and its source's time and size
_COMPILER = Path(__file__).with_name("compiler.py")
_FILES_PER_PROCESS = 500  # so that their names fit on a command line, and their code in a pipe
_FEWEST_WORTH_A_PROCESS = 4


class Bytecode:
    """For the packages of one virtual environment."""

    def __init__(self, venv: Venv, context: InstallContext) -> None:
        self._venv, self._context = venv, context
        self._suffix = f".cpython-{venv.series.replace('.', '')}.pyc"
        self._sources: dict[str, tuple[str, str]] = {}
        """Each file's package and hash."""
        self._missed: set[str] = set()

    def load(self) -> None:
        """Put in place what the cache holds, and compile what else is likely to be imported."""
        changed, unknown = [], []
        for name, found in self._venv.distributions().items():
            pack = self._read(name)
            # What an earlier run imported of a package is a better guide than any guess.
            imported = {file for file, _ in pack.values()}
            for file, digest in found.record.items():
                if not file.endswith(".py"):
                    continue
                self._sources[file] = name, digest
                if digest in pack:
                    self._place(file, pack[digest][1])
                elif file in imported:
                    changed.append(file)
                elif not pack:
                    unknown.append(file)
        guessed = imports.likely(self._context, self._venv, unknown) if unknown else []
        self._provide([*changed, *guessed])

    def note(self, written: Mapping[Path, Path]) -> None:
        """Learn, from the files that a run wrote, which sources it had to compile itself."""
        start = f"{self._venv.site_packages}/"
        for path in map(str, written):
            if path.startswith(start) and path.endswith(self._suffix):
                stem = path.removeprefix(start).removesuffix(self._suffix)
                self._missed.add(stem.replace("__pycache__/", "") + ".py")

    def catch_up(self) -> None:
        """Compile those, for later runs."""
        missed, self._missed = self._missed, set()
        self._provide(missed & self._sources.keys())

    def _provide(self, files: Collection[str]) -> None:
        """Compile each file once in a check, whichever tree comes to need it first."""
        context, version = self._context, self._venv.version
        python = interpreter.find(context.revision, context.target, context.recipe)
        if not files or self._venv.python.resolve() != python:
            return  # an `install` made this environment, with an interpreter that we do not know
        compiled = context.compiled.by_source
        with context.compiled.lock:
            missing = [file for file in files if (version, self._sources[file][1]) not in compiled]
            for digest, data in _compile(python, self._venv.site_packages, missing):
                compiled[version, digest] = data
            packs: dict[str, _Pack] = {}
            for file in missing:
                name, digest = self._sources[file]
                if (version, digest) in compiled:
                    packs.setdefault(name, {})[digest] = file, compiled[version, digest]
            for name, pack in packs.items():
                self._store(name, pack)
        for file in files:
            if data := compiled.get((version, self._sources[file][1]), b""):
                self._place(file, data)

    def _place(self, file: str, data: bytes) -> None:
        source = self._venv.site_packages / file
        with contextlib.suppress(OSError):
            # A build may have patched it since it was installed.
            actual = base64.urlsafe_b64encode(hashlib.sha256(source.read_bytes()).digest())
            if self._sources[file][1] != f"sha256={actual.rstrip(b'=').decode()}":
                return
            status = source.stat()
            stamp = struct.pack("<III", 0, int(status.st_mtime) % 2**32, status.st_size % 2**32)
            folder = source.parent / "__pycache__"
            folder.mkdir(exist_ok=True)
            place = folder / (source.stem + self._suffix)
            place.unlink(missing_ok=True)  # a wheel's own may be a link to a file in uv's cache
            place.write_bytes(data[: _STAMP.start] + stamp + data[_STAMP.stop :])

    def _name(self, package: str) -> str:
        return "bytecode-" + key(self._venv.version, self._venv.site_packages.parent.name, package)

    def _read(self, package: str) -> _Pack:
        cache = self._context.cache or self._context.run_cache
        data = cache.read(self._name(package)) if cache else None
        return msgspec.msgpack.decode(data, type=_Pack) if data else {}

    def _store(self, package: str, new: _Pack) -> None:
        pack = self._read(package) | new
        excess = sum(len(data) for _, data in pack.values()) - _PACK_BYTES
        while excess > 0:
            excess -= len(pack.pop(next(iter(pack)))[1])
        if cache := self._context.cache or self._context.run_cache:
            cache.write(self._name(package), msgspec.msgpack.encode(pack))


def _compile(python: Path, folder: Path, files: Sequence[str]) -> list[tuple[str, bytes]]:
    """Each source's hash as the compiler read it, and its bytecode. It uses all the cores."""

    def run(share: Sequence[str]) -> list[tuple[str, bytes]]:
        command = [str(python), "-I", "-S", str(_COMPILER), *share]
        try:
            done = process.run(command, cwd=folder, env={}, timeout=limits.RENDER_SECONDS)
        except DriftBotError:
            return []
        if done.code:
            return []
        rows = [line.split() for line in done.stdout.splitlines()]
        return [(digest.decode(), base64.b64decode(data)) for digest, data in rows]

    present = [file for file in files if (folder / file).is_file()]
    by_size = sorted(present, key=lambda file: (folder / file).stat().st_size)
    cores = os.cpu_count() or 1
    rounds = len(present) // (cores * _FILES_PER_PROCESS) + 1
    shares = min(cores * rounds, len(present) // _FEWEST_WORTH_A_PROCESS)
    with ThreadPoolExecutor(cores) as pool:
        results = pool.map(run, (by_size[start::shares] for start in range(shares)))
        return list(chain.from_iterable(results))
