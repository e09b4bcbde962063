"""Trying a project's guesses until each of its servers and agents has been seen."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace

from drift_bot.core.progress import Progress
from drift_bot.init.guess import Guess, Role, is_maintenance
from drift_bot.init.inventory import Component
from drift_bot.init.plan import ProjectPlan
from drift_bot.init.runner import Runner
from drift_bot.init.trial import Trial, cause_in, describe
from drift_bot.measure.workbench import Workbench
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
    notes: dict[str, str] = field(default_factory=dict)
    """See `Runner.notes`."""
    is_finished: bool = False
    _simple: list[Attempt] = field(default_factory=list)
    """Previews that ended well and showed all that they lead to. They can share one target."""

    def run(self, runner: Runner, on_success: Callable[[], None]) -> None:
        self._runner, self._on_success, self.notes = runner, on_success, runner.notes
        for guess in self.plan.survey.guesses if self._try_existing() else ():
            if not self._is_needed(guess):
                continue
            if runner.can_preview(guess):
                self._preview(guess)
            else:
                self._try(guess)
        needed = [one for one in self._simple if one.shows - _shown_in(self.kept)]
        for guess in _joined([one.guess for one in needed]):
            self._try(guess)
        # Some that work alone do not work together.
        for preview in needed:
            if not preview.shows.isdisjoint(self.unseen):
                self._try(preview.guess)
        # A render has ways to lead a client to the stand-in that a preview lacks.
        close = [one for one in self.attempts if one.trial.preview and one.trial.evidence.has_notes]
        if close and not self.kept:
            self._try(close[-1].guess)
        self.is_finished = True

    def _preview(self, guess: Guess) -> None:
        preview = self._record(*self._runner.preview(guess))
        outcome, call = preview.trial.preview, preview.guess.call
        if not (outcome and call):
            return  # it could not be installed
        # A library's threads do not survive a fork, so a preview may hang where a run would not.
        has_stalled = outcome.was_stopped and not outcome.suspects
        may_work = has_stalled and preview.trial.evidence.has_notes and not preview.shows
        if preview.shows.isdisjoint(self._wanted(guess)) and not may_work:
            return
        has_ended_well = not (preview.trial.error or outcome.was_stopped or outcome.read_input)
        if has_ended_well and guess.reaches <= preview.shows and not guess.is_program:
            self._simple.append(preview)
        # A program is started by its own command, where that works.
        elif call.stubs or not self._try(guess):
            self._try(preview.guess)
        for answers in () if preview.trial.target.answers else outcome.branches:
            # An agent that has a way in of its own is better reached by that.
            if any(map(self._has_no_other_way, self._wanted(guess))):
                self._preview(replace(guess, keys={**guess.keys, "answers": answers}))

    def _has_no_other_way(self, agent: Component) -> bool:
        """Its function holds other agents too, so that to call it may not be enough."""
        owners = [other.owner for other in self.plan.survey.definitions if other.kind == "agent"]
        return owners.count(agent.owner) > 1

    def _try(self, guess: Guess) -> bool:
        """Make a whole render, unless one has been made already. Gives whether it is kept."""
        target = self.plan.target_of(guess.keys)
        for earlier in (attempt.trial for attempt in self.attempts if not attempt.trial.preview):
            if (earlier.target.source, earlier.target.answers) == (target.source, target.answers):
                return False
        trial = self._runner.try_guess(guess, self._expected_tools(guess))
        if is_kept := self._keep_if_useful(self._record(guess, trial)):
            self._on_success()
        return is_kept

    def _try_existing(self) -> bool:
        """Find what the config watches already. False if one of its targets does not even run."""
        by_source = {self.plan.target_of(one.keys).source: one for one in self.plan.survey.guesses}
        for name, target in self.plan.existing.items():
            role = _ROLES.get(target.source[0], "tools")
            reaches = frozenset(one for one in self.plan.survey.definitions if one.kind == role)
            guess = by_source.get(target.source) or Guess(role, {}, reaches, name)
            if not target.remote_url:
                self._record(guess, self._runner.try_target(target), is_new=False)
        self.kept = [attempt for attempt in self.attempts if attempt.trial.blocks]
        return len(self.kept) == len(self.attempts)

    def _record(self, guess: Guess, trial: Trial, *, is_new: bool = True) -> Attempt:
        shows = _shown_by(trial, guess, self.plan.survey.definitions)
        self.attempts.append(Attempt(guess, trial, frozenset(shows), is_new))
        return self.attempts[-1]

    def _wanted(self, guess: Guess) -> set[Component]:
        """What it may lead to, and nothing better has shown."""
        settled = [one for one in self.kept if not one.may_give_way_to(guess)]
        reached = {one for one in self.definitions if one.place in guess.reaches}
        return reached - _shown_in([*settled, *self._simple])

    def _is_needed(self, guess: Guess) -> bool:
        unloadable = [one.trial.failed_to_load for one in self.attempts if one.trial.failed_to_load]
        command = self.plan.target_of(guess.keys).source[1]
        if any(f" {module}:" in command for module in unloadable):
            return False
        wanted = self._wanted(guess)
        # Starting a whole program is slow. Where one has passed an agent by, the next will too.
        for attempt in self.kept if guess.role == "agent" and not guess.call else ():
            wanted -= attempt.guess.reaches - attempt.shows
        return bool(wanted) or not (self.kept or self._simple)

    def _expected_tools(self, guess: Guess) -> int:
        """Settings often decide which tools a server lists."""
        if guess.role != "server":
            return 0
        return len({one.name for one in self.unseen if one.kind == "tool"})

    def _keep_if_useful(self, attempt: Attempt) -> bool:
        """Keep a trial that adds something, and drop the earlier ones that it makes needless."""
        guess, trial = attempt.guess, attempt.trial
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
        """Those in the source, corrected by what the running program has shown."""
        evidence = [attempt.trial.evidence for attempt in self.attempts]
        not_agents = set().union(*(one.not_agents for one in evidence))
        found = []
        for definition in self.plan.survey.definitions:
            # Made-up arguments give an agent another name, so runs are not added up.
            members = max(
                (one.members.get(definition, set()) for one in evidence), key=len, default=set()
            )
            if len(members) > 1:
                found += sorted(members, key=lambda one: one.member)
            elif not definition.marks or not not_agents.issuperset(definition.marks):
                found.append(definition)
        return found

    @property
    def unseen(self) -> list[Component]:
        shown = _shown_in(self.kept)
        return [one for one in self.definitions if one not in shown]

    def best_try_for(self, definition: Component) -> Attempt | None:
        """The innermost guess that failed says the most about it. Else the last that ran."""
        tries = [one for one in self.attempts if definition.place in one.guess.reaches]
        failed = [one for one in tries if one.trial.has_raised]
        functions = [one for one in failed if not one.guess.is_object]
        unloadable = [one for one in self.attempts if one.trial.failed_to_load]
        return next(reversed(functions or failed or tries or unloadable), None)

    def why_unseen(self, definition: Component) -> str:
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


def _joined(guesses: list[Guess]) -> Iterator[Guess]:
    """One guess for all the calls that can be made in one process."""
    groups: dict[str, Guess] = {}
    for guess in guesses:
        assert guess.call
        key = repr([guess.call.program, guess.call.app, {**guess.keys, "capture": ""}])
        first = groups.setdefault(key, guess)
        if first is not guess and first.call:
            stubs = tuple(dict.fromkeys(first.call.stubs + guess.call.stubs))
            call = replace(first.call, names=first.call.names + guess.call.names, stubs=stubs)
            reaches = first.reaches | guess.reaches
            groups[key] = replace(first, name="agents", reaches=reaches).making(call)
    return iter(groups.values())


def _shown_by(trial: Trial, guess: Guess, definitions: list[Component]) -> set[Component]:
    if guess.role == "consumed":
        return {one for one in guess.reaches if one.name in trial.blocks}
    defined = {one.name for one in definitions if one.kind == "tool"}
    tools = set(trial.tool_names)
    # A server that mounts another, or an agent that uses one, puts a prefix before its tools.
    for listed in trial.tool_names - defined:
        tools.update(listed[index + 1 :] for index, sign in enumerate(listed) if sign in "_./-")
    shown = {one for one in definitions if one.kind == "tool" and one.name in tools}
    servers = [one for one in definitions if one.kind == "server"]
    for server in servers if guess.role == "server" else ():
        if tools & server.tools.difference(*(one.tools for one in servers if one != server)):
            shown.add(server)
    # With no mark to go by, as in a built program, only a sole agent can be told.
    is_unmarked = guess.role == "agent" and not (guess.call or trial.evidence.has_notes)
    if trial.blocks and len(guess.reaches) == 1 and (guess.role == "server" or is_unmarked):
        shown |= guess.reaches
    return shown | trial.senders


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
