"""Which workflows and Dependabot settings a repository needs, and writing those that it lacks."""

import contextlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems.locks import choose
from drift_bot.ecosystems.node import runtime
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.git.repository import Repository, try_git
from drift_bot.git.revision import Revision, join
from drift_bot.github.update_bots import DEPENDABOT_FILES, RENOVATE_FILES
from drift_bot.report.templating import TEMPLATES, render_template

PLACEHOLDER = "OWNER/drift-bot@v1"
ACTION = re.compile(r"[\w.-]+/[\w.-]+@[\w./-]+")
CHECK_WORKFLOW = ".github/workflows/drift-bot.yml"
BATCH_WORKFLOW = ".github/workflows/drift-bot-batch.yml"
SCAN_WORKFLOW = ".github/workflows/drift-bot-scan.yml"

# A template holds its Node set-up as commented lines.
_NODE_LINE = r"(?m)^( *)# (?=.*(setup-node|node-version))"
_ON_GITHUB = re.compile(r"github\.com[:/]([\w-]+/[\w.-]+?)(?:\.git)?(?:/|$)")


@dataclass(frozen=True)
class WorkflowChoices:
    action: str | None = None
    """By default, the repository that this drift-bot was installed from."""
    scan: bool = False
    full: bool = False


@dataclass
class WrittenWorkflows:
    node: str | None = None
    action: str = PLACEHOLDER
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    beyond_dependabot: list[str] = field(default_factory=list)
    """The locks that Dependabot cannot update, where no update bot is set up yet."""


def write_workflows(
    repository: Repository,
    revision: Revision,
    targets: Sequence[Target],
    choices: WorkflowChoices,
    *,
    batch: bool,
    force: bool,
) -> WrittenWorkflows:
    action = choices.action or _own_action() or PLACEHOLDER
    outcome = WrittenWorkflows(_node_to_set_up(revision, targets), action)
    workflow = partial(_workflow_text, action, _default_branch(repository), outcome.node)
    texts = {CHECK_WORKFLOW: workflow("check.yml" if choices.full else "check-short.yml")}
    if batch:
        texts[BATCH_WORKFLOW] = workflow("batch.yml")
    if choices.scan:
        texts[SCAN_WORKFLOW] = workflow("scan.yml")
    # An update bot's config is the user's own, so not even `force` replaces it.
    if not _has_update_bot(revision):
        projects = set()
        for recipe in _recipes(revision, targets):
            if ecosystem := recipe.installer.package_ecosystem:
                projects.add((ecosystem, json.dumps(join("/", recipe.root))))
            elif recipe.has_lock and recipe.lock and recipe.lock not in outcome.beyond_dependabot:
                outcome.beyond_dependabot.append(recipe.lock)
        if projects:
            settings = render_template("dependabot.yml.j2", projects=sorted(projects))
            texts[DEPENDABOT_FILES[0]] = settings

    for name, text in texts.items():
        path = repository.root / name
        if os.path.lexists(path) and not force:
            outcome.kept.append(name)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        outcome.written.append(name)
    return outcome


def _own_action() -> str | None:
    """Installers record the clone, git address or release file that they took a package from.

    https://packaging.python.org/en/latest/specifications/direct-url/
    """
    try:
        record = importlib.metadata.distribution("drift-bot").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return None
    address = json.loads(record)["url"] if record else ""
    clone = Path(unquote(urlsplit(address).path))
    if address.startswith("file:") and (clone / ".git").exists():
        address = try_git(clone, "config", "remote.origin.url").text
    hosted = _ON_GITHUB.search(address)
    return f"{hosted[1]}@v1" if hosted else None


def _workflow_text(action: str, branch: str, node: str | None, template: str) -> str:
    repository, _, ref = action.partition("@")
    text = (TEMPLATES / "workflows" / template).read_text(encoding="utf-8")
    text = re.sub(r"OWNER/drift-bot((?:/[\w.-]+)*)@v1", rf"{repository}\1@{ref}", text)
    if node:
        text = re.sub(_NODE_LINE, r"\1", text)
        text = text.replace('node-version: "22"', f"node-version: {_yaml_string(node)}")
    else:
        text = re.sub(rf"{_NODE_LINE}.*\n", "", text)
    listed = branch if branch in ("main", "master") else _yaml_string(branch)
    return text.replace("branches: [main]", f"branches: [{listed}]")


def _yaml_string(text: str) -> str:
    return json.dumps(text.replace("${{", ""))  # GitHub would evaluate that, even in quotes


def _has_update_bot(revision: Revision) -> bool:
    has_file = any(name in revision.files for name in (*DEPENDABOT_FILES, *RENOVATE_FILES))
    return has_file or bool(re.search(r'"renovate"\s*:\s*\{', revision.text("package.json")))


def _recipes(revision: Revision, targets: Iterable[Target]) -> list[Recipe]:
    recipes = []
    for target in targets:
        with contextlib.suppress(InputError):
            recipes.append(choose(revision, target))
    return recipes


def _node_to_set_up(revision: Revision, targets: Iterable[Target]) -> str | None:
    """What the first Node project asks for; or else this machine's, so that CI renders alike."""
    folders = [target.folder for target in targets if _uses_node(revision, target)]
    for folder in folders:
        if asked := runtime.node_version(revision, folder):
            return asked
    if folders and runtime.is_installed():
        return runtime.find(revision, folders[0]).version.partition(".")[0]
    return None


def _uses_node(revision: Revision, target: Target) -> bool:
    if any(recipe.ecosystem is ECOSYSTEMS["node"] for recipe in _recipes(revision, [target])):
        return True
    key, value = target.source
    commands = revision.text(join(target.folder, value)) if key == "mcp-config" else value
    return bool(re.search(r"\b(node|npx)\b", f"{commands} {target.serve}"))


def _default_branch(repository: Repository) -> str:
    try:
        ref = repository.default_branch()
    except InputError:
        ref = "HEAD"
    name = repository.git("rev-parse", "--abbrev-ref", ref).decode(errors="replace").strip()
    return name.removeprefix("origin/")
