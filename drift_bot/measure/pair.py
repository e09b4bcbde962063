"""Measuring base and head together, with no more renders than the answer needs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from drift_bot.blame.inventory import changed_names
from drift_bot.measure import base_crashes
from drift_bot.measure.measured import Measured
from drift_bot.measure.scope import Scope
from drift_bot.measure.side import Measurer
from drift_bot.measure.workbench import Plan
from drift_bot.render.rendering import COMMIT_TOKEN
from drift_bot.render.sampling import sample_fully, sample_more_seeds, sample_once, seems_cured


def measure_pair(
    measurer: Measurer, base: Plan, head: Plan, scope: Scope
) -> tuple[Measured, Measured]:
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(_begin_base, measurer, base, scope)
        new = measurer.measure_side(head, "head")
    first = pending.result()
    if first.crashed and first.stage == "render" and new.renderings and scope.dependencies_changed:
        # The update would pass as `new`, and one crash may be chance.
        first = measurer.render(replace(first, error=None), "base", sample_once)
    old = _finish_base(measurer, first, new, scope)
    if _shows_commit(new) and old.renderings and not old.agrees_with(new):
        old = _measure_under_heads_id(measurer, base, head)
    old = base_crashes.judged_by_earlier_run(old, first)
    if scope.dependencies_changed:
        old = base_crashes.judged_by_reach(old, new)
    if old.renderings and new.renderings and seems_cured(old.renderings, new.renderings):
        # A cure passes the gate, and two seeds can agree by chance.
        new = measurer.render(new, "head", partial(sample_more_seeds, begun=new.renderings))
    if not scope.beyond_inputs:  # or head would be stored under base's key
        measurer.save(new)
    return old, new


def _begin_base(measurer: Measurer, base: Plan, scope: Scope) -> Measured:
    cached = measurer.load(base)
    # Another commit's render may have read the very file that this change edits.
    if cached and not (cached.outdated and scope.beyond_inputs):
        return cached
    # Feature work is checked against one base again and again, so that base is stored whole.
    for_later = measurer.bench.cache is not None and not scope.dependencies_changed
    sample = partial(sample_fully, parallel=False) if for_later else sample_once
    return measurer.render(measurer.set_up_base(base), "base", sample)


def _finish_base(measurer: Measurer, base: Measured, head: Measured, scope: Scope) -> Measured:
    """If head agrees with itself and with base's first render, a second could change nothing."""
    if base.cached:
        is_enough = base.agrees_with(head) or _can_show_drift(base, head, scope)
        return base if is_enough else measurer.measure_base(base.plan)
    if base.sampled_once and not base.agrees_with(head):
        base = measurer.render_fully(base, "base")
    return measurer.finish_base(base)


def _can_show_drift(cached: Measured, head: Measured, scope: Scope) -> bool:
    """Whether a difference from a cached base is the change's doing, and not the world's."""
    if cached.outdated or cached.sampled_once:
        return False
    # A failure is head's own only if base still works on this machine.
    if not head.renderings or head.renderings.failures or head.renderings.reached_outside:
        return False
    assert cached.inventory and head.inventory and head.installed
    changed = changed_names(cached.inventory, head.inventory)
    if not (changed or scope.dependencies_changed):
        return True
    return not head.installed.providers_of(head.renderings.loaded).isdisjoint(changed)


def _shows_commit(side: Measured) -> bool:
    blocks = side.renderings.blocks.values() if side.renderings else ()
    return any(COMMIT_TOKEN in rendering.samples[0].document for rendering in blocks)


def _measure_under_heads_id(measurer: Measurer, base: Plan, head: Plan) -> Measured:
    """Beside the id, a program may show a commit's date or count, which differ on every change."""
    repository = measurer.bench.repository
    commit = repository.with_files_of(head.revision.commit, base.revision.commit)
    plan = replace(base, revision=repository.revision(commit))
    return replace(measurer.measure_side(plan, "base under head's commit id"), plan=base)
