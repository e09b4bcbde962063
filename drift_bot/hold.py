"""`hold`: keep an update's culprits back, and take the rest of it.

It finds what to hold, makes the edits in a scratch commit, checks that, and only then writes it.
"""

import contextlib
import os
from collections.abc import Hashable, Sequence
from itertools import chain, groupby
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import INTERPRETER, WITHIN, Inventory, changed_names, numbers
from drift_bot.blame.units import group
from drift_bot.check import CheckOptions, check_revisions
from drift_bot.core import files
from drift_bot.core.config.load import suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.files import FORMAT
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.ecosystems.python.requirements import canonicalize_name
from drift_bot.ecosystems.registry import range_rule
from drift_bot.editors.edit import Edit
from drift_bot.editors.relock import relocked
from drift_bot.git.repository import Repository, git
from drift_bot.git.revision import Revision
from drift_bot.measure.install import install, sharing_key
from drift_bot.measure.plans import Plans
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.report.bot_rules import bound_between, dependabot_rule, renovate_rule
from drift_bot.report.codec import load_report
from drift_bot.report.model import Report
from drift_bot.report.phrases import series
from drift_bot.report.policy import exit_code, judged

# The packages to hold, each with its bound where a forecast has found one.
_Wanted = dict[str, str | None]
# Each edit, with the install that it is for.
_Steps = list[tuple[Plan, Edit]]
# The ways to make the edits, gentlest first. In Node, a package's private copy may be what drifts,
# and a range may let in a patch that drifts too.
_ATTEMPTS: list[dict[str, object]] = [{}, {"every_copy": True}, {"every_copy": True, "bound": None}]


class HoldOptions(Struct, frozen=True):
    packages: Sequence[str] = ()
    report: Path | None = None
    base: str | None = None
    """By default, the merge base with the default branch."""
    dry_run: bool = False
    cache: bool = True


class HeldPackage(Struct, frozen=True):
    name: str
    version: str
    bound: str | None


class HoldResult(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    held: tuple[HeldPackage, ...] = ()
    diff: str = ""
    written: bool = False
    dependabot: str = ""
    renovate: str = ""
    report: Report
    """The check of the branch with `diff` applied."""


def hold(
    start: Path, selection: Selection, options: HoldOptions, progress: Progress
) -> tuple[HoldResult, Config]:
    """Return the result, and the config that its report was judged by."""
    with workbench(start, cache=options.cache) as bench:
        repository = bench.repository
        head = repository.revision(repository.resolve("HEAD"))
        _require_clean(repository.root)
        fork = options.base or repository.merge_base(repository.default_branch(), head.commit)
        base = repository.revision(repository.resolve(fork))
        if base.commit == head.commit:
            raise InputError("this branch has no update to hold. Switch to one, or pass --base.")

        culprits = _saved_culprits(options.report, head) if options.report else {}
        if not (culprits or options.packages):
            report, config = check_revisions(bench, base, head, selection, CheckOptions(), progress)
            if not (culprits := _culprits(report)):
                return HoldResult(report=report), config
        with progress.step("find what must stay back"):
            plans = Plans(repository, base, head, selection)
            steps = _steps(bench, plans, culprits, options.packages)

        tried: list[Revision] = []
        for settings in _ATTEMPTS:
            attempt = [(plan, replace(edit, **settings)) for plan, edit in steps]
            with progress.step("edit and relock"):
                new = _edited(bench, head, attempt)
            if any(new.commit == earlier.commit for earlier in tried):
                continue
            tried.append(new)
            held = _held(attempt)
            report, config = check_revisions(bench, base, new, selection, CheckOptions(), progress)
            missed = sorted(_still_moving(report) & held.keys())
            if not missed:
                break

        # A gate that lets drift pass must not make a hold that missed look as if it had worked.
        if missed and not exit_code(report):
            problem = f"the installer would not keep {missed[0]} back."
            raise Undetermined(f"{problem} Nothing was changed.")
        writes = not options.dry_run and not exit_code(report)
        if writes:
            _write(repository, head, tried[-1])
        as_text = ("--no-color", "--no-ext-diff", "--no-textconv")
        diff = repository.git("diff", *as_text, head.commit, tried[-1].commit)

    bounds = {package.name: package.bound or f"<={package.version}" for package in held.values()}
    bounds.pop(INTERPRETER, None)
    return HoldResult(
        held=tuple(held.values()),
        diff=diff.decode(errors="replace"),
        written=writes,
        dependabot=dependabot_rule(bounds),
        renovate=renovate_rule(bounds),
        report=report,
    ), config


# What to hold


def _saved_culprits(file: Path, head: Revision) -> dict[str, _Wanted]:
    report = load_report(file)
    if head.commit not in (report.commits.head, report.commits.pr_head):
        raise InputError(f"{file}: is the report of another commit than the one checked out.")
    if not (culprits := _culprits(report)):
        raise InputError(f"{file}: names no package as a culprit, so there is nothing to hold.")
    return culprits


def _culprits(report: Report) -> dict[str, _Wanted]:
    """Collect the culprits by target. Where the search was not finished, suspects count too."""
    found: dict[str, _Wanted] = {}
    for entry in report.targets:
        if entry.blame and judged(entry).verdict != "clean":
            wanted = found.setdefault(entry.configured_name, {})
            if not entry.blame.confirmed:
                wanted.update(dict.fromkeys(entry.blame.suspects))
            for culprit in entry.blame.culprits:
                wanted[culprit.name] = culprit.bound
    return {target: wanted for target, wanted in found.items() if wanted}


def _steps(
    bench: Workbench, plans: Plans, culprits: dict[str, _Wanted], named: Sequence[str]
) -> _Steps:
    """Work out the edits for each install. Targets that share one also share its edits."""
    spellings: _Wanted = dict.fromkeys([*named, *map(canonicalize_name, named)])
    first_targets: dict[Hashable, str] = {}
    installs: dict[str, _Wanted] = {}  # each under the name of the first target that has it
    for target, plan in plans.head.items():
        if wanted := culprits.get(target, spellings):
            first = first_targets.setdefault(sharing_key(plan), target)
            installs.setdefault(first, {}).update(wanted)

    steps = []
    updated = set()
    for target, wanted in installs.items():
        old_plan, new_plan = plans.pair(target)
        old, new = install(bench, old_plan).inventory(), install(bench, new_plan).inventory()
        updated.update(changed_names(old, new))
        steps += [(new_plan, edit) for edit in _edits(old, new, wanted)]
        bench.clear_trees()
    for name in named:
        if not {name, canonicalize_name(name)} & updated:
            raise InputError(f"this branch does not update {name}. {suggest(name, updated)}")
    if not steps:
        raise InputError("this branch updates none of the report's culprits. Check --base.")
    return steps


def _edits(base: Inventory, head: Inventory, wanted: _Wanted) -> list[Edit]:
    """List the edits that put these packages back, with all that cannot stay without them."""
    names = wanted.keys() & changed_names(base, head)
    for name in sorted(names):
        _require_version(name, base, head)
    # A unit is a set of packages that can only move together. One that forces a held one stays too.
    update = group(base, head, range_rule(head), nests=head.nests)
    units = {key for key, unit in update.units.items() if names & (unit.members | unit.followers)}
    units |= {key for key, unit in update.units.items() if unit.forces & units}

    edits = []
    for name in sorted(update.undone_by_holding(frozenset(units)) | names):
        if not (old := base.packages.get(name)):
            edits.append(Edit(name, None, follows=True))
            continue
        safe = update.replaced_version(name)
        new = head.packages.get(name)
        # A resolver works out the rest by itself. In Node it would rather add a private copy.
        leads = name in update.leads(units) and (head.nests or name in head.direct)
        follows = name not in names and not leads
        if follows or not new or name == INTERPRETER or old.reference:
            edits.append(Edit(name, old.reference or safe, follows=follows))
            continue
        drifting = _successor(safe, old.versions, new.versions)
        # With no lock, a deploy would take any later patch without a check.
        bound = bound_between(safe, drifting) if head.locked else f"<={safe}"
        users = _users(head, name, safe, drifting)
        edits.append(Edit(name, safe, wanted.get(name) or bound, users=users))
    return edits


def _successor(safe: str, old: Sequence[str], new: Sequence[str]) -> str:
    """Pick, of head's versions, the one that took the place of the safe one."""
    arrived = [version for version in new if version not in old] or new
    return next((version for version in arrived if numbers(version) > numbers(safe)), arrived[0])


def _require_version(name: str, base: Inventory, head: Inventory) -> None:
    """Refuse a package that no version can hold."""
    if WITHIN in name:
        launched = name.partition(WITHIN)[0]
        raise Undetermined(f"{name} is chosen by {launched} when it starts, so it cannot be held")
    if name not in base.packages:
        parents = " or ".join(head.pulled_in_by(name))
        remedy = f"Hold {parents}, which needs it." if parents else "Remove it yourself."
        raise Undetermined(f"{name} is new in this update, so it has no version to keep. {remedy}")
    old = base.packages[name]
    # Go's and Cargo's packages, which cannot be swapped, can be held to a commit.
    if old.swappable and (old.origin or head.packages.get(name, old).origin):
        problem = f"{name} comes from git, an archive or a folder, where a version selects nothing."
        raise Undetermined(f"{problem} Put its old line back yourself.")


def _users(head: Inventory, name: str, *versions: str) -> tuple[str, ...]:
    """Name the packages that use these versions of `name`, or none if no package needs another."""
    accepts = range_rule(head)
    everyone = set()
    users = set()
    for user, package in head.packages.items():
        for need in package.needs:
            if need.name == name:
                everyone.add(user)
                if any(accepts(need.spec, version) for version in versions):
                    users.add(user)
    return () if users == everyone else tuple(sorted(users))


# Trying the edits


def _edited(bench: Workbench, revision: Revision, steps: _Steps) -> Revision:
    """Make the edits, one install after another, in a scratch commit."""
    try:
        for plan, own in groupby(steps, key=lambda step: step[0]):
            edits = [edit for _, edit in own]
            revision = relocked(bench, replace(plan, revision=revision), edits).revision
    except DriftBotError as error:
        message = f"could not relock, so nothing was changed: {error.message}"
        raise Undetermined(redact(message), redact(error.output)) from error
    return revision


def _held(steps: _Steps) -> dict[str, HeldPackage]:
    held = {}
    for _, edit in steps:
        if edit.version and not edit.follows:
            held[edit.name] = HeldPackage(edit.name, edit.version, edit.bound)
    return held


def _still_moving(report: Report) -> set[str]:
    """Name the packages that differ from base, in a target that still drifts."""
    drifting = [entry.packages for entry in report.targets if judged(entry).verdict != "clean"]
    return {package.name for package in chain(*drifting)}


# The user's files. All of them change, or none.


def _require_clean(root: Path) -> None:
    """Refuse a dirty tree, so that `git diff` shows the hold alone and `git restore` undoes it."""
    if names := _changed_files(root, "--diff-filter=U"):
        remedy = "Finish or abort that merge first."
        raise InputError(f"git has unresolved conflicts in {names}. {remedy}")
    if names := _changed_files(root, "HEAD"):
        raise InputError(f"there are uncommitted changes in {names}. Commit or stash them first.")


def _changed_files(root: Path, selector: str) -> str:
    """Name the first few files that `git diff` lists."""
    listed = os.fsdecode(git(root, "diff", "--name-only", "-z", selector, "--"))
    return str(series(dict.fromkeys(listed.split("\0")[:-1])))


def _write(repository: Repository, head: Revision, held: Revision) -> None:
    """Turn a working tree that has `head` into one that has `held`."""
    # The checks took a while, and the user may have gone on working.
    if repository.resolve("HEAD") != head.commit:
        raise InputError("another commit was checked out meanwhile. Run `hold` again.")
    _require_clean(repository.root)
    with contextlib.ExitStack() as undo:  # after a full disk, or Ctrl-C
        for name in sorted(held.changed_from(head)):
            path = repository.root / name
            content = None
            if name not in head.files and os.path.lexists(path):
                problem = f"{name} is in the way: git does not track it, and the hold adds it."
                raise InputError(problem)
            if name in held.files:
                # With `--filters`, line endings are those of the user's own checkout.
                content = repository.git("cat-file", "--filters", f"{held.commit}:{name}")
            original = path.read_bytes() if path.exists() else None
            _set_file(path, content)
            undo.callback(_set_file, path, original)
        undo.pop_all()


def _set_file(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
    else:
        files.write_whole(path, content)
