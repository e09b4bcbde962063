"""Go, as an Ecosystem."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from drift_bot.blame.inventory import Inventory, Need, Package
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.go import installer, manifest
from drift_bot.ecosystems.protocol import Installation, Installer, Manifests, Recipe
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join

INSTALLERS: tuple[Installer, ...] = (installer,)
UNSUPPORTED_LOCKS = ()
DEPENDENCY_FILES = ("go.mod", "go.sum", "go.work", "go.work.sum")
SOURCE_SUFFIXES = (".go",)
PROGRAMS = ("go",)
MANIFESTS: Manifests = manifest


def declarations(revision: Revision, file: str) -> None:
    """All of go.mod bears on versions."""


def add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.files.update(walk.revision.below(join(walk.recipe.root, "vendor")))
    if work := manifest.workspace_file(walk.revision, walk.recipe.root):
        walk.add_manifest(work)
        walk.files.add(f"{work}.sum")


def runtime(revision: Revision, target: Target, recipe: Recipe) -> Path | None:
    return compiled.find("go", target)


def prepare(context: InstallContext) -> InstallContext:
    return compiled.with_settings(context, "GO")


def installations(context: InstallContext) -> list[Installation]:
    toolchain = _toolchain(context) if compiled.find("go", context.target) else None
    modules = manifest.modules(context.revision, context.recipe.root)
    needs = _needs(context, modules)
    packages = {path: _package(module, needs[path]) for path, module in modules.items()}
    direct = frozenset(path for path, module in modules.items() if module.direct)
    listed = Inventory(packages, direct, toolchain.name if toolchain else None)
    return [compiled.CompiledInstallation(context, toolchain, listed)]


def _toolchain(context: InstallContext) -> compiled.Toolchain:
    """Asked in the project, so that it is the one which go.mod selects."""
    asked = ("GOROOT", "GOVERSION", "GOMODCACHE", "GOPROXY")
    found = json.loads(context.run(["go", "env", "-json", *asked]).stdout)
    # The build copies from the user's cache into one of its own, and checks that against go.sum.
    # https://go.dev/ref/mod#module-cache
    proxies = [Path(found["GOMODCACHE"], "cache", "download").as_uri()]
    if found["GOPROXY"] and "@" not in found["GOPROXY"]:
        proxies.append(found["GOPROXY"])
    env = {"GOPROXY": ",".join(proxies), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}
    version = found["GOVERSION"].split()[0].removeprefix("go")
    return compiled.Toolchain(f"go {version}", Path(found["GOROOT"], "bin"), env)


def _needs(context: InstallContext, modules: Mapping[str, manifest.Module]) -> dict[str, list[str]]:
    needs: dict[str, list[str]] = defaultdict(list)
    if not installer.is_vendored(context):
        with contextlib.suppress(DriftBotError):
            for edge in context.run(["go", "mod", "graph"]).text.splitlines():
                user, _, needed = (word.partition("@")[0] for word in edge.partition(" "))
                if needed in modules and needed not in needs[user]:
                    needs[user].append(needed)
            return needs
    # With no graph to be had, any direct module may be the one that needs an indirect one.
    indirect = [path for path, module in modules.items() if not module.direct]
    needs.update({path: indirect for path, module in modules.items() if module.direct})
    return needs


def _package(module: manifest.Module, needs: list[str]) -> Package:
    reference = module.version + installer.REPLACED_BY + module.replacement
    return Package(
        (module.version,),
        tuple(Need(path, "") for path in needs),
        origin=module.replacement,
        swappable=False,
        reference=reference if module.replacement else "",
    )
