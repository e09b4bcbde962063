"""`init`: find the servers and agents, run them, and write the config and the workflows."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drift_bot import sandbox
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.load import merge_keys
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.git.revision import Revision, join
from drift_bot.init import workflows
from drift_bot.init.config_file import ConfigFile, new_targets, next_step
from drift_bot.init.guess import Candidates, Guess
from drift_bot.init.plan import ProjectPlan, plan_projects
from drift_bot.init.project import SourceProject, enclosing_project
from drift_bot.init.search import ProjectSearch, count_seen, run_searches, worth_telling
from drift_bot.init.trial import describe
from drift_bot.measure.workbench import Workbench, workbench
from drift_bot.report.phrases import counted
from drift_bot.report.templating import render_template


@dataclass(frozen=True)
class InitOptions:
    selection: Selection
    workflows: workflows.WorkflowChoices
    force: bool = False
    dry_run: bool = False
    network: bool = False

    @property
    def has_source(self) -> bool:
        return bool(self.selection.keys.keys() & SOURCES)


def initialise(start: Path, options: InitOptions, progress: Progress) -> str:
    """Returns what to tell the user."""
    action = options.workflows.action
    if action and not workflows.ACTION.fullmatch(action):
        raise InputError(f"--action must look like OWNER/REPO@REF, not {action!r}.")
    with workbench(start) as bench:
        repository = bench.repository
        revision = repository.revision(repository.working_tree())
        config_file = ConfigFile(repository.root, replace=options.force)
        folder = start.resolve().relative_to(repository.root.resolve()).as_posix()
        with progress.step("Reading the source"):
            plans = _plans(revision, folder, options, config_file.config)
        runnable = [plan for plan in plans if plan.targets]
        context = {"options": options, "obstacle": sandbox.obstacle()}
        commands = render_template("init.plan.txt.j2", plans=runnable, **context)
        if options.dry_run:
            return commands
        if runnable:
            progress.note(commands)

        searches = [ProjectSearch(plan) for plan in plans]
        names, saving = options.selection.names, threading.Lock()

        def save() -> None:
            with saving:
                config_file.save(searches, names[0] if len(names) == 1 else None)

        try:
            run_searches(bench, searches, progress, save, network=options.network)
        except (SystemExit, KeyboardInterrupt):
            if config_file.added:
                progress.note("The config has what was found so far. Run init again to go on.")
            raise
        if options.has_source and not config_file.added:
            raise _as_raised(searches[0])
        save()

        targets = [*config_file.config.targets.values()]
        targets += [one.trial.target for one in config_file.added.values()]
        written = workflows.WrittenWorkflows()
        if targets:
            batch = config_file.holds_cosmetic
            written = workflows.write_workflows(
                repository, revision, targets, options.workflows, batch=batch, force=options.force
            )
    summary = render_template(
        "init.txt.j2",
        config_file=config_file,
        searches=searches,
        telling=worth_telling(searches),
        count=count_seen(searches),
        has_targets=bool(targets),
        workflows=written,
        options=options,
        describe=describe,
        next_step=next_step,
        files=workflows,
    )
    if config_file.added or written.written:
        return summary
    last = [search.attempts[-1].trial for search in searches if search.attempts]
    is_outage = last and all(isinstance(trial.error, Undetermined) for trial in last)
    raise Undetermined(summary) if is_outage else InputError(summary)


def find_targets(
    bench: Workbench, revision: Revision, given: Mapping[str, Any], config: Config
) -> tuple[dict[str, dict[str, Any]], str]:
    """The same search, writing nothing: each target's keys, and how much they see."""
    within = join(".", given.get("path", "."))
    plans = plan_projects(revision, within, given, config)
    searches = [ProjectSearch(plan) for plan in plans]
    run_searches(bench, searches, Progress())
    bench.clear_trees()
    found = new_targets(searches, config)
    if not found:
        tried = [search.attempts[-1].trial for search in searches if search.attempts]
        raise Undetermined(
            "It has no config, and no server or agent that renders was found in it. "
            "Run `drift-bot init` in it, or give it targets in the scan's config.",
            "\n".join(f"{describe(trial.target)}: {trial.problem}" for trial in tried),
        )
    targets = {name: merge_keys(config.defaults, one.keys) for name, one in found.items()}
    return targets, count_seen(searches) or counted(len(found), "target")


def _plans(
    revision: Revision, folder: str, options: InitOptions, config: Config
) -> list[ProjectPlan]:
    """`folder` is the working folder. `--path` counts from the root, as in every command."""
    keys = options.selection.keys

    def plans_in(place: str) -> list[ProjectPlan]:
        return list(plan_projects(revision, place, keys, config))

    if options.has_source:
        keys = {"path": folder, **keys}
        project = SourceProject(revision, join(".", keys["path"]), "none", ())
        given = Guess("tools", {key: keys.pop(key) for key in SOURCES if key in keys}, frozenset())
        plan = ProjectPlan(project, Candidates([given]), keys, config.defaults)
        [new] = plan.targets
        for name, old in config.targets.items():
            is_same = old.folder == new.folder and old.source == new.source
            if is_same or name in options.selection.names:
                raise InputError(
                    f"The config already has the target {name}. Edit it, or pass --force."
                )
        return [plan]
    if "path" in keys:
        return plans_in(join(".", keys["path"]))
    # Inside a project, its entry points may well lie outside the working folder.
    enclosing, inside = enclosing_project(revision, folder), plans_in(folder)
    if enclosing == folder or any(plan.project.folder != enclosing for plan in inside):
        return inside
    around = [plan for plan in plans_in(enclosing) if plan.project.folder == enclosing]
    return [plan for plan in around if plan.targets] or inside


def _as_raised(search: ProjectSearch) -> DriftBotError:
    """The user named this source, so its failure is shown whole."""
    trial = search.attempts[0].trial
    if trial.error:
        return type(trial.error)(redact(trial.error.message), trial.output)
    return InputError("none of its servers started", trial.output)
