"""Bytecode shared between trees. Compiling it is about half of a first render.

It is stored by the hash of its source, and both storing and using it check that hash against the
file on disk, so bytecode can only ever be put beside the source that it was compiled from.
"""

import base64
import contextlib
import hashlib
import itertools
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from drift_bot.core import limits, process
from drift_bot.core.cache import Cache, key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.python import imports, interpreter
from drift_bot.ecosystems.python.venv import Distribution, Venv

# By source hash: where the source was in site-packages, and the .pyc's bytes. Oldest first.
_Pack = dict[str, tuple[str, bytes]]
_PACK_BYTES = 48 * limits.MEGABYTE
_STAMP = slice(4, 16)  # of a .pyc: its flags, and its source's time and size
_COMPILER = Path(__file__).with_name("compiler.py")
_FILES_PER_PROCESS = 500  # so that their names fit on a command line, and their code in a pipe
_FEWEST_WORTH_A_PROCESS = 4


def load(venv: Venv, context: InstallContext) -> None:
    """Put in place what the caches hold, and compile what else is likely to be imported."""
    changed: dict[str, str] = {}
    unknown: dict[str, str] = {}
    for found in venv.distributions().values():
        sources = {file: digest for file, digest in found.record.items() if file.endswith(".py")}
        pack: _Pack = {}
        for cache, reviewed in itertools.product(context.caches, {True, context.reviewed}):
            pack |= _read(cache, _name(venv, found, reviewed=reviewed))
        if not pack:
            unknown |= sources
            continue
        # What an earlier run imported of a package is a better guide than any guess.
        imported = {file for file, _ in pack.values()}
        for file, digest in sources.items():
            if digest in pack:
                _place(venv, file, digest, pack[digest][1])
            elif file in imported:
                changed[file] = digest
    guessed = {file: unknown[file] for file in imports.likely(context, venv, unknown)}
    _share(venv, context, changed | guessed)


def _share(venv: Venv, context: InstallContext, digests: Mapping[str, str]) -> None:
    """Compile each file once in a run, on all the cores, whichever tree comes to need it first."""
    python = interpreter.find(context.revision, context.target, context.recipe)
    if venv.python.resolve() != python:
        return  # an `install` made this environment, with an interpreter that we do not know
    compiled = context.compiled.by_source
    with context.compiled.lock:
        missing = [file for file in digests if (venv.version, digests[file]) not in compiled]
        for digest, data in _compile(python, venv, missing):
            compiled[venv.version, digest] = data
    for file, digest in digests.items():
        if data := compiled.get((venv.version, digest), b""):
            _place(venv, file, digest, data)


def _compile(python: Path, venv: Venv, files: Sequence[str]) -> list[tuple[str, bytes]]:
    """Each source's hash as the compiler read it, and its bytecode. No code of a tree runs."""

    def run(share: Sequence[str]) -> list[tuple[str, bytes]]:
        command = [str(python), "-I", "-S", str(_COMPILER), *share]
        try:
            done = process.run(
                command, cwd=venv.site_packages, env={}, timeout=limits.RENDER_SECONDS
            )
        except DriftBotError:
            return []
        rows = [] if done.code else [line.split() for line in done.stdout.splitlines()]
        return [(digest.decode(), base64.b64decode(data)) for digest, data in rows]

    present = [file for file in files if (venv.site_packages / file).is_file()]
    by_size = sorted(present, key=lambda file: (venv.site_packages / file).stat().st_size)
    cores = os.cpu_count() or 1
    rounds = len(present) // (cores * _FILES_PER_PROCESS) + 1
    shares = min(cores * rounds, len(present) // _FEWEST_WORTH_A_PROCESS)
    with ThreadPoolExecutor(cores) as pool:
        results = pool.map(run, (by_size[start::shares] for start in range(shares)))
        return [row for result in results for row in result]


def keep(venv: Venv, context: InstallContext) -> None:
    """Store what Python compiled in this tree, package by package."""
    cache = context.caches[0]
    for found in venv.distributions().values():
        if not (compiled := list(_compiled(venv, found))):
            continue
        name = _name(venv, found, reviewed=context.reviewed)
        pack = _read(cache, name)
        new: _Pack = {}
        for file, digest, pyc in compiled:
            if digest in pack:
                continue
            with contextlib.suppress(OSError):
                if (data := pyc.read_bytes())[_STAMP] == _stamp(venv.site_packages / file, digest):
                    new[digest] = file, data
        if new:
            cache.write(name, msgspec.msgpack.encode(_bounded({**pack, **new})))


def _name(venv: Venv, found: Distribution, *, reviewed: bool) -> str:
    """Base never reads what another side left, or it would pass that on to later runs."""
    return "bytecode-" + key(venv.version, venv.site_packages.parent.name, found.name, reviewed)


def _read(cache: Cache, name: str) -> _Pack:
    try:
        return msgspec.msgpack.decode(cache.read(name) or b"", type=_Pack)
    except msgspec.DecodeError:
        return {}


def _bounded(pack: _Pack) -> _Pack:
    excess = sum(len(data) for _, data in pack.values()) - _PACK_BYTES
    while excess > 0:
        excess -= len(pack.pop(next(iter(pack)))[1])
    return pack


def _stamp(source: Path, digest: str) -> bytes | None:
    """What Python looks for in this source's .pyc; None if it is not the source that we expect."""
    with source.open("rb") as file:
        actual = base64.urlsafe_b64encode(hashlib.sha256(file.read()).digest()).rstrip(b"=")
        status = os.fstat(file.fileno())
    if digest != f"sha256={actual.decode()}":
        return None
    return struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size & 0xFFFFFFFF)


def _suffix(venv: Venv) -> str:
    return f".cpython-{venv.series.replace('.', '')}.pyc"


def _place(venv: Venv, file: str, digest: str, data: bytes) -> None:
    source = venv.site_packages / file
    with contextlib.suppress(OSError):
        if stamp := _stamp(source, digest):
            folder = source.parent / "__pycache__"
            folder.mkdir(exist_ok=True)
            stamped = data[: _STAMP.start] + stamp + data[_STAMP.stop :]
            (folder / (source.stem + _suffix(venv))).write_bytes(stamped)


def _compiled(venv: Venv, found: Distribution) -> Iterator[tuple[str, str, Path]]:
    suffix = _suffix(venv)
    for folder in {file.rpartition("/")[0] for file in found.record if file.endswith(".py")}:
        for pyc in (venv.site_packages / folder / "__pycache__").glob(f"*{suffix}"):
            file = f"{folder}/{pyc.name.removesuffix(suffix)}.py".lstrip("/")
            if digest := found.record.get(file):
                yield file, digest, pyc
