"""One run of a program against the script.

Each agent gets an invalid call, which shows how its history is sent back; then the calls that lead
to agents not yet seen; then a final answer.
"""

import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from drift_bot.block.encoding import compact
from drift_bot.block.model import Block, BlockError
from drift_bot.block.request import Request, ScriptedCall
from drift_bot.dialects import Answer, Call, read, serial_id
from drift_bot.dialects.parse import has_tools, parse_requests
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.masking.variations import strings
from drift_bot.render.notebook import Notebook
from drift_bot.render.script import tools, values
from drift_bot.render.script.identity import Identity, opening_of, system_text
from drift_bot.render.script.progress import Agent, Move, Progress
from drift_bot.render.script.roster import PlayedCall, Roster
from drift_bot.render.script.tools import Evidence, Step

# Requests that are answered and not recorded, as those of an agent from an earlier run are.
_MOST_UNRECORDED = 100
_TICK_SECONDS = 1


@dataclass(frozen=True)
class Style:
    """How to answer. A program that fails on one style is run again with another."""

    invalid_calls: bool = True
    booleans: bool | None = None
    """The value of each boolean in a structured answer. None means true, and also that until
    tools are sent every answer is "ok", whatever the request asks for."""


@dataclass(frozen=True)
class _Heard:
    """One request, with what is known of it."""

    request: Request
    block: Block
    agent: Agent
    evidence: Evidence
    client: str
    steps: list[Step]
    """The valid calls that this very request may be answered with."""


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
        self.style = style
        self.may_run_any_tool = True
        self.evidence = Evidence(notebook)
        self.heard = 0
        """How many model requests the program has sent."""
        self.sent_tools = False
        self.last_agent: Agent | None = None
        self.is_full = False
        """The last request was left unanswered, and the program is to be stopped."""
        self.unreadable: BlockError | None = None
        self.ignored_a_schema = False
        self.chose_booleans = False
        self.judged = False
        """Some of those booleans went to an agent without tools, as a guardrail is."""
        self._roster, self._route = Roster(earlier), list(route)
        self._notebook, self._limit, self._run_tools = notebook, limit, run_tools
        self._challenged: set[tuple[Agent, bytes]] = set()
        self._unrecorded = 0
        self._started = time.time()

    @property
    def progress(self) -> Progress:
        return self._roster.progress

    @property
    def new_agents(self) -> tuple[Agent, ...]:
        return self._roster.new_agents

    @property
    def awaits_reply(self) -> bool:
        """The program has not come back with the result of a call."""
        return any(played.open for played in self._roster.played)

    @property
    def awaits_refusal(self) -> bool:
        return any(played.awaits_refusal for played in self._roster.played)

    @property
    def may_have_run_a_tool(self) -> bool:
        return any(played.may_have_run for played in self._roster.played)

    def answer(self, request: Request, client: str) -> Answer | None:
        if self.is_full:
            return None
        self.heard += 1
        self.sent_tools |= has_tools(request.body)
        try:
            block = parse_requests([request])
        except BlockError as error:
            if not has_tools(request.body):
                return Answer()
            self.unreadable, self.is_full = error, True
            return None

        evidence = Evidence(self._notebook)
        if not self.may_run_any_tool:
            evidence.unseen = "may reach something real"
        identity = Identity.of(block, evidence.agent_with(system_text(block)))
        agent = self.last_agent = self._roster.sender(block, identity)
        steps = tools.steps_offered(block, evidence, self._run_tools)
        heard = _Heard(request, block, agent, evidence, client, steps)
        recorded = self._record(heard)
        at_limit = self.progress.recorded >= self._limit or self._unrecorded > _MOST_UNRECORDED
        if self.sent_tools and at_limit:
            self.is_full = True
            return None

        answer = Answer(self._text(heard), may_reason=self.sent_tools, number=self.heard)
        self._roster.answered[serial_id(answer.number)] = agent
        call = self._call(heard, answer.id("call"))
        answer = replace(answer, calls=(call,) if call else ())
        if recorded and call:
            made = self._roster.played[-1].call
            agent.requests[-1] = replace(agent.requests[-1], calls=(made,))
        not_before = self._hold_for_tick(agent) if recorded else 0
        return replace(answer, not_before=not_before, rank=_rank(block, identity))

    def _hold_for_tick(self, agent: Agent) -> float:
        """Whether a clock in whole seconds ticks between two requests must not be chance."""
        now = time.monotonic()
        if agent.held_until and now < agent.held_until:
            agent.held_until = None  # its conversations run at once, and read the clock at will
        if len(agent.requests) == 1:
            when = RenderTime(self._started, time.time())
            if any(when.shows_seconds(text) for _, text in strings(agent.requests[0].body)):
                agent.held_until = now + _TICK_SECONDS
                return agent.held_until
        return 0

    def _record(self, heard: _Heard) -> bool:
        agent, request = heard.agent, heard.request
        # Room is kept for the first request with tools, however many come before it.
        no_room = not self.sent_tools and self.progress.recorded >= self._limit - 1
        is_retry = agent.unanswerable and len(read(request).turns) > len(
            read(agent.requests[0]).turns
        )
        if agent not in self.new_agents or no_room or is_retry:
            if self.sent_tools:
                self._unrecorded += 1
            return False
        to_others = tuple(one.call for one in self._roster.played if one.agent is not agent)
        agent.requests.append(replace(request, earlier_calls=to_others))
        for step in heard.steps:
            agent.steps.setdefault(step.key, step)
        stepping = {step.tool for step in heard.steps}
        for tool in tools.callable_tools(heard.block):
            if tool.name not in stepping and not heard.evidence.about(tool, "output"):
                agent.wants_call = True
                if tools.looks_like_handoff(tool, heard.evidence):
                    agent.lookalikes.add(tool.name)
        return True

    def _text(self, heard: _Heard) -> str:
        if not read(heard.request).wants_json:
            return Answer.text
        if self.style.booleans is None and not self.sent_tools:
            self.ignored_a_schema = True
            self._give_up_on(heard.agent)
            return Answer.text
        text = compact(values.structured_answer(heard.request, self._booleans)).decode()
        self._note_booleans(text, heard)
        return text

    @property
    def _booleans(self) -> bool:
        return self.style.booleans is not False

    def _note_booleans(self, made_up: str, heard: _Heard) -> None:
        if re.search(r":(true|false)\b", made_up):
            self.chose_booleans = True
            self.judged |= not heard.agent.has_tools

    def _give_up_on(self, agent: Agent) -> None:
        if agent in self.new_agents and agent.requests:
            agent.unanswerable = True

    def _call(self, heard: _Heard, call_id: str) -> Call | None:
        agent, played = heard.agent, self._roster.played
        choice = read(heard.request).tool_choice
        if choice == "none" or not tools.callable_tools(heard.block):
            return None
        if choice != "one" and (call := self._invalid_call(heard)):
            by_hand = tools.is_hand_written(heard.block, heard.evidence, heard.client)
            scripted = ScriptedCall(call_id, call.name, False)
            played.append(PlayedCall(agent, scripted, guarded=True, hand_written=by_hand))
            return call
        if step := self._next_step(heard):
            scripted = ScriptedCall(call_id, step.tool, True)
            played.append(PlayedCall(agent, scripted, step, guarded=step.guarded))
            return Call(step.tool, step.arguments or {})
        if call := tools.output_call(heard.block, heard.evidence, self._booleans):
            # Not marked valid: what a framework says of an answer that we made up is not drift.
            played.append(PlayedCall(agent, ScriptedCall(call_id, call.name, False), open=False))
            self._note_booleans(call.arguments_text, heard)
            return call
        if choice != "auto":
            self._give_up_on(agent)
        return None

    def _invalid_call(self, heard: _Heard) -> Call | None:
        """Once in each conversation."""
        agent, request = heard.agent, heard.request
        history = (
            self._roster.played
            if read(request).has_stored_history
            else self._roster.held_by(request)
        )
        # A program that sends the same turns again has dropped the call, and would for ever.
        challenge = agent, compact(read(request).turns)
        was_called = challenge in self._challenged or any(one.agent is agent for one in history)
        if was_called or not self.style.invalid_calls:
            return None
        self._challenged.add(challenge)
        call = tools.invalid_call(heard.block, heard.evidence, heard.client)
        agent.lacks_invalid_call = call is None
        if call is None and tools.is_hand_written(heard.block, heard.evidence, heard.client):
            agent.unseen = heard.evidence.unseen
        return call

    def _next_step(self, heard: _Heard) -> Step | None:
        agent, offered = heard.agent, {step.key: step for step in heard.steps}
        if self._route and self._route[0].agent is agent:
            return offered.get(self._route.pop(0).step)
        for step in self.progress.untried(agent):
            if step.key in offered:
                tried = self.progress.tried | {Move(agent, step.key)}
                self._roster.progress = replace(self.progress, tried=tried)
                return offered[step.key]
        return None


def _rank(block: Block, identity: Identity) -> str:
    """The shortest conversation first, and then by what every run's requests have in common."""
    length = f"{len(block.prompt):06}"
    return repr([length, identity.prompt, sorted(identity.tools), opening_of(block.prompt)])
