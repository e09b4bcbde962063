"""One run of a program: whose request is whose, and what the stand-in says to it."""

import re
import time
from collections import Counter
from dataclasses import replace

from drift_bot import dialects
from drift_bot.block import Block, BlockError, Form, Request, as_object, compact, sha256
from drift_bot.block.scripted import has_failed
from drift_bot.dialects import Answer, Call
from drift_bot.render.masking import clock
from drift_bot.render.run import Run
from drift_bot.render.script import values
from drift_bot.render.script.calls import FrameworkNotes, PossibleCalls, Step
from drift_bot.render.script.identity import Identity, system_text, without_times_and_ids
from drift_bot.render.script.plan import Agent, CallOutcome, ScriptPlan, Turn
from drift_bot.render.script.record import Recording, without_attachments

DEFAULT_REQUESTS = 200
# An agent's further conversations do not count towards the limit, but must end some time.
_REPEATS_A_REQUEST = 6
# Room is kept for the first request with tools, however low the limit.
_LEAST_BEFORE_TOOLS = 100
# An agent's later conversations get their final answer at once.
_FULL_CONVERSATIONS = 20


class Play:
    """Plays the model for one run. The stand-in calls `answer` for each request, one at a time."""

    def __init__(self, run: Run, plan: ScriptPlan, booleans: bool, first_number: int) -> None:
        """`booleans` is the value of each one in a made-up answer."""
        self.booleans = booleans
        self.next_number = first_number
        """The number of the next reply. Its ids are made from this."""
        self.turns: dict[int, Turn] = {}
        """Our replies, by their numbers."""
        self.recordings: dict[Agent, Recording] = {}
        self.embeddings: list[Request] = []
        self.heard = 0
        """How many model requests the program has sent."""
        self.last_agent: Agent | None = None
        self.must_stop = False
        """The last request was left unanswered, and the program is to be stopped."""
        self.unreadable: BlockError | None = None
        self.given_booleans: set[Agent] = set()
        """The agents that got a made-up answer with a boolean in it."""
        self.is_resuming = False
        """The program is running again on what it left, and gets final answers only."""
        self._run, self._plan = run, plan
        self._answers = list(run.target.answers)
        self._started = time.time()
        self._counted = 0
        """The requests that count towards the limit: those of each agent's first conversation."""
        self._has_sent_tools = False
        self._conversations: Counter[Agent] = Counter()
        self._questions: set[tuple[Agent | Turn, str]] = set()
        """Each request's place in its conversation, with a digest of what the user had asked."""
        self._picked_up: dict[Agent, bool] = {}
        """While resuming: whether each agent has picked up what was left."""

    @property
    def awaits_results(self) -> bool:
        """Whether the program has calls to answer, and has said nothing since it got them."""
        turn = self._last_open()
        return turn is not None and not turn.followers

    def resume(self) -> None:
        """Prepares for the program to run again, on what its first run has left."""
        self.is_resuming = True
        self._picked_up = {}
        self._answers = list(self._run.target.answers)

    def answer(self, request: Request, client: str) -> Answer | None:
        """Records a request, and gives the model's reply. None means that the run is to stop."""
        if self.must_stop:
            return None
        if dialects.purpose_of(request) == "embeddings":
            self.embeddings.append(request)
            return Answer()
        try:
            block = dialects.parse_requests([without_attachments(request)])
        except BlockError as error:
            if not dialects.has_tools(request.body):
                return Answer()
            self.unreadable = error
            self.must_stop = True
            return None
        assert block.form
        self.heard += 1

        run = self._run
        notes = FrameworkNotes(run.notes)
        identity = Identity.of(block, notes.agent_with(system_text(block)))
        held = self._replies_in(block.form)
        self.last_agent = self._sender(block.form, identity, held)
        turn, is_repeat = self._new_turn(self.last_agent, block, held)
        possible = PossibleCalls(block, client, notes, run.reaches_nothing, run.target.run_tools)
        offered = self._offered(turn, possible)
        not_before = self._record(turn, held, is_repeat)
        if self._is_at_limit(turn):
            self.must_stop = True
            return None

        if not (is_repeat or self.is_resuming) and turn.conversation < _FULL_CONVERSATIONS:
            turn.steps = self._calls(turn, offered)
        text = Answer().text if turn.steps else self._finish(turn, offered, possible)
        # The shortest conversation goes first, and then what every run's requests have in common.
        opening = without_times_and_ids(turn.opening)
        rank = repr([f"{turn.length:06}", identity.prompt, sorted(identity.tools), opening])
        calls = tuple(step.call for step in turn.steps)
        answer = Answer(text, calls, self.next_number, not_before=not_before, rank=rank)
        self.next_number += 1
        turn.call_ids = answer.call_ids
        self.turns[answer.number] = turn
        return answer

    # Whose request it is.

    def _replies_in(self, form: Form) -> list[Turn]:
        """Finds the replies of ours that a request repeats or refers to, oldest first."""
        text = compact(form.body).decode()
        serials = set(re.findall(dialects.ID_PATTERN, text))
        quoted = set()
        if self.turns and "call_driftbot" not in text:
            # Some clients drop or replace the ids of calls, and some retell the calls in prose.
            history = compact(form.turns[1:]).decode()
            quoted = set(re.findall(r"[\"'`]([\w.-]+)(?=\\?[\"'`])", history))
        held = []
        for number, turn in self.turns.items():
            if dialects.serial_id(number) in serials or quoted & {step.tool for step in turn.steps}:
                held.append(turn)
        return held

    def _last_open(self) -> Turn | None:
        """Gives the last turn whose results are owed, among those that have been sent."""
        sent = map(self.turns.get, self._run.stand_in.sent[::-1])
        return next((turn for turn in sent if turn and turn.is_open), None)

    def _sender(self, form: Form, identity: Identity, held: list[Turn]) -> Agent:
        """Find or add the agent that sent a request, and note which of our calls led to it."""
        leading = self._last_open()
        expected = None
        if leading and leading.steps[0].made_by_framework:
            expected = leading.steps[0].branch
            # Under another name it is some agent that runs meanwhile, as a guardrail does.
            if identity.name not in (None, expected):
                leading, expected = None, None
        agents = self._plan.agents
        agent = self._known_agent(identity, held, handed_off=bool(expected))
        if held and form.has_stored_history and not (identity.tools or form.system):
            agent = held[-1].agent  # the provider holds the rest, so nothing need be repeated
        if agent is None:
            agent = Agent([identity], identity.name or expected)
            agents.append(agent)
        elif identity.tools and identity not in agent.identities:
            agent.identities.append(identity)

        if agent not in self.recordings:
            self.recordings[agent] = Recording()
            is_further = leading and agents.index(leading.agent) < agents.index(agent)
            agent.reached_by = leading if is_further else None
        if leading and leading.agent is not agent:
            leading.followers.add(agent)
            kind = leading.steps[0].kind
            takes_over = leading in held and kind != "sub-agent"
            leading.handed_over = takes_over or bool(expected and kind == "handoff")
        return agent

    def _known_agent(self, identity: Identity, held: list[Turn], handed_off: bool) -> Agent | None:
        """Finds the agent that sent a request, among those that have spoken before.

        `held` has the replies of ours that the request repeats. `handed_off` says that our last
        call should have led to another agent.
        """
        # A block takes its tools from its first request, so they cannot come later.
        agents = [old for old in self._plan.agents[::-1] if old.has_tools or not identity.tools]
        for agent in agents:
            if any(map(identity.equals, agent.identities)):
                return agent
        if handed_off:  # it is a new agent, unless a prompt holds the conversation's state
            named = (old for old in agents if old.name and old.name == identity.name)
            return next((old for old in named if old.identities[0].tools == identity.tools), None)
        for turn in held:
            kinds = {step.kind for step in turn.steps}
            is_ordinary = kinds <= {"plain", "invalid", "again"}
            has_same_tools = identity.tools == turn.agent.identities[-1].tools
            # Nobody else answers an invalid call. And a prompt may be written anew for each step.
            if turn.is_open and (kinds == {"invalid"} or (is_ordinary and has_same_tools)):
                return turn.agent
        for agent in agents:
            continues = any(turn.agent is agent for turn in held)
            if identity.resembles(agent.identities[-1], continues=continues):
                return agent
        return None

    def _new_turn(self, agent: Agent, block: Block, held: list[Turn]) -> tuple[Turn, bool]:
        """Places a request in its conversation. Also gives whether the same was asked before."""
        form = block.form
        assert form
        questions = [part for part in form.parts if part.role == "user" and part.kind == "text"]
        asked = [clock.replace_timestamps(part.content["text"], lambda _: "") for part in questions]
        turn = Turn(agent, block, form, len(form.turns), opening="".join(asked[:1]))
        own = [old for old in held if old.agent is agent]
        if not own and form.has_stored_history:
            own = [old for old in self.turns.values() if old.agent is agent]
        # Where calls are known by name alone, those of the agent's other conversations fit too.
        fitting = [old for old in own if old.opening == turn.opening and old.length < turn.length]
        if own:
            previous = turn.previous = (fitting or own)[-1]
            if previous.steps and previous.returned is None:
                _note_results(previous, form)
            invalid = [step for step in previous.steps if step.kind == "invalid"]
            turn.conversation = previous.conversation
            turn.given = [*previous.given, *previous.steps]
            turn.played = previous.played.union(previous.returned or (), invalid)
        elif agent.has_tools or not (turn.has_history and self._conversations[agent]):
            turn.conversation = self._conversations[agent]
            self._conversations[agent] += 1
        # A program that asks the same again has dropped our calls, and would for ever.
        question = turn.previous or agent, sha256(compact([turn.length, asked]))
        is_repeat = question in self._questions
        self._questions.add(question)
        return turn, is_repeat

    def _record(self, turn: Turn, held: list[Turn], is_repeat: bool) -> float:
        """Records a request, unless it shows only what we did. Gives what `Recording.add` does."""
        agent = turn.agent
        recording = self.recordings[agent]
        if self.is_resuming:
            picks_up = not is_repeat and (bool(recording.turns) or turn.has_history)
            if not self._picked_up.setdefault(agent, picks_up):
                return 0
            recording.resumes = True
        elif agent.unanswerable and 0 < next(iter(recording.turns), turn).length < turn.length:
            return 0
        # With replies that the request does not hold, so that a side which has lost them is known.
        others = [old for old in self.turns.values() if old.agent is not agent]
        others = [old for old in others if old.conversation == 0 or old in held]
        return recording.add(turn, others, self._started)

    def _is_at_limit(self, turn: Turn) -> bool:
        limit = self._run.target.requests or DEFAULT_REQUESTS
        most_heard = min(_REPEATS_A_REQUEST * limit, dialects.MAX_REQUESTS)
        self._counted += turn.conversation == 0
        self._has_sent_tools |= bool(turn.block.tools)
        if not self._has_sent_tools:
            return self.heard >= max(most_heard, _LEAST_BEFORE_TOOLS)
        return self._counted >= limit or self.heard >= most_heard

    # What to say.

    def _offered(self, turn: Turn, possible: PossibleCalls) -> list[Step]:
        """Gives the steps that the request allows, and notes which tools have none, and why."""
        agent = turn.agent
        choice = turn.form.tool_choice
        if choice == "none" or not possible.tools:
            return []
        steps = []
        for tool in possible.tools:
            if possible.is_claude_codes(tool):
                agent.has_claude_codes_tools = True
            elif valid := possible.valid(tool, must_call=choice != "auto"):
                steps += valid
            elif possible.allows(tool):
                agent.without_arguments.add(tool.name)
            else:
                agent.forbidden.add(tool.name)
        if choice == "one":
            # It is usually the way to give a structured answer, and no result comes back.
            chosen = [step for step in steps if step.tool == turn.form.chosen_tool]
            return [replace(step, kind="answer") for step in chosen[:1]]
        if call := possible.invalid():
            steps.append(Step(call.name, "invalid", None, call))
        if not self.is_resuming:
            agent.offered.update(dict.fromkeys(steps))
        return steps

    def _calls(self, turn: Turn, offered: list[Step]) -> list[Step]:
        """Chooses the calls with which to answer. With none, the conversation gets its end."""
        agent = turn.agent
        previous = turn.previous
        several = turn.form.parallel_calls
        if unanswered := [step for step in turn.given if step not in turn.played]:
            return unanswered[:1]  # some loops answer only the first call of a turn
        steps = self._plan.next_steps(turn, offered, several=several)
        if not self._run.reaches_nothing:
            return steps  # there a call has real effects, and none is made twice
        if not previous:
            is_undivided = several and not (agent.groups or agent.takes_one_call)
            # An agent with one tool should have a turn of several calls too.
            is_lone = len(steps) == 1 and steps[0].kind == "plain"
            return steps * 2 if is_undivided and is_lone else steps
        if steps or previous.previous or agent.is_finished:
            return steps
        # After a conversation's only turn of calls comes one more, for a history of several steps.
        for step, outcome in agent.outcomes.items():
            if step.kind == "again" and outcome is not CallOutcome.RETURNED:
                return []
        for step in previous.returned or ():
            if step.kind == "plain" and step not in previous.failed:
                return [replace(step, kind="again")] if step in offered else []
        return []

    def _finish(self, turn: Turn, offered: list[Step], possible: PossibleCalls) -> str:
        """Gives the final answer's text. Where a call is to hold the answer, the turn gets that."""
        agent = turn.agent
        must_call = turn.form.tool_choice in ("any", "one")
        endings = [step for step in offered if step.kind == "answer"]
        if must_call:  # such a loop is left through a tool
            leaving = agent.steps_that(CallOutcome.ENDED, CallOutcome.LED_ON)
            endings += [step for step in offered if step in leaving]
        if turn.previous and turn.form.parts[-1].kind == "result":  # that one was turned down
            refused = {step.tool for step in turn.previous.steps}
            endings = [step for step in endings if step.tool not in refused]
        if not endings:
            agent.unanswerable |= must_call
            made_up = values.json_answer(turn.form, self.booleans) or Answer().text
            return self._next_answer(agent, made_up, only_json=turn.form.wants_json)

        tool = next(tool for tool in possible.tools if tool.name == endings[0].tool)
        made_up = compact(values.valid_arguments(tool, self.booleans)).decode()
        arguments = values.first_json_in(self._next_answer(agent, made_up, only_json=True))
        call = Call(tool.name, as_object(arguments))
        turn.steps = [replace(endings[0], kind="answer", call=call)]
        return Answer().text

    def _next_answer(self, agent: Agent, made_up: str, *, only_json: bool) -> str:
        """Gives the next of the user's `answers` if it can stand here, and else `made_up`."""
        if self._answers and (not only_json or self._answers[0].lstrip().startswith(("{", "["))):
            return self._answers.pop(0)
        if re.search(r":(true|false)\b", made_up):
            self.given_booleans.add(agent)
        return made_up


def _note_results(turn: Turn, later: Form) -> None:
    """Notes which of a turn's calls have a result in a later request, and which failed."""
    results = [part for part in later.parts if part.kind == "result"]
    by_id = {part.call_id: part for part in results}
    by_name = {part.content.get("name"): part for part in results}
    returned = []
    for step, call_id in zip(turn.steps, turn.call_ids, strict=True):
        if result := by_id.get(call_id) or by_name.get(step.tool):
            returned.append(step)
            if has_failed(result.content, offline=True):
                turn.failed.append(step)
    # If none can be told from the others, they came as plain text or under ids of their own.
    turn.returned = returned or list(turn.steps)
