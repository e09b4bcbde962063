"""The folder in which one launch's packages are installed, by npm or by uv."""

import contextlib
import re
import shlex
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Package
from drift_bot.core import parse, process
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems import custom, environment
from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.launchers import syntax
from drift_bot.ecosystems.launchers.syntax import Launch
from drift_bot.ecosystems.node import graft, runtime
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.node.installers import provide_bun
from drift_bot.ecosystems.python import packages as python_packages
from drift_bot.ecosystems.python import pip
from drift_bot.ecosystems.python.ecosystem import PYTHON
from drift_bot.ecosystems.python.venv import Venv, venv_of
from drift_bot.git.revision import Revision, ancestors, join

# How uv separates the values of an option that is given more than once.
_SEPARATORS = {"UV_FIND_LINKS": ",", "UV_INDEX": " ", "UV_CONSTRAINT": " ", "UV_OVERRIDE": " "}
_NEEDS_PYTHON = re.compile(r"does\s+not\s+satisfy\s+Python([<>=!,.*\d]+\d)")
_WOULD_ADD = re.compile(r"(?m)^ \+ (\S+ @ \S+|\S+)")


def prepare(tree: InstallContext, launch: Launch, folder: Path, project: Venv | None) -> "Download":
    """An empty project in `folder`, which the repository's own manifests do not reach."""
    start = tree.checkout / launch.folder
    own = replace(
        tree,
        folder=folder,
        revision=Revision(tree.revision.commit, {}, tree.revision.blob),
        recipe=custom.recipe_in("."),
        env=_settings(launch, start),
    )
    own.root.mkdir(parents=True)
    located = [
        replace(one, requirement=_located(one.requirement, start)) for one in launch.packages
    ]
    lists = tuple(str(start / file) for file in launch.lists)
    launch = replace(launch, packages=tuple(located), lists=lists)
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
    is_path = bare or word.startswith(".") or word.endswith((".whl", ".zip", ".tgz", ".tar.gz"))
    return str(path) if is_path and path.exists() else word


class NodeDownload:
    """Of `npx` or the like. npm installs it, whichever launcher names it."""

    def __init__(self, launch: Launch, tree: InstallContext, own: InstallContext) -> None:
        """`own` is a folder of the launch's own, inside the `tree`."""
        self._launch, self._tree = launch, tree
        self._node = runtime.find(tree.revision, tree.target.folder).program
        env = runtime.on_path(tree.environment(), self._node)
        self.context = replace(own, env={**env, **own.env})
        self._root = own.root
        (self._root / "package.json").write_text("{}")
        settings = (join(place, ".npmrc") for place in ancestors(tree.target.folder))
        nearest = next(filter(None, map(tree.revision.read, settings)), b"")
        (self._root / ".npmrc").write_bytes(nearest)

    def install(self) -> None:
        requirements = [package.requirement for package in self._launch.packages]
        command = ["npm", "install", "--ignore-scripts"]
        try:
            self.context.run([*command, f"--before={self.context.moment}", "--", *requirements])
        except Broken:  # a pinned release may be younger than that moment
            self.context.run([*command, "--", *requirements])
        if b'"hasInstallScript"' in self._read("package-lock.json"):
            self._run_install_scripts()
        if self._launch.words[0].startswith("bun"):
            provide_bun(self._tree)

    def _run_install_scripts(self) -> None:
        """As npx would, but without credentials. If one was needed, the render will show it."""
        target = self._tree.target
        env = environment.program_environment(self.context.folder)
        env = runtime.on_path({**env, **target.env}, self._node)
        with contextlib.suppress(Undetermined):
            process.run(["npm", "rebuild"], cwd=self._root, env=env, timeout=target.install_timeout)

    def _read(self, name: str) -> bytes:
        return (self._root / name).read_bytes() if (self._root / name).exists() else b""

    def names(self) -> list[str]:
        """The installed name of each package that the launch asks for, in its order."""
        saved = table(parse.json(self._read("package.json")), "dependencies")
        named = [package.name for package in self._launch.packages]
        unnamed = iter([name for name in saved if name not in named])
        return [name or next(unnamed) for name in named]

    def packages(self) -> dict[str, Package]:
        return node_packages.read_packages([self._root])[0]

    def script(self) -> str:
        """A line of shell that runs the program, with the arguments in "$@"."""
        programs = self._root / "node_modules" / ".bin"
        path = shlex.quote(f"{programs}:{self._node.parent}")
        command = list(self._launch.command) or [str(programs / self._own_program())]
        if syntax.BUN_SETTING in dict(self._launch.settings):
            command = ["bun", "--bun", str(programs / command[0])]
        return f'PATH={path}:"$PATH" exec {shlex.join(command)} "$@"'

    def _own_program(self) -> str:
        """As `npm help exec` describes it."""
        name = self.names()[0]
        manifest = node_packages.PackageCopy(name, self._root / "node_modules" / name).manifest
        unscoped = str(manifest.get("name", name)).rpartition("/")[2]
        programs = table(manifest, "bin")
        if unscoped in programs or len(set(map(str, programs.values()))) != 1:
            return unscoped
        return next(iter(programs)).rpartition("/")[2]

    def graft(self, donor: "Download", names: Collection[str]) -> None:
        """With all that the launch names, it takes the donor's whole install."""
        assert isinstance(donor, NodeDownload)
        if set(names).issuperset(self.names()):
            shutil.rmtree(self._root)
            shutil.copytree(donor._root, self._root, symlinks=True)
        else:
            graft.graft([self._root], [donor._root], names)


class PythonDownload:
    """Of `uvx`, `pipx run` or `uv run`, in an environment of its own."""

    def __init__(
        self, launch: Launch, tree: InstallContext, own: InstallContext, project: Venv | None
    ) -> None:
        """`own` is a folder of the launch's own, inside the `tree`, whose venv is `project`."""
        self._launch, self._tree = launch, tree
        self._beneath = project if launch.kind == "overlay" else None
        self._settings = dict(own.env)
        request = self._settings.pop(syntax.PYTHON_SETTING, None)
        if self._settings.pop(syntax.NO_INDEX_SETTING, None):
            # It is the one option that has no variable.
            (own.root / "uv.toml").write_text("no-index = true\n")
            self._settings["UV_CONFIG_FILE"] = str(own.root / "uv.toml")
        if project and (self._beneath or not request):
            request = str(project.python.resolve())
        self.context = self._on_python(own, request)

    def _on_python(self, own: InstallContext, request: str | None) -> InstallContext:
        target = msgspec.structs.replace(own.target, python=request)
        prepared = PYTHON.prepare(replace(own, target=target, env={"UV_VENV_CLEAR": "1"}))
        return replace(prepared, env={**prepared.env, **self._settings})

    @property
    def _venv(self) -> Venv:
        return venv_of(self.context)

    def install(self) -> None:
        requirements = [package.requirement for package in self._launch.packages]
        requirements += each("--requirements", self._launch.lists)
        if self._beneath:
            self._install_over(self._beneath, requirements)
            return
        try:
            pip.install_as_of_moment(self.context, *requirements)
        except Broken as error:
            # As uvx does, take another Python where the package cannot run on this one.
            needed = _NEEDS_PYTHON.search(error.output)
            if not needed or syntax.PYTHON_SETTING in dict(self._launch.settings):
                raise
            self.context = self._on_python(self.context, needed[1])
            pip.install_as_of_moment(self.context, *requirements)

    def _install_over(self, beneath: Venv, requirements: list[str]) -> None:
        """Only what the project lacks. As in uv, the project's versions stay where they can."""
        project = replace(self._tree, env={**self._tree.env, **self._settings})
        lacking: list[str] = []

        def plan(*cutoff: str) -> Finished:
            done = pip.uv_pip(project, "install", "--dry-run", *cutoff, *requirements)
            lacking[:] = _WOULD_ADD.findall(done.stderr.decode(errors="replace"))
            return done

        pip.as_of_moment(project, plan)
        if lacking:
            # In the project, whose settings may name an index.
            pip.uv_pip(self.context, "install", "--no-deps", *lacking, cwd=project.root)
        # For the scripts of these packages, which start this environment's own interpreter.
        link = f"import site; site.addsitedir({str(beneath.site_packages)!r})\n"
        (self._venv.site_packages / "project.pth").write_text(link)

    def names(self) -> list[str]:
        named = [package.name for package in self._launch.packages]
        installed = self._venv.distributions().items()
        unnamed = (name for name, found in installed if found.direct_url and name not in named)
        return [name or canonicalize_name(next(unnamed, "unnamed")) for name in named]

    def packages(self) -> dict[str, Package]:
        found, _ = python_packages.read_packages(self._venv, self.context)
        # One that is built from the repository is source, as in `uvx --from . server`.
        own = [name for name, one in self._venv.distributions().items() if one.folder]
        return {name: found[name] for name in found if name not in (INTERPRETER, *own)}

    def script(self) -> str:
        path = f'PATH={shlex.quote(str(self._venv.python.parent))}:"$PATH"'
        command = shlex.join(self._launch.command)
        if not self._beneath:
            return f'{path} VIRTUAL_ENV={shlex.quote(str(self._venv.path))} exec {command} "$@"'
        modules = shlex.quote(str(self._venv.site_packages))
        return f'{path} PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{modules} exec {command} "$@"'

    def graft(self, donor: "Download", names: Collection[str]) -> None:
        assert isinstance(donor, PythonDownload)
        if set(names).issuperset(self.names()):
            names = {*self.packages(), *donor.packages()}
            if self._venv.version != donor._venv.version:
                self.context = self._on_python(self.context, str(donor._venv.python.resolve()))
        self._venv.graft(donor._venv, names)


Download = NodeDownload | PythonDownload
