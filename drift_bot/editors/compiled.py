"""Moving Go's modules and Rust's crates, with their own tools' commands."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from operator import eq

from drift_bot.blame.inventory import numbers
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import cargo, go
from drift_bot.ecosystems.node.packages import accepts
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.editors.edit import Edit, Others


def apply_to_go(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    """Move modules. go.mod has no upper bounds, since a new major version is another module."""
    if others != "stay":
        context.run(["go", "get", "-u", "./..."])
    present = go.modules(context.revision, context.recipe.root)
    wanted = []
    for edit in edits:
        version, _, replacement = (edit.version or "").partition(go.REPLACED_BY)
        if not version:
            continue  # `go mod tidy` drops it
        if replacement:
            context.run(["go", "mod", "edit", f"-replace={edit.name}={replacement}"])
        elif edit.name in present and present[edit.name].replacement:
            context.run(["go", "mod", "edit", f"-dropreplace={edit.name}"])
        wanted.append(f"{edit.name}@{version}")
    if wanted:
        context.run(["go", "get", *wanted])
    context.run(["go", "mod", "tidy"])
    if go.is_vendored(context):
        context.run(["go", "mod", "vendor"])


def go_releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    listed = context.run(["go", "list", "-mod=mod", "-m", "-versions", "--", name]).text.split()
    bounds = spec.replace(",", " ").replace("v", "")
    for version in reversed(listed[1:]):  # the first word is the module's name
        if "-" not in version and accepts(bounds, version.removeprefix("v")):
            yield version


def apply_to_cargo(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    """Move crates: a direct one in the manifests that name it, and any other in the lock alone."""
    if others == "latest":
        raise Undetermined("Cargo cannot ignore the manifest's bounds. Name a crate and a version.")
    if others == "stay":
        context.run(["cargo", "update", "--workspace"])
    else:
        context.run(["cargo", "update"])
    # Cargo will not lower a crate until those that need its new release have been lowered.
    needs: dict[str, set[str]] = {}
    for crate in cargo.used(context):
        needs.setdefault(crate.name, set()).update(set(crate.needs) - {crate.name})
    try:
        users_first = list(TopologicalSorter(needs).static_order())[::-1]
    except CycleError:  # through two versions of one crate, or a test's dependency
        users_first = list(needs)
    by_name = {edit.name: edit for edit in edits}
    for edit in filter(None, map(by_name.get, users_first)):
        _move_crate(context, edit)


def _move_crate(context: InstallContext, edit: Edit) -> None:
    used = cargo.used(context)
    own = cargo.own_crates(context)
    copies = [crate for crate in used if crate.name == edit.name]
    version = edit.version
    if not copies or not version:
        return
    # Of several copies, take the one on the same line of releases.
    crate = max(copies, key=lambda copy: list(map(eq, numbers(copy.version), numbers(version))))
    if not crate.source:
        raise Undetermined(f"{edit.name} is a local folder, so no version selects it")
    entries = {edit.name, f"{edit.name} {crate.version}"}
    users = own.keys() & {user.name for user in used if entries.intersection(user.dependencies)}
    if crate.commit or not users:
        context.run(["cargo", "update", f"{edit.name}@{crate.version}", "--precise", version])
        return
    # Given a range, Cargo takes the newest release in it, but keeps one that is locked.
    specs = [f"={version}"]
    if edit.bound:
        specs.append(f">={version}, {edit.bound}")
    for spec in specs:
        for user in sorted(users):
            context.run(["cargo", "add", f"{edit.name}@{spec}"], context.checkout / own[user])
        context.run(["cargo", "update", "--workspace"])


def cargo_releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    raise Undetermined(f"Cargo has no command that lists the releases of {name}")
