"""Trying a project's guesses until each of its servers and agents has been seen."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from drift_bot import sandbox
from drift_bot.core.errors import DriftBotError
from drift_bot.core.progress import Progress
from drift_bot.init.evidence import shown_by
from drift_bot.init.guess import Guess, Role, is_maintenance
from drift_bot.init.inventory import Component
from drift_bot.init.plan import ProjectPlan, install_keys, survey_of
from drift_bot.init.trial import Runner, Trial, cause_in, describe
from drift_bot.measure.workbench import Workbench
from drift_bot.render.script.identity import slug
from drift_bot.report.phrases import counted

_MOST_AT_ONCE = 4
_ROLES: dict[str, Role] = {"mcp": "server", "import": "server", "capture": "agent"}


@dataclass(frozen=True)
class Attempt:
    guess: Guess
    trial: Trial
    shows: frozenset[Component]
    is_new: bool = True
    """False for a target that the config has already."""

    def may_give_way_to(self, other: Guess) -> bool:
        """A run that ends early is kept only until one that leads as far runs to its end."""
        is_narrower = other.is_object and not self.guess.is_object  # it lacks what callers add
        leads_as_far = self.guess.reaches <= other.reaches and not is_narrower
        return self.is_new and self.trial.early_ending is not None and leads_as_far


@dataclass
class ProjectSearch:
    plan: ProjectPlan
    attempts: list[Attempt] = field(default_factory=list)
    kept: list[Attempt] = field(default_factory=list)
    python_note: str = ""
    is_finished: bool = False

    def run(self, runner: Runner, on_success: Callable[[], None]) -> None:
        self._look_at_live_objects(runner)
        if self._try_existing(runner):
            for guess in self.plan.survey.guesses:
                if self._is_needed(guess):
                    trial = runner.try_guess(guess.keys, self._expected_tools(guess))
                    self.python_note = runner.python_note
                    if self._consider(guess, trial):
                        on_success()
        self.is_finished = True

    def _look_at_live_objects(self, runner: Runner) -> None:
        """The source shows which variables may hold an agent. The program knows which do."""
        agents = self.plan.agents
        if sandbox.obstacle() or not (agents and agents.variables):
            return
        keys = agents.listing_keys()
        with suppress(DriftBotError):  # the first guess meets the same failure, and reports it
            listing = runner.output_of(keys | install_keys(agents.code, keys, []))
            self.plan = replace(self.plan, survey=survey_of(agents.knowing(listing)))

    def _try_existing(self, runner: Runner) -> bool:
        """Find what the config watches already. False if one of its targets does not even run."""
        by_source = {self.plan.target_of(one.keys).source: one for one in self.plan.survey.guesses}
        for name, target in self.plan.existing.items():
            role = _ROLES.get(target.source[0], "tools")
            reaches = frozenset(one for one in self.plan.survey.definitions if one.kind == role)
            guess = by_source.get(target.source) or Guess(role, {}, reaches, name)
            if not target.remote_url:
                trial = runner.try_target(target)
                self.attempts.append(Attempt(guess, trial, self._shown(guess, trial), is_new=False))
        self.kept = [attempt for attempt in self.attempts if attempt.trial.blocks]
        return len(self.kept) == len(self.attempts)

    def _shown(self, guess: Guess, trial: Trial) -> frozenset[Component]:
        return frozenset(shown_by(trial, guess, self.plan.survey.definitions))

    def _is_needed(self, guess: Guess) -> bool:
        source = self.plan.target_of(guess.keys).source
        for trial in (attempt.trial for attempt in self.attempts):
            if trial.target.source == source or f" {trial.failed_to_load or '?'}:" in source[1]:
                return False
        if not self.kept:
            return True
        settled = [one for one in self.kept if not one.may_give_way_to(guess)]
        wanted = guess.reaches - _shown_in(settled)
        # Where one way in from the outside has passed an agent by, the next will most likely too.
        for attempt in self.kept if guess.role == "agent" else ():
            wanted -= attempt.guess.reaches - attempt.shows - guess.is_close_to
        return bool(wanted)

    def _expected_tools(self, guess: Guess) -> int:
        """Settings often decide which tools a server lists."""
        if guess.role != "server":
            return 0
        return len({one.name for one in self.unseen if one.kind == "tool"})

    def _consider(self, guess: Guess, trial: Trial) -> bool:
        """Keep a trial that adds something, and drop the earlier ones that it makes needless."""
        attempt = Attempt(guess, trial, self._shown(guess, trial))
        self.attempts.append(attempt)
        if not trial.blocks:
            return False
        beaten = [one for one in self.kept if one.may_give_way_to(guess) and not trial.early_ending]
        rivals = [one for one in self.kept if not (one in beaten and one.shows <= attempt.shows)]
        known_tools = set().union(*(one.trial.tool_names for one in rivals))
        if rivals and attempt.shows <= _shown_in(rivals) and trial.tool_names <= known_tools:
            return False
        self.kept = [*rivals, attempt]
        return True

    @property
    def definitions(self) -> list[Component]:
        """Those in the source, and any other agent that a run built."""
        found = list(self.plan.survey.definitions)
        known: list[str] = []
        silent: list[str] = []
        for agent in (one for one in found if one.kind == "agent"):
            known += map(slug, [agent.name, *agent.phrases])
        for attempt in self.kept:
            known += attempt.trial.blocks
            for rendering in attempt.trial.rendered.blocks.values():
                silent += rendering.samples[0].course.unreached
        found += [Component("agent", one, "") for one in silent if one not in " ".join(known)]
        return list(dict.fromkeys(found))

    @property
    def unseen(self) -> list[Component]:
        shown = _shown_in(self.kept)
        return [one for one in self.definitions if one not in shown]

    def best_try_for(self, definition: Component) -> Attempt | None:
        """The innermost guess that failed says the most about it. Else the last that ran."""
        tries = [one for one in self.attempts if definition in one.guess.reaches]
        failed = [one for one in tries if not one.trial.blocks]
        functions = [one for one in failed if one.trial.has_crashed and not one.guess.is_object]
        unloadable = [one for one in self.attempts if one.trial.failed_to_load]
        return next(reversed(functions or failed or tries or unloadable), None)

    def why_unseen(self, definition: Component) -> str:
        if not definition.file:
            return "the program built it, and it sent no request"
        if attempt := self.best_try_for(definition):
            trial = attempt.trial
            if failure := trial.rendered.failures.get(definition.name):
                return f"{failure.message}: {cause_in(failure.output)}".removesuffix(": ")
            if not trial.was_installed:
                return trial.problem
            outcome = trial.problem if trial.error else "it ran, and this one sent nothing"
            return f"{describe(trial.target)}: {outcome}"
        if self.plan.project.language == "none":
            return "a remote server or a container is not tried; give it a target with --mcp"
        if is_maintenance(definition.file) or is_maintenance(definition.name):
            return "its name suggests maintenance, which is not run outside the sandbox"
        return "the source shows no way to start it"

    def drafts(self) -> Iterator[tuple[Attempt, list[Component]]]:
        """The best failed guess for the servers and agents that were not seen."""
        by_attempt = defaultdict(list)
        for definition in self.unseen:
            attempt = self.best_try_for(definition)
            if attempt and attempt.trial.error and attempt.is_new and definition.kind != "tool":
                by_attempt[self.attempts.index(attempt)].append(definition)
        if self.attempts and not (by_attempt or self.kept) and self.attempts[0].is_new:
            by_attempt[0] = []
        for index, definitions in by_attempt.items():
            yield self.attempts[index], definitions


def _shown_in(attempts: list[Attempt]) -> set[Component]:
    return set().union(*(attempt.shows for attempt in attempts))


def run_searches(
    bench: Workbench,
    searches: list[ProjectSearch],
    progress: Progress,
    on_success: Callable[[], None] = lambda: None,
    *,
    network: bool = False,
) -> None:
    """Several projects at once, each installed once."""

    def run(search: ProjectSearch) -> None:
        with closing(Runner(bench, search.plan, progress, network=network)) as runner:
            search.run(runner, on_success)

    pending = [search for search in searches if search.plan.targets]
    pool = ThreadPoolExecutor(min(_MOST_AT_ONCE, os.cpu_count() or 1))
    try:
        with progress.step("Trying each project", total=len(pending)) as advance:
            for number, _ in enumerate(pool.map(run, pending), 1):
                advance()
                if len(pending) > 1:
                    progress.note(f"Done with {number} of {len(pending)} projects")
    finally:
        pool.shutdown(cancel_futures=True)


def worth_telling(searches: list[ProjectSearch]) -> list[ProjectSearch]:
    """Without the lock that gave nothing, in a project whose other lock did."""
    watched = [search.plan.project for search in searches if search.kept]
    return [search for search in searches if search.kept or search.plan.project not in watched]


def count_seen(searches: list[ProjectSearch]) -> str:
    """As in "15 of 21 agents and 3 of 3 tools". A project with two locks counts once."""
    is_seen: dict[tuple[str, Component], bool] = {}
    for search in searches:
        unseen = search.unseen
        for definition in search.definitions:
            key = (search.plan.project.folder, definition)
            is_seen[key] = is_seen.get(key, False) or definition not in unseen
    counts = []
    for kind in ("agent", "server", "tool"):
        if found := [seen for (_, one), seen in is_seen.items() if one.kind == kind]:
            counts.append(f"{sum(found)} of {counted(len(found), kind)}")
    return ", ".join(counts)
