"""Trying the guesses for one project, on one install of it."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from drift_bot.block.model import Block
from drift_bot.core import limits
from drift_bot.core.config.load import convert
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, InputError
from drift_bot.core.progress import Progress
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.environment import redact
from drift_bot.ecosystems.locks import choose
from drift_bot.git.revision import Revision
from drift_bot.init import settings
from drift_bot.init.candidate import Candidate, Project
from drift_bot.measure.install import install
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.sample import render_once

# A wrong guess may be a server that waits on a port for ever.
_GUESS_SECONDS = 60
_MOST_DUMMIES = 12
_MANIFESTS = {"python": "pyproject.toml", "node": "package.json"}


@dataclass(frozen=True)
class Trial:
    target: Target
    outcome: Block | DriftBotError
    dummies: tuple[str, ...] = ()
    """The variables in `env` whose values we made up."""

    @property
    def description(self) -> str:
        kind, value = self.target.source
        place = "" if self.target.folder == "." else f" in {self.target.folder}"
        return f"{kind} `{value}`{place}"

    @property
    def failure(self) -> str:
        assert isinstance(self.outcome, DriftBotError)
        return redact(self.outcome.message.removeprefix(f"`{self.target.source[1]}` "))

    @property
    def cause(self) -> str:
        assert isinstance(self.outcome, DriftBotError)
        return redact(self.outcome.output).strip().rpartition("\n")[2].strip()[:200]


def guesses(
    project: Project, candidates: Sequence[Candidate], given: Mapping[str, Any]
) -> Iterator[list[Target]]:
    """The targets to try, in groups that share an install. `given` are the user's own keys."""

    def target(candidate: Candidate, lock: str | None) -> Target:
        keys = {candidate.kind: candidate.value, "lock": lock, **candidate.keys, **given}
        env = {**candidate.keys.get("env", {}), **given.get("env", {})}
        return convert({**keys, "path": project.folder, "env": env}, Target, "the command line")

    locks: Sequence[str | None] = [None]
    try:
        choose(project.revision, target(candidates[0], None))
    except InputError:
        # Nothing says which lock the deploys use, and the wrong one would give a false `clean`.
        usable = project.locks or [project.path(_MANIFESTS[project.ecosystem])]
        locks = [None] if "lock" in given else [project.relative(lock) for lock in usable]
    for lock in locks:
        yield [target(candidate, lock) for candidate in candidates]


def try_targets(
    bench: Workbench, revision: Revision, targets: Sequence[Target], progress: Progress
) -> list[Trial]:
    """Each target's block, or why it has none. They differ only in their source and `env`."""
    shared = {
        name: value
        for name, value in targets[0].env.items()
        if all(name in target.env for target in targets)
    }
    try:
        plan = Plan.of(revision, replace(targets[0], env=shared))
        with progress.step(f"Installing {plan.recipe.lock or plan.target.folder}"):
            installed = install(bench, plan)
            installed.build()
    except DriftBotError as error:
        return [Trial(targets[0], error)]
    trials = []
    for target in targets:
        patient = len(targets) == 1 or target.timeout != limits.RENDER_SECONDS
        seconds = target.timeout if patient else _GUESS_SECONDS
        with progress.step("Trying {} `{}`".format(*target.source)):
            trials.append(_try(installed.tree, target, seconds))
    installed.remove()
    return trials


def _try(tree: Tree, target: Target, seconds: float) -> Trial:
    """A program that dies for want of a setting is run again with a dummy one."""
    dummies: dict[str, str] = {}
    while True:
        tried = replace(target, env=target.env | dummies)
        try:
            block = render_once(tree, replace(tried, timeout=seconds)).block()
        except DriftBotError as error:
            asked = settings.asked_for(error.output) if isinstance(error, Broken) else {}
            lacking = {name: value for name, value in asked.items() if name not in tried.env}
            if not lacking or len(dummies) >= _MOST_DUMMIES:
                return Trial(tried, error, tuple(dummies))
            dummies |= lacking
        else:
            return Trial(tried, block, tuple(dummies))


def distinct(trials: Sequence[Trial]) -> list[Trial]:
    """Those that worked, without the ones that show only tools that another shows."""
    worked = [
        (trial, {(tool.dialect == "mcp", tool.name) for tool in trial.outcome.tools})
        for trial in trials
        if isinstance(trial.outcome, Block)
    ]
    return [
        trial
        for index, (trial, tools) in enumerate(worked)
        if not any(tools <= earlier for _, earlier in worked[:index])
        # A module may be imported before the one that registers the rest of its tools.
        and not (trial.target.source[0] == "import" and any(tools < other for _, other in worked))
    ]


def name_targets(trials: Sequence[Trial]) -> dict[str, Trial]:
    named: dict[str, Trial] = {}
    for trial in trials:
        target = trial.target
        words = [posixpath.basename(target.folder).strip(".") or "tools"]
        locks = {other.target.lock for other in trials if other.target.folder == target.folder}
        if len(locks) > 1:
            words.append(posixpath.basename(target.lock or "").rpartition(".")[0])
        name = stem = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(words)).strip("-") or "tools"
        number = 1
        while name in named:
            number += 1
            name = f"{stem}-{number}"
        named[name] = trial
    return named
