"""Requirements files, pinned or not."""

from collections.abc import Sequence

from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site
from drift_bot.trees.python.requirements_file import INDEX_OPTIONS, lines


def install(site: Site) -> None:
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
