"""Moving crates, with Cargo's own commands."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from drift_bot.blame.inventory import numbers
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import cargo
from drift_bot.ecosystems.context import InstallContext
from drift_bot.editors.edit import Edit, Others


def apply(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    if others == "latest":
        raise Undetermined("Cargo cannot ignore the manifest's bounds. Name a crate and a version.")
    context.run(["cargo", "update", *(["--workspace"] if others == "stay" else [])])
    by_name = {edit.name: edit for edit in edits}
    for name in _users_first(cargo.used(context)):
        if name in by_name:
            _move(context, by_name[name])


def _move(context: InstallContext, edit: Edit) -> None:
    used, own = cargo.used(context), cargo.own_names(context)
    copies = [crate for crate in used if crate.name == edit.name]
    if not (edit.version and copies):
        return
    version = edit.version
    # Of several, the one on the same line of releases.
    crate = max(copies, key=lambda one: _shared_parts(one.version, version))
    if not crate.source:
        raise Undetermined(f"{edit.name} is a local folder, so no version selects it")
    spellings = {edit.name, f"{edit.name} {crate.version}"}
    folders = [own[one.name] for one in used if one.name in own and spellings & set(one.needs)]
    if crate.commit or not folders:
        context.run(["cargo", "update", f"{edit.name}@{crate.version}", "--precise", version])
        return
    # Given a range, Cargo takes the newest release in it, but keeps one that is locked.
    requirements = [f"={version}", f">={version}, {edit.bound}"] if edit.bound else [f"={version}"]
    for requirement in requirements:
        for folder in folders:
            context.run(["cargo", "add", f"{edit.name}@{requirement}"], context.checkout / folder)
        context.run(["cargo", "update", "--workspace"])


def _users_first(crates: list[cargo.Crate]) -> list[str]:
    """Cargo will not lower a crate until those that need its new release have been lowered."""
    order: TopologicalSorter[str] = TopologicalSorter()
    for crate in crates:
        needs = {need.partition(" ")[0] for need in crate.needs}
        order.add(crate.name, *(needs - {crate.name}))
    try:
        return list(order.static_order())[::-1]
    except CycleError:  # through two versions of one crate, or a test's dependency
        return list(dict.fromkeys(crate.name for crate in crates))


def _shared_parts(one: str, other: str) -> list[bool]:
    return [mine == theirs for mine, theirs in zip(numbers(one), numbers(other), strict=False)]


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    raise Undetermined(f"Cargo has no command that lists the releases of {name}")
