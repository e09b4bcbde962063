"""Each Node package manager. None runs a package's install scripts."""

import re
import shutil
import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.documents import array, dig, document, table
from drift_bot.ecosystems.failures import StaleLock
from drift_bot.ecosystems.node import manifest, runtime, snapshot
from drift_bot.ecosystems.node.packages import PackageCopy, accepts
from drift_bot.ecosystems.node.runtime import Executable
from drift_bot.ecosystems.protocol import InstallContext, Installer, InstallPlan

# Where the compiled program lies under node_modules. The package's install script would put it in
# place, but we run none.
_COMPILED = {"pnpm": "@pnpm/exe.*/pnpm", "bun": "@oven/bun-*/bin/bun"}
_finding = threading.Lock()


# Getting a package manager of the version that a project needs


def _declared_version(plan: InstallPlan, name: str) -> str | None:
    """Read the version or range that `packageManager` gives, or else `devEngines`."""
    declared = plan.in_root("package.json")
    if match := re.match(rf"{name}@([^+]+)", str(declared.get("packageManager"))):
        return match[1]
    wanted = dig(declared, "devEngines", "packageManager")
    for choice in array(wanted) or [wanted]:  # it may be one table, or a list of them
        if dig(choice, "name") == name:
            return table(choice).get("version")
    return None


def _provide(context: InstallContext, name: str, version: str, usable: str = "") -> Executable:
    """Put a package manager on the tree's PATH: the user's own, or else one from npm.

    The user's own serves if it is in the range `usable`: by default, the same major version.
    """
    usable = usable or re.sub(r"^(\d+)\.\d+\.\d+$", r"\1", version)
    with _finding:
        program = _users_own(context, name)
        if not program or not accepts(usable, program.version):
            program = _fetched(context, name, version)
    link(context, name, program.path)
    return program


def link(context: InstallContext, name: str, program: Path) -> None:
    (context.bin / name).unlink(missing_ok=True)
    (context.bin / name).symlink_to(program)


def _users_own(context: InstallContext, name: str) -> Executable | None:
    found = shutil.which(name)
    # Corepack's stand-in and a version manager's shim need HOME, which a build does not share.
    if not found or re.search("/(corepack|shims)/", f"{found} {Path(found).resolve()}"):
        return None
    return _program_at(context, name, Path(found))


def _fetched(context: InstallContext, name: str, version: str) -> Executable:
    """Install a package manager from npm, once in a run."""
    folder = context.tools / re.sub(r"[^\w.-]", "_", f"{name}-{version}")
    modules = folder / "node_modules"
    if not modules.exists():
        if not shutil.which("npm", path=context.env.get("PATH")):
            raise Undetermined(f"{name} {version} is not on PATH, nor is npm, to fetch it.")
        folder.mkdir(exist_ok=True)
        wanted = f"{_npm_name(context, name)}@{version}"
        try:
            context.run(["npm", "install", "--ignore-scripts", "--prefix", folder, wanted], folder)
        except Broken as error:
            raise Undetermined(f"could not fetch {name} {version}", error.output) from error
    # There may be a build for each kind of processor and C library.
    compiled = sorted(modules.glob(_COMPILED[name])) if name in _COMPILED else []
    for path in (*compiled, modules / ".bin" / name):
        if program := _program_at(context, name, path):
            return program
    remedy = "If it needs a newer Node, install that, and name it in .nvmrc or in `engines`."
    raise Undetermined(f"{name} {version} does not start. {remedy}")


def _npm_name(plan: InstallPlan, name: str) -> str:
    """Give the name under which a package manager is published."""
    if name == "yarn" and is_modern_yarn(plan):
        return "@yarnpkg/cli-dist"
    return name


def _program_at(context: InstallContext, name: str, path: Path) -> Executable | None:
    """Find the version of a package manager's program. Return None if it cannot run here."""
    # Starting Yarn or pnpm takes up to a second, so its package.json is asked where it can say.
    script = path.resolve()
    package = PackageCopy(name, script.parent.parent)
    needs_node = dig(package.manifest, "engines", "node")
    is_its_own = package.manifest.get("name") == _npm_name(context, name)
    if is_its_own and needs_node and script.suffix in (".js", ".cjs", ".mjs"):
        node = runtime.find(context.revision, context.target.folder)
        if accepts(str(needs_node), node.version):
            return Executable(name, path, package.version)
    try:
        return Executable(name, path, context.run([path, "--version"], cwd=context.tools).text)
    except DriftBotError:
        return None


# What the package managers share


def _install_or_repair(context: InstallContext, install: Callable[[], object]) -> None:
    """Install, and repair a stale lock if need be. One that base had must not stop the check."""
    try:
        install()
    except StaleLock:
        context.recipe.installer.relock(context)
        install()


def _unmet(context: InstallContext) -> list[str]:
    """List what the manifests ask for that the installer had to write into the lock."""
    revision = context.revision
    root = context.recipe.root
    before, after = revision.read(context.lock_name) or b"", context.lock.read_bytes()
    if before == after:
        return []
    added = b"\n".join(Counter(after.splitlines()) - Counter(before.splitlines()))
    # In every format, a quote, an `@` or a colon follows a package's name.
    names = set(re.findall(r"""(@?[\w./-]+)["'@:]""", added.decode(errors="replace")))
    unmet: set[str] = set()
    for folder in (root, *manifest.members(revision, root)):
        for section in manifest.SECTIONS:
            specs = table(document(revision, folder, "package.json"), section)
            unmet.update(f"{name}@{specs[name]}" for name in names.intersection(specs))
    return sorted(unmet) or ["other ranges or overrides"]


_installer = partial(Installer, unmet=_unmet, serves_workspace=True, package_ecosystem="npm")


# package-lock.json, or a package.json with no lock

_NPM_OPTIONS = ("--ignore-scripts", "--include=dev")


def _npm_install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        context.run(["npm", "install", *_NPM_OPTIONS, f"--before={context.moment}"])
        return
    is_restored = snapshot.restore(context, _NPM_OPTIONS)
    if not is_restored:
        clean_install = ["npm", "ci", *_NPM_OPTIONS, "--prefer-offline"]
        _install_or_repair(context, lambda: context.run(clean_install))
    # A lock that had to be repaired does not describe what was installed, so that is not kept.
    if not (is_restored and context.reviewed) and not _unmet(context):
        snapshot.save(context)


def _npm_relock(context: InstallContext) -> None:
    if context.recipe.has_lock:
        context.run(["npm", "install", "--package-lock-only", *_NPM_OPTIONS])


_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
_NPM = _installer("npm", _npm_install, _npm_relock, locks=_NPM_LOCKS, unlocked=("package.json",))


# pnpm-lock.yaml


def provide_pnpm(context: InstallContext) -> Executable:
    """Provide the pnpm that the project names, or else one that reads its lock."""
    if declared := _declared_version(context, "pnpm"):
        return _provide(context, "pnpm", declared)
    # pnpm 7 reads version 5 of the format, and pnpm 8 reads version 6.
    if old := re.search(r"lockfileVersion: '?([56])\b", context.lock_text):
        return _provide(context, "pnpm", {"5": "7", "6": "8"}[old[1]])
    # Since pnpm 11, a lock may hold two documents, and gives a patch's hash alone.
    if re.search(r"(?m)\A---|^patchedDependencies:\n +\S+: \w+$", context.lock_text):
        return _provide(context, "pnpm", "12", usable=">=11")  # 12 needs no recent Node
    if has_old_pnpm_settings(context):
        return _provide(context, "pnpm", "10")
    return _provide(context, "pnpm", "10", usable=">=10")


def has_old_pnpm_settings(plan: InstallPlan) -> bool:
    """Tell whether package.json has settings that shape the lock, and that pnpm 11 ignores."""
    declared = plan.in_root("package.json")
    keys = ("overrides", "patchedDependencies", "packageExtensions")
    return "resolutions" in declared or any(dig(declared, "pnpm", key) for key in keys)


def _pnpm(context: InstallContext, *options: str) -> None:
    context.run([provide_pnpm(context).path, "install", "--ignore-scripts", *options])


def _pnpm_install(context: InstallContext) -> None:
    # A hard link would let an install script write to pnpm's store.
    options = ("--frozen-lockfile", "--prod=false", "--package-import-method=copy")
    _install_or_repair(context, lambda: _pnpm(context, *options))


def _pnpm_relock(context: InstallContext) -> None:
    _pnpm(context, "--lockfile-only", "--no-frozen-lockfile")


_PNPM = _installer("pnpm", _pnpm_install, _pnpm_relock, locks=("pnpm-lock.yaml",))


# yarn.lock, of Yarn 1 and of its successors


def is_modern_yarn(plan: InstallPlan) -> bool:
    return "__metadata:" in plan.lock_text


def _yarn(context: InstallContext, *modern: str) -> None:
    """Run `yarn install`. The `modern` options are for Yarn 2 and later only."""
    declared = _declared_version(context, "yarn")
    if is_modern_yarn(context):
        yarn = _provide(context, "yarn", declared or "4").path
        context.run([yarn, "install", *modern], YARN_NM_MODE="classic", YARN_ENABLE_SCRIPTS="0")
        return
    yarn = _provide(context, "yarn", declared or "1").path
    options = ("--ignore-scripts", "--non-interactive", "--production=false")
    # Two Yarn 1 installs at once corrupt its cache.
    context.run([yarn, "install", *options, f"--mutex=file:{context.tools}/yarn-mutex"])


def _yarn_install(context: InstallContext) -> None:
    before = context.lock.read_bytes()
    _install_or_repair(context, lambda: _yarn(context, "--immutable", "--mode=skip-build"))
    # Yarn 1's --frozen-lockfile overlooks a workspace's members, so see what it adds to the lock.
    # https://github.com/yarnpkg/yarn/issues/5840
    if not is_modern_yarn(context) and _headings(context.lock.read_bytes()) <= _headings(before):
        context.lock.write_bytes(before)


def _headings(lock: bytes) -> set[bytes]:
    """Collect the requirements that head the entries of a yarn.lock."""
    lines = re.findall(rb"(?m)^([^\s#].*):\r?$", lock)
    return {heading.strip(b'"') for heading in b", ".join(lines).split(b", ")}


def _yarn_relock(context: InstallContext) -> None:
    context.lock.touch()  # it marks the project's root
    _yarn(context, "--no-immutable", "--mode=update-lockfile")


_YARN = _installer("yarn", _yarn_install, _yarn_relock, locks=("yarn.lock",))


# bun.lock, and the binary bun.lockb before it


def bun_declaration(plan: InstallPlan) -> runtimes.DeclaredRuntime | None:
    return next(runtimes.declarations(plan.revision, plan.target.folder, "bun"), None)


def provide_bun(context: InstallContext) -> Executable:
    """Provide Bun. It also runs the program, so only the very version that is named will do."""
    in_file = bun_declaration(context)
    declared = in_file.version if in_file else _declared_version(context, "bun")
    wanted = (declared or "latest").removeprefix("bun-").removeprefix("v")
    program = _provide(context, "bun", wanted, usable=wanted)
    link(context, "bunx", program.path)
    return replace(program, is_declared=bool(declared))


def _bun(context: InstallContext, verb: str, *options: str) -> None:
    context.run([provide_bun(context).path, verb, "--ignore-scripts", *options])


def _bun_install(context: InstallContext) -> None:
    # A hard link would let an install script write to Bun's cache.
    options = ("--frozen-lockfile", "--backend=copyfile")
    _install_or_repair(context, lambda: _bun(context, "install", *options))


def _bun_relock(context: InstallContext) -> None:
    if context.lock.name == "bun.lock" or context.lock.exists():
        _bun(context, "install", "--lockfile-only")
        return
    # Bun keeps a binary lock up to date, but no longer starts one.
    context.lock.write_bytes(context.revision.read(context.lock_name) or b"")
    _bun(context, "update", "--lockfile-only")


_BUN_LOCKS = ("bun.lock", "bun.lockb")
_BUN = _installer("bun", _bun_install, _bun_relock, locks=_BUN_LOCKS, package_ecosystem="bun")

INSTALLERS = (_NPM, _PNPM, _YARN, _BUN)
