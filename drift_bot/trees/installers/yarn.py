"""yarn.lock, of Yarn 1 and of its successors."""

from collections.abc import Sequence

from drift_bot.trees.installers import npm
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site
from drift_bot.trees.node import tools


def install(site: Site) -> None:
    _yarn(site, classic=["--frozen-lockfile"], modern=["--immutable", "--mode=skip-build"])


def relock(site: Site) -> None:
    site.lock.touch()  # it marks the project's root
    _yarn(site, classic=[], modern=["--no-immutable", "--mode=update-lockfile"])


def hold(packages: Sequence[Hold]) -> str:
    return npm.hold_with(packages, "yarn add --exact", "resolutions", "yarn install")


def _yarn(site: Site, classic: list[str], modern: list[str]) -> None:
    is_modern = "__metadata:" in site.revision.text(site.recipe.lock or "")
    version = tools.declared_version(site, "yarn") or ("4" if is_modern else "1")
    if is_modern:
        program = tools.package_manager(site, "yarn", "@yarnpkg/cli-dist", version)
        site.run([program, "install", *modern], YARN_NM_MODE="classic", YARN_ENABLE_SCRIPTS="0")
        return
    program = tools.package_manager(site, "yarn", "yarn", version)
    options = ["--ignore-scripts", "--non-interactive", "--production=false"]
    # Two Yarn 1 installs at once corrupt its cache.
    site.run([program, "install", *classic, *options, f"--mutex=file:{site.tools}/yarn-mutex"])
