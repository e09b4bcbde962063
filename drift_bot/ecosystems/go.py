"""Go modules. They are only fetched, and the target's `build` compiles."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drift_bot.blame.inventory import Inventory, Need, Package, numbers
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import compiled, paths
from drift_bot.ecosystems.protocol import Ecosystem, InstallContext, Installer, Packages, Project
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

REPLACED_BY = " => "
"""Joins a module's version to its replacement, in a package's `reference`."""


class Module(NamedTuple):
    version: str
    direct: bool
    replacement: str = ""
    """A folder, or `module@version`."""


def _directives(revision: Revision, file: str, verb: str) -> Iterator[tuple[list[str], str]]:
    """Yield the words and the comment after each `verb` in a go.mod or a go.work.

    https://go.dev/ref/mod#go-mod-file
    """
    block: list[str] = []
    for line in revision.text(file).splitlines():
        code, _, comment = line.partition("//")
        words = [word.strip('"`') for word in code.replace("(", " ( ").split()]
        if words[1:] == ["("] or words == [")"]:
            block = words[:-1]  # the verb that the lines in brackets share
            continue
        words = block + words
        if len(words) > 1 and words[0] == verb:
            yield words[1:], comment.strip()


def modules(revision: Revision, folder: str) -> dict[str, Module]:
    """List the modules that a build uses. Since Go 1.17, go.mod has them all."""
    work = paths.nearest(revision, folder, "go.work")
    others = [member for member in _workspace(revision, work) if member != folder]
    found: dict[str, Module] = {}
    for member in (folder, *others):
        for words, comment in _directives(revision, join(member, "go.mod"), "require"):
            path, version = words[0], words[-1]
            is_direct = member == folder and not comment.startswith("indirect")
            known = found.get(path, Module(version, is_direct))
            # A workspace builds with the highest version that any of its modules asks for.
            found[path] = known._replace(version=max(known.version, version, key=_precedence))
    # Of several replacements, the last one read wins.
    for file in [join(member, "go.mod") for member in (*others, folder)] + [work]:
        for (path, *only_version), new in _replacements(revision, file):
            if path in found and only_version in ([], [found[path].version]):
                found[path] = found[path]._replace(replacement="@".join(new))
    own = {_name(revision, member) for member in others}
    return {path: module for path, module in found.items() if path not in own}


def _precedence(version: str) -> tuple[list[int], bool, str]:
    """Give a key to sort versions by, in which a pre-release comes before its release."""
    release, _, prerelease = version.partition("+")[0].partition("-")
    return numbers(release), not prerelease, prerelease


def _replacements(revision: Revision, file: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the words before and after the arrow of each `replace`."""
    for words, _ in _directives(revision, file, "replace"):
        if "=>" in words[1:-1]:
            arrow = words.index("=>", 1)
            yield words[:arrow], words[arrow + 1 :]


def _workspace(revision: Revision, file: str) -> list[str]:
    """List the folders that a go.work uses."""
    return [join(parent(file), words[0]) for words, _ in _directives(revision, file, "use")]


def _name(revision: Revision, folder: str) -> str:
    declared = _directives(revision, join(folder, "go.mod"), "module")
    return next((words[0] for words, _ in declared), "")


def _project(revision: Revision, folder: str) -> Project:
    """Read a go.mod. The modules of a Go workspace share no lock, so it has no members."""
    is_project = join(folder, "go.mod") in revision.files
    needs = modules(revision, folder) if is_project else {}
    return Project(is_project, _name(revision, folder), needs, bool(needs))


def _follow(walk: InputWalk, file: str) -> None:
    replacements = (new[0] for _, new in _replacements(walk.revision, file))
    walk.add_paths(join(parent(file), path) for path in replacements if path.startswith("."))
    walk.add_paths(_workspace(walk.revision, file))
    walk.files.add(file.removesuffix(".mod") + ".sum")  # go.sum or go.work.sum


def _add_inputs(walk: InputWalk) -> None:
    root = walk.plan.recipe.root
    walk.add_lock()
    walk.files.update(walk.revision.below(join(root, "vendor")))
    walk.add_manifest(paths.nearest(walk.revision, root, "go.work"))


def is_vendored(context: InstallContext) -> bool:
    return join(context.recipe.root, "vendor/modules.txt") in context.revision.files


def _install(context: InstallContext) -> list[Packages]:
    has_go = compiled.toolchain(context)
    if has_go and not is_vendored(context):
        context.run(["go", "mod", "download"])
    used = modules(context.revision, context.recipe.root)
    needs = _needs(context, used)
    packages = {}
    for path, (version, _, replacement) in used.items():
        reference = version + REPLACED_BY + replacement if replacement else ""
        own = tuple(Need(name, "") for name in used if name in needs.get(path, ()))
        packages[path] = Package((version,), own, replacement, swappable=False, reference=reference)
    direct = frozenset(path for path in used if used[path].direct)
    if not has_go:
        return [compiled.CompiledPackages(Inventory(packages, direct))]

    # Go is asked in the project, so that it answers for the toolchain that go.mod selects.
    asked = ("GOROOT", "GOVERSION", "GOMODCACHE", "GOPROXY")
    go = json.loads(context.run(["go", "env", "-json", *asked]).stdout)
    # The build copies from the user's cache into one of its own, and checks that against go.sum.
    # https://go.dev/ref/mod#module-cache
    proxies = [Path(go["GOMODCACHE"], "cache", "download").as_uri()]
    if go["GOPROXY"] and "@" not in go["GOPROXY"]:  # an `@` follows credentials
        proxies.append(go["GOPROXY"])
    env = {"GOPROXY": ",".join(proxies), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}
    version = go["GOVERSION"].split()[0].removeprefix("go")
    listed = Inventory(packages, direct, f"go {version}")
    return [compiled.CompiledPackages(listed, [Path(go["GOROOT"], "bin")], env)]


def _needs(context: InstallContext, used: dict[str, Module]) -> dict[str, set[str]]:
    """Find which modules need which."""
    if not is_vendored(context):
        with contextlib.suppress(DriftBotError):
            needs: dict[str, set[str]] = {}
            for edge in context.run(["go", "mod", "graph"]).text.splitlines():
                user, needed = (word.partition("@")[0] for word in edge.split())
                needs.setdefault(user, set()).add(needed)
            return needs
    # With no graph to be had, any direct module may be the one that needs an indirect one.
    indirect = {path for path in used if not used[path].direct}
    return dict.fromkeys(used.keys() - indirect, indirect)


# A project whose modules are all local has no go.sum.
_GO = Installer("go", locks=("go.sum",), unlocked=("go.mod",), package_ecosystem="gomod")
GO = Ecosystem(
    name="go",
    installers=(_GO,),
    manifests=("go.mod",),
    source_suffixes=(".go",),
    programs="go",
    secondary=True,
    project=_project,
    follow=_follow,
    add_inputs=_add_inputs,
    runtime=compiled.toolchain,
    prepare=compiled.prepare,
    install=_install,
)
