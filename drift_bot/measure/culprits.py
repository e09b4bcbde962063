"""Blame for one target, in the report's terms."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from drift_bot.blame.inventory import INTERPRETER, WITHIN
from drift_bot.blame.investigation import Investigation, investigate
from drift_bot.blame.units import Update, group
from drift_bot.core.config.load import CONFIG_FILE
from drift_bot.core.config.model import Config
from drift_bot.core.pins import PIN_FILE
from drift_bot.ecosystems.dependency_files import names_dependencies
from drift_bot.git.revision import SUBMODULE
from drift_bot.measure.measured import Measured
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.side import Measurer
from drift_bot.measure.versions import is_for_people
from drift_bot.measure.workbench import Plan
from drift_bot.report.model import Blame, Culprit


def blame(
    measurer: Measurer, base: Measured, head: Measured, config: Config, labels: Sequence[str]
) -> dict[str, Blame]:
    """`base` has head's source, so that only dependencies differ.

    Each label has its own culprits. The hold is the whole target's: one that cured a single agent
    would still leave the update held.
    """
    update = _update_between(base, head)
    if not update.units:
        note = "No installed package differs: the cause is in the files themselves."
        return dict.fromkeys(labels, Blame(note=note))
    assert head.installed
    mixer = Mixer(measurer, base, head, update, config)
    modules = {name for side in (base, head) if side.renderings for name in side.renderings.loaded}
    result = investigate(
        update,
        head.installed.providers_of(modules),
        mixer.head_outcome(),
        mixer.trial,
        check_first=not (update.unmixable() or _only_packages_differ(base.plan, head.plan)),
    )
    found = result.found
    held = found.held if found.confirmed or result.unmixable else frozenset()
    not_innocent = {*found.held, *found.suspects, *result.field_culprits, *result.field_suspects}
    whole = Blame(
        suspects=_leads(update, found.suspects),
        innocent=len(_leads(update, update.units.keys() - not_innocent)),
        confirmed=found.confirmed,
        hold=_hold(update, head, held, _at_fault(result)),
        held=tuple(sorted(update.undone_by_holding(held))),
        field_culprits=tuple(
            name
            for unit in sorted(result.field_culprits)
            for name in result.causes.get(unit, update.units[unit].leads)
        ),
        renders=mixer.renders,
        note=_note(result, config),
    )
    return {label: _for_label(whole, update, result, label) for label in labels}


def unseparated(base: Measured, head: Measured) -> Blame:
    """Where head's source cannot be had with base's dependencies, no mix can be tried."""
    update = _update_between(base, head)
    note = "The new source could not be run on the old dependencies, so neither could be cleared."
    return Blame(suspects=_leads(update, update.units), note=note)


def with_bounds(found: Blame, base: Measured, head: Measured, bounds: Mapping[str, str]) -> Blame:
    """The same blame, once it is known how far each of these culprits can safely go."""
    culprits = [msgspec.structs.replace(one, bound=bounds.get(one.name)) for one in found.culprits]
    return msgspec.structs.replace(found, culprits=tuple(culprits))


def _only_packages_differ(base: Plan, head: Plan) -> bool:
    """Not so where a submodule or a copied package moved too, which no mix holds back."""
    inputs = base.inputs | head.inputs

    def only_lists_packages(path: str) -> bool:
        entry = head.revision.files.get(path) or base.revision.files[path]
        is_listing = names_dependencies(path) or path in inputs.dependency_files
        return is_listing and entry.mode != SUBMODULE

    changed = head.revision.changed_from(base.revision) - {CONFIG_FILE, PIN_FILE}
    same_setup = (base.target.env, base.target.build) == (head.target.env, head.target.build)
    return same_setup and all(is_for_people(path) or only_lists_packages(path) for path in changed)


def _update_between(base: Measured, head: Measured) -> Update:
    assert base.inventory and head.inventory and head.installed
    parts = head.installed.parts
    rules = next((part for part in parts if part.nests), parts[0])
    return group(base.inventory, head.inventory, rules.accepts, nests=rules.nests)


def _leads(update: Update, units: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(lead for unit in units for lead in update.units[unit].leads))


def _at_fault(result: Investigation) -> set[str]:
    return {lead for leads in result.causes.values() for lead in leads}


def _for_label(whole: Blame, update: Update, result: Investigation, label: str) -> Blame:
    if label not in result.by_label:
        suspects = tuple(sorted({*whole.suspects, *_leads(update, result.found.culprits)}))
        return msgspec.structs.replace(whole, suspects=suspects)
    culprits = (
        _culprit(update, result, unit, name)
        for unit in sorted(result.by_label[label])
        for name in sorted(result.causes.get(unit, update.units[unit].leads))
    )
    return msgspec.structs.replace(whole, culprits=tuple(culprits))


def _culprit(update: Update, result: Investigation, unit_name: str, name: str) -> Culprit:
    base, head, unit = update.base, update.head, update.units[unit_name]
    needing = (other for other in update.units if unit_name in update.units[other].forces)
    at_fault = _at_fault(result)
    return Culprit(
        name=name,
        base=base.label(name),
        head=head.label(name),
        moves_with=tuple(sorted((unit.members | unit.followers) - set(unit.leads))),
        via=(head if name in head.packages else base).pulled_in_by(name),
        held_with=tuple(
            lead for lead in _leads(update, [unit_name, *needing]) if lead not in {name, *at_fault}
        ),
    )


def _note(result: Investigation, config: Config) -> str | None:
    if result.unmixable:
        return "These packages cannot be swapped one by one, so they were not tried apart."
    if result.beyond_packages:
        return "Holding every package back does not undo it: look at the other changed files."
    if result.found.out_of_time:
        return f"The search ran out of its {config.blame_seconds:g} s (`blame-seconds`)."
    if not result.found.confirmed:
        return "Some mixes could not be installed or run."
    if result.inseparable:
        return (
            f"{' and '.join(result.inseparable)} could not be tried apart from the packages that "
            "version bounds tie to it, and is the likeliest of them."
        )
    return None


def _hold(update: Update, head: Measured, held: Collection[str], culprits: set[str]) -> str | None:
    names = sorted(culprits) or _leads(update, held)
    can_be_held = all(
        name in update.base.packages and name != INTERPRETER and WITHIN not in name
        for name in names
    )
    if not held or not can_be_held or head.plan.target.install:
        return None
    return shlex.join(["drift-bot", "hold", *names])
