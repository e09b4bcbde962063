"""bun.lock, and the binary bun.lockb before it."""

from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node import staleness, tools
from drift_bot.ecosystems.node.runtime import Runtime
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.git.revision import join

FILES = InstallerFiles(
    locks=("bun.lock", "bun.lockb"), serves_workspace=True, package_ecosystem="bun"
)
NAMES = runtimes.RuntimeNames((".bun-version",), ("bun",), r"(?:^|/)oven/bun:(\d[\d.]*)")

_TOOL = tools.Tool("bun", "bun", binary="@oven/bun-*/bin/bun")


def install(context: InstallContext) -> None:
    # A hard link would let a tree write to Bun's cache.
    staleness.install_or_repair(
        context, lambda: _install(context, "--frozen-lockfile", "--backend=copyfile")
    )


def relock(context: InstallContext) -> None:
    if context.lock.name == "bun.lock" or context.lock.exists():
        _install(context, "--lockfile-only")
        return
    # Bun keeps a binary lock up to date, but no longer starts one.
    context.lock.write_bytes(context.revision.read(context.recipe.lock or "") or b"")
    context.run([provide(context).program, "update", "--ignore-scripts", "--lockfile-only"])


def provide(context: InstallContext) -> Runtime:
    """Bun also runs the program, so only the very version that the project names will do."""
    declared = runtimes.declared(context.revision, context.target.folder, NAMES)
    if not declared and (version := tools.declared_version(context, "bun")):
        declared = runtimes.DeclaredRuntime(version, join(context.recipe.root, "package.json"))
    wanted = declared.version.removeprefix("bun-").removeprefix("v") if declared else "latest"
    program = tools.provide(context, _TOOL, wanted, usable=wanted)
    tools.link(context, "bunx", program.path)
    return Runtime("bun", program.path, program.version, declared)


def _install(context: InstallContext, *options: str) -> None:
    context.run([provide(context).program, "install", "--ignore-scripts", *options])
