"""The packages of one `npx` or the like, installed by npm whichever launcher names them."""

import contextlib
import json
import shlex
import shutil
from collections.abc import Collection
from dataclasses import replace

from drift_bot.blame.inventory import Package
from drift_bot.core import process
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.launchers import syntax
from drift_bot.ecosystems.launchers.launch import Launch
from drift_bot.ecosystems.node import graft, packages, runtime
from drift_bot.ecosystems.node.installers import bun
from drift_bot.git.revision import ancestors, join


class NodeDownload:
    def __init__(self, launch: Launch, tree: InstallContext, own: InstallContext) -> None:
        """`own` is a folder of the launch's own, inside the `tree`."""
        self._launch, self._tree = launch, tree
        self._node = runtime.find(tree.revision, tree.target.folder).program
        path = runtime.on_path(environment.installer_environment(), self._node)
        self.context = replace(own, env={**own.env, "PATH": path["PATH"]})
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
            bun.provide(self._tree)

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
        saved = table(json.loads(self._read("package.json")), "dependencies")
        named = [package.name for package in self._launch.packages]
        unnamed = iter([name for name in saved if name not in named])
        return [name or next(unnamed) for name in named]

    def packages(self) -> dict[str, Package]:
        return packages.read_packages([self._root])[0]

    def script(self) -> str:
        programs = self._root / "node_modules" / ".bin"
        path = shlex.quote(f"{programs}:{self._node.parent}")
        command = list(self._launch.command) or [str(programs / self._own_program())]
        if syntax.BUN_SETTING in dict(self._launch.settings):
            command = ["bun", "--bun", str(programs / command[0])]
        return f'PATH={path}:"$PATH" exec {shlex.join(command)} "$@"'

    def _own_program(self) -> str:
        """As `npm help exec` describes it."""
        name = self.names()[0]
        manifest = packages.PackageCopy(name, self._root / "node_modules" / name).manifest
        unscoped = str(manifest.get("name", name)).rpartition("/")[2]
        programs = table(manifest, "bin")
        if unscoped in programs or len(set(map(str, programs.values()))) != 1:
            return unscoped
        return next(iter(programs)).rpartition("/")[2]

    def graft(self, donor: "NodeDownload", names: Collection[str]) -> None:
        if set(names).issuperset(self.names()):
            shutil.rmtree(self._root)
            shutil.copytree(donor._root, self._root, symlinks=True)
        else:
            graft.graft([self._root], [donor._root], names)

    def providers_of(self, modules: Collection[str]) -> set[str]:
        return set(modules)
