"""`capture`: the unmodified program, run as often as it takes to meet each of its agents.

An `_Attempt` is one run, with its second turn. A `_Capture` is all the runs of one render.
"""

import contextlib
import json
import re
import shlex
import time
from collections import Counter
from itertools import chain
from typing import Literal

import msgspec
from msgspec.structs import replace

from drift_bot.block import Json, Request
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Child
from drift_bot.dialects import MAX_REQUESTS, Answer, distinct_embeddings, has_tools, purpose_of
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.probe import notes
from drift_bot.render.program import Program, unreadable
from drift_bot.render.rendering import SECOND_RUN, Course, Depth, Ending
from drift_bot.render.run import Result, Results, Run
from drift_bot.render.script import gaps
from drift_bot.render.script.calls import FrameworkNotes, Step
from drift_bot.render.script.identity import label_for, unique
from drift_bot.render.script.plan import Agent, CallOutcome, ScriptPlan
from drift_bot.render.script.play import DEFAULT_REQUESTS, Play
from drift_bot.render.script.record import Recording, document_of
from drift_bot.render.script.watch import Keyboard, Stop, Watch
from drift_bot.render.serve import serving
from drift_bot.render.stack_traces import last_error, own_frames

_OR_PARTIAL = "If what came before is all that matters, set `partial = true`."
_GIVE_ANSWERS = 'If it cannot go on with "ok" for an answer, give it what it needs in `answers`.'
_MOST_RUNS = 40
_TOO_MANY_RUNS = Ending(
    "limit",
    f"After {_MOST_RUNS} runs of the program, some of its tools had still not been tried.",
    f"Name those that work offline, or lead to an agent, in `run-tools`. {_OR_PARTIAL}",
)

_USER_TURNS = ("Hello, what can you do?", "Thanks. What else?")
# A command such as `echo hello | python app.py`.
_ECHO = r"\s*echo ([^|;&<>$`\\-][^|;&<>$`\\]*)\|(?!\|)([^;&]*)"
# What programs say when their input ends: Python, click, Node's readline and inquirer.
_END_OF_INPUT = (
    r"(?m)EOF when reading|^EOFError$|^Aborted"
    r"|ERR_USE_AFTER_CLOSE|ExitPromptError|unsettled top-level await"
)
_NODE_NEVER_SETTLED = 13  # its exit code when it runs out of input in a top-level await
_SEARCHED_BYTES = 4_000_000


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
    while plan.has_more() and plan.progress() != known:
        if len(capture.attempts) >= _MOST_RUNS or last.stop == "limit":
            break
        known = plan.progress()
        last = capture.run_once()
    return capture.results()


class _Attempt:
    """One run of the program. Call `make`, and the attributes then say how it went."""

    def __init__(self, run: Run, play: Play, *, gives_input: bool) -> None:
        self.run, self.play = run, play
        self.stop: Stop | None = None
        self.error: DriftBotError | None = None
        self.output = ""
        self.read_our_input = False
        self.wanted_more_input = False
        self.second_run: _Attempt | None = None
        """The program's run on the files that this one left."""
        self._gives_input = gives_input
        self._children: list[Child] = []
        self._frames_so_far: Counter[str] = Counter()
        """The lines of stack traces that it had printed when it sent its last request."""

    @property
    def failure(self) -> CallOutcome | None:
        if self.error:
            return CallOutcome.CRASHED
        return CallOutcome.HUNG if self.stop in ("hung", "stuck", "busy") else None

    @property
    def was_cut_short(self) -> bool:
        return self.failure is not None or self.stop == "limit"

    @property
    def has_ended_well(self) -> bool:
        """Whether the program spoke, sent every result that it owed, and was not cut short."""
        is_owed = any(turn.is_open and not turn.followers for turn in self.play.turns.values())
        return bool(self.play.heard) and not (self.was_cut_short or is_owed)

    def make(self) -> None:
        self.run.stand_in.play(self._answer)
        try:
            with serving(self.run) as server:
                self._run_command(server)
                if server and self.has_ended_well and not self.play.is_resuming:
                    # A server may keep sessions in memory, where only another request shows them.
                    self.play.resume()
                    with contextlib.suppress(Broken):
                        _Attempt(self.run, self.play, gives_input=False)._run_command(server)
        except DriftBotError as error:
            # Anything else is the machine's trouble, unless a tool has brought it about.
            if not (isinstance(error, Broken) or self.play.awaits_results):
                raise
            self.error = error
            self.output = self.output or error.output
        finally:
            self.run.stand_in.play(None)

    def resume(self) -> None:
        """Run the program again, if a file that it wrote may hold the conversation."""
        signs = {b"driftbot", b'"ok"', b"SQLite format", b"\x1f\x8b\x08"}  # the last is gzip
        for turn in self.play.turns.values():
            if words := turn.opening.strip()[:30]:
                signs.update([words.encode(errors="replace"), json.dumps(words)[1:-1].encode()])
        for path, copy in self.run.sandbox.written().items():
            if path.suffix in (".pyc", ".log") or copy.is_symlink() or not copy.is_file():
                continue
            with copy.open("rb") as file:
                data = file.read(_SEARCHED_BYTES)
            if any(sign in data for sign in signs):
                # With the same random numbers it would make the ids that it has already saved.
                seed = int(self.run.env[notes.SEED_VARIABLE]) + 100
                run = replace(self.run, env={**self.run.env, notes.SEED_VARIABLE: str(seed)})
                self.play.resume()
                self.second_run = _Attempt(run, self.play, gives_input=self._gives_input)
                self.second_run.make()
                return

    def ending(self) -> Ending:
        """Says why a run was cut short, and what the user can do about it."""
        run = self.run
        heard = self.play.heard
        after = f"After {_requests(heard)}"
        if error := self.error:
            cause = error.output.rpartition("\n")[2].strip()[:200]
            message = f"{after}, {error.message}" + (f": {cause}" if cause else ".")
            return Ending("crash", message, f"{_GIVE_ANSWERS} {_OR_PARTIAL}", error.output)
        if self.stop == "limit":
            limit = run.target.requests or DEFAULT_REQUESTS
            message = f"The program was stopped at the limit of {_requests(limit)} (`requests`)."
            if heard > limit:
                message = f"{after}, the program was still repeating itself, and was stopped."
            remedy = "Set `requests` to as many as it sends, or as many as you want compared."
            return Ending("own-limit" if run.target.requests else "limit", message, remedy)
        kind: Literal["busy", "stuck"] = "busy" if self.stop == "busy" else "stuck"
        state = "at work" if kind == "busy" else "asleep"
        message = f"{after}, the program was {state}, and would not end within {run.timeout:g} s."
        remedy = f"Raise `timeout`, or set `requests` to stop it sooner. {_OR_PARTIAL}"
        return Ending(kind, message, remedy, self.output[-2000:])

    def _answer(self, request: Request, client: str) -> Answer | None:
        if purpose_of(request) == "model":
            self._frames_so_far = self._own_frames()
        return self.play.answer(request, client)

    def _own_frames(self) -> Counter[str]:
        return own_frames("\n".join(child.long_output() for child in self._children))

    def _run_command(self, server: Child | None) -> None:
        """Runs the `capture` command to its end. Raises the error of one that fails."""
        run, play = self.run, self.play
        gives_input = self._gives_input and not server
        command, keyboard = _with_keyboard(run.source) if gives_input else (run.source, Keyboard())
        with contextlib.closing(Watch(run, play, server)) as watch:
            with run.start(command, stdin=True) as child:
                self._children = [child, server] if server else [child]
                self.stop = watch.until_end(child, keyboard)
                finished = None if self.stop else child.wait()
            if server and not self.stop:
                self.stop = watch.until_server_is_done()
        self.read_our_input = gives_input and keyboard.was_read and not keyboard.is_echo
        self.output = child.output
        if finished:
            self.output += "\n" + finished.stderr.decode(errors="replace")
        if server:
            self.output += f"\n{server.output}"

        if play.must_stop:
            return
        if finished and not play.heard:
            raise run.ended(finished, "before it sent a model request")
        if finished and finished.code:
            ran_dry = re.search(_END_OF_INPUT, last_error(finished.output))
            if play.awaits_results or not (ran_dry or finished.code == _NODE_NEVER_SETTLED):
                raise run.ended(finished)
            self.wanted_more_input = True
        elif play.heard and not play.awaits_results and self.stop in (None, "idle"):
            # A server, a thread or `main().catch(console.error)` can fail and still exit with 0.
            output = "\n".join(child.output for child in self._children).strip()
            cause = last_error(output).partition("\n")[0]
            if self._own_frames() - self._frames_so_far and not re.search(_END_OF_INPUT, cause):
                program = run.target.serve or run.source
                raise Broken(f"`{program}` printed a stack trace", f"{output}\n{cause}")


class _Capture:
    """The runs of one render."""

    def __init__(self, program: Program, *, gives_input: bool) -> None:
        self.plan = ScriptPlan()
        self.attempts: list[_Attempt] = []
        self._undisrupted: list[_Attempt] = []
        """Those that no call of ours kept from going on."""
        self._program, self._gives_input = program, gives_input
        self._notes: dict[_Attempt, FrameworkNotes] = {}
        self._started = time.time()

    def run_once(self) -> _Attempt:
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

    def _attempt(self, booleans: bool) -> _Attempt:
        with self._program.open_run() as run:
            first_number = self.attempts[-1].play.next_number if self.attempts else 1
            play = Play(run, self.plan, booleans, first_number)
            attempt = _Attempt(run, play, gives_input=self._gives_input)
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

        recordings = {agent: self._best_recordings(agent, settled) for agent in plan.agents}
        documents = {agent: document_of(recordings[agent], when) for agent in plan.agents}
        main = min(plan.agents, key=lambda agent: _rank_as_main(documents[agent]))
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

    def _best_recordings(self, agent: Agent, settled: list[_Attempt]) -> list[Recording]:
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


def _with_keyboard(command: str) -> tuple[str, Keyboard]:
    """Takes the place of an `echo` that feeds the program, so that a second line can follow."""
    if echo := re.fullmatch(_ECHO, command):
        with contextlib.suppress(ValueError):  # the bar is inside quotes
            return echo[2], Keyboard(" ".join(shlex.split(echo[1])), _USER_TURNS[1], is_echo=True)
    return command, Keyboard(*_USER_TURNS)


def _requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count} requests"


def _how_far(attempt: _Attempt) -> tuple[int, ...]:
    """Ranks a run by how much of the program it showed."""
    agents = attempt.play.recordings
    any_has_tools = any(agent.has_tools for agent in agents)
    return any_has_tools, len(agents), not attempt.was_cut_short, attempt.play.heard


def _rank_as_main(document: Json) -> int:
    """Ranks an agent. The first with the lowest gets the target's name, as pin files have it."""
    body = document["requests"][0]["body"]
    if body.get("tools") or body.get("toolConfig"):
        return 0
    return 1 if has_tools(body) else 2
