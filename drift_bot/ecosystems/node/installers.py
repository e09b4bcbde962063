"""Each Node package manager. None runs a package's install scripts."""

import re
from collections import Counter
from collections.abc import Callable

from drift_bot.blame.inventory import numbers
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document, table
from drift_bot.ecosystems.failures import StaleLock
from drift_bot.ecosystems.node import manifest, snapshot, tools
from drift_bot.ecosystems.node.runtime import Runtime
from drift_bot.ecosystems.protocol import Installer, InstallerFiles
from drift_bot.git.revision import join

_NPM_OPTIONS = ("--ignore-scripts", "--include=dev")
_PNPM = tools.PackageManager("pnpm", "pnpm", binary="@pnpm/exe.*/pnpm")
_YARN_CLASSIC = tools.PackageManager("yarn", "yarn")
_YARN_MODERN = tools.PackageManager("yarn", "@yarnpkg/cli-dist")
_BUN = tools.PackageManager("bun", "bun", binary="@oven/bun-*/bin/bun")
# The pnpm that reads each older lock format.
_PNPM_READERS = {"5": "7", "6": "8"}
# Since pnpm 11, a lock may hold two documents, and gives a patch's hash alone.
_WRITTEN_BY_PNPM_11 = re.compile(r"\A---|^patchedDependencies:\n +\S+: \w+$", re.MULTILINE)


def _install_or_repair(context: InstallContext, install: Callable[[], object]) -> None:
    """A lock that was stale before the change must not stop the check, so measure it repaired."""
    try:
        install()
    except StaleLock:
        context.recipe.installer.relock(context)
        install()


def _unmet(context: InstallContext) -> list[str]:
    """What the manifests ask for that the installer had to write into the lock."""
    revision, root = context.revision, context.recipe.root
    before, after = revision.read(context.recipe.lock or "") or b"", context.lock.read_bytes()
    if before == after:
        return []
    added = b"\n".join(Counter(after.splitlines()) - Counter(before.splitlines()))
    # In every format, a quote, an `@` or a colon follows a package's name.
    names = set(re.findall(r"""(@?[\w./-]+)["'@:]""", added.decode(errors="replace")))
    unmet: set[str] = set()
    for folder in (root, *manifest.members(revision, root)):
        declared = document(revision, join(folder, "package.json"))
        for section in manifest.SECTIONS:
            specs = table(declared, section)
            unmet.update(f"{name}@{specs[name]}" for name in names.intersection(specs))
    return sorted(unmet) or ["other ranges or overrides"]


# package-lock.json, or a package.json with no lock


def _npm_install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        context.run(["npm", "install", *_NPM_OPTIONS, f"--before={context.moment}"])
        return
    is_restored = snapshot.restore(context, _NPM_OPTIONS)
    if not is_restored:
        clean_install = ["npm", "ci", *_NPM_OPTIONS, "--prefer-offline"]
        _install_or_repair(context, lambda: context.run(clean_install))
    if not (is_restored and context.reviewed) and not _unmet(context):
        snapshot.save(context)


def _npm_relock(context: InstallContext) -> None:
    if context.recipe.has_lock:
        context.run(["npm", "install", "--package-lock-only", *_NPM_OPTIONS])


NPM = Installer(
    InstallerFiles(
        locks=("package-lock.json", "npm-shrinkwrap.json"),
        unlocked=("package.json",),
        serves_workspace=True,
        package_ecosystem="npm",
    ),
    _npm_install,
    _unmet,
    _npm_relock,
)


# pnpm-lock.yaml


def _pnpm_install(context: InstallContext) -> None:
    # A hard link would let an install script write to pnpm's store.
    options = ("--frozen-lockfile", "--prod=false", "--package-import-method=copy")
    _install_or_repair(context, lambda: _pnpm(context, *options))


def pnpm_overrides_in_manifest(context: InstallContext) -> bool:
    """pnpm 11 reads them from pnpm-workspace.yaml alone, which pnpm has read since 10.5.

    https://pnpm.io/settings#overrides
    """
    version = numbers(_pnpm_program(context).version)
    if version >= [11]:
        return False
    # Without that file, the project has shown no sign of needing it.
    has_file = join(context.recipe.root, manifest.PNPM_SETTINGS) in context.revision.files
    return version < [10, 20] or _has_old_pnpm_settings(context) or not has_file


def _has_old_pnpm_settings(context: InstallContext) -> bool:
    declared = document(context.revision, join(context.recipe.root, "package.json"))
    in_lock = ("overrides", "patchedDependencies", "packageExtensions")
    return "resolutions" in declared or any(dig(declared, "pnpm", key) for key in in_lock)


def _pnpm_program(context: InstallContext) -> tools.Program:
    if declared := tools.declared_version(context, "pnpm"):
        return tools.provide(context, _PNPM, declared)
    lock = context.revision.text(context.recipe.lock or "")
    written = re.search(r"lockfileVersion: '?(\d+)", lock)
    if written and written[1] in _PNPM_READERS:
        return tools.provide(context, _PNPM, _PNPM_READERS[written[1]])
    if _WRITTEN_BY_PNPM_11.search(lock):
        return tools.provide(context, _PNPM, "12", usable=">=11")  # 12 needs no recent Node
    return tools.provide(context, _PNPM, "10", "10" if _has_old_pnpm_settings(context) else ">=10")


def _pnpm(context: InstallContext, *options: str) -> None:
    context.run([_pnpm_program(context).path, "install", "--ignore-scripts", *options])


PNPM = Installer(
    InstallerFiles(locks=("pnpm-lock.yaml",), serves_workspace=True, package_ecosystem="npm"),
    _pnpm_install,
    _unmet,
    relock=lambda context: _pnpm(context, "--lockfile-only", "--no-frozen-lockfile"),
)


# yarn.lock, of Yarn 1 and of its successors


def _yarn_install(context: InstallContext) -> None:
    if _is_modern_yarn(context):
        _install_or_repair(
            context, lambda: _modern_yarn(context, "--immutable", "--mode=skip-build")
        )
        return
    # Yarn 1's --frozen-lockfile overlooks a workspace's members, so see what it adds to the lock.
    # https://github.com/yarnpkg/yarn/issues/5840
    before = context.lock.read_bytes()
    _classic_yarn(context)
    if _yarn_requirements(context.lock.read_bytes()) <= _yarn_requirements(before):
        context.lock.write_bytes(before)


def _yarn_relock(context: InstallContext) -> None:
    context.lock.touch()  # it marks the project's root
    if _is_modern_yarn(context):
        _modern_yarn(context, "--no-immutable", "--mode=update-lockfile")
    else:
        _classic_yarn(context)


def _is_modern_yarn(context: InstallContext) -> bool:
    return "__metadata:" in context.revision.text(context.recipe.lock or "")


def _yarn_requirements(lock: bytes) -> set[bytes]:
    """Each entry is headed by the requirements that it satisfies."""
    headings = re.findall(rb"(?m)^([^\s#].*):\r?$", lock)
    return {one.strip(b'"') for one in b", ".join(headings).split(b", ")}


def _modern_yarn(context: InstallContext, *options: str) -> None:
    yarn = tools.provide(context, _YARN_MODERN, tools.declared_version(context, "yarn") or "4")
    context.run([yarn.path, "install", *options], YARN_NM_MODE="classic", YARN_ENABLE_SCRIPTS="0")


def _classic_yarn(context: InstallContext) -> None:
    yarn = tools.provide(context, _YARN_CLASSIC, tools.declared_version(context, "yarn") or "1")
    options = ("--ignore-scripts", "--non-interactive", "--production=false")
    # Two Yarn 1 installs at once corrupt its cache.
    context.run([yarn.path, "install", *options, f"--mutex=file:{context.tools}/yarn-mutex"])


YARN = Installer(
    InstallerFiles(locks=("yarn.lock",), serves_workspace=True, package_ecosystem="npm"),
    _yarn_install,
    _unmet,
    _yarn_relock,
)


# bun.lock, and the binary bun.lockb before it


def _bun_install(context: InstallContext) -> None:
    # A hard link would let an install script write to Bun's cache.
    _install_or_repair(context, lambda: _bun(context, "--frozen-lockfile", "--backend=copyfile"))


def _bun_relock(context: InstallContext) -> None:
    if context.lock.name == "bun.lock" or context.lock.exists():
        _bun(context, "--lockfile-only")
        return
    # Bun keeps a binary lock up to date, but no longer starts one.
    context.lock.write_bytes(context.revision.read(context.recipe.lock or "") or b"")
    context.run([provide_bun(context).program, "update", "--ignore-scripts", "--lockfile-only"])


def provide_bun(context: InstallContext) -> Runtime:
    """Bun also runs the program, so only the very version that the project names will do."""
    declared = next(runtimes.declarations(context.revision, context.target.folder, "bun"), None)
    if not declared and (version := tools.declared_version(context, "bun")):
        declared = runtimes.DeclaredRuntime(version, join(context.recipe.root, "package.json"))
    wanted = declared.version.removeprefix("bun-").removeprefix("v") if declared else "latest"
    program = tools.provide(context, _BUN, wanted, usable=wanted)
    tools.link(context, "bunx", program.path)
    return Runtime("bun", program.path, program.version, declared)


def _bun(context: InstallContext, *options: str) -> None:
    context.run([provide_bun(context).program, "install", "--ignore-scripts", *options])


BUN = Installer(
    InstallerFiles(locks=("bun.lock", "bun.lockb"), serves_workspace=True, package_ecosystem="bun"),
    _bun_install,
    _unmet,
    _bun_relock,
)

INSTALLERS = (NPM, PNPM, YARN, BUN)
