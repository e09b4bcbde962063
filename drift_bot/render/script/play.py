"""One run of a program against the script.

Each agent gets an invalid call, which shows how its history is sent back; then the calls that lead
to agents not yet seen; then a final answer.
"""

import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from drift_bot.block.encoding import compact
from drift_bot.block.model import Block, BlockError
from drift_bot.block.parse import has_tools, parse_requests
from drift_bot.block.request import Request, ScriptedCall
from drift_bot.render.notebook import Notebook
from drift_bot.render.probe import notes
from drift_bot.render.replies.wire import ID_PATTERN, Answer, Call, serial_id
from drift_bot.render.script import tools, values
from drift_bot.render.script.identity import Identity, system_text
from drift_bot.render.script.tools import Evidence, Step

# Requests that are answered and not recorded, as those of an agent from an earlier run are.
_MOST_UNRECORDED = 100


@dataclass(frozen=True)
class Style:
    """How to answer. A program that fails on one style is run again with another."""

    invalid_calls: bool = True
    booleans: bool | None = None
    """The value of each boolean in a structured answer. None means true, and also that until
    tools are sent every answer is "ok", whatever the request asks for."""
    usual_hosts: bool = True


@dataclass(eq=False)
class Agent:
    identities: list[Identity]
    route: tuple["Move", ...]
    """The calls that lead to it from the program's start."""
    name: str | None
    """From its framework, or from the handoff that led to it."""
    requests: list[Request] = field(default_factory=list)
    steps: dict[tuple[str, str | None], Step] = field(default_factory=dict)
    lookalikes: set[str] = field(default_factory=set)
    """Tools that may be handoffs, but that no framework vouches for."""
    wants_call: bool = False
    """It has tools of the user's, so its requests lack something if it was given no call."""
    lacks_invalid_call: bool = False
    """No call was known that is sure to run none of them."""
    unanswerable: bool = False
    """It demanded a call or a format that we could not give. Its retries are our doing."""


@dataclass(frozen=True)
class Move:
    agent: Agent
    step: tuple[str, str | None]


@dataclass(eq=False)
class _Played:
    """A call that we made in this run."""

    agent: Agent
    call: ScriptedCall
    step: Step | None
    guarded: bool
    open: bool = True


@dataclass(frozen=True)
class Progress:
    """What the runs so far have found."""

    agents: tuple[Agent, ...] = ()
    tried: frozenset[Move] = frozenset()
    reached: frozenset[str] = frozenset()
    """The agents' names, by every handoff that has led to one."""

    @property
    def recorded(self) -> int:
        return sum(len(agent.requests) for agent in self.agents)

    @property
    def has_tools(self) -> bool:
        return any(identity.tools for agent in self.agents for identity in agent.identities)

    def untried(self, agent: Agent) -> list[Step]:
        return [
            step
            for step in agent.steps.values()
            if step.arguments is not None
            and step.target not in self.reached
            and Move(agent, step.key) not in self.tried
        ]


class Play:
    """Answers the requests of one run. Agents from earlier runs are only passed through."""

    def __init__(
        self,
        earlier: Progress,
        route: Sequence[Move],
        style: Style,
        notebook: Notebook,
        *,
        limit: int,
        run_tools: Collection[str],
    ) -> None:
        self.progress = earlier
        self.style = style
        self.heard = 0
        """How many model requests the program has sent."""
        self.last_heard = time.monotonic()
        self.last_agent: Agent | None = None
        self.is_full = False
        """The last request was left unanswered, and the program is to be stopped."""
        self.unreadable: BlockError | None = None
        self.ignored_a_schema = False
        self.chose_booleans = False
        self._earlier, self._route = earlier, list(route)
        self._notebook, self._limit, self._run_tools = notebook, limit, run_tools
        self._played: list[_Played] = []
        self._challenged: set[tuple[Agent, bytes]] = set()
        self._answered: dict[str, Agent] = {}
        self._unrecorded = 0
        self._sent_tools = False

    @property
    def new_agents(self) -> tuple[Agent, ...]:
        return self.progress.agents[len(self._earlier.agents) :]

    @property
    def awaits_reply(self) -> bool:
        """The program has not come back with the result of a call."""
        return any(played.open for played in self._played)

    @property
    def awaits_refusal(self) -> bool:
        return any(played.open and played.guarded and not played.step for played in self._played)

    def answer(self, request: Request, client: str) -> Answer | None:
        if self.is_full:
            return None
        self.heard += 1
        self.last_heard = time.monotonic()
        self._sent_tools |= has_tools(request.body)
        try:
            block = parse_requests([request])
        except BlockError as error:
            if not has_tools(request.body):
                return Answer()
            self.unreadable, self.is_full = error, True
            return None

        evidence = Evidence(self._notebook)
        text = compact(request.body.get(request.turns_key or "")).decode()
        held = [played for played in self._played if holds(text, played.call)]
        agent = self.last_agent = self._sender(block, evidence, held)
        recorded = self._record(agent, request, block, evidence)
        if self._sent_tools and (
            self.progress.recorded >= self._limit or self._unrecorded > _MOST_UNRECORDED
        ):
            self.is_full = True
            return None

        answer = Answer(self._text(agent, request), may_reason=self._sent_tools, number=self.heard)
        self._answered[serial_id(answer.number)] = agent
        answer = self._with_call(answer, agent, block, evidence, client, held, text)
        if recorded and answer.call:
            agent.requests[-1] = replace(agent.requests[-1], calls=(self._played[-1].call,))
        self._set_guard()
        return answer

    def _sender(self, block: Block, evidence: Evidence, held: list[_Played]) -> Agent:
        """Find the agent that sent a request, and close the calls that the request settles."""
        identity = Identity.of(block, evidence.agent_with(system_text(block)))
        waiting = [played for played in self._played if played.open]
        leading = next((played for played in reversed(waiting) if played.step), None)
        if leading and leading.step and identity.name and leading.step.target:
            # Some other agent is running at the same time, as a guardrail does.
            leading = leading if identity.name == leading.step.target else None
        target = leading.step.target if leading and leading.step else None

        agent = self._continued(block) or self._known(identity, held, only_equal=bool(target))
        if agent is None:
            route = (*leading.agent.route, _move(leading)) if leading else ()
            agent = Agent([identity], route, identity.name or target)
            self.progress = replace(self.progress, agents=(*self.progress.agents, agent))
        elif agent in self.new_agents and identity.tools and identity not in agent.identities:
            agent.identities.append(identity)

        names = {agent.name, target if leading and leading.agent is not agent else None}
        self.progress = replace(
            self.progress, reached=self.progress.reached.union(filter(None, names))
        )
        for played in waiting:
            returned = played.agent is agent and (played in held or played.step is not None)
            stored = played.agent is agent and block.requests[0].has_stored_history
            if played is leading or returned or stored:
                played.open = False
            if returned and played.step and played.step.target:
                self._mark_invalid(played)  # it reached no other agent
        return agent

    def _continued(self, block: Block) -> Agent | None:
        """A request that adds to a conversation stored by the provider may repeat nothing of it."""
        request = block.requests[0]
        if block.tools or request.system or not request.has_stored_history:
            return None
        ids = re.findall(ID_PATTERN, compact(request.body).decode())
        return self._answered.get(max(ids, default=""))

    def _known(self, identity: Identity, held: list[_Played], *, only_equal: bool) -> Agent | None:
        agents = self.progress.agents[::-1]
        for agent in agents:
            if any(map(identity.equals, agent.identities)):
                return agent
        if only_equal:
            return None
        for played in held:
            if played.open and not played.step and played.guarded:
                return played.agent  # nobody else answers an invalid call
        for agent in agents:
            continues = any(played.agent is agent for played in held)
            if identity.resembles(agent.identities[-1], continues=continues):
                return agent
        return None

    def _mark_invalid(self, played: _Played) -> None:
        was, played.call = played.call, replace(played.call, valid=False)
        requests = played.agent.requests
        if played.agent in self.new_agents:
            requests[:] = [
                replace(request, calls=(played.call,)) if was in request.calls else request
                for request in requests
            ]

    def _record(self, agent: Agent, request: Request, block: Block, evidence: Evidence) -> bool:
        # Room is kept for the first request with tools, however many come before it.
        no_room = not self._sent_tools and self.progress.recorded >= self._limit - 1
        is_retry = agent.unanswerable and len(request.turns) > len(agent.requests[0].turns)
        if agent not in self.new_agents or no_room or is_retry:
            self._unrecorded += self._sent_tools
            return False
        to_others = tuple(played.call for played in self._played if played.agent is not agent)
        agent.requests.append(replace(request, earlier_calls=to_others))
        for step in tools.steps_offered(block, evidence, self._run_tools):
            agent.steps.setdefault(step.key, step)
        stepping = {step.tool for step in agent.steps.values()}
        for tool in tools.callable_tools(block):
            if tool.name not in stepping and not evidence.about(tool, "output"):
                agent.wants_call = True
                if tools.looks_like_handoff(tool, evidence):
                    agent.lookalikes.add(tool.name)
        return True

    def _text(self, agent: Agent, request: Request) -> str:
        if not values.wants_json(request):
            return Answer.text
        if self.style.booleans is None and not self._sent_tools:
            self.ignored_a_schema = True
            self._give_up_on(agent)
            return Answer.text
        text = compact(values.structured_answer(request, self._booleans)).decode()
        self._note_booleans(text)
        return text

    @property
    def _booleans(self) -> bool:
        return self.style.booleans is not False

    def _note_booleans(self, made_up: str) -> None:
        self.chose_booleans |= bool(re.search(r":(true|false)\b", made_up))

    def _give_up_on(self, agent: Agent) -> None:
        if agent in self.new_agents and agent.requests:
            agent.unanswerable = True

    def _with_call(
        self,
        answer: Answer,
        agent: Agent,
        block: Block,
        evidence: Evidence,
        client: str,
        held: list[_Played],
        turns: str,
    ) -> Answer:
        request = block.requests[0]
        choice = tools.tool_choice(request)
        offered = {tool.name for tool in tools.callable_tools(block)}
        if not offered or choice == "none" or str(request.path).endswith("/cachedContents"):
            return answer

        def calling(call: Call, step: Step | None = None, *, guarded: bool = False) -> Answer:
            # Whatever a framework writes about an answer that we made up is not drift either.
            scripted = ScriptedCall(answer.call_id, call.name, valid=step is not None)
            is_final = not (step or guarded)
            self._played.append(_Played(agent, scripted, step, guarded, open=not is_final))
            return replace(answer, call=call)

        begun = any(played.agent is agent for played in held) or (
            request.has_stored_history and any(played.agent is agent for played in self._played)
        )
        # A program that sends the same turns again has dropped the call, and would for ever.
        challenge = (agent, turns.encode())
        fresh = not begun and challenge not in self._challenged and choice != "one"
        if fresh and self.style.invalid_calls:
            self._challenged.add(challenge)
            if call := tools.invalid_call(block, evidence, client):
                return calling(call, guarded=True)
            agent.lacks_invalid_call = True
        if step := self._next_step(agent, offered):
            return calling(Call(step.tool, step.arguments or {}), step, guarded=step.guarded)
        if call := tools.output_call(block, evidence, self._booleans):
            self._note_booleans(call.arguments_text)
            return calling(call)
        if choice != "auto":
            self._give_up_on(agent)
        return answer

    def _next_step(self, agent: Agent, offered: Collection[str]) -> Step | None:
        if self._route and self._route[0].agent is agent:
            return agent.steps[self._route.pop(0).step]
        step = next((step for step in self.progress.untried(agent) if step.tool in offered), None)
        if step:
            tried = self.progress.tried | {Move(agent, step.key)}
            self.progress = replace(self.progress, tried=tried)
        return step

    def _set_guard(self) -> None:
        guarded = [played.agent for played in self._played if played.open and played.guarded]
        names = {name for agent in guarded for name in agent.identities[-1].tools}
        if guarded:
            self._notebook.write(notes.CALL_OPEN, "\n".join(sorted(names)))
        else:
            self._notebook.erase(notes.CALL_OPEN)


def _move(played: _Played) -> Move:
    assert played.step
    return Move(played.agent, played.step.key)


def holds(turns: str, call: ScriptedCall) -> bool:
    """Whether a request's turns, as JSON text, repeat a call. Some clients drop or replace ids."""
    if re.search(f"call_{ID_PATTERN}", turns):
        return str(call.id) in turns
    return f'"{call.name}"' in turns
