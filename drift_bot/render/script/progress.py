"""What the runs of one render have found so far: the agents, and the ways between them."""

from dataclasses import dataclass, field

from drift_bot.block.request import Request
from drift_bot.render.script.identity import Identity
from drift_bot.render.script.tools import Step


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
    unseen: str = ""
    """How the program could have run one out of the guard's sight, such as "uses grpc"."""
    unanswerable: bool = False
    """It demanded a call or a format that we could not give. Its retries are our doing."""
    held_until: float | None = None
    """When its first answer was let go, if that was held back for its clock to tick, and no other
    request of its own came meanwhile."""

    @property
    def has_tools(self) -> bool:
        return bool(self.identities[0].tools)

    @property
    def was_called(self) -> bool:
        return any(request.calls for request in self.requests)


@dataclass(frozen=True)
class Move:
    agent: Agent
    step: tuple[str, str | None]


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
        return any(agent.has_tools for agent in self.agents)

    def untried(self, agent: Agent) -> list[Step]:
        return [
            step
            for step in agent.steps.values()
            if step.arguments is not None
            and step.target not in self.reached
            and Move(agent, step.key) not in self.tried
        ]
