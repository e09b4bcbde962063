"""Bytecode shared between trees. Compiling it is about half of a first render.

It is stored by the hash of its source, and both storing and using it check that hash against the
file on disk, so bytecode can only ever be put beside the source that it was compiled from.
"""

import base64
import contextlib
import hashlib
import os
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from drift_bot.core import limits, process
from drift_bot.core.cache import Cache, key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.python.venv import Distribution, Venv

# By source hash: where the source was in site-packages, and the .pyc's bytes. Oldest first.
_Pack = dict[str, tuple[str, bytes]]
_PACK_BYTES = 48 * limits.MEGABYTE
_STAMP = slice(4, 16)  # of a .pyc: its flags, and its source's time and size
_COMPILE = "import py_compile, sys; [py_compile.compile(file, quiet=2) for file in sys.argv[1:]]"
_MOST_COMPILED = 2000  # so that their names fit on a command line


def seed(venv: Venv, caches: Sequence[Cache]) -> None:
    changed = []
    for found in venv.distributions().values():
        pack = {k: v for cache in caches for k, v in _read(cache, _name(venv, found)).items()}
        imported = {file for file, _ in pack.values()}
        for file, digest in found.record.items() if pack else ():
            if digest in pack and file.endswith(".py"):
                with contextlib.suppress(OSError):
                    _place(venv, file, digest, pack[digest][1])
            elif file in imported and (venv.site_packages / file).is_file():
                changed.append(file)
    _compile(venv, changed[:_MOST_COMPILED])


def _compile(venv: Venv, files: Sequence[str]) -> None:
    """Once, and spread over the cores: renders that run side by side would each compile it all."""

    def run(share: Sequence[str]) -> None:
        command = [str(venv.python), "-I", "-S", "-c", _COMPILE, *share]
        with contextlib.suppress(DriftBotError):
            process.run(command, cwd=venv.site_packages, env={}, timeout=limits.RENDER_SECONDS)

    by_size = sorted(files, key=lambda file: (venv.site_packages / file).stat().st_size)
    workers = min(len(files), os.cpu_count() or 1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, (by_size[start::workers] for start in range(workers))))


def harvest(venv: Venv, cache: Cache) -> None:
    for found in venv.distributions().values():
        if not (compiled := list(_compiled(venv, found))):
            continue
        pack = _read(cache, _name(venv, found))
        new: _Pack = {}
        for file, digest, pyc in (each for each in compiled if each[1] not in pack):
            with contextlib.suppress(OSError):
                if (data := pyc.read_bytes())[_STAMP] == _stamp(venv.site_packages / file, digest):
                    new[digest] = file, data
        if new:
            cache.write(_name(venv, found), msgspec.msgpack.encode(_bounded({**pack, **new})))


def _name(venv: Venv, found: Distribution) -> str:
    return "bytecode-" + key(venv.version, venv.site_packages.parent.name, found.name)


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
    return f".cpython-{''.join(venv.version.split('.')[:2])}.pyc"


def _place(venv: Venv, file: str, digest: str, data: bytes) -> None:
    source = venv.site_packages / file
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
