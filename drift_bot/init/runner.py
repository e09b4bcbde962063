"""Installing a project once, and running guesses in it."""

from collections.abc import Hashable, Mapping
from functools import partial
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
from drift_bot.init.retries import best_trial
from drift_bot.init.settings import Settings
from drift_bot.init.trial import Trial, describe
from drift_bot.measure.install import Installed, install, sharing_key
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import sample_once

# A wrong guess may be a server that waits on a port for ever.
_GUESS_SECONDS = 60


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
        settings: Settings,
        *,
        expected_tools: int = 0,
        patient: bool = False,
    ) -> Trial:
        target = target_of(keys, self._defaults)
        try:
            installed = self._installed(target)
        except DriftBotError as error:
            return Trial(keys, target, error)
        if python := version_to_record(installed.context):
            keys = {**keys, "python": python}
        with self._progress.step(f"Trying {describe(target)}"):
            attempt = partial(self._attempt, installed, patient)
            return best_trial(attempt, keys, settings, expected_tools)

    def _attempt(
        self, installed: Installed, patient: bool, keys: dict[str, Any], dummies: Mapping[str, str]
    ) -> Trial:
        given = target_of(keys, self._defaults).env
        added = {name: value for name, value in dummies.items() if name not in given}
        keys = merge_keys(keys, {"env": added})
        target = tried = target_of(keys, self._defaults)
        if not patient and target.timeout == limits.RENDER_SECONDS:
            tried = msgspec.structs.replace(target, timeout=_GUESS_SECONDS)
        try:
            return Trial(
                keys, target, self._render(installed.for_target(target).tree, tried), added
            )
        except DriftBotError as error:
            return Trial(keys, target, error, added)

    def _render(self, tree: Tree, target: Target) -> Renderings:
        return sample_once(tree, target)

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
        done = process.run(command, cwd=tree.project, env=env, timeout=target.install_timeout)
        if done.code:
            raise classify(f"`{target.build}`", done)
