"""Which runs to make of base and head: no more than the answer needs.

Head is run twice, to show whether it is stable. Base is taken from the cache if it is there,
and is otherwise run once. It gets further runs only where the two sides differ.
"""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from drift_bot.blame.inventory import changed_names
from drift_bot.core import shell
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.revision import Revision, join
from drift_bot.measure import stored, versions
from drift_bot.measure.change import Change
from drift_bot.measure.difference import between_sides
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import PlannedSides, under_heads_config
from drift_bot.measure.workbench import Plan
from drift_bot.render import sampling
from drift_bot.render.rendering import COMMIT_TOKEN, Renderings

# After a script's name in pyproject.toml or package.json: `name = "` or `name": "`.
_SCRIPT_DEFINITION = r"[\"']? *[=:] *[\"']"


def observe_sides(
    observer: Observer, planned: PlannedSides
) -> tuple[Observation, Observation | None]:
    """Observe base and head. Head is None if it was not run, since it could only equal base."""
    bench, change = observer.bench, planned.change
    if planned.error or planned.lacks_program:
        not_run = Observation(planned.base, error=planned.error, lacks_program=not planned.error)
        return not_run, observer.observe(planned.head, "head")

    observe_base = partial(observer.observe, description="base", reviewed=planned.reviewed)
    base = stored.recall(bench, planned.base)
    if _only_edits_files(planned):
        # Code is nearly always read, and then waiting for base would only lose time.
        if base is None and not any(map(versions.is_code, change.source)):
            base = observe_base(planned.base, sample=sampling.sample_once)
        if base and _read_none_of(base, change.source):
            stored.remember(bench, base)
            return base, None

    if base:
        head = observer.observe(planned.head, "head")
    else:
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(observe_base, planned.base, sample=sampling.sample_once)
            head = observer.observe(planned.head, "head")
        base = pending.result()
    if base.cached and not _cached_base_suffices(base, head, change):
        base = observe_base(base.plan)

    if base.error and head.renderings:
        base = _try_with_heads_config(observer, planned, head) or base
    # A version that only head's config names would make base the same as the update.
    own_versions = set() if planned.is_new else versions.named_in_target(planned.base.target)
    package = _package_chosen_by_config(base, own_versions)
    if planned.is_new:
        is_absent = base.error and (head.error or lacks_program(base.plan.revision, head.plan))
        # If no file updates that package, it is part of the program, and so base has none.
        if is_absent or (package and not change.dependency_files):
            return Observation(planned.base, lacks_program=True), head
    if package:
        error = Undetermined(
            f"only head's config says which {package} to install, so base cannot be run "
            "as it was. Merge the config first, or accept this change."
        )
        return replace(base, error=error, renderings=None), head

    base, head = _rule_out_chance(observer, base, head)
    stored.remember(bench, base)
    if stored.name_of(head.plan) != stored.name_of(base.plan):
        stored.remember(bench, head)  # once merged, it is the next change's base
    return base, head


def _only_edits_files(planned: PlannedSides) -> bool:
    """Whether the change can matter only to a program that opens one of the changed files.

    A file that comes or goes can matter without being opened, as when a folder is listed.
    """
    change = planned.change
    if planned.is_new or change.touches_dependencies or change.source_fields:
        return False
    for path in change.source:
        old = planned.base.revision.files.get(path)
        new = planned.head.revision.files.get(path)
        if not old or not new or stored.outline(old) != stored.outline(new):
            return False
    return True


def _read_none_of(side: Observation, files: frozenset[str]) -> bool:
    # A run that ended early may not have come to a file that it would read.
    if not side.renderings or side.renderings.failures or side.renderings.ending:
        return False
    return side.read is not None and side.read.isdisjoint(files)


def _cached_base_suffices(cached: Observation, head: Observation, change: Change) -> bool:
    """Whether any difference between a cached base and head must be the change's doing."""
    old, new = cached.renderings, head.renderings
    # A failure is head's own only if base still works on this machine.
    if not (old and new and cached.inventory and head.inventory) or new.failures:
        return False
    if cached.agrees_with(head):
        return True
    if cached.outdated:
        # It can still show that nothing changed, if its own runs show what varies by itself.
        verdicts = {difference.verdict for difference in between_sides(old, new).values()}
        return not cached.ran_once and verdicts == {"clean"}
    if new.reached_outside or _shows_commit(new) or sampling.may_be_chance(old, new):
        return False
    # One run cannot show that base's order varies, and that head fixes this.
    if cached.ran_once and (not new.stable or _is_reordered(old, new)):
        return False
    # An update that head never loaded cannot be the cause, so something else must be.
    updated = changed_names(cached.inventory, head.inventory)
    if updated or change.touches_dependencies:
        return not head.loaded.isdisjoint(updated)
    return True


def _is_reordered(old: Renderings, new: Renderings) -> bool:
    """Whether some block has the same characters on both sides, in another order."""
    for label in old.blocks.keys() & new.blocks.keys():
        before = old.blocks[label].samples[0].document
        after = new.blocks[label].samples[0].document
        if before != after and len(before) == len(after) and sorted(before) == sorted(after):
            return True
    return False


def _rule_out_chance(
    observer: Observer, base: Observation, head: Observation
) -> tuple[Observation, Observation]:
    """Make the further runs that tell a real difference from a passing one."""
    if not base.cached and not base.agrees_with(head):
        base = observer.run(base, "base")
        if base.renderings and head.renderings and _shows_commit(head.renderings):
            # Beside a commit's id, a program may show its date, which differs on every change.
            repository = observer.bench.repository
            commit = repository.with_files_of(head.plan.revision.commit, base.plan.revision.commit)
            plan = replace(base.plan, revision=repository.revision(commit))
            base = observer.observe(plan, "base under head's commit id")
    if not (base.renderings and head.renderings):
        return base, head
    if sampling.seems_cured(base.renderings, head.renderings):
        # Fixing an instability passes the gate, and two seeds can agree by chance.
        more = partial(sampling.sample_more_seeds, begun=head.renderings)
        head = observer.run(head, "head", more)
    if head.renderings and sampling.may_be_chance(base.renderings, head.renderings):
        again = partial(sampling.sample_again, begun=base.renderings)
        base = observer.run(base, "base", again)
    return base, head


def _shows_commit(renderings: Renderings) -> bool:
    """Whether the program puts the id of its commit in what it sends."""
    return any(COMMIT_TOKEN in block.samples[0].document for block in renderings.blocks.values())


# When base does not run and head does. The change may bring a setting that base needs in order to
# start, or the program itself. Only a program that is really new may pass without a comparison.


def _try_with_heads_config(
    observer: Observer, planned: PlannedSides, head: Observation
) -> Observation | None:
    """Run base again with what head's config adds. Return None if that does not help."""
    failed = planned.base
    try:
        plan = under_heads_config(failed.revision, failed.target, head.plan.target)
    except InputError:
        return None
    if planned.is_new and planned.change.touches_dependencies:
        # A first config often comes with a small file that starts code which base has already.
        old, new = plan.revision.files, head.plan.revision.files
        read = new.keys() if head.read is None else new.keys() & head.read
        added = read - old.keys() - head.plan.inputs.dependency_files
        if any(map(versions.is_code, read & old.keys())):
            plan = observer.bench.amended(plan, {path: new[path] for path in added})
    if plan.target == failed.target and plan.revision is failed.revision:
        return None
    again = observer.observe(plan, "base under head's config")
    return again if again.renderings else None


def _package_chosen_by_config(base: Observation, ignored: set[tuple[str, str]]) -> str | None:
    """Find a package of base's whose version the target's own commands chose."""
    for name, version in versions.named_in_target(base.plan.target) - ignored:
        for package, installed in base.versions.items():
            if versions.package_name(name) == package or version in installed:
                return package
    return None


def lacks_program(base: Revision, head: Plan) -> bool:
    """Whether the target's commands start something that only head's source has."""
    target, new = head.target, head.revision
    removed = base.files.keys() - new.files.keys()
    if any(versions.is_code(path) and head.inputs.covers(path) for path in removed):
        return False  # it may only have been renamed
    key, value = target.source
    if key == "mcp-config":
        return join(target.folder, value) in new.files.keys() - base.files.keys()

    words = shell.mentioned(target.start_commands)
    named = set(re.split(r"[/.\n]", "\n".join(words)))
    programs = [one for one in new.files if _program_name(one) in named and head.inputs.covers(one)]

    def fit(path: str) -> tuple[int, bool]:
        """Rank files of one name by how well the commands and `path` name their folders."""
        folders = set(path.split("/")[:-1])
        unnamed = folders - named - set(target.folder.split("/"))
        return len(folders - unnamed), not unnamed

    # A new tests/server.py is no proof, if base has a server.py that fits as well.
    for path in set(programs) - base.files.keys():
        namesakes = [one for one in programs if _program_name(one) == _program_name(path)]
        if all(fit(path) > fit(one) for one in namesakes if one in base.files):
            return True

    # An attribute, or a script of a manifest's, may be new in a file that base has.
    if key == "import":
        files = [*programs, *filter(head.inputs.covers, new.changed_from(base))]
        return _is_new_name(value.rpartition(":")[2], base, new, files)
    manifests = [join(head.recipe.project, name) for name in ("pyproject.toml", "package.json")]
    names = [word for word in words if re.fullmatch(r"\w[\w-]*", word)]
    return any(_is_new_name(name, base, new, manifests, _SCRIPT_DEFINITION) for name in names)


def _program_name(path: str) -> str | None:
    """Return the word by which a command would start a file. None if it is no program.

    A build turns src/server.ts into dist/server.js, and `-m app.server` is app/server.py.
    """
    stem, suffix = posixpath.splitext(path)
    if suffix and not (versions.is_code(path) or suffix == ".sh"):
        return None
    return posixpath.basename(stem.removesuffix("/__main__").removesuffix("/__init__"))


def _is_new_name(name: str, old: Revision, new: Revision, files: list[str], then: str = "") -> bool:
    """Whether the word, followed by the pattern `then`, is in `files` on the new side alone."""
    pattern = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-]){then}")
    was_there = any(pattern.search(old.text(file)) for file in files)
    return not was_there and any(pattern.search(new.text(file)) for file in files)
