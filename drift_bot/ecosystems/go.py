"""Go modules. The target's `build` compiles."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from drift_bot.blame.inventory import Inventory, Need, Package
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import (
    Ecosystem,
    EcosystemFiles,
    Installer,
    InstallerFiles,
    Packages,
    Project,
)
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, ancestors, join, parent

REPLACED_BY = " => "


class Directive(NamedTuple):
    verb: str
    words: list[str]
    comment: str


class Module(NamedTuple):
    version: str
    direct: bool
    replacement: str = ""
    """A folder, or `module@version`."""

    @property
    def is_local(self) -> bool:
        return self.replacement.startswith((".", "/"))


def directives(text: str) -> Iterator[Directive]:
    """Of a go.mod or go.work, one for each line. https://go.dev/ref/mod#go-mod-file"""
    block: list[str] = []
    for line in text.splitlines():
        code, _, comment = line.partition("//")
        words = [word.strip('"`') for word in code.replace("(", " ( ").split()]
        if words[1:] == ["("]:
            block = words[:1]
        elif words == [")"]:
            block = []
        elif words:
            verb, *rest = block + words
            yield Directive(verb, rest, comment.strip())


def modules(revision: Revision, folder: str) -> dict[str, Module]:
    """Since Go 1.17, go.mod lists every module that the build uses, at the version that it uses."""
    work = workspace_file(revision, folder)
    others = [one for one in _used(revision, work or "go.work") if one != folder]
    found: dict[str, Module] = {}
    for member in (folder, *others):
        for verb, words, comment in directives(revision.text(join(member, "go.mod"))):
            if verb == "require" and len(words) == 2:
                path, version = words
                known = found.get(path, Module(version, False))
                direct = member == folder and not comment.startswith("indirect")
                # A workspace builds with the highest version that any of its modules asks for.
                newest = max(known.version, version, key=_precedence)
                found[path] = Module(newest, known.direct or direct)
    for file in filter(None, (*(join(member, "go.mod") for member in (*others, folder)), work)):
        for old, new in _replacements(revision, file):
            if old[0] in found and old[1:] in ([], [found[old[0]].version]):
                found[old[0]] = found[old[0]]._replace(replacement="@".join(new))
    own = {name(revision, member) for member in others}
    return {path: module for path, module in found.items() if path not in own}


def _precedence(version: str) -> tuple[list[int], bool, str]:
    release, _, prerelease = version.removeprefix("v").partition("+")[0].partition("-")
    return (
        [int(part) for part in release.split(".") if part.isdecimal()],
        not prerelease,
        prerelease,
    )


def _replacements(revision: Revision, file: str) -> Iterator[tuple[list[str], list[str]]]:
    for verb, words, _ in directives(revision.text(file)):
        if verb == "replace" and "=>" in words[1:-1]:
            arrow = words.index("=>", 1)
            yield words[:arrow], words[arrow + 1 :]


def workspace_file(revision: Revision, folder: str) -> str | None:
    files = (join(place, "go.work") for place in ancestors(folder))
    return next((file for file in files if file in revision.files), None)


def _used(revision: Revision, work: str) -> list[str]:
    uses = (words for verb, words, _ in directives(revision.text(work)) if verb == "use")
    return [join(parent(work), words[0]) for words in uses if words]


def name(revision: Revision, folder: str) -> str:
    declared = directives(revision.text(join(folder, "go.mod")))
    return next((words[0] for verb, words, _ in declared if verb == "module" and words), "")


def _follow(walk: InputWalk, file: str) -> None:
    replacements = (new[0] for _, new in _replacements(walk.revision, file))
    walk.add_paths(join(parent(file), path) for path in replacements if path.startswith("."))
    if file.endswith("go.work"):
        walk.add_paths(_used(walk.revision, file))
    else:
        walk.files.add(join(parent(file), "go.sum"))


def _install(context: InstallContext) -> None:
    if compiled.find("go", context.target) and not is_vendored(context):
        context.run(["go", "mod", "download"])


def is_vendored(context: InstallContext) -> bool:
    return join(context.recipe.root, "vendor/modules.txt") in context.revision.files


def _add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.files.update(walk.revision.below(join(walk.recipe.root, "vendor")))
    if work := workspace_file(walk.revision, walk.recipe.root):
        walk.add_manifest(work)
        walk.files.add(f"{work}.sum")


def _installed(context: InstallContext) -> list[Packages]:
    toolchain = _toolchain(context) if compiled.find("go", context.target) else None
    used = modules(context.revision, context.recipe.root)
    needs = _needs(context, used)
    packages = {path: _package(module, needs[path]) for path, module in used.items()}
    direct = frozenset(path for path, module in used.items() if module.direct)
    listed = Inventory(packages, direct, toolchain.name if toolchain else None)
    return [compiled.CompiledPackages(toolchain, listed)]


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


def _needs(context: InstallContext, modules: Mapping[str, Module]) -> dict[str, list[str]]:
    needs: dict[str, list[str]] = defaultdict(list)
    if not is_vendored(context):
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


def _package(module: Module, needs: list[str]) -> Package:
    reference = module.version + REPLACED_BY + module.replacement
    return Package(
        (module.version,),
        tuple(Need(path, "") for path in needs),
        origin=module.replacement,
        swappable=False,
        reference=reference if module.replacement else "",
    )


def _project(revision: Revision, folder: str) -> Project:
    """The modules of a Go workspace share no lock, so it has no members."""
    if join(folder, "go.mod") not in revision.files:
        return Project()
    needs = modules(revision, folder).keys()
    return Project(("go.mod",), name(revision, folder), needs, needs_packages=bool(needs))


# A project whose modules are all local has no go.sum.
_FILES = InstallerFiles(locks=("go.sum",), unlocked=("go.mod",), package_ecosystem="gomod")
GO = Ecosystem(
    files=EcosystemFiles(
        manifests=("go.mod",),
        dependency_files=("go.mod", "go.sum", "go.work", "go.work.sum"),
        source_suffixes=(".go",),
        programs=("go",),
        secondary=True,
    ),
    installers=(Installer(_FILES, _install),),
    project=_project,
    follow=_follow,
    add_inputs=_add_inputs,
    runtime=lambda _revision, target, _recipe: compiled.find("go", target),
    prepare=lambda context: compiled.with_settings(context, "GO"),
    installed=_installed,
)
