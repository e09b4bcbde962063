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
from pathlib import Path

import msgspec

from drift_bot.core.limits import MEGABYTE
from drift_bot.trees.cache import Cache, key
from drift_bot.trees.python.venv import Distribution, Venv

# By source hash: the .pyc's name after its stem, and its bytes. Oldest first.
_Pack = dict[str, tuple[str, bytes]]
_PACK_BYTES = 48 * MEGABYTE
_STAMP = slice(4, 16)  # of a .pyc: its flags, and its source's time and size


def seed(venv: Venv, caches: Sequence[Cache]) -> None:
    for found in venv.distributions().values():
        pack = {k: v for cache in caches for k, v in _read(cache, _name(venv, found)).items()}
        for file, digest in found.record.items() if pack else ():
            if digest in pack and file.endswith(".py"):
                with contextlib.suppress(OSError):
                    _place(venv.site_packages / file, digest, *pack[digest])


def harvest(venv: Venv, cache: Cache) -> None:
    for found in venv.distributions().values():
        if not (compiled := list(_compiled(venv, found))):
            continue
        pack = _read(cache, _name(venv, found))
        new: _Pack = {}
        for source, digest, pyc in compiled:
            with contextlib.suppress(OSError):
                if digest not in pack and (data := pyc.read_bytes())[_STAMP] == _stamp(
                    source, digest
                ):
                    new[digest] = pyc.name.removeprefix(source.stem), data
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


def _place(source: Path, digest: str, suffix: str, data: bytes) -> None:
    if stamp := _stamp(source, digest):
        folder = source.parent / "__pycache__"
        folder.mkdir(exist_ok=True)
        (folder / (source.stem + suffix)).write_bytes(
            data[: _STAMP.start] + stamp + data[_STAMP.stop :]
        )


def _compiled(venv: Venv, found: Distribution) -> Iterator[tuple[Path, str, Path]]:
    suffix = f".cpython-{''.join(venv.version.split('.')[:2])}.pyc"
    for folder in {file.rpartition("/")[0] for file in found.record if file.endswith(".py")}:
        for pyc in (venv.site_packages / folder / "__pycache__").glob(f"*{suffix}"):
            file = f"{folder}/{pyc.name.removesuffix(suffix)}.py".lstrip("/")
            if digest := found.record.get(file):
                yield venv.site_packages / file, digest, pyc
