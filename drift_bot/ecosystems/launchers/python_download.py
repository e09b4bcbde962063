"""The packages of one `uvx`, `pipx run` or `uv run --with`, in an environment of their own."""

import re
import shlex
from collections.abc import Collection
from dataclasses import replace

import msgspec
from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Package
from drift_bot.core.errors import Broken
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.launchers import syntax
from drift_bot.ecosystems.launchers.launch import Launch
from drift_bot.ecosystems.python import ecosystem as python
from drift_bot.ecosystems.python import packages, tools
from drift_bot.ecosystems.python.installers import pip
from drift_bot.ecosystems.python.venv import Venv

_NEEDS_PYTHON = re.compile(r"does\s+not\s+satisfy\s+Python([<>=!,.*\d]+\d)")
_WOULD_ADD = re.compile(r"(?m)^ \+ (\S+ @ \S+|\S+)")


class PythonDownload:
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
        prepared = python.prepare(replace(own, target=target, env={"UV_VENV_CLEAR": "1"}))
        return replace(prepared, env={**prepared.env, **self._settings})

    @property
    def _venv(self) -> Venv:
        return tools.venv_of(self.context)

    def install(self) -> None:
        requirements = [package.requirement for package in self._launch.packages]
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
        found, _ = packages.read_packages(self._venv, self.context)
        del found[INTERPRETER]
        return found

    def script(self) -> str:
        path = f'PATH={shlex.quote(str(self._venv.python.parent))}:"$PATH"'
        command = shlex.join(self._launch.command)
        if self._launch.kind != "overlay":
            return f'{path} exec {command} "$@"'
        if not self._beneath:
            return f'{path} VIRTUAL_ENV={shlex.quote(str(self._venv.path))} exec {command} "$@"'
        modules = shlex.quote(str(self._venv.site_packages))
        return f'{path} PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{modules} exec {command} "$@"'

    def graft(self, donor: "PythonDownload", names: Collection[str]) -> None:
        if set(names).issuperset(self.names()):
            names = {*self.packages(), *donor.packages()}
            if self._venv.version != donor._venv.version:
                self.context = self._on_python(self.context, str(donor._venv.python.resolve()))
        self._venv.graft(donor._venv, names)

    def providers_of(self, modules: Collection[str]) -> set[str]:
        providers = packages.import_names(self._venv)
        return {package for module in modules for package in providers.get(module, ())}
