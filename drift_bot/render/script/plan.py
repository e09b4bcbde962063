"""What the runs so far have shown of each agent, and which calls the next run makes.

The first run gives each agent all of its ordinary calls in one turn. If that turn does not come
back, one of them led to another agent or stopped the program. The calls are then split up, run by
run, until it is known which. The plan changes only between runs, so conversations that go on at
once all get the same calls, in whatever order their requests arrive.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from drift_bot.block.scripted import UNKNOWN_TOOL
from drift_bot.render.run import last_error
from drift_bot.render.script.calls import ScriptStep
from drift_bot.render.script.identity import Identity

_REFUSAL = (
    rf"(?i){UNKNOWN_TOOL}|ignore this call"
    r"|(unknown|invalid|unrecogni[sz]ed|unsupported|unavailable|no such)[ _-]?(tool|function)"
    r"|(tool|function)\b.{0,60}\bnot (found|exist|available|registered)"
)
# A frame of the program's own code, in a trace from Python and in one from Node.
_PYTHON_FRAME = r'File "(?![^"]*(?:-packages|/lib/python))[^"]*", line \d+, in (\w+)'
_NODE_FRAME = r"at (?:async )?(?:\w+\.)?(\w+) \((?!node:|[^)]*node_modules)"


class CallOutcome(Enum):
    """What came of a call. The values of the failures complete "the program ..."."""

    RETURNED = "returned"
    LED_ON = "led to another agent"
    REFUSED = "gave up on a tool that it does not know"
    CRASHED = "crashed"
    HUNG = "did not finish the call"
    ENDED = "ended without sending its result"
    UNANSWERED = "answered the other calls of its turn, and not that one"

    @property
    def is_failure(self) -> bool:
        return self not in (CallOutcome.RETURNED, CallOutcome.LED_ON)


@dataclass(eq=False)
class Agent:
    identities: list[Identity]
    name: str | None
    """From its framework, or from the handoff that led to it."""
    reached_by: "Turn | None" = None
    """The calls that were open when it first spoke, in the latest run that heard it."""
    offered: dict[ScriptStep, None] = field(default_factory=dict)
    """Every step that its requests have allowed, in order."""
    outcomes: dict[ScriptStep, CallOutcome] = field(default_factory=dict)
    groups: dict[ScriptStep, str] = field(default_factory=dict)
    """Steps with equal values share a turn, and the lowest goes first."""
    branching: set[str] = field(default_factory=set)
    """Tools after which another agent spoke. Their other arguments may lead to others."""
    is_finished: bool = False
    """A run that no call disrupted has taken its conversation to the end."""
    takes_one_call: bool = False
    fails_on_several: bool = False
    """The program has failed on a turn of several calls, and has not named one of them."""
    crash: str | None = None
    """The last error with which the program ended on its calls, perhaps by chance."""
    is_spared: bool | None = None
    """True while it is to get no calls, to see if the program then crashes too. False after."""
    forbidden: set[str] = field(default_factory=set)
    """Its tools that may not be called in this kind of run."""
    without_arguments: set[str] = field(default_factory=set)
    """Those for which no valid arguments were found."""
    has_clients_tools: bool = False
    unanswerable: bool = False
    """It demanded a call that we could not make. Its retries are our doing."""
    followers: dict[frozenset[ScriptStep], frozenset["Agent"]] = field(default_factory=dict)
    """Who spoke after each turn of calls that never came back."""

    @property
    def has_tools(self) -> bool:
        return bool(self.identities[0].tools)

    @property
    def ignores_calls(self) -> bool:
        """Nothing has come back, and the program went on alike whichever tool was called."""
        if CallOutcome.RETURNED in self.outcomes.values() or len(set(self.followers.values())) != 1:
            return False
        plain = sum(step.kind == "plain" for step in self.offered)
        return plain > 0 and len(self.followers) > min(plain, 2)


@dataclass(eq=False)
class Turn:
    """One reply of ours."""

    agent: Agent
    steps: Sequence[ScriptStep]
    call_ids: Sequence[str] = ()
    previous: "Turn | None" = None
    """Our last reply in the same conversation."""
    opening: str = ""
    """The first thing that the conversation's user said."""
    length: int = 0
    """How many turns the request had."""
    conversation: int = 0
    """Its number among the agent's conversations in this run."""
    played: frozenset[ScriptStep] = frozenset()
    """The steps that the conversation is done with, before this turn."""
    given: Sequence[ScriptStep] = ()
    """Those that it has been given."""
    returned: list[ScriptStep] | None = None
    """None until the agent comes back. Some loops answer only the first call of a turn."""
    failed: list[ScriptStep] = field(default_factory=list)
    followers: set[Agent] = field(default_factory=set)
    """The other agents that spoke while it was open."""
    handed_over: bool = False
    """One of them took the conversation over."""

    @property
    def is_open(self) -> bool:
        """The program owes us the results."""
        has_calls = any(step.kind != "answer" for step in self.steps)
        return has_calls and self.returned is None and not self.handed_over

    @property
    def unanswered_invalid_call(self) -> ScriptStep | None:
        unanswered = [step for step in self.steps if self.returned and step not in self.returned]
        return next((step for step in unanswered if step.kind == "invalid"), None)


class ScriptPlan:
    def __init__(self) -> None:
        self.agents: list[Agent] = []
        self._met_before: set[Agent] = set()
        self._own_errors: set[str] = set()
        """With these the program has crashed while it owed us nothing."""

    def has_more(self) -> bool:
        return any(self._needs_run(agent) for agent in self.agents if agent.reached_by is None)

    def knowledge(self) -> list[object]:
        """A run that leaves this as it was would only be repeated by the next."""
        known: list[object] = []
        for agent in self.agents:
            known += [dict(agent.outcomes), dict(agent.groups)]
            known += [agent.is_finished, agent.is_spared, agent.takes_one_call]
        return known

    def forget_unless(self, heard: Collection[Agent]) -> None:
        """Drop the agents that spoke only in a run which is not used."""
        self.agents = [one for one in self.agents if one in heard or one in self._met_before]

    def untried(self, agent: Agent) -> list[ScriptStep]:
        # Which agents come later in this run is a race, if conversations go on at once.
        earlier = {*self._met_before, *self.agents[: self.agents.index(agent)]}
        names = {one.name for one in earlier}
        steps = [step for step in agent.offered if step not in agent.outcomes]
        steps = [step for step in steps if step.kind != "variant" or step.tool in agent.branching]
        if agent.ignores_calls:
            steps = [step for step in steps if step.has_own_turn]
        return [
            step
            for step in steps
            if step.kind != "answer" and not (step.made_by_framework and step.branch in names)
        ]

    def next_steps(
        self,
        agent: Agent,
        offered: Sequence[ScriptStep],
        played: Collection[ScriptStep],
        *,
        several: bool,
    ) -> list[ScriptStep]:
        """The calls of a conversation's next turn. `several` says that it may have many."""
        if agent.is_spared or agent.crash in self._own_errors:
            return []
        several = several and not agent.takes_one_call
        untried = [step for step in self.untried(agent) if step not in played]
        wanted = {*untried, *self._leading_to_more(agent)}
        # Results that are known are asked for again, so that later turns have them in their
        # history, and since they may be what unlocks a tool.
        if not (wanted or agent.is_finished or played) or not wanted <= set(offered):
            known = [step for step in offered if agent.outcomes.get(step) is CallOutcome.RETURNED]
            known = [step for step in known if not step.has_own_turn]
            wanted.update(known if several else known[:1])

        def place(step: ScriptStep) -> tuple[bool, bool, bool, str]:
            is_known = step in agent.outcomes
            group = "" if is_known else agent.groups.get(step, "")
            return step.kind == "handoff", step.has_own_turn, is_known, group

        steps = sorted((s for s in offered if s in wanted and s not in played), key=place)
        if not steps or steps[0].has_own_turn or not several:
            return steps[:1]
        return [step for step in steps if place(step) == place(steps[0])]

    def learn(self, turns: Sequence[Turn], failure: CallOutcome | None, output: str) -> bool:
        """Take in a run that has ended, by `failure` or else normally.

        Gives whether it was disrupted: a call kept the program from going on as it would have.
        """
        is_news = was_disrupted = False
        for turn in turns:
            for step in turn.returned or ():
                is_news |= step not in turn.agent.outcomes
                turn.agent.outcomes.setdefault(step, CallOutcome.RETURNED)
            if turn.followers:
                turn.agent.branching.update(step.tool for step in turn.steps)
            if turn.agent.is_spared:
                turn.agent.is_spared = False
            # A provider would refuse the history from there on, which would hide real faults.
            if invalid := turn.unanswered_invalid_call:
                turn.agent.outcomes[invalid] = CallOutcome.UNANSWERED
                was_disrupted = True

        left_open = [turn for turn in turns if turn.is_open]
        if failure is CallOutcome.CRASHED and self._is_own_crash(left_open, output):
            left_open = []
        # Only the last calls can have stopped the program. Earlier ones are tried again.
        for turn in _distinct(left_open[-1:] if failure else left_open):
            was_disrupted |= self._learn_from_open(turn, failure, output, is_news)
        for turn in _distinct([turn for turn in turns if turn.handed_over]):
            was_disrupted |= self._learn_from_open(turn, None, "", is_news)
        for turn in turns:
            if not (was_disrupted or turn.is_open or turn.returned):
                turn.agent.is_finished = True
        self._met_before.update(self.agents)
        return was_disrupted

    def _is_own_crash(self, left_open: Sequence[Turn], output: str) -> bool:
        """Whether the program would have crashed so without our calls. They are then not blamed."""
        error = last_error(output).strip().partition("\n")[0]
        if left_open:
            left_open[-1].agent.crash = error
        else:
            self._own_errors.add(error)
        for agent in self.agents:
            if agent.crash in self._own_errors:
                blamed = [
                    step for step, one in agent.outcomes.items() if one is CallOutcome.CRASHED
                ]
                agent.outcomes = {s: one for s, one in agent.outcomes.items() if s not in blamed}
                agent.fails_on_several, agent.is_finished = False, True
        return error in self._own_errors

    def _learn_from_open(
        self, turn: Turn, failure: CallOutcome | None, output: str, is_news: bool
    ) -> bool:
        agent, steps = turn.agent, list(dict.fromkeys(turn.steps))
        outcome = failure or CallOutcome.ENDED
        invalid = next((step for step in steps if step.kind == "invalid"), None)
        if invalid and re.search(_REFUSAL, last_error(output)):
            agent.outcomes[invalid] = CallOutcome.REFUSED
            return True
        if (failure or not turn.followers) and (culprits := _in_trace(steps, output)):
            agent.outcomes.update(dict.fromkeys(culprits, failure or CallOutcome.CRASHED))
            return True

        is_silent = failure is not CallOutcome.CRASHED
        if is_silent and turn.previous is None and not steps[0].has_own_turn:
            agent.followers[frozenset(steps)] = frozenset(turn.followers)
        if len(turn.steps) > 1:
            agent.fails_on_several |= failure is not None
            if len(steps) == 1 or all(step in agent.outcomes for step in steps):
                agent.takes_one_call = True
            else:
                _split(agent, steps, is_silent)
                if not (is_silent or invalid or agent.outcomes) and agent.is_spared is None:
                    agent.is_spared = True
            return True
        if turn.followers and not failure:
            agent.outcomes[steps[0]] = CallOutcome.LED_ON
            return False
        # Late in a conversation, the cause may be the framework's limit on steps.
        may_be_late = turn.previous and is_news and failure is not CallOutcome.HUNG
        if not may_be_late or steps[0].kind in ("invalid", "again"):
            agent.outcomes[steps[0]] = outcome
        return True

    def _needs_run(self, agent: Agent) -> bool:
        if agent.crash in self._own_errors:
            return False
        return bool(not agent.is_finished or self.untried(agent) or self._leading_to_more(agent))

    def _leading_to_more(self, agent: Agent) -> list[ScriptStep]:
        """The steps that lead from this agent to one that needs another run."""
        steps: list[ScriptStep] = []
        for other in self.agents:
            turn = other.reached_by
            if (
                other in self._met_before
                and turn
                and turn.agent is agent
                and self._needs_run(other)
            ):
                steps += turn.steps
        return [s for s in steps if s in agent.outcomes and not agent.outcomes[s].is_failure]


def call_again(turn: Turn) -> list[ScriptStep]:
    """After a conversation's first turn of calls, one more, for a history of several steps."""
    worked = [step for step in turn.returned or () if step not in turn.failed]
    plain = [step for step in worked if step.kind == "plain"]
    if turn.previous or turn.agent.is_finished or not plain:
        return []
    tried = [turn.agent.outcomes[step] for step in turn.agent.outcomes if step.kind == "again"]
    if any(outcome is not CallOutcome.RETURNED for outcome in tried):
        return []
    return [replace(plain[0], kind="again")]


def _distinct(turns: Sequence[Turn]) -> list[Turn]:
    """One of each, where several conversations of an agent have had the same calls."""
    return list({(turn.agent, frozenset(turn.steps)): turn for turn in turns}.values())


def _in_trace(steps: Sequence[ScriptStep], output: str) -> list[ScriptStep]:
    functions = re.findall(_PYTHON_FRAME, output) + re.findall(_NODE_FRAME, output)
    # These are as likely to be the loop that calls the tools.
    names = set(functions) - {"main", "run", "execute", "call", "chat", "ask"}
    named = [step for step in steps if step.tool in names and step.kind != "invalid"]
    return named if len(named) == 1 else []


def _split(agent: Agent, steps: Sequence[ScriptStep], is_silent: bool) -> None:
    valid = [step for step in steps if step.kind != "invalid"]
    invalid = [step for step in steps if step.kind == "invalid"]
    if is_silent and CallOutcome.RETURNED not in agent.outcomes.values():
        # Two calls on their own are enough to show a program that ignores them all.
        parts = [valid[:1], valid[1:][-1:], valid[1:-1], invalid]
    elif invalid:
        parts = [valid, invalid]
    else:
        parts = [valid[: len(valid) // 2], valid[len(valid) // 2 :]]
    for number, part in enumerate(parts):
        for step in part:
            agent.groups[step] = agent.groups.get(step, "") + str(number)
