"""Python, as an Ecosystem: what its install reads, and what that leaves in a tree."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import INTERPRETER, Inventory, Need, Package
from drift_bot.core import shell
from drift_bot.core.cache import key
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.documents import array, dig, document, facts, strings, texts
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.failures import ReleaseFailure
from drift_bot.ecosystems.protocol import Ecosystem, InstallContext, Packages
from drift_bot.ecosystems.python import interpreter, manifest, pip, requirements, staleness
from drift_bot.ecosystems.python.installers import INSTALLERS
from drift_bot.ecosystems.python.venv import Distribution, Venv, activated, venv_of
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import ancestors, join, parent

SEEDS = {"pip", "setuptools"}
"""What `ensurepip` brings."""

_VERSION_FROM_GIT = re.compile(r"scm|hatch-vcs|dynamic.versioning|versioneer|versioningit|\bpbr\b")


# What an install reads


def _add_inputs(walk: InputWalk) -> None:
    plan = walk.plan
    if plan.uses("script"):
        walk.files.add(f"{manifest.main_file(plan)}.lock")
        walk.add_manifest(manifest.main_file(plan))
    else:
        walk.add_lock()
    if plan.uses("pylock"):
        walk.add_manifest(plan.lock_name)
    elif plan.uses("requirements"):
        follow_requirements(walk, plan.lock_name)
    for file in requirements.compiled_by(plan).lists:
        follow_requirements(walk, file, is_installed=False)
    walk.files.update(manifest.sources(plan), manifest.further_sources(plan))
    add_settings(walk)


def add_settings(walk: InputWalk) -> None:
    """Add the installers' settings, and the file that names the project's Python."""
    walk.add_settings("pyproject.toml", "uv.toml", "poetry.toml", "pdm.toml", ".python-version")
    walk.add_manifest(join(walk.plan.recipe.root, "uv.toml"))
    named = interpreter.declared(walk.plan)
    if named and named.file.endswith("runtime.txt"):
        # An acceptance is bound to a digest of `walk.files`, and stored ones leave this file out.
        walk.folders.add(named.file)
    elif named:
        walk.files.add(named.file)


def _follow(walk: InputWalk, file: str) -> None:
    """Add the local packages and the requirements files that a manifest names."""
    folder = parent(file)
    if file.endswith(("setup.py", "setup.cfg")):
        walk.reads_anything |= file.endswith(".py")
        for word in shell.mentioned([walk.revision.text(file)]):
            if word.endswith((".txt", ".in")) and "require" in word:
                follow_requirements(walk, join(folder, word))
        return
    declared = manifest.script_header(walk.revision, file) or document(walk.revision, file)
    for name in facts("manifests.toml")["tables_with_paths"]:
        for last_key, text in strings(dig(declared, *name.split(".")), name):
            is_path = last_key in ("path", "file", "url", "find-links")
            if is_path or "file:" in text or "{root:uri}" in text:
                walk.add_paths([f"{folder}/{requirements.local_path(text)}"])
    for name in facts("manifests.toml")["tables_with_lists"]:
        for listed in texts(dig(declared, *name.split("."))):
            follow_requirements(walk, join(folder, listed))
    # A build's hook can then take them from anywhere.
    walk.reads_anything |= "dependencies" in array(declared, "project", "dynamic")


def follow_requirements(walk: InputWalk, file: str, *, is_installed: bool = True) -> None:
    """Add a requirements file and those that it includes. A lock's source is only read."""
    found = requirements.read(walk.revision, file, cwd=walk.plan.recipe.root)
    for included in found.files:
        walk.add_included(included)
    walk.files.update(found.links)
    walk.reads_anything |= found.has_unknown_include
    if is_installed:
        walk.add_paths(found.paths)


# Installing


def _prepare(context: InstallContext) -> InstallContext:
    venv = venv_of(context)
    options = ("--no-project", "--no-config", "--python", interpreter.find(context))
    context.run([UV, "venv", *options, venv.path], cwd=context.folder)
    return replace(context, env=activated(context.environment(), context, venv))


def _install(context: InstallContext) -> list[Packages]:
    try:
        context.recipe.installer.install(context)
    except ReleaseFailure as error:
        pip.explain_missing_wheel(context, error)
        raise
    return [PythonPackages(context, venv_of(context))]


class PythonPackages(Struct, frozen=True, dict=True):
    """The packages in a tree's virtual environment."""

    context: InstallContext
    venv: Venv

    def activate(self, tree: Tree) -> Tree:
        env = activated(tree.env, self.context, self.venv)
        return dataclasses.replace(tree, env=env, python=self.venv.python)

    def inventory(self) -> Inventory:
        context = self.context
        installed = self.venv.distributions()
        packages = {INTERPRETER: Package((self.venv.version,))}
        direct = {requirement.name for requirement in manifest.direct_requirements(context)}
        needed = set()
        # The repository's own projects are source, and so are not listed. What they need is direct.
        for name, found in installed.items():
            package = package_of(name, installed, self.venv.version)
            is_local = found.folder and found.folder.is_relative_to(context.checkout)
            if is_local:
                direct |= {need.name for need in package.needs}
            if not is_local or self._is_vendored(found):
                packages[name] = package
                needed |= {need.name for need in package.needs}
        bounds = staleness.further_bounds(context)
        unmet = {bound for bound, is_met in bounds.items() if not is_met}
        return Inventory(
            packages=packages,
            # A bare list of pins does not say which are direct: take those that nothing needs.
            direct=frozenset(direct | (packages.keys() - needed)),
            runtime=f"python {self.venv.version}",
            locked=self._is_locked([name for name in packages if name in installed]),
            unmet=tuple(sorted(unmet.union(self._unmet))),
            bounds=frozenset(bounds),
        )

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        assert isinstance(donor, PythonPackages)
        self.venv.graft(donor.venv, names)

    @cached_property
    def _unmet(self) -> Sequence[str]:
        """This is kept, since the inventory is taken again whenever a launch is fetched."""
        return self.context.unmet()

    def _is_locked(self, names: list[str]) -> bool:
        """Tell whether the next install would get the same versions of these packages."""
        context = self.context
        if not context.uses("requirements"):
            return context.recipe.has_lock or not (context.recipe.lock or context.target.install)
        unpinned = set(names) - requirements.in_lock(context).pins.keys() - SEEDS
        return all(self.venv.distributions()[name].direct_url for name in unpinned)

    def _is_vendored(self, found: Distribution) -> bool:
        """Tell whether a package in the repository is released apart from the project."""
        assert found.folder
        revision, recipe = self.context.revision, self.context.recipe
        folder = found.folder.relative_to(self.context.checkout).as_posix()
        own = (*ancestors(recipe.project), *manifest.project(revision, recipe.root).members)
        manifests = (revision.text(join(folder, name)) for name in requirements.MANIFESTS)
        return folder not in own and not any(map(_VERSION_FROM_GIT.search, manifests))


def package_of(name: str, installed: Mapping[str, Distribution], python: str) -> Package:
    """Describe one of the distributions in a virtual environment."""
    found = installed[name]
    # The files in .dist-info and outside site-packages name the installer and the tree.
    own = [row for row in found.record.items() if ".dist-info/" not in row[0]]
    files = sorted((file, digest) for file, digest in own if digest and not file.startswith(".."))
    is_editable = bool(dig(found.direct_url, "dir_info", "editable"))
    contents = "" if is_editable else key(files)[:16]
    origin = str(dig(found.direct_url, "vcs_info", "commit_id") or "")[:12]
    if "archive_info" in found.direct_url:  # an archive can change without a new version
        origin = f"contents {contents[:8]}"
    needs = tuple(dict.fromkeys(_needs(found, installed, python)))
    tops = tuple(sorted({file.partition("/")[0].partition(".")[0] for file, _ in own}))
    return Package(
        (found.version,), needs, origin, swappable=not is_editable, contents=contents, modules=tops
    )


def _needs(found: Distribution, others: Mapping[str, Distribution], python: str) -> Iterator[Need]:
    """Yield what a distribution needs of the others that are installed."""
    met, unmet = [], []
    for need in filter(None, map(requirements.parse, found.values("Requires-Dist"))):
        if need.name in others and requirements.accepts(need.specifier, others[need.name].version):
            met.append(need)
        else:
            unmet.append(need)
    for extra in ("", *found.values("Provides-Extra")):
        # Nothing records which extras were asked for. One whose needs are all met may have been.
        if extra and any(requirements.applies(need, python, extra) for need in unmet):
            continue
        for need in met:
            if requirements.applies(need, python, extra):
                yield Need(need.name, str(need.specifier), bool(requirements.pinned_version(need)))


PYTHON = Ecosystem(
    name="python",
    installers=INSTALLERS,
    manifests=requirements.MANIFESTS,
    unsupported_locks=("pixi.lock",),
    source_suffixes=(".py",),
    programs="python|python3.*|uvx?|poetry|pdm|pipenv|uvicorn|gunicorn|fastmcp",
    project=manifest.project,
    declarations=manifest.declarations,
    follow=_follow,
    add_inputs=_add_inputs,
    runtime=interpreter.find,
    prepare=_prepare,
    install=_install,
)
