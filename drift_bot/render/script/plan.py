"""What the runs so far have shown of each agent, and which calls the next run makes.

The first run gives each agent all of its ordinary calls in one turn. If that turn does not come
back, one of them led to another agent or stopped the program. The calls are then split up, run by
run, until it is known which. The plan changes only between runs, so conversations that go on at
once all get the same calls, in whatever order their requests arrive.
"""

import re
from collections.abc import Collection, Sequence
from enum import Enum

import msgspec

from drift_bot.block import Block, Form
from drift_bot.block.scripted import UNKNOWN_TOOL
from drift_bot.render.script.calls import Step
from drift_bot.render.script.identity import Identity
from drift_bot.render.stack_traces import last_error, own_functions

# What a program says when it gives up on our invalid call.
_REFUSAL = (
    rf"(?i){UNKNOWN_TOOL}|ignore this call"
    r"|(unknown|invalid|unrecogni[sz]ed|unsupported|unavailable|no such)[ _-]?(tool|function)"
    r"|(tool|function)\b.{0,60}\bnot (found|exist|available|registered)"
)
# Functions with these names are as likely to be the loop that calls the tools as to be a tool.
_LOOP_NAMES = {"main", "run", "execute", "call", "chat", "ask"}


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


class Agent(msgspec.Struct, eq=False):
    """What the runs so far have shown of one agent."""

    identities: list[Identity]
    name: str | None
    """From its framework, or from the handoff that led to it."""
    reached_by: "Turn | None" = None
    """The calls that were open when it first spoke, in the latest run that heard it."""
    offered: dict[Step, None] = {}
    """Every step that its requests have allowed, in order."""
    outcomes: dict[Step, CallOutcome] = {}
    groups: dict[Step, str] = {}
    """Steps with equal values share a turn, and the lowest goes first."""
    branching: set[str] = set()
    """Tools after which another agent spoke. Their other arguments may lead to others."""
    followers: dict[frozenset[Step], frozenset["Agent"]] = {}
    """Who spoke after each first turn of calls that never came back."""
    is_finished: bool = False
    """A run that no call disrupted has taken its conversation to the end."""
    takes_one_call: bool = False
    fails_on_several: bool = False
    """The program has failed on a turn of several calls, and has not named one of them."""
    crash: str | None = None
    """The last error with which the program ended on its calls, perhaps by chance."""
    gets_no_calls: bool | None = None
    """True for one run in which it gets no calls, to see if the program crashes without them too.
    It is None before that run, and False after it."""
    forbidden: set[str] = set()
    """Its tools that may not be called in this kind of run."""
    without_arguments: set[str] = set()
    """Its tools for which no valid arguments were found."""
    has_claude_codes_tools: bool = False
    unanswerable: bool = False
    """It demanded a call that we could not make. Its retries are our doing."""

    @property
    def has_tools(self) -> bool:
        return bool(self.identities[0].tools)

    @property
    def ignores_calls(self) -> bool:
        """Whether no result has come back, and the program went on alike after any call."""
        if self.steps_that(CallOutcome.RETURNED) or len(set(self.followers.values())) != 1:
            return False
        plain = sum(step.kind == "plain" for step in self.offered)
        return plain > 0 and len(self.followers) > min(plain, 2)

    def steps_that(self, *outcomes: CallOutcome) -> list[Step]:
        return [step for step, outcome in self.outcomes.items() if outcome in outcomes]


class Turn(msgspec.Struct, eq=False):
    """One request of an agent's, and our reply to it."""

    agent: Agent
    block: Block
    form: Form
    length: int
    """How many messages the request has."""
    opening: str
    """The first thing that the conversation's user said."""
    previous: "Turn | None" = None
    """The last turn of the same conversation."""
    conversation: int = 0
    """Its number among the agent's conversations in this run."""
    given: Sequence[Step] = ()
    """The steps that the conversation has been given before this turn."""
    played: frozenset[Step] = frozenset()
    """Those of them that it is done with."""
    steps: Sequence[Step] = ()
    """Our calls. There are none in a final answer."""
    call_ids: Sequence[str] = ()
    returned: list[Step] | None = None
    """None until the agent comes back. Some loops answer only the first call of a turn."""
    failed: list[Step] = []
    """Those whose result was an error."""
    followers: set[Agent] = set()
    """The other agents that spoke while it was open."""
    handed_over: bool = False
    """One of them took the conversation over."""

    @property
    def has_history(self) -> bool:
        return any(part.role == "assistant" for part in self.form.parts)

    @property
    def is_open(self) -> bool:
        """The program owes us the results."""
        has_calls = any(step.kind != "answer" for step in self.steps)
        return has_calls and self.returned is None and not self.handed_over

    @property
    def invalid_step(self) -> Step | None:
        return next((step for step in self.steps if step.kind == "invalid"), None)


class ScriptPlan:
    """Chooses the calls of each run, from what came of the calls in the runs before it."""

    def __init__(self) -> None:
        self.agents: list[Agent] = []
        self._met_before: set[Agent] = set()
        """The agents that earlier runs have heard."""
        self._own_errors: set[str] = set()
        """With these the program has crashed while it owed us nothing."""

    def has_more(self) -> bool:
        """Whether another run has something to try."""
        return any(self._needs_run(agent) for agent in self.agents if agent.reached_by is None)

    def progress(self) -> list[object]:
        """Sums up what is known. A run that leaves this as it was would only be repeated."""
        known: list[object] = []
        for agent in self.agents:
            known += [dict(agent.outcomes), dict(agent.groups)]
            known += [agent.is_finished, agent.gets_no_calls, agent.takes_one_call]
        return known

    def untried(self, agent: Agent) -> list[Step]:
        """Gives the agent's steps that are still worth a call."""
        # Which agents come later in this run is a race, if conversations go on at once.
        earlier = self._met_before.union(self.agents[: self.agents.index(agent)])
        met = {known.name for known in earlier}
        steps = []
        ignores_calls = agent.ignores_calls
        for step in agent.offered:
            is_pointless = (
                step.kind == "answer"
                or (step.kind == "variant" and step.tool not in agent.branching)
                or (ignores_calls and not step.has_own_turn)
                or (step.made_by_framework and step.branch in met)
            )
            if not is_pointless and step not in agent.outcomes:
                steps.append(step)
        return steps

    def next_steps(self, turn: Turn, offered: Sequence[Step], *, several: bool) -> list[Step]:
        """Chooses the calls for a turn. `several` says that its request allows more than one."""
        agent = turn.agent
        if agent.gets_no_calls or agent.crash in self._own_errors:
            return []
        several = several and not agent.takes_one_call
        wanted = (set(self.untried(agent)) - turn.played) | self._leading_to_more(agent)
        # Results that are known are asked for again, so that later turns have them in their
        # history, and since they may be what unlocks a tool.
        if not (wanted or agent.is_finished or turn.played) or not wanted <= set(offered):
            returned = set(agent.steps_that(CallOutcome.RETURNED))
            known = [step for step in offered if step in returned and not step.has_own_turn]
            wanted.update(known if several else known[:1])
        wanted -= turn.played

        def place(step: Step) -> tuple[bool, bool, bool, str]:
            is_known = step in agent.outcomes
            group = "" if is_known else agent.groups.get(step, "")
            return step.kind == "handoff", step.has_own_turn, is_known, group

        steps = sorted((step for step in offered if step in wanted), key=place)
        if not steps or steps[0].has_own_turn or not several:
            return steps[:1]
        return [step for step in steps if place(step) == place(steps[0])]

    def learn(
        self, heard: Collection[Agent], turns: list[Turn], failure: CallOutcome | None, output: str
    ) -> bool:
        """Take in a run that has ended, by `failure` or else normally.

        Gives whether it was disrupted: a call kept the program from going on as it would have.
        """
        # An agent may have spoken only in a run that is not used.
        self._met_before.update(heard)
        self.agents = [agent for agent in self.agents if agent in self._met_before]
        has_new_results = was_disrupted = False
        for turn in turns:
            agent = turn.agent
            for step in turn.returned or ():
                has_new_results |= step not in agent.outcomes
                agent.outcomes.setdefault(step, CallOutcome.RETURNED)
            if turn.followers:
                agent.branching.update(step.tool for step in turn.steps)
            if agent.gets_no_calls:
                agent.gets_no_calls = False
            # A provider would refuse the history from there on, which would hide real faults.
            if turn.returned and (invalid := turn.invalid_step) and invalid not in turn.returned:
                agent.outcomes[invalid] = CallOutcome.UNANSWERED
                was_disrupted = True

        left_open = [turn for turn in turns if turn.is_open]
        if failure is CallOutcome.CRASHED and self._is_own_crash(left_open, output):
            left_open = []
        # Only the last calls can have stopped the program. Earlier ones are tried again.
        for turn in _distinct(left_open[-1:] if failure else left_open):
            was_disrupted |= _learn_from_open(turn, failure, output, has_new_results)
        for turn in _distinct([turn for turn in turns if turn.handed_over]):
            was_disrupted |= _learn_from_open(turn, None, "", has_new_results)
        for turn in turns:
            turn.agent.is_finished |= not (was_disrupted or turn.is_open or turn.returned)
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
                for step in agent.steps_that(CallOutcome.CRASHED):
                    del agent.outcomes[step]
                agent.fails_on_several = False
                agent.is_finished = True
        return error in self._own_errors

    def _needs_run(self, agent: Agent) -> bool:
        if agent.crash in self._own_errors:
            return False
        return bool(not agent.is_finished or self.untried(agent) or self._leading_to_more(agent))

    def _leading_to_more(self, agent: Agent) -> set[Step]:
        """Gives the steps that lead from this agent to one that needs another run."""
        steps: set[Step] = set()
        for other in self._met_before:
            if other.reached_by and other.reached_by.agent is agent and self._needs_run(other):
                steps.update(other.reached_by.steps)
        return steps.intersection(agent.steps_that(CallOutcome.RETURNED, CallOutcome.LED_ON))


def _distinct(turns: Sequence[Turn]) -> list[Turn]:
    """Keeps one turn of each, where several conversations of an agent have had the same calls."""
    return list({(turn.agent, frozenset(turn.steps)): turn for turn in turns}.values())


def _learn_from_open(
    turn: Turn, failure: CallOutcome | None, output: str, has_new_results: bool
) -> bool:
    """Blames or splits up calls whose results never came. Gives whether they disrupted the run.

    `has_new_results` says that the run has brought some result that was not known before.
    """
    agent = turn.agent
    steps = list(dict.fromkeys(turn.steps))
    invalid = turn.invalid_step
    if invalid and re.search(_REFUSAL, last_error(output)):
        agent.outcomes[invalid] = CallOutcome.REFUSED
        return True
    # A stack trace that names one of the tools saves the runs that would find it.
    in_trace = own_functions(output) - _LOOP_NAMES
    named = [step for step in steps if step.tool in in_trace and step.kind != "invalid"]
    if len(named) == 1 and (failure or not turn.followers):
        agent.outcomes[named[0]] = failure or CallOutcome.CRASHED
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
            if not (is_silent or invalid or agent.outcomes) and agent.gets_no_calls is None:
                agent.gets_no_calls = True
        return True
    if turn.followers and not failure:
        agent.outcomes[steps[0]] = CallOutcome.LED_ON
        return False
    # Late in a conversation, the cause may be the framework's limit on steps.
    may_be_late = turn.previous and has_new_results and failure is not CallOutcome.HUNG
    if not may_be_late or steps[0].kind in ("invalid", "again"):
        agent.outcomes[steps[0]] = failure or CallOutcome.ENDED
    return True


def _split(agent: Agent, steps: Sequence[Step], is_silent: bool) -> None:
    """Give these steps, which shared a turn, several turns."""
    valid = [step for step in steps if step.kind != "invalid"]
    invalid = [step for step in steps if step.kind == "invalid"]
    if is_silent and not agent.steps_that(CallOutcome.RETURNED):
        # The first and the last call on their own are enough to show a program that ignores calls.
        parts = [valid[:1], valid[1:][-1:], valid[1:-1], invalid]
    elif invalid:
        parts = [valid, invalid]
    else:
        parts = [valid[: len(valid) // 2], valid[len(valid) // 2 :]]
    for number, part in enumerate(parts):
        for step in part:
            agent.groups[step] = agent.groups.get(step, "") + str(number)
