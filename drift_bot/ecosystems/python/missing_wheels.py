"""Telling a user that a pinned release has no wheel for the Python that it was installed on."""

import contextlib
from collections.abc import Iterator

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.failures import Outage, Release, Unbuildable
from drift_bot.ecosystems.python import interpreter, tools
from drift_bot.ecosystems.python.installers import pip

# Steps from this Python's minor version. Most often the pin is older than the Python.
_NEIGHBOURS = (-1, -2, -3, -4, -5, 1, 2)


@contextlib.contextmanager
def explained(context: InstallContext) -> Iterator[None]:
    try:
        yield
    except (Unbuildable, Outage) as error:
        if not (error.release and (other := _series_with_a_wheel(context, error.release))):
            raise
        release, own = " ".join(error.release), tools.venv_of(context).series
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


def _series_with_a_wheel(context: InstallContext, release: Release) -> str | None:
    """A nearby Python that has one; None if the tree's own has, which rules that cause out."""
    query = context.folder / "query.in"
    lines = [*pip.index_options(context), f"{release.name}=={release.version}", ""]
    query.write_text("\n".join(lines))

    def has_wheel(series: str) -> bool:
        options = ("--no-deps", "--only-binary=:all:", f"--python-version={series}")
        try:
            pip.uv_pip(context, "compile", query, *options)
        except Broken:
            return False
        return True

    own = tools.venv_of(context).series
    if has_wheel(own):
        return None
    minor = int(own.partition(".")[2])
    return next(filter(has_wheel, (f"3.{minor + step}" for step in _NEIGHBOURS)), None)
