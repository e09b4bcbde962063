"""A side as it would be after an upgrade, made with the project's own tool in a scratch commit."""

import stat
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from drift_bot.git.revision import EXECUTABLE, PLAIN_FILE, TreeEntry
from drift_bot.measure.install import prepare
from drift_bot.measure.workbench import Plan, Workbench


def with_versions(bench: Workbench, plan: Plan, pins: Mapping[str, str]) -> Plan:
    """These packages at these versions, whatever the manifest allows; the rest moves if it must."""
    return _relocked(bench, plan, pins, everything=False, unbound=False)


def with_newest(bench: Workbench, plan: Plan, *, unbound: bool, pins: Mapping[str, str]) -> Plan:
    """The newest of everything that the manifest allows; with `unbound`, of everything."""
    return _relocked(bench, replace(plan, as_of=None), pins, everything=True, unbound=unbound)


def _relocked(
    bench: Workbench, plan: Plan, pins: Mapping[str, str], *, everything: bool, unbound: bool
) -> Plan:
    context = prepare(bench, plan)
    names = sorted(plan.inputs.dependency_files)
    files = {name: path for name in names if (path := context.checkout / name).is_file()}
    plan.recipe.ecosystem.rewrite(context, list(files.values()), pins, unbound=unbound)
    if everything and plan.recipe.has_lock:
        context.lock.unlink()
    plan.recipe.installer.relock(context)
    changed = {
        name: _stored(bench, path)
        for name, path in files.items()
        if path.read_bytes() != plan.revision.read(name)
    }
    bench.discard(context.folder)
    commit = bench.repository.amended(plan.revision.commit, changed)
    return replace(plan, revision=bench.repository.revision(commit))


def _stored(bench: Workbench, file: Path) -> TreeEntry:
    # A script that holds its own dependencies may be started by its first line.
    mode = EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else PLAIN_FILE
    return bench.repository.store_bytes(file.read_bytes(), mode)
