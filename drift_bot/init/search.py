"""Trying a project's guesses until each of its servers and agents has a target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from drift_bot.init.candidate import Candidate, Definition
from drift_bot.init.plan import ProjectPlan
from drift_bot.init.runner import Runner, target_of
from drift_bot.init.settings import Settings, settings_of
from drift_bot.init.trial import FailedGuess, Trial


@dataclass
class ProjectSearch:
    plan: ProjectPlan
    found: list[Trial] = field(default_factory=list)
    failed: list[tuple[Candidate, FailedGuess]] = field(default_factory=list)
    shown: set[Definition] = field(default_factory=set)
    """The servers and agents that `found` renders."""

    def run(self, runner: Runner, on_success: Callable[[], None]) -> None:
        candidates = self.plan.survey.candidates
        is_consumed = any(candidate.role == "consumed" for candidate in candidates)
        settings = Settings() if is_consumed else settings_of(self.plan.project)
        for candidate in candidates:
            if self._is_needless(candidate):
                continue
            trial = runner.try_guess(
                candidate.keys,
                settings,
                expected_tools=self._expected_tools(candidate),
                patient=candidate.role != "server" or len(candidates) == 1,
            )
            self._note_failures(candidate, trial)
            if trial.blocks and self._adds_something(candidate, trial):
                self.found.append(self._only_working_servers(trial))
                on_success()
            if trial.blocks:
                self.shown |= self._really_shown(candidate)

    @property
    def tools(self) -> list[Definition]:
        return [one for one in self.plan.survey.definitions if one.kind == "tool"]

    @property
    def unwatched(self) -> list[Definition]:
        return [one for one in self.plan.survey.definitions if not self._is_watched(one)]

    @property
    def left_out(self) -> list[FailedGuess]:
        """The failures that no later guess made up for."""
        return [
            failure
            for candidate, failure in self.failed
            if candidate.role == "consumed" or not self._is_needless(candidate)
        ]

    def _is_needless(self, candidate: Candidate) -> bool:
        if candidate.role == "tools" and self.found:
            return all(self._has_seen(name) for one in candidate.shows for name in one.tools)
        return candidate.shows <= self.shown

    def _really_shown(self, candidate: Candidate) -> set[Definition]:
        """A program may hold several servers or agents, of which one request meets only some."""
        if candidate.role == "server" and len(candidate.shows) == 1:
            return set(candidate.shows)
        return set(filter(self._has_tools_of, candidate.shows))

    def _expected_tools(self, candidate: Candidate) -> int:
        """Settings often decide which tools a server lists."""
        if candidate.role != "server":
            return 0
        return len({tool.name for tool in self.tools if not self._has_seen(tool.name)})

    def _note_failures(self, candidate: Candidate, trial: Trial) -> None:
        for failure in trial.failures:
            # A failed install fails every guess in the same words.
            if all(failure.failed != earlier.failed for _, earlier in self.failed):
                self.failed.append((candidate, failure))

    def _adds_something(self, candidate: Candidate, trial: Trial) -> bool:
        is_new = candidate.role != "tools" and candidate.shows.isdisjoint(self.shown)
        return is_new or not all(map(self._has_seen, trial.tool_names))

    def _only_working_servers(self, trial: Trial) -> Trial:
        """One that cannot start here would make every check an error."""
        if trial.target.source[0] != "mcp-config" or not trial.failures:
            return trial
        keys = {**trial.keys, "servers": list(trial.blocks)}
        return replace(trial, keys=keys, target=target_of(keys, self.plan.defaults))

    def _is_watched(self, definition: Definition) -> bool:
        if definition.kind == "tool":
            return self._has_seen(definition.name)
        if definition in self.shown or any(definition.name in one.blocks for one in self.found):
            return True
        return bool(definition.tools) and self._has_tools_of(definition)

    def _has_tools_of(self, definition: Definition) -> bool:
        """A tool that another agent has too is weak evidence that this one was seen."""
        others = (one.tools for one in self.plan.survey.definitions if one != definition)
        telling = definition.tools.difference(*others) or definition.tools
        return not telling or any(map(self._has_seen, telling))

    def _has_seen(self, name: str) -> bool:
        """A server that mounts another puts a prefix before its tools' names."""
        seen = {name for trial in self.found for name in trial.tool_names}
        renamed = seen - {tool.name for tool in self.tools}
        endings = tuple(separator + name for separator in "_./-")
        return name in seen or any(other.endswith(endings) for other in renamed)
