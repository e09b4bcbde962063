"""`capture`: the unmodified program, run as often as it takes to meet each of its agents."""

import time
from itertools import chain

import msgspec

from drift_bot.block import Json
from drift_bot.core.errors import Undetermined
from drift_bot.dialects import MAX_REQUESTS, distinct_embeddings, has_tools
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.one_render import unreadable
from drift_bot.render.program import Program
from drift_bot.render.rendering import SECOND_RUN, Course, Depth, Ending
from drift_bot.render.run import Result, Results
from drift_bot.render.script import gaps
from drift_bot.render.script.attempt import OR_PARTIAL, Attempt
from drift_bot.render.script.calls import FrameworkNotes, Step
from drift_bot.render.script.identity import label_for, unique
from drift_bot.render.script.plan import Agent, ScriptPlan
from drift_bot.render.script.play import Play
from drift_bot.render.script.record import Recording, document_of

_MOST_RUNS = 40
_TOO_MANY_RUNS = Ending(
    "limit",
    f"After {_MOST_RUNS} runs of the program, some of its tools had still not been tried.",
    f"Name those that work offline, or lead to an agent, in `run-tools`. {OR_PARTIAL}",
)


def read(program: Program) -> Results:
    capture = _Capture(program, gives_input=True)
    last = capture.run_once()
    if not last.play.heard and last.read_our_input:
        capture = _Capture(program, gives_input=False)
        last = capture.run_once()  # it wants its input in a form of its own, or none
    if not last.play.heard:
        what = f"timed out after {last.run.timeout:g} s before it sent a model request"
        if last.stop == "idle":
            what = "waited for a connection or for input, and sent no model request"
        raise last.error or Undetermined(f"`{last.run.source}` {what}", last.output)

    plan = capture.plan
    known = None
    while plan.has_more() and plan.knowledge() != known:
        if len(capture.attempts) >= _MOST_RUNS or last.stop == "limit":
            break
        known = plan.knowledge()
        last = capture.run_once()
    return capture.results()


class _Capture:
    """The runs of one render."""

    def __init__(self, program: Program, *, gives_input: bool) -> None:
        self.plan = ScriptPlan()
        self.attempts: list[Attempt] = []
        self._undisrupted: list[Attempt] = []
        """Those that no call of ours kept from going on."""
        self._program, self._gives_input = program, gives_input
        self._notes: dict[Attempt, FrameworkNotes] = {}
        self._started = time.time()

    def run_once(self) -> Attempt:
        """Runs the program, twice if a guardrail may have stopped it, and tells the plan."""
        booleans = self.attempts[-1].play.booleans if self.attempts else True
        attempt = self._attempt(booleans)
        # A guardrail asks for a boolean, and one of the two values ends the program.
        asked_before = (earlier.play.given_booleans for earlier in self.attempts)
        asked = attempt.play.given_booleans.difference(*asked_before)
        may_be_guarded = attempt.was_cut_short or not all(agent.has_tools for agent in asked)
        if booleans and asked and may_be_guarded:
            attempt = max(self._attempt(booleans=False), attempt, key=_how_far)

        turns = list(attempt.play.turns.values())
        if attempt.stop == "limit":  # it had no chance to answer the last calls
            turns = [turn for turn in turns if not turn.is_open]
        if not self.plan.learn(attempt.play.recordings, turns, attempt.failure, attempt.output):
            self._undisrupted.append(attempt)
        self.attempts.append(attempt)
        return attempt

    def _attempt(self, booleans: bool) -> Attempt:
        with self._program.open_run() as run:
            first_number = self.attempts[-1].play.next_number if self.attempts else 1
            play = Play(run, self.plan, booleans, first_number)
            attempt = Attempt(run, play, gives_input=self._gives_input)
            attempt.make()
            if attempt.has_ended_well and not any(earlier.second_run for earlier in self.attempts):
                attempt.resume()
            if run.stand_in.overflowed:
                raise run.too_large()
            if play.unreadable:
                raise unreadable(f"`{run.source}`", play.unreadable)
            self._notes[attempt] = FrameworkNotes(run.notes)
            play.recordings = {agent: kept for agent, kept in play.recordings.items() if kept.turns}
            for recording in play.recordings.values():
                recording.offline = bool(run.stand_in.refused or run.sandbox.refused())
        return attempt

    def results(self) -> Results:
        """Gives a block for each agent. The main one also says what holds for the whole program."""
        plan, attempts = self.plan, self.attempts
        run = attempts[0].run
        when = RenderTime(self._started, time.time())
        # Where a call disrupted every run, the last is the best there is.
        settled = self._undisrupted or attempts[-1:]
        cut = next((attempt for attempt in settled if attempt.was_cut_short), None)
        ending = cut.ending() if cut else None
        if not cut and len(attempts) >= _MOST_RUNS and plan.has_more():
            ending = _TOO_MANY_RUNS
        kind = ending.kind if ending else None
        depth: Depth = 2 if run.sandbox.contained else 1
        if run.reaches_nothing:
            depth = 3
        # The second run is our idea, so its failure is only reported.
        second_runs = filter(None, [attempt.second_run for attempt in attempts])
        fails_on = {SECOND_RUN for second_run in second_runs if second_run.failure}

        unreached = gaps.silent_agents(plan, self._notes[attempts[-1]])
        overall = [ending.message] if ending else []
        overall += gaps.of_run_tools(plan, run)
        overall += [f"The agent `{label}` sent no request in this target." for label in unreached]
        if fails_on:
            overall += ["The program failed when it was run again on the files that it had left."]
        if any(attempt.wanted_more_input for attempt in settled):
            overall.append("The program asked for more input than it was given.")

        recordings = {agent: self._most_telling(agent, settled) for agent in plan.agents}
        documents = {agent: document_of(recordings[agent], when) for agent in plan.agents}
        main = min(plan.agents, key=lambda agent: _claim_to_be_main(documents[agent]))
        results: dict[str, Result] = {}
        for agent in sorted(plan.agents, key=lambda agent: agent is not main):
            spoke_last = cut is not None and cut.play.last_agent is agent
            course = Course(
                depth=depth,
                ending=ending,
                cut_short=spoke_last or kind not in (None, "crash") or agent.unanswerable,
                crashed=spoke_last and kind in ("crash", "stuck"),
                fails_on=tuple(sorted(gaps.failed_calls(agent) | fails_on)),
                resumes=any(recording.resumes for recording in recordings[agent]),
                speaks_first=agent is plan.agents[0] and not attempts[0].read_our_input,
                unreached=unreached if agent is main else (),
            )
            label = unique(label_for(agent.name, agent.identities[0].prompt), results)
            left_out = [*gaps.of_calls_made(agent, plan)]
            left_out += gaps.of_calls_not_made(agent, plan, run, ending)
            if agent is main:
                label = ""
                left_out += overall
            results[label] = Result(documents[agent], gaps=tuple(left_out), course=course)

        embeddings = list(chain.from_iterable(attempt.play.embeddings for attempt in attempts))
        if embeddings:
            document = {"requests": msgspec.to_builtins(distinct_embeddings(embeddings))}
            course = Course(depth=depth, ending=ending, speaks_first=True)
            results[unique("embeddings", results)] = Result(document, course=course)
        return results

    def _most_telling(self, agent: Agent, settled: list[Attempt]) -> list[Recording]:
        """Chooses the agent's first whole conversation, and others that hold more results."""
        heard = [attempt for attempt in self.attempts if agent in attempt.play.recordings]
        whole = [attempt.play.recordings[agent] for attempt in heard if attempt in settled]
        others = [attempt.play.recordings[agent] for attempt in heard if attempt not in settled]
        others.sort(key=lambda recording: (-len(recording.results), -len(recording.turns)))

        chosen: list[Recording] = []
        shown: set[Step] = set()
        room = MAX_REQUESTS
        for recording in whole + others:
            adds = any(step.kind not in ("again", "invalid") for step in recording.results - shown)
            if (not chosen or adds or recording.resumes) and len(recording.turns) <= room:
                chosen.append(recording)
                shown |= recording.results
                room -= len(recording.turns)
        return chosen


def _how_far(attempt: Attempt) -> tuple[int, ...]:
    """Ranks a run by how much of the program it showed."""
    agents = attempt.play.recordings
    any_has_tools = any(agent.has_tools for agent in agents)
    return any_has_tools, len(agents), not attempt.was_cut_short, attempt.play.heard


def _claim_to_be_main(document: Json) -> int:
    """Ranks an agent. The first with the lowest gets the target's name, as pin files have it."""
    body = document["requests"][0]["body"]
    if body.get("tools") or body.get("toolConfig"):
        return 0
    return 1 if has_tools(body) else 2
