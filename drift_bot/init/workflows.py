"""Which workflows a repository needs, and writing those that it lacks."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from drift_bot.core import process
from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems.locks import choose
from drift_bot.ecosystems.node.runtime import node_version
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.git.repository import Repository
from drift_bot.git.revision import Revision, join
from drift_bot.init import files


@dataclass(frozen=True)
class WorkflowChoices:
    action: str | None = None
    scan: bool = False
    full: bool = False

    @property
    def calls_reusable(self) -> bool:
        """The reusable workflow names the Action by its tag, so any other ref would pin nothing."""
        return not self.full and (self.action or files.PLACEHOLDER).endswith("@v1")

    def templates(self, *, batch: bool) -> dict[str, str]:
        """From each workflow's path to its template."""
        wanted = {files.CHECK_WORKFLOW: "check-short.yml" if self.calls_reusable else "check.yml"}
        if batch:
            wanted[files.BATCH_WORKFLOW] = "batch.yml"
        if self.scan:
            wanted[files.SCAN_WORKFLOW] = "scan.yml"
        return wanted


@dataclass
class WrittenWorkflows:
    node: str | None
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def write_workflows(
    repository: Repository,
    choices: WorkflowChoices,
    *,
    node: str | None,
    batch: bool,
    force: bool,
) -> WrittenWorkflows:
    outcome = WrittenWorkflows(node)
    action, branch = choices.action or files.PLACEHOLDER, _default_branch(repository)
    for name, template in choices.templates(batch=batch).items():
        path = repository.root / name
        if os.path.lexists(path) and not force:
            outcome.kept.append(name)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        text = files.workflow_text(template, action=action, branch=branch, node=node)
        path.write_text(text, encoding="utf-8")
        outcome.written.append(name)
    return outcome


def node_to_set_up(revision: Revision, targets: Iterable[Target]) -> str | None:
    """What the first Node project asks for; or else this machine's, so that CI renders alike."""
    folders = [target.folder for target in targets if _uses_node(revision, target)]
    asked = next(filter(None, (node_version(revision, folder) for folder in folders)), None)
    program = shutil.which("node")
    if asked or not folders or not program:
        return asked
    version = process.run([program, "--version"], cwd=Path.cwd(), env=os.environ, timeout=60)
    return version.text.removeprefix("v").partition(".")[0] or None


def _uses_node(revision: Revision, target: Target) -> bool:
    key, value = target.source
    commands = revision.text(join(target.folder, value)) if key == "mcp-config" else value
    with contextlib.suppress(InputError):
        if choose(revision, target).ecosystem is ECOSYSTEMS["node"]:
            return True
    return bool(re.search(r"\b(node|npx)\b", f"{commands} {target.serve}"))


def _default_branch(repository: Repository) -> str:
    try:
        ref = repository.default_branch()
    except InputError:
        ref = "HEAD"
    name = repository.git("rev-parse", "--abbrev-ref", ref).decode(errors="replace").strip()
    return name.removeprefix("origin/")
