"""Moving Go modules. go.mod has no upper bounds, since a new major version is another module."""

from collections.abc import Iterator, Sequence

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import compiled, go
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node.packages import accepts
from drift_bot.editors.edit import Edit, Others


def apply(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    if not compiled.find("go", context.target):
        raise Undetermined("`go` is not on PATH")
    if others != "stay":
        context.run(["go", "get", "-u", "./..."])
    present = go.modules(context.revision, context.recipe.root)
    wanted = []
    for edit in edits:
        if edit.version is None:
            continue  # `go mod tidy` drops it
        version, _, replacement = edit.version.partition(go.REPLACED_BY)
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


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    listed = context.run(["go", "list", "-mod=mod", "-m", "-versions", "--", name]).text.split()
    bounds = spec.replace(",", " ").replace("v", "")
    for version in reversed(listed[1:]):  # the first word is the module's name
        if "-" not in version and accepts(bounds, version.removeprefix("v")):
            yield version
