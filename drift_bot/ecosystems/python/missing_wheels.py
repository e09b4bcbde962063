"""Telling a user that a pinned release has no wheel for the Python that it was installed on."""

import contextlib
import re
from collections.abc import Iterator

from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.failures import Unbuildable
from drift_bot.ecosystems.python import interpreter, tools
from drift_bot.ecosystems.python.installers import pip

_OTHER_PYTHONS = re.compile(r"only found wheels for .* with the following Python \w+ tags?:(.*)")


@contextlib.contextmanager
def explained(context: InstallContext) -> Iterator[None]:
    try:
        yield
    except Unbuildable as error:
        if not (others := _series_with_wheels(context, error)):
            raise
        release = f"{error.package} {error.version}".strip()
        fact = (
            f"{release} has no wheel for Python {tools.venv_of(context).series}, "
            f"only for {', '.join(others)}."
        )
        if not interpreter.is_our_choice(context.revision, context.target, context.recipe):
            remedy = "Move to a release that has one, or to one of those Pythons."
            raise Broken(f"{fact} {remedy}", error.output) from error
        # The project may well work where it is deployed.
        remedy = (
            "The project does not say which Python it runs on: "
            f'set `python = "{others[-1]}"` in the target, or add a .python-version file.'
        )
        raise Undetermined(f"{fact} {remedy}", error.output) from error


def _series_with_wheels(context: InstallContext, failure: Unbuildable) -> list[str]:
    """Oldest first; none if this Python has a wheel, or if no Python has."""
    if not failure.version:
        return []
    query = context.folder / "query.in"
    lines = [*pip.index_options(context), f"{failure.package}=={failure.version}", ""]
    query.write_text("\n".join(lines))
    try:
        pip.uv_pip(context, "compile", query, "--no-deps", "--only-binary=:all:")
    except DriftBotError as error:
        listed = _OTHER_PYTHONS.search(" ".join(error.output.split()))
        minors = set(re.findall(r"`cp3(\d+)", listed[1])) if listed else set()
        return [f"3.{minor}" for minor in sorted(minors, key=int)]
    return []
