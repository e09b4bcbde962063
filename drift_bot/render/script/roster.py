"""Which agent sent each request of one run, and which of our calls are still unanswered."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.block.request import Request, ScriptedCall
from drift_bot.dialects import ID_PATTERN, read
from drift_bot.render.script.identity import Identity
from drift_bot.render.script.progress import Agent, Move, Progress
from drift_bot.render.script.tools import Step, is_refusal


@dataclass(eq=False)
class PlayedCall:
    agent: Agent
    call: ScriptedCall
    step: Step | None = None
    """None for a call that is meant to be refused, and for a final answer."""
    guarded: bool = False
    """While it is open, the program may not act."""
    open: bool = True
    hand_written: bool = False
    """It went to a loop that may run a tool whatever the name."""
    may_have_run: bool = False
    """That loop's reply was no refusal. It may yet save or send what a tool has done in memory."""

    @property
    def needs_guard(self) -> bool:
        return self.may_have_run or (self.open and self.guarded)

    @property
    def awaits_refusal(self) -> bool:
        return self.open and self.guarded and not self.step


def holds(turns: str, call: ScriptedCall) -> bool:
    """Whether a request's turns, as JSON text, repeat a call. Some clients drop or replace ids."""
    if re.search(f"call_{ID_PATTERN}", turns):
        return str(call.id) in turns
    return f'"{call.name}"' in turns


class Roster:
    def __init__(self, earlier: Progress) -> None:
        self.progress = earlier
        self.played: list[PlayedCall] = []
        self.answered: dict[str, Agent] = {}
        """Who got each answer, by the serial part of its ids."""
        self._first_new = len(earlier.agents)

    @property
    def new_agents(self) -> tuple[Agent, ...]:
        return self.progress.agents[self._first_new :]

    def held_by(self, request: Request) -> list[PlayedCall]:
        turns = compact(read(request).turns).decode()
        return [played for played in self.played if holds(turns, played.call)]

    def sender(self, block: Block, identity: Identity) -> Agent:
        """Find or add the agent that sent a request, and close the calls that it settles."""
        [request] = block.requests
        held = self.held_by(request)
        leading = self._leading_to(identity)
        target = leading.step.target if leading and leading.step else None
        agent = self._continued(block) or self._known(identity, held, only_equal=bool(target))
        if agent is None:
            agent = Agent([identity], _route_through(leading), identity.name or target)
            self.progress = replace(self.progress, agents=(*self.progress.agents, agent))
        elif agent in self.new_agents and identity.tools and identity not in agent.identities:
            agent.identities.append(identity)

        names = {agent.name, target if leading and leading.agent is not agent else None}
        reached = self.progress.reached.union(filter(None, names))
        self.progress = replace(self.progress, reached=reached)
        for played in self.played:
            is_reply = played.step or played in held or read(request).has_stored_history
            if played.open and played.agent is agent and is_reply:
                played.open = False
                played.may_have_run = played.hand_written and not is_refusal(_last_reply(block))
                if played.step and played.step.target:
                    self._mark_invalid(played)  # it came back without reaching the other agent
        if leading:
            leading.open = False
        return agent

    def _leading_to(self, identity: Identity) -> PlayedCall | None:
        """The open call that may have brought this agent in."""
        for played in reversed(self.played):
            if played.open and played.step:
                # Under another name it is some agent that runs meanwhile, as a guardrail does.
                names = {identity.name, played.step.target} - {None}
                return played if len(names) < 2 else None
        return None

    def _continued(self, block: Block) -> Agent | None:
        """A request that adds to a conversation stored by the provider may repeat nothing of it."""
        [request] = block.requests
        if block.tools or read(request).system or not read(request).has_stored_history:
            return None
        ids = re.findall(ID_PATTERN, compact(request.body).decode())
        return self.answered.get(max(ids, default=""))

    def _known(
        self, identity: Identity, held: list[PlayedCall], *, only_equal: bool
    ) -> Agent | None:
        # A block takes its tools from its first request, so they cannot come later.
        agents = [one for one in self.progress.agents[::-1] if one.has_tools or not identity.tools]
        for agent in agents:
            if any(map(identity.equals, agent.identities)):
                return agent
        if only_equal:
            return None
        for played in held:
            if played.awaits_refusal:
                return played.agent  # nobody else answers an invalid call
        for agent in agents:
            continues = any(played.agent is agent for played in held)
            if identity.resembles(agent.identities[-1], continues=continues):
                return agent
        return None

    def _mark_invalid(self, played: PlayedCall) -> None:
        was, played.call = played.call, replace(played.call, valid=False)
        if played.agent in self.new_agents:
            played.agent.requests = [
                replace(request, calls=(played.call,)) if was in request.calls else request
                for request in played.agent.requests
            ]


def _last_reply(block: Block) -> str:
    """What the program has said since the model last spoke."""
    parts = takewhile(lambda part: part.role != "assistant", reversed(block.prompt))
    said = [part.content.get("output", part.content.get("text")) for part in parts]
    return compact(said).decode()


def _route_through(played: PlayedCall | None) -> tuple[Move, ...]:
    if not (played and played.step):
        return ()
    return (*played.agent.route, Move(played.agent, played.step.key))
