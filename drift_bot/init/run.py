"""`init`: find the tools, prove that they render, and write the config and the workflows."""

import os
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from drift_bot.core.config.load import CONFIG_FILE
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.environment import redact
from drift_bot.git.repository import Repository
from drift_bot.git.revision import Revision, join
from drift_bot.init import files
from drift_bot.init.projects import find_candidates, find_projects
from drift_bot.init.trial import Trial, distinct, guesses, name_targets, try_targets
from drift_bot.measure.workbench import Workbench, workbench
from drift_bot.report.templating import TEMPLATES, render_template


@dataclass
class InitResult:
    targets: dict[str, Trial] = field(default_factory=dict)
    left_out: list[Trial] = field(default_factory=list)
    """The guesses that failed ahead of a project's first success: they may have more tools."""
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    has_placeholder: bool = False

    @property
    def has_rival_locks(self) -> bool:
        locks = {(trial.target.folder, trial.target.lock) for trial in self.targets.values()}
        return len(locks) > len({folder for folder, _ in locks})


def initialise(
    start: Path,
    selection: Selection,
    *,
    action: str | None,
    scan: bool,
    force: bool,
    progress: Progress,
) -> InitResult:
    if action and not files.ACTION.fullmatch(action):
        raise InputError(f"--action must look like OWNER/REPO@REF, not {action!r}.")
    with workbench(start) as bench:
        root = bench.repository.root
        revision = bench.repository.revision(bench.repository.working_tree())
        texts = _workflows(bench.repository, action or files.PLACEHOLDER, scan)
        outcome = InitResult()
        if not force and (config := _existing_config(root, revision)):
            outcome.kept.append(config)
            if selection.keys or all(os.path.lexists(root / name) for name in texts):
                raise InputError(f"{config} already sets drift-bot up. Edit it, or pass --force.")
        else:
            outcome = _find_targets(bench, revision, selection, progress)
            targets = {name: trial.target for name, trial in outcome.targets.items()}
            texts = {CONFIG_FILE: files.config_text(targets), **texts}
    for name, text in texts.items():
        if not force and os.path.lexists(root / name):
            outcome.kept.append(name)
            continue
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
        outcome.written.append(name)
        outcome.has_placeholder |= name != CONFIG_FILE and not action
    return outcome


def _existing_config(root: Path, revision: Revision) -> str | None:
    if os.path.lexists(root / CONFIG_FILE):
        return CONFIG_FILE
    table = dig(document(revision, "pyproject.toml"), "tool", "drift-bot")
    return None if table is None else "pyproject.toml"


def _workflows(repository: Repository, action: str, scan: bool) -> dict[str, str]:
    try:
        ref = repository.default_branch()
    except InputError:
        ref = "HEAD"
    branch = repository.git("rev-parse", "--abbrev-ref", ref).decode(errors="replace").strip()
    return {
        path: files.workflow_text(
            TEMPLATES / "workflows" / name, action=action, branch=branch.removeprefix("origin/")
        )
        for name, path in files.WORKFLOWS.items()
        if scan or name != "scan.yml"
    }


def _find_targets(
    bench: Workbench, revision: Revision, selection: Selection, progress: Progress
) -> InitResult:
    left_out: list[Trial] = []
    if given := selection.resolve(lambda _: None):
        [trial] = try_targets(bench, revision, list(given.targets.values()), progress)
        if isinstance(trial.outcome, DriftBotError):
            error = trial.outcome
            raise type(error)(redact(error.message), redact(error.output))
        found = [trial]
    else:
        found, left_out = _search(bench, revision, selection, progress)
    if len(found) == len(selection.names) == 1:
        return InitResult({selection.names[0]: found[0]}, left_out)
    return InitResult(name_targets(found), left_out)


def _search(
    bench: Workbench, revision: Revision, selection: Selection, progress: Progress
) -> tuple[list[Trial], list[Trial]]:
    found: list[Trial] = []
    left_out: list[Trial] = []
    projects = find_projects(revision, join(".", selection.keys.get("path", ".")))
    for project in projects:
        candidates = find_candidates(project)
        if not candidates:
            continue
        for targets in guesses(project, candidates, selection.keys):
            trials = try_targets(bench, revision, targets, progress)
            found += distinct(trials)
            left_out += takewhile(lambda trial: isinstance(trial.outcome, DriftBotError), trials)
    if found:
        return found, left_out
    seen = [f"{project.folder} ({project.ecosystem})" for project in projects[:20]]
    message = render_template("init.nothing.txt.j2", projects=seen, left_out=left_out)
    if left_out and all(isinstance(trial.outcome, Undetermined) for trial in left_out):
        raise Undetermined(message)
    raise InputError(message)


def summary(outcome: InitResult) -> str:
    return render_template("init.txt.j2", outcome=outcome, placeholder=files.PLACEHOLDER)
