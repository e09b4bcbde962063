"""Trying guesses in a project that is installed once, and removing what stands in their way."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from drift_bot import sandbox
from drift_bot.core.config.keys import INSTALL_FIELDS
from drift_bot.core.config.load import merge_keys
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.python import interpreter
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.ecosystems.runtimes import DeclaredRuntime
from drift_bot.init import marks
from drift_bot.init.evidence import Evidence
from drift_bot.init.guess import Guess
from drift_bot.init.plan import ProjectPlan
from drift_bot.init.preview import Preview, Previewer
from drift_bot.init.settings import copy_of_example, path_to_own_module, settings_of
from drift_bot.init.trial import Trial, cause_in, describe
from drift_bot.measure.install import Installed, install
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import sample_once
from drift_bot.render.script.watch import GUESS
from drift_bot.render.serve import announced_port, fixed_port

_MOST_RETRIES = 12
_MOST_STUBS = 8
# With a stub in its place there would be no request, and the real cause would be lost.
_MAKES_MODEL = r"(?i:openai|anthropic|_chat_model|\bChat(Google|Groq|Bedrock|Ollama)\w*|Agent)$"
# pydantic-settings names a field whose value it cannot take. It is better left unset.
_INVALID_SETTING = r"(?m)^([A-Z][A-Z0-9_]+)\S*\n +(?:Input|Value|String) "
_LEAST_AGE = timedelta(days=14)
# How code fails on releases that are newer than it is. As it loads, more errors mean that.
_OUTDATED = (
    r"ImportError|ModuleNotFoundError|does not provide an export|PATH_NOT_EXPORTED"
    r"|Unsupported ?[Mm]odel|unexpected keyword argument|module '\S+' has no attribute|AI SDK v\d"
)
_OUTDATED_AT_LOAD = r"TypeError|AttributeError|UserError|ValidationError|MODULE_NOT_FOUND"


class Runner:
    """Runs things in one project."""

    def __init__(
        self, bench: Workbench, plan: ProjectPlan, progress: Progress, *, network: bool
    ) -> None:
        self.notes: dict[str, str] = {}
        """Why the config has a `python`, an `as-of` or a stub. The key is that key, or the stub."""
        self._bench = bench
        self._plan = plan
        self._progress = progress
        self._may_add_hosts = network
        self._settings = settings_of(plan.project)
        self._agents = [one for one in plan.survey.definitions if one.kind == "agent"]
        every_mark = chain.from_iterable(agent.marks for agent in self._agents)
        self._marks = list(dict.fromkeys(every_mark))
        self._previewer = Previewer()
        self._installs: dict[Hashable, Installed | DriftBotError] = {}
        self._builds: dict[tuple[Path, str | None], DriftBotError | None] = {}
        # What earlier guesses turned out to need.
        self._install_keys: dict[str, str] = {}
        self._dummies: dict[str, str] = {}
        self._stubs_to_load: dict[str, tuple[str, ...]] = {}
        self._unloadable_apps: set[str] = set()
        self._incurable: set[str] = set()
        """The failures that no documented setting changed."""
        self._refused: set[str] = set()
        """The documented settings with which it no longer loads."""
        self._has_tried_older = False

    def close(self) -> None:
        self._previewer.close()
        for installed in self._installs.values():
            if isinstance(installed, Installed):
                installed.remove()

    def try_target(self, target: Target) -> Trial:
        """One that the config has already, as it stands."""
        with self._progress.step(f"Trying {describe(target)}"):
            return self._run(Trial({}, target), None)

    def try_guess(self, guess: Guess, expected_tools: int = 0) -> Trial:
        with self._progress.step(f"Trying {describe(self._plan.target_of(guess.keys))}"):
            return self._on_releases_that_work(replace(guess, call=None), expected_tools)

    def can_preview(self, guess: Guess) -> bool:
        """Previews call much of the project's code, so they need a run that reaches nothing."""
        has_network = self._may_add_hosts or self._plan.target_of(guess.keys).network
        return bool(guess.call) and not (sandbox.obstacle() or has_network)

    def preview(self, guess: Guess) -> tuple[Guess, Trial]:
        """Stubs what fails, one thing at a time. Gives the first guess that got furthest."""
        assert guess.call
        if guess.call.app in self._unloadable_apps:
            guess = guess.making(replace(guess.call, app=""))
        assert guess.call
        module = (guess.call.app or guess.call.names[0]).partition(":")[0]
        call = replace(guess.call, stubs=self._stubs_to_load.get(module, ()))
        with self._progress.step(f"Looking at {call.names[0]}"):
            best_guess = guess.making(call)
            best = trial = self._on_releases_that_work(best_guess)
            while trial.preview and len(call.stubs) < _MOST_STUBS:
                suspects = [one for one in trial.preview.suspects if one not in call.stubs]
                if suspects and re.search(_MAKES_MODEL, suspects[0]):
                    break
                if not suspects or (guess.reaches <= trial.senders and not trial.error):
                    break
                self.notes.setdefault(suspects[0], cause_in(trial.preview.output))
                call = replace(call, stubs=(*call.stubs, suspects[0]))
                trial = self._with_what_it_asks_for(guess.making(call), self._dummies)
                if best.failed_to_load and not trial.failed_to_load:
                    self._stubs_to_load[module] = call.stubs
                if trial.merit > best.merit and trial.senders >= best.senders:
                    best_guess, best = guess.making(call), trial
        self._dummies = dict(best.dummies)
        # A handler or an agent may well work without the application around it.
        if call.app and best.failed_to_load:
            self._unloadable_apps.add(call.app)
            return self.preview(guess)
        return best_guess, best

    def _on_releases_that_work(self, guess: Guess, expected_tools: int = 0) -> Trial:
        """A project with no lock may work only with the releases of its own time."""
        trial = self._with_settings(guess, expected_tools)
        signs = f"{_OUTDATED}|{_OUTDATED_AT_LOAD}" if trial.failed_to_load else _OUTDATED
        is_outdated = trial.error and (re.search(signs, trial.problem) or not trial.was_installed)
        if self._has_tried_older or not is_outdated or not (as_of := self._as_of(trial.target)):
            return trial
        self._has_tried_older = True
        before = self._install_keys
        self._install_keys = {**before, "as-of": as_of}
        older = self._with_settings(guess, expected_tools)
        if not older.was_installed or older.merit < trial.merit or older.problem == trial.problem:
            self._install_keys = before
            return trial
        self.notes["as-of"] = (
            f"The project has no lock, and fails with today's releases: {cause_in(trial.output)}. "
            "So `as-of` installs those of the day on which its manifest was last edited. An edited "
            "manifest gets today's. Lock the project, and then remove `as-of`."
        )
        return older

    def _as_of(self, target: Target) -> str:
        """Nothing for a project that is locked, or whose manifest is new."""
        revision = self._plan.project.revision
        try:
            recipe = Plan.of(revision, target).recipe
            log = ["log", "-1", "--format=%ct", "HEAD", "--", f":(top,literal){recipe.lock}"]
            edited = datetime.fromtimestamp(int(self._bench.repository.git(*log)), UTC)
        except (DriftBotError, ValueError):
            return ""
        # A list of requirements seldom pins what those need in turn.
        is_locked = recipe.has_lock and not str(recipe.lock).endswith(".txt")
        if is_locked or target.install or self._bench.began - edited < _LEAST_AGE:
            return ""
        return f"{revision.files[recipe.lock or ''].oid[:10]}@{edited:%Y-%m-%d}"

    def _with_settings(self, guess: Guess, expected_tools: int) -> Trial:
        """The documented settings are tried in turn while it fails, or lists too few tools."""
        try:
            self._settle_python(guess.keys)
        except DriftBotError as error:
            keys, target = self._plan.keys_of(guess.keys), self._plan.target_of(guess.keys)
            return Trial(keys, target, error=error, was_installed=False)
        # A server's settings may choose its tools. An agent only has to start, so it gets them all.
        documented = self._settings.documented
        if guess.role != "server" and documented:
            documented = [self._settings.all_documented]
        first = best = self._with_what_it_asks_for(guess, self._dummies)
        for dummies in documented:
            # No setting cures a time-out, and each try would take as long.
            lacks_tools = best.blocks and len(best.tool_names) < expected_tools
            if not (best.has_crashed or lacks_tools) or first.problem in self._incurable:
                break
            if dummies.keys() - best.dummies.keys() - self._refused:
                trial = self._with_what_it_asks_for(guess, {**dummies, **self._dummies})
                if trial.failed_to_load and not best.failed_to_load:
                    self._refused.update(dummies.keys() - best.dummies.keys())
                # Another error shows that a setting was missing, though something else is too.
                # In Node, to go back to the other settings would cost another start.
                is_kept = guess.call and (trial.problem != best.problem or not guess.call.is_python)
                if trial.merit > best.merit or (trial.merit == best.merit and is_kept):
                    best = trial
        if best.blocks or guess.role == "agent":
            self._dummies = dict(best.dummies)
        if best is first and best.error:
            self._incurable.add(first.problem)
        return best

    def _with_what_it_asks_for(self, guess: Guess, dummies: Mapping[str, str]) -> Trial:
        keys, project = guess.keys, self._plan.project
        for _ in range(_MOST_RETRIES):
            given = self._plan.target_of(keys).env
            dummies = {name: value for name, value in dummies.items() if name not in given}
            whole = merge_keys(self._plan.keys_of({**keys, **self._install_keys}), {"env": dummies})
            trial = self._run(Trial(whole, self._plan.target_of(whole), dummies=dummies), guess)
            asked = self._settings.asked_for(trial.output) if trial.has_crashed else {}
            asked |= path_to_own_module(project, trial.problem)
            hosts = [host for host in trial.refused if host not in trial.target.network]
            if lacking := {name: asked[name] for name in asked if name not in trial.target.env}:
                dummies = {**dummies, **lacking}
            elif invalid := set(re.findall(_INVALID_SETTING, trial.output)) & dummies.keys():
                dummies = {name: value for name, value in dummies.items() if name not in invalid}
            elif not trial.target.build and (copy := copy_of_example(project, trial.problem)):
                self._install_keys = {**self._install_keys, "build": copy}
            elif hosts and self._may_add_hosts:
                keys = {**keys, "network": [*trial.target.network, *hosts]}
            elif moved := _on_announced_port(trial):
                keys = {**keys, **moved}
            else:
                break
        return trial

    def _run(self, trial: Trial, guess: Guess | None) -> Trial:
        """A preview if the guess has a `call`, and otherwise a whole render."""
        evidence = Evidence(self._agents, self._marks)
        trial, runs = replace(trial, evidence=evidence), 0

        def run(tree: Tree, target: Target) -> Preview | Renderings:
            nonlocal runs
            env = {**tree.env, **marks.NODE_ENVIRONMENT, **({GUESS: "1"} if guess else {})}
            if not (guess and guess.call):
                return sample_once(replace(tree, env=env, on_request=evidence.hear), target)
            # It is run again when a server that it launches has been fetched.
            runs += 1
            if runs > 1:
                self._previewer.close()
            return self._previewer.preview(replace(tree, env=env), target, guess.call, evidence)

        try:
            result = self._installed(trial.target).run(run)
        except DriftBotError as error:
            return replace(trial, error=error)
        if isinstance(result, Renderings):
            return replace(trial, rendered=result)
        failure = None
        if not evidence.requests:
            how = "waited" if result.was_stopped else "ended"
            failure = Broken(f"it {how} before it sent a model request", result.output)
        elif result.failed:
            failure = Broken("it failed after its first request", result.output)
        return replace(trial, preview=result, error=failure)

    def _settle_python(self, keys: dict[str, Any]) -> None:
        """Install and build, and settle which Python the config records."""
        target = self._plan.target_of({**keys, **self._install_keys})
        plan = Plan.of(self._plan.project.revision, target)
        if named := _missing_python(plan):
            allowed = interpreter.python_requirement(plan) or ">=3.10"
            installed = self._installed(msgspec.structs.replace(target, python=allowed))
            series = Venv(installed.context.folder / "venv").series
            why = f"Python {named.version}, which {named.file} names, could not be had here"
        else:
            installed = self._installed(target)
            series = interpreter.version_to_record(installed.context) or ""
            why = "The project names no Python"
        if series:
            self._install_keys = {**self._install_keys, "python": series}
            self.notes["python"] = (
                f"{why}, so `python` records {series}. Change it if you deploy on another."
            )
            # The tree that we have is the one that the recorded Python would give.
            self._installs[_install_key(msgspec.structs.replace(target, python=series))] = installed

    def _installed(self, target: Target) -> Installed:
        """A failed install or build is remembered too, so that neither is ever repeated."""
        key = _install_key(target)
        if key not in self._installs:
            plan = Plan.of(self._plan.project.revision, target)
            with self._progress.step(f"Installing {plan.recipe.lock or target.folder}"):
                try:
                    self._installs[key] = install(self._bench, plan)
                except DriftBotError as error:
                    self._installs[key] = error
        installed = self._installs[key]
        if isinstance(installed, DriftBotError):
            raise installed
        installed, build = installed.for_target(target), (installed.context.folder, target.build)
        if build not in self._builds:
            self._builds[build] = None
            self._previewer.close()
            # A compiler would refuse the marks.
            sources = {mark.module.file: mark.module.text.encode() for mark in self._marks}
            if target.build and len(self._builds) > 1:
                marks.write_files(installed.tree, sources)
            try:
                with self._progress.step(f"Getting {target.folder} ready to run"):
                    installed.build()
            except DriftBotError as error:
                self._builds[build] = error
            marks.enable(installed.tree)
            marks.write_files(installed.tree, marks.marked_sources(self._marks))
        if failure := self._builds[build]:
            raise failure
        return installed


def _install_key(target: Target) -> Hashable:
    return tuple(getattr(target, name) for name in INSTALL_FIELDS)


def _missing_python(plan: Plan) -> DeclaredRuntime | None:
    """The Python that one of the project's files names, if it cannot be had."""
    try:
        plan.runtime()
    except Undetermined:
        if plan.recipe.ecosystem is ECOSYSTEMS["python"]:
            return interpreter.declared(plan)
    return None


def _on_announced_port(trial: Trial) -> dict[str, str]:
    """The source for a server that did not listen where we expected, and said where it does."""
    target = trial.target
    if not target.serve or "$PORT" in target.serve or not isinstance(trial.error, Undetermined):
        return {}
    port, expected = announced_port(trial.output), fixed_port(target)
    if port in (None, expected):
        return {}
    key, value = target.source
    return {key: value.replace(f":{expected or '$PORT'}", f":{port}")}
