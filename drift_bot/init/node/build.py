"""A package's build, without the steps that do more than compile."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.git.revision import ancestors, join
from drift_bot.init.node.package import Package, dependencies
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
_MOST_DEPTH = 5


def build_command(package: Package) -> tuple[str, list[str]]:
    """The command, after the builds of the workspace packages that it needs; and what it skips."""
    project = package.project
    members = {
        str(_manifest(project, folder).get("name")): folder
        for root in ancestors(project.folder)
        for folder in node_manifest.members(project.revision, root)
    }
    commands, skipped = [], []
    for folder in _build_order(project, project.folder, members, set()):
        steps = list(_steps(table(_manifest(project, folder), "scripts"), "build"))
        harmless = list(filter(_only_compiles, steps))
        skipped += [step for step in steps if step not in harmless]
        if not harmless:
            continue
        command = f"{package.manager} run build" if harmless == steps else " && ".join(harmless)
        if folder != project.folder:
            command = f"(cd {shlex.quote(project.relative(folder))} && {command})"
        commands.append(command)
    return " && ".join(commands), skipped


def _only_compiles(step: str) -> bool:
    return bool(_COMPILES.fullmatch(step)) and not _LEAVES_THE_CHECKOUT.search(step)


def _steps(scripts: dict[str, Any], name: str, depth: int = 0) -> Iterator[str]:
    """The commands that a script comes to, with its `pre` and `post` scripts."""
    if name not in scripts:
        return
    for script in (f"pre{name}", name, f"post{name}"):
        for step in filter(None, map(str.strip, str(scripts.get(script, "")).split("&&"))):
            inner = _RUNS_A_SCRIPT.fullmatch(step)
            if inner and inner[1] in scripts and depth < _MOST_DEPTH:
                yield from _steps(scripts, inner[1], depth + 1)
            else:
                yield step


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
