"""Requirements files, pinned or not."""

import contextlib
from collections.abc import Sequence

from drift_bot.core.errors import DriftBotError
from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site
from drift_bot.trees.python.requirements_file import INDEX_OPTIONS, lines, read_requirements


def install(site: Site) -> None:
    assert site.recipe.lock
    listed = read_requirements(site.revision, site.recipe.lock, site.recipe.root)
    if listed.all_pinned and not listed.references:
        # Asking the index about each pin takes longer than installing it from uv's cache. The
        # real install below then checks the result, and adds whatever is missing.
        with contextlib.suppress(DriftBotError):
            pip.uv_pip(site, "install", "--offline", "--no-deps", "--requirements", site.lock)
    pip.install_as_of_moment(site, "--requirements", site.lock)
    pip.add_project(site)


def relock(site: Site) -> None:
    source = site.lock.with_suffix(".in")
    if source != site.lock:
        pip.uv_pip(site, "compile", source, "--output-file", site.lock, "--no-header")
        # As they were written: uv would expand or hide the credentials in them.
        options = [line for line in lines(source.read_text()) if line.startswith(INDEX_OPTIONS)]
        site.lock.write_text("\n".join([*options, site.lock.read_text()]))


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages, "\n")
