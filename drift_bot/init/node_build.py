"""A package's build, without the steps that do more than compile."""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.git.revision import ancestors, join
from drift_bot.init.programs import dependencies
from drift_bot.init.project import Project

_COMPILES = re.compile(
    r"(\w+=\S* |npx |bunx |cross-env )*"
    r"(tsc|tsgo|tsc-alias|tsup|tsup-node|tsdown|unbuild|pkgroll|esbuild|rollup|rolldown|webpack|swc"
    r"|babel|(bun|vite|next|nest|ncc) build|prisma generate|rimraf|del-cli|copyfiles|cpy|cpx|echo"
    r"|(shx )?(rm|cp|mv|mkdir|chmod)"
    r"|(node|tsx|bun( run)?) [\w./-]*\b(es)?(build|bundle)(\.config)?\.[cm]?[jt]s"
    r"""|node -e "require\('fs'\)\.chmodSync\([\w', ./]*\)")"""
    r"( [^;|&`$]*)?"
)
# Such as a copy to the web server's folder, which is a deploy.
_LEAVES_THE_CHECKOUT = re.compile(
    r"""\b(rm|cp|mv|mkdir|chmod|rimraf|del-cli|copyfiles|cpy|cpx|echo)\b.*[ >]["']?/(?!dev/null)"""
)
_RUNS_A_SCRIPT = re.compile(r"(?:npm|pnpm|yarn|bun) (?:run )?([\w:.-]+)")
_INSTALLS = re.compile(r"(npm|pnpm|yarn|bun) (ci|i|install)\b.*|yarn")
_CHANGES_FOLDER = re.compile(r"cd\b *(.*)")
_MOST_DEPTH = 5


class _Step(NamedTuple):
    folder: str
    command: str
    is_harmless: bool


def build_command(project: Project, manager: str, *, own: bool) -> tuple[str, list[str]]:
    """The builds of the workspace packages that it needs, then its `own`; and what is skipped."""
    members = {
        str(_manifest(project, folder).get("name")): folder
        for root in ancestors(project.folder)
        for folder in node_manifest.members(project.revision, root)
    }
    commands, skipped = [], []
    for folder in _build_order(project, project.folder, members, set()):
        if folder == project.folder and not own:
            continue
        steps = list(_script_steps(project, folder, "build"))
        skipped += [
            _in_folder(project, step.folder, step.command) for step in steps if not step.is_harmless
        ]
        if steps and all(step.is_harmless for step in steps):
            steps = [_Step(folder, f"{manager} run build", is_harmless=True)]
        harmless = (step for step in steps if step.is_harmless)
        for place, group in groupby(harmless, lambda step: step.folder):
            commands.append(_in_folder(project, place, " && ".join(one.command for one in group)))
    return " && ".join(commands), skipped


def _in_folder(project: Project, folder: str, command: str) -> str:
    if folder == project.folder:
        return command
    return f"(cd {shlex.quote(project.relative(folder))} && {command})"


def _only_compiles(command: str) -> bool:
    return bool(_COMPILES.fullmatch(command)) and not _LEAVES_THE_CHECKOUT.search(command)


def _script_steps(project: Project, folder: str, name: str, depth: int = 0) -> Iterator[_Step]:
    """The commands that a script comes to, with its `pre` and `post` scripts."""
    scripts = _scripts(project, folder)
    for script in (f"pre{name}", name, f"post{name}") if name in scripts else ():
        # The commands in a folder that installs its own packages need those.
        uninstalled = set()
        for place, command in _commands(project, folder, str(scripts.get(script, ""))):
            if place != folder and _INSTALLS.fullmatch(command):
                uninstalled.add(place)
            inner = _RUNS_A_SCRIPT.fullmatch(command)
            if place is None or place in uninstalled:
                yield _Step(place or folder, command, is_harmless=False)
            elif inner and inner[1] in _scripts(project, place) and depth < _MOST_DEPTH:
                yield from _script_steps(project, place, inner[1], depth + 1)
            else:
                yield _Step(place, command, _only_compiles(command))


def _commands(project: Project, folder: str, script: str) -> Iterator[tuple[str | None, str]]:
    """Each with the folder that it runs in: None after a `cd` to none of the repository's."""
    places: list[str | None] = [folder]
    for command in filter(None, map(str.strip, script.split("&&"))):
        if command.startswith("("):
            places.append(places[-1])
            command = command[1:].strip()
        closes = len(places) > 1 and command.count(")") > command.count("(")
        command = command.removesuffix(")").strip() if closes else command
        if change := _CHANGES_FOLDER.fullmatch(command):
            places[-1] = _folder_after(project, places[-1], change[1].strip("\"'"))
        if not change or places[-1] is None:
            yield places[-1], command
        if closes:
            places.pop()


def _folder_after(project: Project, folder: str | None, path: str) -> str | None:
    if folder is None or not path or path.startswith("/"):
        return None
    place = join(folder, path)
    return place if any(project.revision.below(place)) else None


def _scripts(project: Project, folder: str) -> dict[str, Any]:
    return table(_manifest(project, folder), "scripts")


def _manifest(project: Project, folder: str) -> dict[str, Any]:
    return document(project.revision, join(folder, "package.json"))


def _build_order(
    project: Project, folder: str, members: dict[str, str], seen: set[str]
) -> Iterator[str]:
    seen.add(folder)
    for name in dependencies(_manifest(project, folder)):
        if name in members and members[name] not in seen:
            yield from _build_order(project, members[name], members, seen)
    yield folder
