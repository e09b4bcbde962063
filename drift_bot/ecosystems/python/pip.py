"""uv's pip interface, which several installers share."""

import contextlib
import os
from collections.abc import Callable
from itertools import product
from pathlib import Path

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems.documents import dig, texts
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.failures import ReleaseFailure, Unresolvable
from drift_bot.ecosystems.protocol import InstallContext, InstallPlan, each
from drift_bot.ecosystems.python import interpreter, manifest, requirements
from drift_bot.ecosystems.python.venv import venv_of
from drift_bot.git.revision import ancestors, join

# uv does not read pip's settings, and these projects are mostly installed with pip.
_PIP_SETTINGS = {"PIP_INDEX_URL": "UV_INDEX_URL", "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}


def uv_pip(context: InstallContext, *arguments: str | Path, cwd: Path | None = None) -> Finished:
    """Run `uv pip` on the tree's environment, with the indexes that pip would use."""
    env = {own: os.environ[name] for name, own in _PIP_SETTINGS.items() if name in os.environ}
    # pip looks in every index, and uv stops at the first that has the package. Indexes that were
    # named in pip's way get pip's treatment, unless the project chose for uv.
    # https://docs.astral.sh/uv/pip/compatibility/#packages-that-exist-on-multiple-indexes
    in_files = any(option.startswith("--extra-index-url") for option in index_options(context))
    if (in_files or "PIP_EXTRA_INDEX_URL" in os.environ) and not _sets(context, "index-strategy"):
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    unset = {name: value for name, value in env.items() if name not in os.environ}
    return context.run([UV, "pip", *arguments, "--python", venv_of(context).python], cwd, **unset)


def index_options(plan: InstallPlan, *read_with: str) -> list[str]:
    """Give the project's indexes as options, but for those that the files `read_with` have."""
    if plan.uses("requirements"):
        own = requirements.in_lock(plan).index_options
        given = requirements.read(plan.revision, *read_with).index_options
        # A compiler respells the manifest's options in the lock, and uv takes only one main index.
        if any(option.startswith(("-i", "--index-url")) for option in given):
            own = [option for option in own if not option.startswith(("-i", "--index-url"))]
        return [option for option in dict.fromkeys(own) if option not in given]
    tools = plan.in_root("pyproject.toml").get("tool")
    holders = (dig(tools, "poetry"), dig(tools, "pdm"), plan.in_root("Pipfile"))
    sources = [dig(holder, "source") for holder in holders]
    if plan.uses("script"):
        sources = [dig(manifest.own_header(plan), "tool", "uv", "index")]
    return [f"--extra-index-url {url}" for url in texts(sources, "url")]


def scratch_list(context: InstallContext, name: str, lines: list[str]) -> Path:
    """Write a requirements file of our own, outside the checkout."""
    (context.folder / name).write_text("".join(f"{line}\n" for line in lines))
    return context.folder / name


def compile_alone(context: InstallContext, requirement: str, *options: str) -> Finished:
    """Have uv find one release in the project's indexes, and none of its dependencies."""
    query = scratch_list(context, "query.in", [*index_options(context), requirement])
    return uv_pip(context, "compile", query, "--no-deps", *options)


def install_as_of_moment(context: InstallContext, *arguments: str | Path) -> Finished:
    """Run `uv pip install`, so that both sides get the same release of whatever is not pinned."""
    return as_of_moment(context, lambda *cutoff: uv_pip(context, "install", *cutoff, *arguments))


def as_of_moment(context: InstallContext, install: Callable[..., Finished]) -> Finished:
    """Call `install` with uv's option that leaves out later releases, where that can work."""
    if "UV_EXCLUDE_NEWER" not in os.environ and not _sets(context, "exclude-newer"):
        # On an index that publishes no upload times, a cut-off excludes everything. uv then finds
        # no solution, for the project or for a package's build.
        with contextlib.suppress(Unresolvable):
            return install(f"--exclude-newer={context.moment}")
    return install()


def _sets(plan: InstallPlan, setting: str) -> bool:
    """Tell whether the project has chosen a value for one of uv's settings."""
    files = product(ancestors(plan.recipe.root), ("pyproject.toml", "uv.toml"))
    in_script = dig(manifest.own_header(plan), "tool", "uv", setting)
    return bool(in_script) or any(setting in plan.revision.text(join(*file)) for file in files)


def selection(plan: InstallPlan) -> list[str]:
    """Give the target's extras and groups as uv's options."""
    return each("--extra", plan.target.extras) + each("--group", plan.target.groups)


def is_package(context: InstallContext) -> bool:
    """Tell whether the project itself is meant to be built and installed."""
    declared = context.in_project("pyproject.toml")
    if dig(declared, "tool", "uv", "package") is False:
        return False
    builds = "build-system" in declared or (context.project / "setup.py").exists()
    return builds or bool(dig(declared, "project", "scripts"))


def add_project(context: InstallContext) -> None:
    """Install the project itself if its list left it out, for its scripts and its src/."""
    if is_package(context):
        installed = {found.folder for found in venv_of(context).distributions().values()}
        # Nobody asked for it, so it may never have been meant to build.
        with contextlib.suppress(Broken):
            if context.project not in installed:
                uv_pip(context, "install", "--no-deps", "--editable", context.project)


def explain_missing_wheel(context: InstallContext, error: ReleaseFailure) -> None:
    """Raise a plainer error if the release has no wheel for this Python, and one for another."""

    pin = "==".join(error.release or ())

    def has_wheel(series: str) -> bool:
        with contextlib.suppress(Broken):
            compile_alone(context, pin, "--only-binary=:all:", f"--python-version={series}")
            return True
        return False

    own = venv_of(context).series
    if not pin or has_wheel(own):
        return
    # Most often the pin is older than the Python, so older ones are tried first.
    nearby = (f"3.{int(own.partition('.')[2]) + step}" for step in (-1, -2, -3, -4, -5, 1, 2))
    if not (other := next(filter(has_wheel, nearby), None)):
        return
    fact = f"{pin.replace('==', ' ')} has a wheel for Python {other}, and none for {own}."
    if not interpreter.is_our_choice(context):
        remedy = f"Move to a release that has one, or to Python {other}."
        raise Broken(f"{fact} {remedy}", error.output) from error
    # The project may well work where it is deployed.
    reason = "The project does not say which Python it runs on"
    remedy = f'set `python = "{other}"` in the target, or add a .python-version file.'
    raise Undetermined(f"{fact} {reason}: {remedy}", error.output) from error
