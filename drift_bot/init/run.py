"""`init`: find the tools, prove that they render, and write the config and the workflows."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.ecosystems.environment import redact
from drift_bot.git.revision import Revision, join
from drift_bot.init import files
from drift_bot.init.candidate import Candidate, Definition, Survey
from drift_bot.init.compiled import fetches_packages
from drift_bot.init.config_file import ConfigFile
from drift_bot.init.plan import ProjectPlan, plan_projects
from drift_bot.init.project import Project, enclosing_project
from drift_bot.init.runner import Runner
from drift_bot.init.search import ProjectSearch
from drift_bot.init.trial import FailedGuess, describe
from drift_bot.init.workflows import WorkflowChoices, write_workflows
from drift_bot.measure.workbench import Workbench, workbench
from drift_bot.report.templating import render_template
from drift_bot.sandbox import obstacle

_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class InitOptions:
    selection: Selection
    workflows: WorkflowChoices
    force: bool = False
    dry_run: bool = False
    network: bool = False

    @property
    def has_source(self) -> bool:
        return bool(self.selection.keys.keys() & SOURCES)


def initialise(start: Path, options: InitOptions, progress: Progress) -> str:
    """Returns what to tell the user."""
    action = options.workflows.action
    if action and not files.ACTION.fullmatch(action):
        raise InputError(f"--action must look like OWNER/REPO@REF, not {action!r}.")
    with workbench(start) as bench:
        repository = bench.repository
        revision = repository.revision(repository.working_tree())
        config_file = ConfigFile(repository.root, replace=options.force)
        folder = start.resolve().relative_to(repository.root.resolve()).as_posix()
        with progress.step("Reading the source"):
            plans = _plans(revision, folder, options, config_file)
        commands = _commands(plans, options)
        if options.dry_run:
            return commands
        if any(plan.targets for plan in plans):
            progress.note(commands)
        searches = _search(bench, revision, plans, config_file, options, progress)
        if not config_file.added and (options.has_source or not config_file.before):
            raise _nothing_rendered(searches, options)
        targets = [*config_file.config.targets.values()]
        targets += [trial.target for trial in config_file.added.values()]
        workflows = write_workflows(
            repository,
            revision,
            targets,
            options.workflows,
            batch=config_file.holds_cosmetic,
            force=options.force,
        )
    summary = render_template(
        "init.txt.j2",
        config_file=config_file,
        searches=searches,
        workflows=workflows,
        options=options,
        describe=describe,
        files=files,
    )
    if not config_file.added and not workflows.written:
        raise InputError(summary)
    return summary


def _plans(
    revision: Revision, folder: str, options: InitOptions, config_file: ConfigFile
) -> list[ProjectPlan]:
    """`folder` is the working folder. `--path` counts from the root, as in every command."""
    keys, config = options.selection.keys, config_file.config
    if options.has_source:
        keys = {"path": folder, **keys}
        project = Project(revision, join(".", keys["path"]), "none", ())
        given = Candidate("tools", keys, frozenset([Definition("tool", "", "")]))
        plan = ProjectPlan(project, Survey([given]), config.defaults)
        _refuse_duplicate(plan, options, config_file)
        return [plan]
    if "path" in keys:
        return list(plan_projects(revision, join(".", keys["path"]), keys, config))
    # Inside a project, its entry points may well lie outside the working folder.
    enclosing = enclosing_project(revision, folder)
    inside = list(plan_projects(revision, folder, keys, config))
    if enclosing == folder or any(plan.project.folder != enclosing for plan in inside):
        return inside
    around = plan_projects(revision, enclosing, keys, config)
    return [plan for plan in around if plan.project.folder == enclosing and plan.targets] or inside


def _refuse_duplicate(plan: ProjectPlan, options: InitOptions, config_file: ConfigFile) -> None:
    [new] = plan.targets
    for name, old in config_file.config.targets.items():
        if name in options.selection.names or (old.folder, old.source) == (new.folder, new.source):
            raise InputError(
                f"{config_file.name} already has the target {name}. Edit it, or pass --force."
            )


def _commands(plans: list[ProjectPlan], options: InitOptions) -> str:
    return render_template(
        "init.plan.txt.j2",
        plans=[plan for plan in plans if plan.targets],
        options=options,
        fetches_packages=fetches_packages,
        isolated=not obstacle(),
    )


def _search(
    bench: Workbench,
    revision: Revision,
    plans: list[ProjectPlan],
    config_file: ConfigFile,
    options: InitOptions,
    progress: Progress,
) -> list[ProjectSearch]:
    searches = list(map(ProjectSearch, plans))
    pending = [search for search in searches if search.plan.targets]
    names, saving = options.selection.names, threading.Lock()

    def save() -> None:
        with saving:
            found = [trial for search in searches for trial in search.found]
            config_file.save(found, names[0] if len(names) == 1 else None)

    def run(search: ProjectSearch) -> None:
        defaults = config_file.config.defaults
        with closing(
            Runner(bench, revision, defaults, progress, network=options.network)
        ) as runner:
            search.run(runner, save)

    pool = ThreadPoolExecutor(min(_MOST_AT_ONCE, os.cpu_count() or 1))
    try:
        with progress.step("Trying each project", total=len(pending)) as advance:
            for number, _ in enumerate(pool.map(run, pending), 1):
                advance()
                if len(pending) > 1:
                    progress.note(f"Done with {number} of {len(pending)} projects")
    except (SystemExit, KeyboardInterrupt):
        if config_file.added:
            progress.note(f"{config_file.name} has what was found so far. Run init again to go on.")
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return searches


def _nothing_rendered(searches: list[ProjectSearch], options: InitOptions) -> DriftBotError:
    failures = [failure for search in searches for failure in search.left_out]
    if options.has_source:
        return _as_raised(failures[0], options)
    message = render_template(
        "init.nothing.txt.j2", searches=searches, failures=failures, options=options
    )
    is_outage = failures and all(failure.kind is Undetermined for failure in failures)
    return Undetermined(message) if is_outage else InputError(message)


def _as_raised(failure: FailedGuess, options: InitOptions) -> DriftBotError:
    """The user named this source, so its failure is shown whole."""
    output = redact(failure.failed.output)
    if failure.wanted_network and not options.network:
        output += "\nIt ran without the network. --network allows it."
    return failure.kind(redact(failure.failed.message), output)
