"""Requirements files, pinned or not."""

from collections.abc import Sequence

from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site


def install(site: Site) -> None:
    pip.install_as_of_moment(site, "--requirements", site.lock)
    pip.add_project(site)


def relock(site: Site) -> None:
    source = site.lock.with_suffix(".in")
    if source != site.lock:
        options = ("--emit-index-url", "--emit-find-links", "--emit-build-options", "--no-header")
        pip.uv_pip(site, "compile", source, "--output-file", site.lock, *options)


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages)
