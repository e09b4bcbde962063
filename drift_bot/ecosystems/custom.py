"""The target's own `install` command; or nothing, where a project has no dependencies."""

from collections.abc import Sequence

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python.installers import pip


def install(context: InstallContext) -> None:
    if context.target.install:
        # Without one of its own, `pip install` would find the machine's pip and install there.
        # `ensurepip` itself takes seconds, and Debian's Python comes without it.
        prefix = context.venv.python.resolve().parents[1]
        bundled = prefix.glob(
            f"lib/{context.venv.site_packages.parent.name}/ensurepip/_bundled/*.whl"
        )
        pip.uv_pip(context, "install", *([*map(str, bundled)] or ["pip"]))
        context.run(context.target.install)


def relock(context: InstallContext) -> None:
    raise Undetermined("a target with its own `install` cannot be upgraded")


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages, "\n")
