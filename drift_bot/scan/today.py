"""What each target of a scanned repository sends today."""

from collections.abc import Iterator

import msgspec

from drift_bot.block.encoding import compact
from drift_bot.conversation.compare import compare_blocks
from drift_bot.core.config.model import Config
from drift_bot.core.errors import Broken, InputError
from drift_bot.core.pins import PIN_FILE
from drift_bot.core.progress import Progress
from drift_bot.dialects.parse import saved_form
from drift_bot.editors.relock import has_dependencies
from drift_bot.git.revision import Revision
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import entry_name
from drift_bot.measure.rendered import Rendered, entries_of
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.pin import check_pins
from drift_bot.render.rendering import Failed
from drift_bot.report.model import Failure
from drift_bot.scan.model import CurrentTarget, NoForecast, SeenTarget


def measure_today(
    bench: Workbench, revision: Revision, config: Config
) -> tuple[tuple[CurrentTarget, ...], dict[str, SeenTarget]]:
    """Every entry for the report, and those that rendered for the next scan."""
    current: list[CurrentTarget] = []
    seen: dict[str, SeenTarget] = {}
    for name, target in config.targets.items():
        try:
            plan = Plan.of(revision, target)
        except InputError as error:
            failure = Failure(side="base", stage="install", message=error.message)
            current.append(CurrentTarget(name=name, failure=failure))
            continue
        # Never from the cache, which cannot know that a remote server has changed.
        found = Observer(bench, Progress(), name).observe_base(plan)
        bench.clear_trees()
        for today, remembered in _entries(name, found, config):
            current.append(today)
            seen[today.name] = remembered
        current += _failures(name, found)
    return tuple(_with_pins(bench, revision, current)), seen


def _entries(
    name: str, found: Observation, config: Config
) -> Iterator[tuple[CurrentTarget, SeenTarget]]:
    """Each agent or server of a target: its row in the report, and what to remember."""
    if not (found.renderings and found.inventory) or _is_empty(found):
        return
    target, blocks = found.plan.target, entries_of(name, found)
    packages = {package: held.label for package, held in found.inventory.packages.items()}
    for label, rendering in found.renderings.blocks.items():
        entry = entry_name(name, label)
        block, side = blocks[entry]
        seen = SeenTarget(
            side=side,
            block=block.data.decode(),
            packages=packages,
            parent=name if label else None,
            whole=compact(saved_form(block)).decode(),
            course=msgspec.to_builtins(rendering.samples[0].course),
            remote=bool(rendering.remote or target.remote_url),
        )
        findings = compare_blocks(block, block, config, target.model).findings
        today = CurrentTarget(
            name=entry,
            parent=seen.parent,
            side=side,
            requests=len(block.requests),
            no_forecast="remote" if seen.remote else _why_no_forecast(found),
            keeps_missing=any(finding.rule == "prefix-broken-base" for finding in findings),
            contained=found.contained,
            refused=found.refused,
        )
        yield today, seen


def _is_empty(found: Observation) -> bool:
    """A source that sees only tools found none. One server of several may have none."""
    own = found.renderings.blocks.get("") if found.renderings else None
    return own is not None and not (own.block.tools or own.block.requests)


def _why_no_forecast(found: Observation) -> NoForecast | None:
    if found.plan.target.install:
        return "own-install"
    return None if has_dependencies(found.plan) else "no-dependencies"


def _failures(name: str, found: Observation) -> list[CurrentTarget]:
    failed = dict(found.renderings.failures) if found.renderings else {}
    if error := found.error:
        failed[""] = Failed(error.message, error.output, isinstance(error, Broken))
    elif _is_empty(found):
        failed[""] = Failed("It lists no tools.", "", broken=True)
    return [
        CurrentTarget(
            name=entry_name(name, label),
            parent=name if label else None,
            failure=Failure(side="base", stage=found.stage, message=one.message, output=one.output),
            broken=one.broken,
            contained=found.contained,
            refused=found.refused,
        )
        for label, one in failed.items()
    ]


def _with_pins(
    bench: Workbench, revision: Revision, current: list[CurrentTarget]
) -> list[CurrentTarget]:
    """Each with how it differs from the pin file. A pinned agent that is gone is added."""
    sides = {target.name: target.side for target in current if target.side}
    if revision.read(PIN_FILE) is None or not sides:
        return current
    failed = {target.name for target in current if target.failure}
    measured = dict.fromkeys(target.configured_name for target in current if target.side)
    rendered = Rendered(bench.repository.root, tuple(measured), {}, sides)
    try:
        changes = {one.name: one.changes for one in check_pins(rendered, every_target=False)}
        problems = {
            name: f"{PIN_FILE} no longer matches: {', '.join(changed)}."
            for name, changed in changes.items()
            if changed and name not in failed
        }
    except InputError as error:
        problems = {next(iter(sides)): error.message.replace(f"{bench.repository.root}/", "")}
    names = {target.name for target in current}
    current += [CurrentTarget(name=name) for name in problems if name not in names]
    return [msgspec.structs.replace(one, pin_mismatch=problems.get(one.name)) for one in current]
