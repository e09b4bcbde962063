"""The folder in which one launch's packages are installed, by npm or by uv."""

import contextlib
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from drift_bot.blame.inventory import Package
from drift_bot.core import process
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.ecosystems import custom, environment
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.launchers.commands import ARCHIVES, Launch
from drift_bot.ecosystems.node import installers, runtime
from drift_bot.ecosystems.node.packages import PackageCopy, graft, read_packages
from drift_bot.ecosystems.protocol import InstallContext, each
from drift_bot.ecosystems.python import pip
from drift_bot.ecosystems.python.ecosystem import PYTHON, package_of
from drift_bot.ecosystems.python.venv import Venv, venv_of
from drift_bot.git.revision import Revision, ancestors, join

# These settings may name a path and be given several times. uv separates their values like this.
_SEPARATORS = {"UV_FIND_LINKS": ",", "UV_INDEX": " ", "UV_CONSTRAINT": " ", "UV_OVERRIDE": " "}


def prepare(tree: InstallContext, launch: Launch, folder: Path, project: Venv | None) -> "Download":
    """Make an empty project in `folder`, which the repository's own manifests do not reach."""
    settings: dict[str, str] = {}
    for name, value in launch.settings:
        if name in _SEPARATORS:
            value = _located(tree, launch, value)
            value = _SEPARATORS[name].join(filter(None, (settings.get(name), value)))
        settings[name] = value
    empty = Revision(tree.revision.commit, {}, tree.revision.blob)
    own = replace(tree, folder=folder, revision=empty, recipe=custom.recipe_in("."), env=settings)
    own.root.mkdir(parents=True)
    if launch.kind == "node":
        return NodeDownload(launch, tree, own)
    return PythonDownload(launch, tree, own, project)


def _located(tree: InstallContext, launch: Launch, word: str) -> str:
    """Make a word an absolute path, if it names a file from where the launch runs."""
    path = tree.checkout / launch.folder / word.removeprefix("file:")
    return str(path) if path.exists() else word


def _requirements(tree: InstallContext, launch: Launch) -> Iterator[str]:
    """Spell a launch's packages as an installer in another folder takes them."""
    for package in launch.packages:
        if package.word.startswith(".") or package.word.endswith(ARCHIVES):
            yield _located(tree, launch, package.word)
        elif package.name and launch.kind != "node":
            yield package.prefix.rstrip("@=") + package.spec  # only uvx knows `name@1.0`
        else:
            yield package.word


def _names(launch: Launch, installed: Iterable[str]) -> list[str]:
    """Name a launch's packages in order. A URL or an archive takes its name from `installed`."""
    named = [package.name for package in launch.packages]
    others = (name for name in installed if name not in named)
    return [name or next(others, "unnamed") for name in named]


class NodeDownload:
    """The packages of `npx` or the like. npm installs them, whichever launcher names them."""

    def __init__(self, launch: Launch, tree: InstallContext, own: InstallContext) -> None:
        """`own` is for a folder of the launch's own, inside the `tree`."""
        self._launch = launch
        self._tree = tree
        self._root = own.root
        self._node = runtime.find(tree.revision, tree.target.folder).path
        env = runtime.on_path(tree.environment(), self._node)
        self.context = replace(own, env={**env, **own.env})
        (self._root / "package.json").write_text("{}")
        # An empty .npmrc must not hide one further up, such as a workspace's. A private package's
        # name would then be looked up in the public registry.
        for place in ancestors(tree.target.folder):
            if settings := tree.revision.read(join(place, ".npmrc")):
                (self._root / ".npmrc").write_bytes(settings)
                break

    def install(self) -> None:
        context = self.context
        lock = self._root / "package-lock.json"
        arguments = ["--ignore-scripts", "--", *_requirements(self._tree, self._launch)]
        try:
            context.run(["npm", "install", f"--before={context.moment}", *arguments])
        except Broken:  # a pinned release may be younger than that moment
            context.run(["npm", "install", *arguments])
        # Install scripts run, as under npx, but without credentials. If one fails and was needed,
        # the render will show it.
        if lock.exists() and b'"hasInstallScript"' in lock.read_bytes():
            env = environment.program_environment(context.folder) | context.target.env
            env = runtime.on_path(env, self._node)
            timeout = context.target.install_timeout
            with contextlib.suppress(Undetermined):
                process.run(["npm", "rebuild"], cwd=self._root, env=env, timeout=timeout)
        if self._launch.words[0].startswith("bun"):
            installers.provide_bun(self._tree)

    def names(self) -> list[str]:
        """Return the installed name of each package that the launch asks for, in its order."""
        return _names(self._launch, PackageCopy("", self._root).specs)

    def packages(self) -> dict[str, Package]:
        return read_packages([self._root])[0]

    def script(self) -> str:
        """Write a line of shell that runs the program, with the arguments in "$@"."""
        programs = self._root / "node_modules" / ".bin"
        path = shlex.quote(f"{programs}:{self._node.parent}")
        command = list(self._launch.command) or [str(programs / self._own_program())]
        if "RUN_WITH_BUN" in dict(self._launch.settings):
            command = ["bun", "--bun", str(programs / command[0])]
        return f'PATH={path}:"$PATH" exec {shlex.join(command)} "$@"'

    def _own_program(self) -> str:
        """Pick the package's only program, or else the one named like it, as npx does."""
        name = self.names()[0]
        manifest = PackageCopy(name, self._root / "node_modules" / name).manifest
        unscoped = str(manifest.get("name", name)).rpartition("/")[2]
        programs = table(manifest, "bin")
        if unscoped in programs or len(set(map(str, programs.values()))) != 1:
            return unscoped
        return next(iter(programs)).rpartition("/")[2]

    def graft(self, donor: "Download", names: Collection[str]) -> None:
        """Take these packages from the donor. If the launch names no others, take everything."""
        assert isinstance(donor, NodeDownload)
        if set(names).issuperset(self.names()):
            shutil.rmtree(self._root)
            shutil.copytree(donor._root, self._root, symlinks=True)
        else:
            graft([self._root], [donor._root], names)


class PythonDownload:
    """The packages of `uvx`, `pipx run` or `uv run`, in a virtual environment of their own."""

    def __init__(
        self, launch: Launch, tree: InstallContext, own: InstallContext, project: Venv | None
    ) -> None:
        """`own` is for a folder of the launch's own, inside the `tree`, whose venv is `project`."""
        self._launch = launch
        self._tree = tree
        self._settings = dict(own.env)
        self._beneath = project if launch.kind == "overlay" else None
        """The environment that these packages are added to, if any."""
        request = self._settings.pop("UV_PYTHON", None)
        if self._settings.pop("UV_NO_INDEX", None):
            # It is the one option that has no variable.
            (own.root / "uv.toml").write_text("no-index = true\n")
            self._settings["UV_CONFIG_FILE"] = str(own.root / "uv.toml")
        if project and (self._beneath or not request):
            request = str(project.python.resolve())
        self._start_on(own, request)

    def _start_on(self, own: InstallContext, python: str | None) -> None:
        """Make an empty environment with that Python."""
        target = replace(own.target, python=python)
        prepared = PYTHON.prepare(replace(own, target=target, env={"UV_VENV_CLEAR": "1"}))
        self.context: InstallContext = replace(prepared, env={**prepared.env, **self._settings})
        self._venv: Venv = venv_of(prepared)

    def install(self) -> None:
        lists = [self._tree.checkout / self._launch.folder / file for file in self._launch.lists]
        wanted = [*_requirements(self._tree, self._launch), *each("--requirements", lists)]
        if self._beneath:
            self._install_over(self._beneath, wanted)
            return
        try:
            pip.install_as_of_moment(self.context, *wanted)
        except Broken as error:
            # As uvx does, take another Python where the package cannot run on this one.
            needed = re.search(r"does\s+not\s+satisfy\s+Python([<>=!,.*\d]+\d)", error.output)
            if not needed or "UV_PYTHON" in dict(self._launch.settings):
                raise
            self._start_on(self.context, needed[1])
            pip.install_as_of_moment(self.context, *wanted)

    def _install_over(self, beneath: Venv, wanted: list[str]) -> None:
        """Install only what the project lacks. As in uv, its versions stay where they can."""
        project = replace(self._tree, env={**self._tree.env, **self._settings})
        said = pip.install_as_of_moment(project, "--dry-run", *wanted).stderr
        if lacking := re.findall(r"(?m)^ \+ (\S+ @ \S+|\S+)", said.decode(errors="replace")):
            # This runs in the project, whose settings may name an index.
            pip.uv_pip(self.context, "install", "--no-deps", *lacking, cwd=project.root)
        # These packages' scripts start this environment's Python, which must see the project too.
        link = f"import site; site.addsitedir({str(beneath.site_packages)!r})\n"
        (self._venv.site_packages / "project.pth").write_text(link)

    def names(self) -> list[str]:
        installed = self._venv.distributions()
        return _names(self._launch, [name for name in installed if installed[name].direct_url])

    def packages(self) -> dict[str, Package]:
        # One that is built from the repository is source, as in `uvx --from . server`.
        installed = self._venv.distributions()
        published = [name for name in installed if not installed[name].folder]
        return {name: package_of(name, installed, self._venv.version) for name in published}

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
                self._start_on(self.context, str(donor._venv.python.resolve()))
        self._venv.graft(donor._venv, names)


Download = NodeDownload | PythonDownload
