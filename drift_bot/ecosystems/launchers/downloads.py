"""Setting up the folder in which one launch's packages are installed."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from drift_bot.blame.inventory import Package
from drift_bot.ecosystems import custom
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.launchers.launch import Launch
from drift_bot.ecosystems.launchers.node_download import NodeDownload
from drift_bot.ecosystems.launchers.python_download import PythonDownload
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import Revision

# How uv separates the values of an option that is given more than once.
_SEPARATORS = {"UV_FIND_LINKS": ",", "UV_INDEX": " ", "UV_CONSTRAINT": " ", "UV_OVERRIDE": " "}


class Download(Protocol):
    context: InstallContext
    """Of its own folder, with the registry that the launch uses."""

    def install(self) -> None: ...

    def names(self) -> list[str]:
        """The installed name of each package that the launch asks for, in its order."""

    def packages(self) -> dict[str, Package]: ...

    def script(self) -> str:
        """A line of shell that runs the program, with the arguments in "$@"."""

    def graft(self, donor: Any, names: Collection[str]) -> None:
        """Take these packages from a like download. With all that the launch names, take it all."""

    def providers_of(self, modules: Collection[str]) -> set[str]: ...


def prepare(tree: InstallContext, launch: Launch, folder: Path, project: Venv | None) -> Download:
    """An empty project in `folder`, which the repository's own manifests do not reach."""
    start = tree.checkout / launch.folder
    own = replace(
        tree,
        folder=folder,
        revision=Revision(tree.revision.commit, {}, tree.revision.blob),
        recipe=Recipe(custom, custom, None, ".", "."),
        env=_settings(launch, start),
    )
    own.root.mkdir(parents=True)
    located = [
        replace(one, requirement=_located(one.requirement, start)) for one in launch.packages
    ]
    launch = replace(launch, packages=tuple(located))
    if launch.kind == "node":
        return NodeDownload(launch, tree, own)
    return PythonDownload(launch, tree, own, project)


def _settings(launch: Launch, start: Path) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in launch.settings:
        if name in _SEPARATORS:
            values = (settings.get(name), _located(value, start, bare=True))
            settings[name] = _SEPARATORS[name].join(filter(None, values))
        else:
            settings[name] = value
    return settings


def _located(word: str, start: Path, *, bare: bool = False) -> str:
    """A relative path made absolute. Only with `bare` may a plain name be a path."""
    path = start / word.removeprefix("file:")
    is_path = bare or word.endswith((".whl", ".zip", ".tgz", ".tar.gz"))
    return str(path) if is_path and path.exists() else word
