"""Moving a side to other versions, whether its lock or a launcher's command gives them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from drift_bot.blame.inventory import WITHIN, Inventory, numbers
from drift_bot.core.config.keys import field_name
from drift_bot.core.errors import InputError
from drift_bot.ecosystems.launchers import downloads, editing
from drift_bot.ecosystems.launchers.commands import files_with_launches, launches_of
from drift_bot.ecosystems.launchers.installation import is_declared
from drift_bot.ecosystems.launchers.launch import Launch, LaunchedPackage
from drift_bot.measure import upgrade
from drift_bot.measure.install import prepare
from drift_bot.measure.workbench import Plan, Workbench


def has_dependencies(plan: Plan) -> bool:
    return bool(plan.recipe.lock or plan.target.install or _launched(plan))


def can_pin(name: str) -> bool:
    """No launcher's command can give the version of a package's own dependency."""
    return WITHIN not in name


def exact_version(plan: Plan, name: str, spec: str) -> str | None:
    launch = _launch_of(plan, name)
    if launch is None:
        return plan.recipe.ecosystem.exact_version(spec)
    return downloads.exact_version(launch, spec)


def releases(bench: Workbench, plan: Plan, name: str, spec: str) -> Iterator[str]:
    """Newest first."""
    context = prepare(bench, plan)
    launch = _launch_of(plan, name)
    if launch is None:
        return plan.recipe.ecosystem.releases(context, name, spec)
    if launch.kind == "foreign":
        raise InputError(f"the releases of {name} cannot be listed. Name one: {name}@1.2.3.")
    return downloads.releases(context, launch, name, spec)


def with_versions(bench: Workbench, plan: Plan, pins: Mapping[str, str]) -> Plan:
    """These packages at these versions; the rest moves only if it must."""
    own = _project_pins(plan, pins)
    return _relaunched(bench, upgrade.with_versions(bench, plan, own) if own else plan, pins)


def with_newest(bench: Workbench, plan: Plan, *, unbound: bool, pins: Mapping[str, str]) -> Plan:
    """The newest of everything that a range allows; with `unbound`, of everything.

    A launcher's exact version is its lock, and so is no bound.
    """
    upgraded = replace(plan, as_of=None)
    if plan.recipe.lock or plan.target.install:
        upgraded = upgrade.with_newest(bench, plan, unbound=unbound, pins=_project_pins(plan, pins))
    newest = {}
    for launch, package in _launched(plan):
        is_stuck = package.version or (unbound and package.spec)
        if package.name and is_stuck and launch.kind != "foreign":
            newest[package.name] = next(releases(bench, upgraded, package.name, ""), "")
    found = {name: version for name, version in newest.items() if version}
    return _relaunched(bench, upgraded, {**found, **pins})


def not_installed(inventory: Inventory | None, pins: Mapping[str, str]) -> list[str]:
    """The pins that the installer passed over, as for a package that comes from git or a folder."""
    installed = inventory.packages if inventory else {}
    return [
        f"{name} {version}"
        for name, version in pins.items()
        if name in installed and _release(version) not in map(_release, installed[name].versions)
    ]


def _release(version: str) -> str:
    """The same for 2.12, 2.12.0 and 2.12.0+cpu."""
    digits = ".".join(map(str, numbers(version.partition("+")[0])))
    return re.sub(r"(\.0)+$", "", digits)


def _launched(plan: Plan) -> list[tuple[Launch, LaunchedPackage]]:
    return [
        (launch, package)
        for launch in launches_of(plan.revision, plan.target)
        if not is_declared(plan.revision, launch)
        for package in launch.packages
    ]


def _launch_of(plan: Plan, name: str) -> Launch | None:
    return next((launch for launch, package in _launched(plan) if package.name == name), None)


def _project_pins(plan: Plan, pins: Mapping[str, str]) -> dict[str, str]:
    launched = {package.name for _, package in _launched(plan)}
    return {name: version for name, version in pins.items() if name not in launched}


def _relaunched(bench: Workbench, plan: Plan, pins: Mapping[str, str]) -> Plan:
    """With the new versions written into the target's commands, and into a scratch commit."""
    revision, target = plan.revision, plan.target
    named = ((package, pins.get(package.name or "")) for _, package in _launched(plan))
    words = {package: package.prefix + version for package, version in named if version}
    if not words:
        return plan

    def rewritten(text: str) -> str:
        for package, word in words.items():
            text = editing.rewritten(text, package, word)
        return text

    fields = (field_name(target.source[0]), "serve", "build")
    commands = {field: rewritten(text) for field in fields if (text := getattr(target, field))}
    files = {
        file: bench.repository.store_bytes(
            rewritten(revision.text(file)).encode(), revision.files[file].mode
        )
        for file in files_with_launches(revision, target)
    }
    if files:
        revision = bench.repository.revision(bench.repository.amended(revision.commit, files))
    return replace(plan, revision=revision, target=msgspec.structs.replace(target, **commands))
