"""yarn.lock, of Yarn 1 and of its successors."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node import tools
from drift_bot.ecosystems.node.installers import npm
from drift_bot.ecosystems.protocol import Hold, InstallerFiles

FILES = InstallerFiles(locks=("yarn.lock",), serves_workspace=True, package_ecosystem="npm")
OVERRIDES = ("resolutions",)


def install(context: InstallContext) -> None:
    _yarn(context, classic=["--frozen-lockfile"], modern=["--immutable", "--mode=skip-build"])


def relock(context: InstallContext) -> None:
    context.lock.touch()  # it marks the project's root
    _yarn(context, classic=[], modern=["--no-immutable", "--mode=update-lockfile"])


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    return npm.hold_with(packages, "yarn add --exact", "resolutions", "yarn install")


def _yarn(context: InstallContext, classic: list[str], modern: list[str]) -> None:
    is_modern = "__metadata:" in context.revision.text(context.recipe.lock or "")
    version = tools.declared_version(context, "yarn") or ("4" if is_modern else "1")
    if is_modern:
        program = tools.package_manager(context, "yarn", "@yarnpkg/cli-dist", version)
        context.run([program, "install", *modern], YARN_NM_MODE="classic", YARN_ENABLE_SCRIPTS="0")
        return
    program = tools.package_manager(context, "yarn", "yarn", version)
    options = ["--ignore-scripts", "--non-interactive", "--production=false"]
    # Two Yarn 1 installs at once corrupt its cache.
    context.run(
        [program, "install", *classic, *options, f"--mutex=file:{context.tools}/yarn-mutex"]
    )
