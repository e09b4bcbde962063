"""Observing base and head of a change, with no more runs than the answer needs."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from drift_bot.blame.inventory import changed_names
from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.revision import Revision, join
from drift_bot.measure import stored, versions
from drift_bot.measure.change import Change
from drift_bot.measure.difference import between_sides
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import Pair, under_heads_config
from drift_bot.measure.workbench import Plan
from drift_bot.render import sampling
from drift_bot.render.rendering import COMMIT_TOKEN, Renderings


def observe_sides(
    observer: Observer, pair: Pair, change: Change
) -> tuple[Observation | None, Observation | None]:
    """Base is None if its source lacks the program. Head is None if it could only equal base."""
    if pair.base is None:
        return None, observer.observe(pair.head, "head")
    if pair.unplanned:
        failed = Observation(pair.base, error=Undetermined(pair.unplanned))
        return failed, observer.observe(pair.head, "head")

    base = observer.recall(pair.base)
    if _may_be_unread(pair, change):
        # Code is nearly always read, and then waiting for base would only lose time.
        if base is None and not any(map(versions.is_code, change.source)):
            base = _first_look(observer, pair, change)
        if base and _read_none_of(base, change.source):
            observer.remember(base)
            return base, None

    with ThreadPoolExecutor(1) as pool:
        pending = None if base else pool.submit(_first_look, observer, pair, change)
        head = observer.observe(pair.head, "head")
    base = pending.result() if pending else base
    assert base
    if base.cached and not _still_serves(base, head, change):
        base = observer.run(observer.set_up(base.plan, "base", reviewed=pair.is_reviewed), "base")
    if base.error and head.renderings:
        base = _try_base_again(observer, pair, base, head, change)
    if pair.is_new and _has_no_base(base, head, change):
        return None, head
    if refusal := _took_heads_versions(None if pair.is_new else pair.base.target, base):
        return replace(base, error=refusal, renderings=None), head

    base, head = _settled(observer, base, head)
    observer.remember(base)
    if stored.name_of(head.plan) != stored.name_of(base.plan):
        observer.remember(head)  # once merged, it is the next change's base
    return base, head


def _has_no_base(base: Observation, head: Observation, change: Change) -> bool:
    """For a target that only head's config has."""
    if base.error and (head.error or lacks_program(base.plan.revision, head.plan)):
        return True
    # What the config names is part of the program, and base's source has it in no version.
    return not change.dependency_files and bool(_took_heads_versions(None, base))


def _may_be_unread(pair: Pair, change: Change) -> bool:
    """A file that comes or goes can matter without being opened, as when a folder is listed."""
    if pair.base is None or pair.is_new or change.touches_dependencies or change.source_fields:
        return False
    old, new = pair.base.revision.files, pair.head.revision.files
    if not change.source <= old.keys() & new.keys():
        return False
    return all(stored.outline(old[path]) == stored.outline(new[path]) for path in change.source)


def _read_none_of(side: Observation, files: frozenset[str]) -> bool:
    # A run that ended early may not have come to a file that it would read.
    if not side.renderings or side.renderings.failures or side.renderings.ending:
        return False
    return side.read is not None and side.read.isdisjoint(files)


def _first_look(observer: Observer, pair: Pair, change: Change) -> Observation:
    """At base. One run is enough if head turns out to agree with it."""
    assert pair.base
    # Feature work is checked against one base again and again, so that base is stored whole.
    for_later = observer.bench.cache is not None and not change.touches_dependencies
    sample = partial(sampling.sample_fully, parallel=False) if for_later else sampling.sample_once
    return observer.run(
        observer.set_up(pair.base, "base", reviewed=pair.is_reviewed), "base", sample
    )


def _still_serves(cached: Observation, head: Observation, change: Change) -> bool:
    """Whether what head does otherwise than a cached base is the change's doing."""
    old, new = cached.renderings, head.renderings
    # A failure is head's own only if base still works on this machine.
    if not (old and new and cached.inventory and head.inventory) or new.failures:
        return False
    if cached.agrees_with(head):
        return True
    # Its own runs show what varies by itself, such as a timestamp.
    is_steady = cached.ran_once or not cached.outdated
    if not is_steady and {one.verdict for one in between_sides(old, new).values()} == {"clean"}:
        return True
    if cached.outdated or new.reached_outside or _shows_commit(head):
        return False
    if sampling.may_be_chance(old, new):
        return False
    # One run cannot show that base's order varies, and that head cures this.
    if cached.ran_once and (not new.stable or _is_reordered(old, new)):
        return False
    changed = changed_names(cached.inventory, head.inventory)
    return not (changed or change.touches_dependencies) or not head.loaded.isdisjoint(changed)


def _is_reordered(old: Renderings, new: Renderings) -> bool:
    for label in old.blocks.keys() & new.blocks.keys():
        before, after = (side.blocks[label].samples[0].document for side in (old, new))
        if before != after and len(before) == len(after) and sorted(before) == sorted(after):
            return True
    return False


def _try_base_again(
    observer: Observer, pair: Pair, failed: Observation, head: Observation, change: Change
) -> Observation:
    """Head runs and base does not. Perhaps the change brings what base needs in order to start."""
    try:
        plan = under_heads_config(failed.plan.revision, failed.plan.target, head.plan.target)
    except InputError:
        return failed
    if pair.is_new and change.touches_dependencies:
        plan = _with_heads_starter(observer, plan, head)
    if (plan.target, plan.revision) == (failed.plan.target, failed.plan.revision):
        return failed
    again = observer.observe(plan, "base under head's config")
    return again if again.renderings else failed


def _with_heads_starter(observer: Observer, base: Plan, head: Observation) -> Plan:
    """A first config often comes with a small file that starts code which base has already."""
    old, new = base.revision.files, head.plan.revision.files
    read = new.keys() & (new if head.read is None else head.read)
    added = read - old.keys() - head.plan.inputs.dependency_files
    if not added or not any(map(versions.is_code, read & old.keys())):
        return base
    return observer.bench.amended(base, {path: new[path] for path in added})


def lacks_program(base: Revision, head: Plan) -> bool:
    """Whether the target's commands start something that only head's source has."""
    target, new = head.target, head.revision
    added = new.files.keys() - base.files.keys()
    removed = base.files.keys() - new.files.keys()
    if any(versions.is_code(path) and head.inputs.covers(path) for path in removed):
        return False  # it may only have been renamed
    key, value = target.source
    if key == "mcp-config":
        return join(target.folder, value) in added
    words = shell.mentioned(target.start_commands)
    # A build turns src/server.ts into dist/server.js, and `-m app.server` is app/server.py.
    stems = re.split(r"[/.\n]", "\n".join(words))
    for path in filter(head.inputs.covers, added):
        stem = posixpath.splitext(path)[0].removesuffix("/__main__").removesuffix("/__init__")
        is_program = versions.is_code(path) or path.endswith(".sh") or stem == path
        if is_program and posixpath.basename(stem) in stems:
            return True
    # An attribute, or a script of a manifest's, may be new in a file that base has.
    if key == "import":
        files = [path for path in new.changed_from(base) if head.inputs.covers(path)]
        return _is_new_name(value.rpartition(":")[2], base, new, files)
    manifests = [join(head.recipe.project, name) for name in ("pyproject.toml", "package.json")]
    names = [word for word in words if re.fullmatch(r"\w[\w-]*", word)]
    return any(_is_new_name(name, base, new, manifests, r"[\"']? *[=:] *[\"']") for name in names)


def _is_new_name(name: str, old: Revision, new: Revision, files: list[str], then: str = "") -> bool:
    pattern = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-]){then}")
    had = any(pattern.search(old.text(file)) for file in files)
    return not had and any(pattern.search(new.text(file)) for file in files)


def _took_heads_versions(own: Target | None, base: Observation) -> Undetermined | None:
    """Base would then be compared with the update itself."""
    if not base.inventory:
        return None
    named_by_base = versions.named_in_target(own) if own else set()
    for name, version in versions.named_in_target(base.plan.target) - named_by_base:
        for package, installed in base.inventory.packages.items():
            if (
                versions.package_name(name) == versions.package_name(package)
                or version in installed.versions
            ):
                return Undetermined(
                    f"only head's config says which {package} to install, so base cannot be run "
                    "as it was. Merge the config first, or accept this change."
                )
    return None


def _settled(
    observer: Observer, base: Observation, head: Observation
) -> tuple[Observation, Observation]:
    """With the further runs that tell a real difference from a passing one."""
    if not base.cached and not base.agrees_with(head):
        base = observer.run(base, "base")
        if _shows_commit(head) and base.renderings:
            base = _under_heads_id(observer, base.plan, head.plan)
    if not (base.renderings and head.renderings):
        return base, head
    if sampling.seems_cured(base.renderings, head.renderings):
        # A cure passes the gate, and two seeds can agree by chance.
        more = partial(sampling.sample_more_seeds, begun=head.renderings)
        head = observer.run(head, "head", more)
    if head.renderings and sampling.may_be_chance(base.renderings, head.renderings):
        base = observer.run(base, "base", partial(sampling.sample_again, begun=base.renderings))
    return base, head


def _shows_commit(side: Observation) -> bool:
    blocks = side.renderings.blocks.values() if side.renderings else ()
    return any(COMMIT_TOKEN in rendering.samples[0].document for rendering in blocks)


def _under_heads_id(observer: Observer, base: Plan, head: Plan) -> Observation:
    """Beside the id, a program may show a commit's date or count, which differ on every change."""
    repository = observer.bench.repository
    commit = repository.with_files_of(head.revision.commit, base.revision.commit)
    plan = replace(base, revision=repository.revision(commit))
    return observer.observe(plan, "base under head's commit id")
