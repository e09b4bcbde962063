"""uv's pip interface, which several installers share."""

import contextlib
import os
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.documents import dig, document, strings
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.failures import FailedRelease, Outage, Unbuildable, Unresolvable
from drift_bot.ecosystems.python import interpreter, manifest
from drift_bot.ecosystems.python.requirements_file import (
    merged_options,
    read_all,
    read_requirements,
)
from drift_bot.ecosystems.python.venv import venv_of
from drift_bot.git.revision import ancestors, join

# uv does not read pip's settings, and these projects are mostly installed with pip.
_PIP_SETTINGS = {"PIP_INDEX_URL": "UV_INDEX_URL", "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}
# Steps from this Python's minor version. Most often the pin is older than the Python.
_NEIGHBOURS = (-1, -2, -3, -4, -5, 1, 2)


def uv_pip(
    context: InstallContext, verb: str, *arguments: str | Path, cwd: Path | None = None
) -> Finished:
    env = {own: os.environ[name] for name, own in _PIP_SETTINGS.items() if name in os.environ}
    if _merges_indexes(context):
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    unset = {name: value for name, value in env.items() if name not in os.environ}
    python = venv_of(context).python
    return context.run([UV, "pip", verb, "--python", python, *arguments], cwd, **unset)


def _merges_indexes(context: InstallContext) -> bool:
    """pip looks in every index, and uv stops at the first that has the package.

    Indexes that were named in pip's way get pip's treatment, unless the project chose for uv.
    https://docs.astral.sh/uv/pip/compatibility/#packages-that-exist-on-multiple-indexes
    """
    in_files = any(option.startswith("--extra-index-url") for option in index_options(context))
    named = in_files or "PIP_EXTRA_INDEX_URL" in os.environ
    return named and not _sets(context, "index-strategy")


def index_options(context: InstallContext, beyond: Sequence[str] = ()) -> list[str]:
    """The project's indexes as lines of a requirements file, to go with the files `beyond`."""
    revision, recipe = context.revision, context.recipe
    if lock := manifest.requirements_file(recipe):
        own = read_requirements(revision, lock, recipe.root).index_options
        given = read_all(revision, beyond, recipe.root).index_options
        return [option for option in merged_options(own, given) if option not in given]
    project = document(revision, join(recipe.root, "pyproject.toml"))
    sources = [dig(project, "tool", "poetry", "source"), dig(project, "tool", "pdm", "source")]
    sources.append(document(revision, join(recipe.root, "Pipfile")).get("source"))
    if script := manifest.script_table(revision, recipe):
        sources = [dig(script, "tool", "uv", "index")]
    return [f"--extra-index-url {url}" for key, url in strings(sources) if key == "url"]


def install_as_of_moment(context: InstallContext, *arguments: str | Path) -> None:
    as_of_moment(context, lambda *cutoff: uv_pip(context, "install", *cutoff, *arguments))


def as_of_moment(context: InstallContext, install: Callable[..., Finished]) -> None:
    """Call `install` with uv's option that leaves out later releases, where that can work."""
    if "UV_EXCLUDE_NEWER" in os.environ or _sets(context, "exclude-newer"):
        install()
        return
    try:
        install(f"--exclude-newer={context.moment}")
    except (Unresolvable, Unbuildable) as error:
        # On an index that publishes no upload times, a cut-off excludes everything. uv then finds
        # no solution, for the project or for a package's build.
        if isinstance(error, Unbuildable) and not error.unresolvable:
            raise
        install()


def _sets(context: InstallContext, setting: str) -> bool:
    folders = ancestors(context.recipe.root)
    files = [join(*parts) for parts in product(folders, ("pyproject.toml", "uv.toml"))]
    in_script = dig(manifest.script_table(context.revision, context.recipe), "tool", "uv", setting)
    return bool(in_script) or any(setting in context.revision.text(file) for file in files)


def selection(context: InstallContext) -> list[str]:
    return each("--extra", context.target.extras) + each("--group", context.target.groups)


def is_package(context: InstallContext) -> bool:
    declared = document(context.revision, join(context.recipe.project, "pyproject.toml"))
    if dig(declared, "tool", "uv", "package") is False:
        return False
    builds = "build-system" in declared or (context.project / "setup.py").exists()
    return builds or bool(dig(declared, "project", "scripts"))


def add_project(context: InstallContext) -> None:
    """Lists of requirements often leave out the project, whose scripts and src/ are needed."""
    if not is_package(context):
        return
    installed = {found.folder for found in venv_of(context).distributions().values()}
    if context.project not in installed:
        # Nobody asked for it, so it may never have been meant to build.
        with contextlib.suppress(Broken):
            uv_pip(context, "install", "--no-deps", "--editable", context.project)


def explaining_missing_wheels(
    install: Callable[[InstallContext], None],
) -> Callable[[InstallContext], None]:
    """So that the error says when a pinned release has no wheel for the tree's Python."""

    def explained(context: InstallContext) -> None:
        try:
            install(context)
        except (Unbuildable, Outage) as error:
            if not (error.release and (other := _series_with_a_wheel(context, error.release))):
                raise
            release, own = " ".join(error.release), venv_of(context).series
            fact = f"{release} has a wheel for Python {other}, and none for {own}."
            if not interpreter.is_our_choice(context.revision, context.target, context.recipe):
                remedy = f"Move to a release that has one, or to Python {other}."
                raise Broken(f"{fact} {remedy}", error.output) from error
            # The project may well work where it is deployed.
            remedy = (
                "The project does not say which Python it runs on: "
                f'set `python = "{other}"` in the target, or add a .python-version file.'
            )
            raise Undetermined(f"{fact} {remedy}", error.output) from error

    return explained


def _series_with_a_wheel(context: InstallContext, release: FailedRelease) -> str | None:
    """A nearby Python that has one; None if the tree's own has, which rules that cause out."""
    query = context.folder / "query.in"
    lines = [*index_options(context), f"{release.name}=={release.version}", ""]
    query.write_text("\n".join(lines))

    def has_wheel(series: str) -> bool:
        options = ("--no-deps", "--only-binary=:all:", f"--python-version={series}")
        try:
            uv_pip(context, "compile", query, *options)
        except Broken:
            return False
        return True

    own = venv_of(context).series
    if has_wheel(own):
        return None
    minor = int(own.partition(".")[2])
    return next(filter(has_wheel, (f"3.{minor + step}" for step in _NEIGHBOURS)), None)
