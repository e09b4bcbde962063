"""package-lock.json, or a package.json with no lock."""

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node import snapshot, staleness
from drift_bot.ecosystems.protocol import InstallerFiles

FILES = InstallerFiles(
    locks=("package-lock.json", "npm-shrinkwrap.json"),
    unlocked=("package.json",),
    serves_workspace=True,
    package_ecosystem="npm",
)

_OPTIONS = ("--ignore-scripts", "--include=dev")


def install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        context.run(["npm", "install", *_OPTIONS, f"--before={context.moment}"])
        return
    is_restored = snapshot.restore(context, _OPTIONS)
    if not is_restored:
        clean_install = ["npm", "ci", *_OPTIONS, "--prefer-offline"]
        staleness.install_or_repair(context, lambda: context.run(clean_install))
    if not (is_restored and context.reviewed):
        snapshot.save(context)


def relock(context: InstallContext) -> None:
    if context.recipe.has_lock:
        context.run(["npm", "install", "--package-lock-only", *_OPTIONS])
