"""Observing base and head of a change, with no more runs than the answer needs.

Head is always run twice, to show whether it is stable. Base is taken from the cache if it is there,
and is otherwise run once. It gets further runs only where the two sides differ.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from drift_bot.blame.inventory import changed_names
from drift_bot.core.errors import Undetermined
from drift_bot.measure import failed_base, stored, versions
from drift_bot.measure.change import Change
from drift_bot.measure.difference import between_sides
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import Pair
from drift_bot.measure.workbench import Plan
from drift_bot.render import sampling
from drift_bot.render.rendering import COMMIT_TOKEN, Renderings


def observe_sides(
    observer: Observer, pair: Pair, change: Change
) -> tuple[Observation | None, Observation | None]:
    """Gives base and head.

    Base is None if its source lacks the program. Head is None if it could only equal base.
    """
    if pair.base is None:
        return None, observer.observe(pair.head, "head")
    if pair.unplanned:
        failed = Observation(pair.base, error=Undetermined(pair.unplanned))
        return failed, observer.observe(pair.head, "head")

    base = observer.recall(pair.base)
    if not pair.is_new and _only_edits_files(pair.base, pair.head, change):
        # Code is nearly always read, and then waiting for base would only lose time.
        if base is None and not any(map(versions.is_code, change.source)):
            base = _observe_base(observer, pair, change)
        if base and _read_none_of(base, change.source):
            observer.remember(base)
            return base, None

    if base:
        head = observer.observe(pair.head, "head")
    else:
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(_observe_base, observer, pair, change)
            head = observer.observe(pair.head, "head")
        base = pending.result()
    if base.cached and not _cached_base_suffices(base, head, change):
        installed = observer.set_up(base.plan, "base", reviewed=pair.is_reviewed)
        base = observer.run(installed, "base")

    if base.error and head.renderings:
        base = failed_base.try_with_heads_config(observer, pair, base, head, change)
    if pair.is_new and failed_base.is_new_program(base, head, change):
        return None, head
    if refusal := failed_base.refusal_of_heads_versions(pair, base):
        return replace(base, error=refusal, renderings=None), head

    base, head = _rule_out_chance(observer, base, head)
    observer.remember(base)
    if stored.name_of(head.plan) != stored.name_of(base.plan):
        observer.remember(head)  # once merged, it is the next change's base
    return base, head


def _only_edits_files(base: Plan, head: Plan, change: Change) -> bool:
    """Whether the change can matter only to a program that opens one of the changed files.

    A file that comes or goes can matter without being opened, as when a folder is listed.
    """
    if change.touches_dependencies or change.source_fields:
        return False
    for path in change.source:
        old = base.revision.files.get(path)
        new = head.revision.files.get(path)
        if not old or not new or stored.outline(old) != stored.outline(new):
            return False
    return True


def _read_none_of(side: Observation, files: frozenset[str]) -> bool:
    # A run that ended early may not have come to a file that it would read.
    if not side.renderings or side.renderings.failures or side.renderings.ending:
        return False
    return side.read is not None and side.read.isdisjoint(files)


def _observe_base(observer: Observer, pair: Pair, change: Change) -> Observation:
    assert pair.base
    installed = observer.set_up(pair.base, "base", reviewed=pair.is_reviewed)
    if observer.bench.cache and not change.touches_dependencies:
        # Feature work is checked against one base again and again, so that base is stored whole.
        return observer.run(installed, "base", partial(sampling.sample_fully, parallel=False))
    return observer.run(installed, "base", sampling.sample_once)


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
    if new.reached_outside or _shows_commit(head) or sampling.may_be_chance(old, new):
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
        if _shows_commit(head) and base.renderings:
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


def _shows_commit(side: Observation) -> bool:
    """Whether the program puts the id of its commit in what it sends."""
    if not side.renderings:
        return False
    renderings = side.renderings.blocks.values()
    return any(COMMIT_TOKEN in rendering.samples[0].document for rendering in renderings)
