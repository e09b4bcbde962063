"""yarn.lock, of Yarn 1 and of its successors."""

import re

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node import staleness, tools
from drift_bot.ecosystems.protocol import InstallerFiles

FILES = InstallerFiles(locks=("yarn.lock",), serves_workspace=True, package_ecosystem="npm")

_CLASSIC = tools.Tool("yarn", "yarn")
_MODERN = tools.Tool("yarn", "@yarnpkg/cli-dist")


def install(context: InstallContext) -> None:
    if _is_modern(context):
        staleness.install_or_repair(
            context, lambda: _modern(context, "--immutable", "--mode=skip-build")
        )
        return
    # Yarn 1's --frozen-lockfile overlooks a workspace's members, so see what it adds to the lock.
    # https://github.com/yarnpkg/yarn/issues/5840
    before = context.lock.read_bytes()
    _classic(context)
    if _requirements(context.lock.read_bytes()) <= _requirements(before):
        context.lock.write_bytes(before)


def relock(context: InstallContext) -> None:
    context.lock.touch()  # it marks the project's root
    if _is_modern(context):
        _modern(context, "--no-immutable", "--mode=update-lockfile")
    else:
        _classic(context)


def _is_modern(context: InstallContext) -> bool:
    return "__metadata:" in context.revision.text(context.recipe.lock or "")


def _requirements(lock: bytes) -> set[bytes]:
    """Each entry is headed by the requirements that it satisfies."""
    headings = re.findall(rb"(?m)^([^\s#].*):\r?$", lock)
    return {one.strip(b'"') for heading in headings for one in heading.split(b", ")}


def _modern(context: InstallContext, *options: str) -> None:
    yarn = tools.provide(context, _MODERN, tools.declared_version(context, "yarn") or "4")
    context.run([yarn.path, "install", *options], YARN_NM_MODE="classic", YARN_ENABLE_SCRIPTS="0")


def _classic(context: InstallContext) -> None:
    yarn = tools.provide(context, _CLASSIC, tools.declared_version(context, "yarn") or "1")
    options = ("--ignore-scripts", "--non-interactive", "--production=false")
    # Two Yarn 1 installs at once corrupt its cache.
    context.run([yarn.path, "install", *options, f"--mutex=file:{context.tools}/yarn-mutex"])
