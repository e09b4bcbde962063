"""Installing a project once, and running guesses in it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from drift_bot.core import limits, process
from drift_bot.core.config.load import convert, merge_keys
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.progress import Progress
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.python.interpreter import version_to_record
from drift_bot.git.revision import Revision
from drift_bot.init import offline, settings, worker
from drift_bot.init.trial import Trial, describe
from drift_bot.measure.install import Installed, install, sharing_key
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.sources.serve import announced_port, fixed_port

# A wrong guess may be a server that waits on a port for ever.
_GUESS_SECONDS = 60
_MOST_DUMMIES = 12
# These fetch their packages as they build, and run none of the project's own code.
_FETCHING_BUILDS = ("go build ", "cargo build ")


def target_of(keys: Mapping[str, Any], defaults: Mapping[str, Any]) -> Target:
    return convert(merge_keys(defaults, keys), Target, "the command line")


class Runner:
    def __init__(
        self,
        bench: Workbench,
        revision: Revision,
        defaults: Mapping[str, Any],
        progress: Progress,
        *,
        network: bool,
    ) -> None:
        self._bench = bench
        self._revision = revision
        self._defaults = defaults
        self._progress = progress
        self._network = network
        self._installs: dict[Hashable, Installed | DriftBotError] = {}

    def close(self) -> None:
        for installed in self._installs.values():
            if isinstance(installed, Installed):
                installed.remove()

    def try_guess(
        self,
        keys: dict[str, Any],
        documented: Sequence[Mapping[str, str]],
        *,
        expected_tools: int = 0,
        patient: bool = False,
    ) -> Trial:
        """Documented settings are tried in turn while it fails, or lists too few tools."""
        target = target_of(keys, self._defaults)
        try:
            installed = self._installed(target)
        except DriftBotError as error:
            return Trial(keys, target, worker.failure(error))
        if python := version_to_record(installed.context):
            keys = {**keys, "python": python}
        with self._progress.step(f"Trying {describe(target)}"):
            best = self._render(installed, keys, {}, patient)
            if moved := _on_announced_port(best):
                keys = moved
                best = self._render(installed, keys, {}, patient)
            examples = {name: value for one in documented for name, value in one.items()}
            best = self._with_settings_asked_for(installed, keys, best, examples, patient)
            for dummies in documented:
                is_hopeless = not best.blocks and not any(
                    one.failed.broken for one in best.failures
                )
                if is_hopeless or len(best.tool_names) >= max(expected_tools, 1):
                    break
                trial = self._render(installed, keys, dummies, patient)
                trial = self._with_settings_asked_for(installed, keys, trial, examples, patient)
                if len(trial.tool_names) > len(best.tool_names):
                    best = trial
        return best

    def _with_settings_asked_for(
        self,
        installed: Installed,
        keys: dict[str, Any],
        trial: Trial,
        examples: Mapping[str, str],
        patient: bool,
    ) -> Trial:
        """A program that dies for want of a setting is run again with a dummy one."""
        for _ in range(_MOST_DUMMIES):
            output = "\n".join(one.failed.output for one in trial.failures if one.failed.broken)
            lacking = {
                name: examples.get(name, value)
                for name, value in settings.asked_for(output).items()
                if name not in trial.target.env
            }
            if not lacking:
                break
            earlier = {name: trial.target.env[name] for name in trial.dummies}
            trial = self._render(installed, keys, earlier | lacking, patient)
        return trial

    def _render(
        self, installed: Installed, keys: dict[str, Any], dummies: Mapping[str, str], patient: bool
    ) -> Trial:
        given = target_of(keys, self._defaults).env
        added = {name: value for name, value in dummies.items() if name not in given}
        keys = merge_keys(keys, {"env": added})
        target = tried = target_of(keys, self._defaults)
        if not patient and target.timeout == limits.RENDER_SECONDS:
            tried = msgspec.structs.replace(target, timeout=_GUESS_SECONDS)
        tree = installed.for_target(target).tree
        if self._network or target.remote_url:
            outcome = worker.render(tree, tried)
        elif prefix := offline.namespace_prefix():
            outcome = worker.render_under(prefix, tree, tried)
        else:
            outcome = worker.render(replace(tree, env=offline.guarded(tree.env)), tried)
        return Trial(keys, target, outcome, tuple(added))

    def _installed(self, target: Target) -> Installed:
        plan = Plan.of(self._revision, target)
        key = sharing_key(plan)
        if key not in self._installs:
            try:
                with self._progress.step(f"Installing {plan.recipe.lock or target.folder}"):
                    installed = self._installs[key] = install(self._bench, plan)
                    self._build(installed.tree, target)
                    installed.for_target(msgspec.structs.replace(target, build=None)).build()
            except DriftBotError as error:
                self._installs[key] = error
        outcome = self._installs[key]
        if isinstance(outcome, DriftBotError):
            raise outcome
        return outcome

    def _build(self, tree: Tree, target: Target) -> None:
        if not target.build:
            return
        command, env = ["/bin/sh", "-c", target.build], tree.env
        if not self._network and not target.build.startswith(_FETCHING_BUILDS):
            command[:0] = offline.namespace_prefix()
            env = env if offline.namespace_prefix() else offline.guarded(env)
        done = process.run(command, cwd=tree.project, env=env, timeout=target.install_timeout)
        if done.code:
            raise classify(f"`{target.build}`", done)


def _on_announced_port(trial: Trial) -> dict[str, Any] | None:
    """The keys for a server that did not listen where we expected, and said where it does."""
    failed = trial.outcome.failures.get("")
    port = announced_port(failed.output) if failed and not failed.broken else None
    key, value = trial.target.source
    expected = fixed_port(trial.target)
    if not trial.target.serve or port in (None, expected) or "$PORT" in trial.target.serve:
        return None
    return {**trial.keys, key: value.replace(f":{expected or '$PORT'}", f":{port}")}
