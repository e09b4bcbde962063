"""A virtual environment on disk, and the distributions in it."""

import contextlib
import csv
import posixpath
import shutil
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from drift_bot.core import parse
from drift_bot.ecosystems.environment import with_path
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.ecosystems.python.requirements import canonicalize_name


class Distribution(Struct, frozen=True, dict=True):
    info: Path
    """Its .dist-info folder."""

    @cached_property
    def _headers(self) -> list[tuple[str, str]]:
        # The `email` parser takes a tenth of a second on the long descriptions of a typical tree.
        text = (self.info / "METADATA").read_text(errors="replace").partition("\n\n")[0]
        return [line.partition(": ")[::2] for line in text.splitlines()]

    def values(self, header: str) -> list[str]:
        return [value.strip() for name, value in self._headers if name == header]

    @cached_property
    def name(self) -> str:
        return canonicalize_name(self.values("Name")[0])

    @property
    def version(self) -> str:
        return self.values("Version")[0]

    @cached_property
    def record(self) -> dict[str, str]:
        """Each file, relative to site-packages, with its hash."""
        with (self.info / "RECORD").open(newline="", errors="replace") as file:
            return {row[0]: row[1] for row in csv.reader(file) if len(row) > 1}

    @cached_property
    def direct_url(self) -> dict[str, Any]:
        path = self.info / "direct_url.json"
        return dict(parse.json(path.read_bytes())) if path.exists() else {}

    @property
    def folder(self) -> Path | None:
        """The source folder, for a project that was installed from one."""
        if "dir_info" not in self.direct_url:
            return None
        return Path(unquote(urlsplit(self.direct_url["url"]).path))


class Venv(Struct, frozen=True, dict=True):
    path: Path

    @property
    def python(self) -> Path:
        return self.path / "bin" / "python"

    @cached_property
    def site_packages(self) -> Path:
        return next(self.path.glob("lib/*/site-packages"))

    @cached_property
    def version(self) -> str:
        rows = (self.path / "pyvenv.cfg").read_text().splitlines()
        value = next(row for row in rows if row.startswith("version")).partition("=")[2]
        return ".".join(value.strip().split(".")[:3])

    @property
    def series(self) -> str:
        return self.version.rpartition(".")[0]

    def distributions(self) -> dict[str, Distribution]:
        by_name = {}
        for info in sorted(self.site_packages.glob("*.dist-info")):
            if (info / "RECORD").exists() and (info / "METADATA").exists():
                distribution = Distribution(info)
                by_name[distribution.name] = distribution
        return by_name

    def graft(self, donor: "Venv", names: Collection[str]) -> None:
        """Make these packages what they are in `donor`, which has the same interpreter.

        Copying needs no index, so it works alike for every installer, private index and git URL.
        """
        own, given = self.distributions(), donor.distributions()
        # Namespace packages may list the same file, which those that stay still need.
        shared = _files_of(own, own.keys() - names)
        self._remove(_files_of(own, names) - shared)
        for file in _files_of(given, names):
            self._copy(donor, file)

    def _remove(self, files: Collection[str]) -> None:
        for file in files:
            (self.site_packages / file).unlink(missing_ok=True)
        # Deepest first, so that a folder is tried only once all below it are gone.
        for folder in sorted(set(map(posixpath.dirname, files)), reverse=True):
            shutil.rmtree(self.site_packages / folder / "__pycache__", ignore_errors=True)
            # An empty folder would still import, as a namespace package.
            with contextlib.suppress(OSError):
                for place in (Path(folder), *Path(folder).parents)[:-1]:
                    (self.site_packages / place).rmdir()

    def _copy(self, donor: "Venv", file: str) -> None:
        source, copy = donor.site_packages / file, self.site_packages / file
        if file.endswith(".pyc") or not source.is_file():
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # it may be a link to a file in uv's cache
        shutil.copy(source, copy)
        # A console script, which lies outside site-packages, names its environment's interpreter.
        if file.startswith("..") and (script := copy.read_bytes()).startswith(b"#!"):
            copy.write_bytes(script.replace(bytes(donor.path), bytes(self.path)))


def _files_of(installed: Mapping[str, Distribution], names: Collection[str]) -> set[str]:
    return set().union(*(installed[name].record for name in installed.keys() & names))


def venv_of(context: InstallContext) -> Venv:
    return Venv(context.folder / "venv")


def activated(env: Mapping[str, str], context: InstallContext, venv: Venv) -> dict[str, str]:
    """Add to `env` what makes installers and programs use this virtual environment."""
    active = {"VIRTUAL_ENV": str(venv.path), "UV_PROJECT_ENVIRONMENT": str(venv.path)}
    return with_path(env, [venv.python.parent, context.bin]) | active
