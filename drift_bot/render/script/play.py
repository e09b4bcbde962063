"""One run of a program: whose request is whose, and what the stand-in says to it."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from drift_bot.block.encoding import compact, sha256
from drift_bot.block.model import Block, BlockError
from drift_bot.block.request import Request, ScriptedCall
from drift_bot.block.scripted import has_failed
from drift_bot.core.config.model import Target
from drift_bot.dialects import ID_PATTERN, Answer, Call, purpose_of, serial_id
from drift_bot.dialects.parse import MAX_REQUESTS, has_tools, parse_requests
from drift_bot.render.masking import clock
from drift_bot.render.notebook import Notebook
from drift_bot.render.script import calls, values
from drift_bot.render.script.calls import Evidence, Permission, ScriptStep
from drift_bot.render.script.identity import Identity, system_text, without_times_and_ids
from drift_bot.render.script.plan import Agent, CallOutcome, ScriptPlan, Turn, call_again
from drift_bot.render.script.record import Recording, without_attachments

DEFAULT_REQUESTS = 200
# An agent's further conversations do not count towards the limit, but must end some time.
_REPEATS_A_REQUEST = 6
_LEAST_BEFORE_TOOLS = 100
# An agent's later conversations get their final answer at once.
_FULL_CONVERSATIONS = 20
_ORDINARY = {"plain", "invalid", "again"}


class Play:
    def __init__(
        self,
        plan: ScriptPlan,
        target: Target,
        permission: Permission,
        notebook: Notebook,
        sent: Sequence[int],
        *,
        booleans: bool = True,
    ) -> None:
        """`sent` grows as our answers reach the program. `booleans` is the value of each one in
        a made-up answer."""
        self.booleans = booleans
        self.next_number = 1
        """Of the next reply. Its ids are made from this."""
        self.turns: dict[str, Turn] = {}
        """Our replies, by the serial part of their ids."""
        self.recordings: dict[Agent, Recording] = {}
        self.embeddings: list[Request] = []
        self.heard = 0
        """How many model requests the program has sent."""
        self.read_output: Callable[[], str] = str
        self.output_so_far = ""
        """What the program had printed when it sent its last request."""
        self.last_agent: Agent | None = None
        self.is_full = False
        """The last request was left unanswered, and the program is to be stopped."""
        self.unreadable: BlockError | None = None
        self.given_booleans: set[Agent] = set()
        self.evidence = Evidence(notebook)
        self._plan, self._target, self._permission = plan, target, permission
        self._notebook, self._sent = notebook, sent
        self._answers = list(target.answers)
        self._started = time.time()
        self._counted = 0
        self._sent_tools = False
        self._conversations: Counter[Agent] = Counter()
        self._openings: defaultdict[Turn, str] = defaultdict(str)
        self._questions: set[tuple[Agent | Turn, str]] = set()
        self._resuming: dict[Agent, bool] | None = None
        """In a second run on what the first left: whether each agent has picked that up."""

    @property
    def awaits_results(self) -> bool:
        """The program has calls to answer, and has said nothing since it got them."""
        turn = self._last_open()
        return turn is not None and not turn.followers

    @property
    def agents_heard(self) -> int:
        return len(self.recordings)

    @property
    def is_resuming(self) -> bool:
        return self._resuming is not None

    def resume(self) -> None:
        """The program is about to be run again. It gets final answers only."""
        self._resuming = {}
        self._answers = list(self._target.answers)

    def answer(self, request: Request, client: str) -> Answer | None:
        if self.is_full:
            return None
        if purpose_of(request) == "embeddings":
            self.embeddings.append(request)
            return Answer()
        request = without_attachments(request)
        try:
            block = parse_requests([request])
        except BlockError as error:
            if not has_tools(request.body):
                return Answer()
            self.unreadable, self.is_full = error, True
            return None
        self.heard += 1
        self.output_so_far = self.read_output()
        self._sent_tools |= bool(block.tools)

        evidence = self.evidence = Evidence(self._notebook)
        identity = Identity.of(block, evidence.agent_with(system_text(block)))
        held = self._held_by(block)
        agent = self.last_agent = self._sender(block, identity, held)
        turn, is_repeat = self._next_turn(agent, block, held)
        offered = self._offered(agent, block, evidence, client)
        recording = self._record(turn, block, held, is_repeat)
        if self._is_at_limit(turn):
            self.is_full = True
            return None

        if not is_repeat and not self.is_resuming and turn.conversation < _FULL_CONVERSATIONS:
            turn.steps = self._calls(turn, block, offered)
        answer = Answer(calls=tuple(step.call for step in turn.steps))
        if not turn.steps:
            answer = self._final_answer(turn, block, offered)
        answer = replace(answer, number=self.next_number, rank=_rank(turn, identity))
        self.next_number += 1
        turn.call_ids = answer.call_ids
        self.turns[serial_id(answer.number)] = turn
        if recording:
            not_before = recording.answered(tuple(_scripted(turn)), self._started)
            answer = replace(answer, not_before=not_before)
        return answer

    def _held_by(self, block: Block) -> list[Turn]:
        """The replies of ours that a request repeats or refers to, oldest first."""
        assert block.form
        text = compact(block.form.body).decode()
        serials = set(re.findall(ID_PATTERN, text))
        if "call_driftbot" in text or not self.turns:
            return [turn for serial, turn in self.turns.items() if serial in serials]
        # Some clients drop or replace the ids of calls, and some retell the calls in prose.
        history = compact(block.form.turns[1:]).decode()
        quoted = set(re.findall(r"[\"'`]([\w.-]+)(?=\\?[\"'`])", history))
        held = []
        for serial, turn in self.turns.items():
            is_named = any(step.tool in quoted for step in turn.steps)
            if serial in serials or is_named:
                held.append(turn)
        return held

    def _sender(self, block: Block, identity: Identity, held: list[Turn]) -> Agent:
        """Find or add the agent that sent a request."""
        leading = self._last_open()
        target = None
        if leading and leading.steps[0].made_by_framework:
            target = leading.steps[0].branch
            # Under another name it is some agent that runs meanwhile, as a guardrail does.
            if identity.name not in (None, target):
                leading, target = None, None
        agents = self._plan.agents
        agent = self._known(block, identity, held, only_equal=bool(target))
        if agent is None:
            agent = Agent([identity], identity.name or target)
            agents.append(agent)
        elif identity.tools and identity not in agent.identities:
            agent.identities.append(identity)

        if leading and leading.agent is agent:
            leading = None
        if agent not in self.recordings:
            self.recordings[agent] = Recording()
            is_further = leading and agents.index(leading.agent) < agents.index(agent)
            agent.reached_by = leading if is_further else None
        if leading:
            leading.followers.add(agent)
            takes_over = leading in held and leading.steps[0].kind != "sub-agent"
            leading.handed_over = takes_over or bool(target and leading.steps[0].kind == "handoff")
        return agent

    def _known(
        self, block: Block, identity: Identity, held: list[Turn], *, only_equal: bool
    ) -> Agent | None:
        assert block.form
        # A request that adds to a conversation stored by the provider may repeat nothing of it.
        if held and block.form.has_stored_history and not (block.tools or block.form.system):
            return held[-1].agent
        # A block takes its tools from its first request, so they cannot come later.
        agents = [one for one in self._plan.agents[::-1] if one.has_tools or not identity.tools]
        for agent in agents:
            if any(map(identity.equals, agent.identities)):
                return agent
        if only_equal:  # but for a prompt that holds the state of the conversation
            same = (one for one in agents if one.name and one.name == identity.name)
            return next((one for one in same if one.identities[0].tools == identity.tools), None)
        for turn in held:
            kinds = {step.kind for step in turn.steps}
            has_same_tools = identity.tools == turn.agent.identities[-1].tools
            # Nobody else answers an invalid call. And a prompt may be written anew for each step.
            if turn.is_open and (kinds == {"invalid"} or (has_same_tools and kinds <= _ORDINARY)):
                return turn.agent
        for agent in agents:
            continues = any(turn.agent is agent for turn in held)
            if identity.resembles(agent.identities[-1], continues=continues):
                return agent
        return None

    def _last_open(self) -> Turn | None:
        """An answer that is still held back cannot be why another agent speaks."""
        sent = (self.turns.get(serial_id(number)) for number in self._sent[::-1])
        return next((turn for turn in sent if turn and turn.is_open), None)

    def _next_turn(self, agent: Agent, block: Block, held: list[Turn]) -> tuple[Turn, bool]:
        """The reply that is due, still empty; and whether the same was asked before."""
        assert block.form
        asked = [
            clock.replace_timestamps(part.content["text"], lambda _: "")
            for part in block.prompt
            if part.role == "user" and part.kind == "text"
        ]
        turn = Turn(agent, (), opening="".join(asked[:1]), length=len(block.form.turns))
        own = [one for one in held if one.agent is agent]
        if not own and block.form.has_stored_history:
            own = [one for one in self.turns.values() if one.agent is agent]
        # Where calls are known by name alone, those of the agent's other conversations fit too.
        fitting = [one for one in own if one.opening == turn.opening and one.length < turn.length]
        previous = turn.previous = next(reversed(fitting or own), None)
        # A program that asks the same again has dropped our calls, and would for ever.
        question = previous or agent, sha256(compact([turn.length, asked]))
        is_repeat = question in self._questions
        self._questions.add(question)
        if previous:
            if previous.steps and previous.returned is None:
                _note_results(previous, block)
            invalid = [step for step in previous.steps if step.kind == "invalid"]
            turn.conversation, turn.given = (
                previous.conversation,
                [*previous.given, *previous.steps],
            )
            turn.played = previous.played.union(previous.returned or (), invalid)
        elif not _has_history(block) or agent.has_tools or not self._conversations[agent]:
            turn.conversation = self._conversations[agent]
            self._conversations[agent] += 1
        return turn, is_repeat

    def _offered(
        self, agent: Agent, block: Block, evidence: Evidence, client: str
    ) -> list[ScriptStep]:
        assert block.form
        if block.form.tool_choice == "none" or not calls.callable_tools(block):
            return []
        steps = list(calls.steps_offered(block, evidence, self._permission))
        steps = [step for step in steps if not calls.is_the_clients_own(step.tool, client)]
        with_steps = {step.tool for step in steps}
        for tool in calls.callable_tools(block):
            if calls.is_the_clients_own(tool.name, client):
                agent.has_clients_tools = True
            elif tool.name not in with_steps:
                is_allowed = self._permission.allows(tool)
                (agent.without_arguments if is_allowed else agent.forbidden).add(tool.name)
        if block.form.tool_choice == "one":
            # It is usually the way to give a structured answer, and no result comes back.
            chosen = [step for step in steps if step.tool == block.form.chosen_tool]
            return [replace(step, kind="answer") for step in chosen[:1]]
        invalid = calls.invalid_step(block, evidence, client, self._permission.reaches_nothing)
        if invalid:
            steps.append(invalid)
        if not self.is_resuming:
            agent.offered.update(dict.fromkeys(steps))
        return steps

    def _record(
        self, turn: Turn, block: Block, held: list[Turn], is_repeat: bool
    ) -> Recording | None:
        """None for a request that shows only what we did, and nothing of the program."""
        agent, recording = turn.agent, self.recordings[turn.agent]
        if self._resuming is not None:
            is_news = not is_repeat and (bool(recording.requests) or _has_history(block))
            if not self._resuming.setdefault(agent, is_news):
                return None
            recording.resumes = True
        elif agent.unanswerable and 0 < recording.first_length < turn.length:
            return None
        # Also those that the request does not hold, so that a side which has lost them is known.
        to_others: list[ScriptedCall] = []
        for earlier in self.turns.values():
            if earlier.agent is not agent and (earlier.conversation == 0 or earlier in held):
                to_others += _scripted(earlier)
        opening = without_times_and_ids(turn.opening)
        if turn.previous:
            opening = self._openings[turn.previous]
        elif opening not in recording.openings and _has_history(block):
            opening = next(reversed(recording.openings), opening)  # its start has been trimmed
        self._openings[turn] = opening
        recording.add(block, opening, tuple(to_others))
        if turn.previous:
            recording.results.update(turn.previous.returned or ())
        return recording

    def _is_at_limit(self, turn: Turn) -> bool:
        limit = self._target.requests or DEFAULT_REQUESTS
        self._counted += turn.conversation == 0
        most_heard = min(_REPEATS_A_REQUEST * limit, MAX_REQUESTS)
        if not self._sent_tools:
            # Room is kept for the first request with tools, however low the limit.
            return self.heard >= max(most_heard, _LEAST_BEFORE_TOOLS)
        return self._counted >= limit or self.heard >= most_heard

    def _calls(self, turn: Turn, block: Block, offered: list[ScriptStep]) -> list[ScriptStep]:
        assert block.form
        previous = turn.previous
        if unanswered := [step for step in turn.given if step not in turn.played]:
            return unanswered[:1]  # some loops answer only the first call of a turn
        several = block.form.parallel_calls
        steps = self._plan.next_steps(turn.agent, offered, turn.played, several=several)
        if not self._permission.reaches_nothing:
            return steps  # there a call has real effects, and none is made twice
        if previous and not steps:
            return [step for step in call_again(previous) if replace(step, kind="plain") in offered]
        is_undivided = several and not (turn.agent.groups or turn.agent.takes_one_call)
        if not previous and is_undivided and [step.kind for step in steps] == ["plain"]:
            return steps * 2  # so that an agent with one tool has a turn of several calls too
        return steps

    def _final_answer(self, turn: Turn, block: Block, offered: list[ScriptStep]) -> Answer:
        assert block.form
        agent, must_call = turn.agent, block.form.tool_choice in ("any", "one")
        endings = [step for step in offered if step.kind == "answer"]
        if must_call:  # such a loop is left through a tool
            ending = (CallOutcome.ENDED, CallOutcome.LED_ON)
            endings += [step for step in offered if agent.outcomes.get(step) in ending]
        if turn.previous and block.prompt[-1].kind == "result":  # that one was turned down
            refused = {step.tool for step in turn.previous.steps}
            endings = [step for step in endings if step.tool not in refused]

        if endings:
            step = replace(endings[0], kind="answer")
            tool = next(one for one in calls.callable_tools(block) if one.name == step.tool)
            made_up = compact(values.valid_arguments(tool, self.booleans)).decode()
            arguments = values.object_in(self._words(agent, made_up, only_json=True))
            turn.steps = [replace(step, call=Call(step.tool, arguments))]
            return Answer(calls=(turn.steps[0].call,))
        agent.unanswerable |= must_call
        made_up = values.json_answer(block, self.booleans) or Answer.text
        return Answer(self._words(agent, made_up, only_json=block.form.wants_json))

    def _words(self, agent: Agent, made_up: str, *, only_json: bool) -> str:
        """The next of the user's `answers`, if it can stand here."""
        if self._answers and (not only_json or self._answers[0].lstrip()[:1] in ("{", "[")):
            return self._answers.pop(0)
        if re.search(r":(true|false)\b", made_up):
            self.given_booleans.add(agent)
        return made_up


def _has_history(block: Block) -> bool:
    return any(part.role == "assistant" for part in block.prompt)


def _note_results(turn: Turn, block: Block) -> None:
    results = [part for part in block.prompt if part.kind == "result"]
    by_id = {part.call_id: part for part in results}
    by_name = {part.content.get("name"): part for part in results}
    turn.returned = []
    for step, call_id in zip(turn.steps, turn.call_ids, strict=True):
        if result := by_id.get(call_id) or by_name.get(step.tool):
            turn.returned.append(step)
            if has_failed(result.content, offline=True):
                turn.failed.append(step)
    # If none can be told from the others, they came as plain text or under ids of their own.
    turn.returned = turn.returned or list(turn.steps)


def _scripted(turn: Turn) -> Iterator[ScriptedCall]:
    for step, call_id in zip(turn.steps, turn.call_ids, strict=True):
        # What a framework says of an answer that we made up is no drift either.
        is_made_up = step.kind == "invalid" or (step.kind == "answer" and step.made_by_framework)
        yield ScriptedCall(call_id, step.tool, not is_made_up, step.call.arguments)


def _rank(turn: Turn, identity: Identity) -> str:
    """The shortest conversation first, and then by what every run's requests have in common."""
    opening = without_times_and_ids(turn.opening)
    return repr([f"{turn.length:06}", identity.prompt, sorted(identity.tools), opening])
