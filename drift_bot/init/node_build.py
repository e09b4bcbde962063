"""A package's build, without the steps that do more than compile."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from drift_bot.core import shell
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.node.manifest import members
from drift_bot.git.revision import ancestors, join
from drift_bot.init.programs import dependencies
from drift_bot.init.project import SourceProject

_COMPILES = re.compile(
    r"(\w+=\S* |npx |bunx |cross-env )*"
    r"(tsc|tsgo|tsc-alias|tsup|tsup-node|tsdown|unbuild|pkgroll|esbuild|rollup|rolldown|webpack|swc"
    r"|babel|(bun|vite|next|nest|ncc) build|prisma generate|rimraf|del-cli|copyfiles|cpy|cpx|echo"
    r"|(shx )?(rm|cp|mv|mkdir|chmod)"
    r"|(node|tsx|bun( run)?) [\w./-]*\b(es)?(build|bundle)(\.config)?\.[cm]?[jt]s"
    r"""|node -e require\('fs'\)\.chmodSync\([\w', ./]*\))"""
    r"( (?![/~])[^ `$]*)*"  # no absolute path, as in a copy to the web server's folder
)
_RUNS_A_SCRIPT = re.compile(r"(?:npm|pnpm|yarn|bun) (?:run )?([\w:.-]+)")
_INSTALLS = re.compile(r"(npm|pnpm|yarn|bun) (ci|i|install)\b.*|yarn")
_MOST_DEPTH = 5


def build_command(project: SourceProject, manager: str, *, own: bool) -> tuple[str, list[str]]:
    """The builds of the workspace packages that it needs, then its `own`; and what is skipped."""
    workspace = {}
    for root in ancestors(project.folder):
        for folder in sorted(set(members(project.revision, root)) - {project.folder}):
            workspace[str(_manifest(project, folder).get("name"))] = folder
    folders = list(_build_order(project, project.folder, workspace))
    commands, skipped = [], []
    for folder in folders if own else folders[:-1]:
        steps = list(_steps(project, folder, "build"))
        if steps and all(is_harmless for _, is_harmless in steps):
            steps = [(_in_folder(project, folder, f"{manager} run build"), True)]
        commands += [command for command, is_harmless in steps if is_harmless]
        skipped += [command for command, is_harmless in steps if not is_harmless]
    return " && ".join(commands), skipped


def _steps(
    project: SourceProject, folder: str, name: str, depth: int = 0
) -> Iterator[tuple[str, bool]]:
    """The commands of a script and its `pre` and `post` scripts, and whether each only compiles."""
    scripts = table(_manifest(project, folder), "scripts")
    for script in (f"pre{name}", name, f"post{name}") if name in scripts else ():
        line = str(scripts.get(script, ""))
        writes_outside = re.search(r""">\s*["']?[/~](?!dev/null)""", line)
        # The commands in a folder that installs its own packages need those.
        uninstalled = set()
        for command in shell.commands(line):
            place, text = join(folder, command.folder), " ".join(command.words)
            if place != folder and _INSTALLS.fullmatch(text):
                uninstalled.add(place)
            may_run = any(project.revision.below(place)) and place not in uninstalled
            inner = _RUNS_A_SCRIPT.fullmatch(text)
            is_script = inner and inner[1] in table(_manifest(project, place), "scripts")
            if may_run and inner and is_script and depth < _MOST_DEPTH:
                yield from _steps(project, place, inner[1], depth + 1)
                continue
            words = [*(f"{key}={value}" for key, value in command.env.items()), *command.words]
            # A pattern such as dist/*.js must stay one.
            text_for_shell = re.sub(r"'([\w./*-]+)'", r"\1", shlex.join(words))
            is_harmless = may_run and not writes_outside and _COMPILES.fullmatch(text)
            yield _in_folder(project, place, text_for_shell), bool(is_harmless)


def _in_folder(project: SourceProject, folder: str, command: str) -> str:
    if folder == project.folder:
        return command
    place = folder if folder.startswith(("/", "..")) else project.relative(folder)
    return f"(cd {shlex.quote(place)} && {command})"


def _manifest(project: SourceProject, folder: str) -> dict[str, Any]:
    return document(project.revision, join(folder, "package.json"))


def _build_order(project: SourceProject, folder: str, unvisited: dict[str, str]) -> Iterator[str]:
    """The folders of the workspace packages that this one needs, each after its own needs."""
    for name in dependencies(_manifest(project, folder)):
        if name in unvisited:
            yield from _build_order(project, unvisited.pop(name), unvisited)
    yield folder
