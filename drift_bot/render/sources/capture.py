"""`capture`: the unmodified program, run as often as it takes to meet each of its agents."""

import contextlib
import json
import re
import shlex
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain

import msgspec

from drift_bot.block.model import BlockTooLarge
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Child, Finished
from drift_bot.dialects import distinct_embeddings
from drift_bot.dialects.parse import MAX_REQUESTS, has_tools
from drift_bot.render.activity.watch import Keyboard, Stop, Watch
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.probe import notes
from drift_bot.render.rendering import Course, Depth
from drift_bot.render.run import Result, Results, Run, last_error
from drift_bot.render.script import gaps
from drift_bot.render.script.calls import Evidence, Permission, ScriptStep
from drift_bot.render.script.identity import slug, unique
from drift_bot.render.script.plan import Agent, CallOutcome, ScriptPlan
from drift_bot.render.script.play import Play
from drift_bot.render.script.record import Recording, document_of
from drift_bot.render.sources.serve import serving

_USER_TURNS = ("Hello, what can you do?", "Thanks. What else?")
_ECHO = r"\s*echo ([^|;&<>$`\\-][^|;&<>$`\\]*)\|(?!\|)([^;&]*)"
# What programs say when their input ends: Python, click, Node's readline and inquirer.
_END_OF_INPUT = (
    r"EOF when reading|^EOFError$|^Aborted"
    r"|ERR_USE_AFTER_CLOSE|ExitPromptError|unsettled top-level await"
)
# A line of a stack trace that is in the program's own code, from Python and from Node.
_OWN_FRAME = (
    r'File "(?![^"]*(?:-packages|/lib/python))[^"<]*", line \d+'
    r"|(?m:^ +at (?!.*(?:node:|node_modules)).*:\d+:\d+)"
)
_NODE_NEVER_SETTLED = 13
_NO_SESSION = (".pyc", ".log")
_SEARCHED_BYTES = 4_000_000


@dataclass(eq=False)
class _Attempt:
    """One run of the program."""

    play: Play
    stop: Stop | None = None
    error: DriftBotError | None = None
    output: str = ""
    read_our_input: bool = False
    wanted_more_input: bool = False
    was_disrupted: bool = False
    """A call of ours kept it from going on, so that another run has to do without that call."""
    was_resumed: bool = False
    fails_on_resuming: bool = False

    @property
    def failure(self) -> CallOutcome | None:
        if self.error:
            return CallOutcome.CRASHED
        return CallOutcome.HUNG if self.stop in ("hung", "stuck", "busy") else None

    @property
    def went_badly(self) -> bool:
        return self.failure is not None or self.stop == "limit"

    @property
    def merit(self) -> tuple[int, ...]:
        agents = self.play.recordings
        has_tools = any(agent.has_tools for agent in agents)
        return has_tools, len(agents), not self.went_badly, self.play.heard


def read(run: Run) -> Results:
    started = time.time()
    search = _Search(run)
    first = search.run_once()
    if not first.play.heard and first.read_our_input:
        search = _Search(search.run, gives_input=False, is_used=True)
        first = search.run_once()  # it wants its input in a form of its own, or none
    if not first.play.heard:
        raise _why_nothing_was_sent(run, first)

    plan, known = search.plan, None
    while plan.has_more() and plan.knowledge() != known and search.may_run_again:
        known = plan.knowledge()
        search.run_once()
    return _results(search, RenderTime(started, time.time()))


@dataclass
class _Search:
    """The runs of one render."""

    run: Run
    gives_input: bool = True
    is_used: bool = False
    """A program has been started in `run`, and may have written to its files."""
    plan: ScriptPlan = field(default_factory=ScriptPlan)
    attempts: list[_Attempt] = field(default_factory=list)

    @property
    def permission(self) -> Permission:
        return Permission(self.run.may_run_any_tool, self.run.target.run_tools)

    @property
    def may_run_again(self) -> bool:
        return len(self.attempts) < gaps.MOST_RUNS and self.attempts[-1].stop != "limit"

    def run_once(self) -> _Attempt:
        booleans = self.attempts[-1].play.booleans if self.attempts else True
        attempt = self._attempt(booleans)
        # A guardrail asks for a boolean, and one of the two values ends the program.
        asked = attempt.play.given_booleans
        asked = asked.difference(*(one.play.given_booleans for one in self.attempts))
        may_be_guarded = attempt.went_badly or not all(agent.has_tools for agent in asked)
        if booleans and asked and may_be_guarded:
            attempt = max(self._attempt(booleans=False), attempt, key=lambda one: one.merit)
        self.plan.forget_unless(attempt.play.recordings)
        turns = list(attempt.play.turns.values())
        if attempt.stop == "limit":  # it had no chance to answer the last calls
            turns = [turn for turn in turns if not turn.is_open]
        attempt.was_disrupted = self.plan.learn(turns, attempt.failure, attempt.output)
        self.attempts.append(attempt)
        return attempt

    def _attempt(self, booleans: bool) -> _Attempt:
        with self.run.afresh() if self.is_used else contextlib.nullcontext(self.run) as run:
            self.is_used = True
            play = Play(
                self.plan,
                run.target,
                self.permission,
                run.notebook,
                run.stand_in.sent,
                booleans=booleans,
            )
            if self.attempts:
                play.next_number = self.attempts[-1].play.next_number
            run.stand_in.responder = play
            try:
                attempt = _run_program(run, play, gives_input=self.gives_input)
                is_first = not any(one.was_resumed for one in self.attempts)
                if is_first and _has_ended_well(attempt) and _left_a_session(run, play):
                    _resume(run, attempt, gives_input=self.gives_input)
            finally:
                run.stand_in.dismiss()
            if run.stand_in.overflowed:
                raise run.too_large()
            _raise_if_unreadable(run, play)
            play.evidence = Evidence(run.notebook)
            play.recordings = {agent: one for agent, one in play.recordings.items() if one.requests}
            if run.stand_in.refused or run.sandbox.refused():
                for recording in play.recordings.values():
                    recording.mark_offline()
        return attempt


def _run_program(run: Run, play: Play, *, gives_input: bool) -> _Attempt:
    attempt = _Attempt(play)
    try:
        with serving(run) as server:
            _run_command(run, attempt, server, gives_input=gives_input)
            if server and _has_ended_well(attempt) and not play.is_resuming:
                # A server may keep its sessions in memory, where only another request shows them.
                play.resume()
                again = _Attempt(play)
                with contextlib.suppress(Broken):
                    _run_command(run, again, server, gives_input=gives_input)
    except DriftBotError as error:
        # Anything else is the machine's trouble, unless a tool has brought it about.
        if not (isinstance(error, Broken) or play.awaits_results):
            raise
        attempt.error, attempt.output = error, attempt.output or error.output
    return attempt


def _run_command(run: Run, attempt: _Attempt, server: Child | None, *, gives_input: bool) -> None:
    """Raises the error of a command that fails."""
    play, watch = attempt.play, Watch(run, attempt.play, server)
    command, keyboard = _with_keyboard(run.source, gives_input=gives_input and not server)
    with run.start(command, stdin=True) as child:
        play.read_output = lambda: f"{child.output}\n{server.output if server else ''}"
        end = watch.until_end(child, keyboard)
        attempt.output = child.output
    attempt.read_our_input = keyboard.was_read and gives_input and not (server or keyboard.is_echo)
    if isinstance(end, Finished):
        attempt.output += "\n" + end.stderr.decode(errors="replace")
        attempt.stop = watch.until_server_rests() if server else None
    else:
        attempt.stop = end
    if server:
        attempt.output += f"\n{server.output}"
    if play.is_full:
        return
    if isinstance(end, Finished) and not play.heard:
        raise run.ended(end, "before it sent a model request")
    if isinstance(end, Finished) and end.code:
        ran_dry = re.search(_END_OF_INPUT, last_error(end.output), re.MULTILINE)
        if play.awaits_results or not (ran_dry or end.code == _NODE_NEVER_SETTLED):
            raise run.ended(end, "")
        attempt.wanted_more_input = True
    elif play.heard and not play.awaits_results and attempt.stop in (None, "idle"):
        _raise_if_trace_was_printed(run, play)


def _raise_if_trace_was_printed(run: Run, play: Play) -> None:
    """A server, a thread or `main().catch(console.error)` fails with no exit code to show it."""
    output = play.read_output().strip()
    before = Counter(re.findall(_OWN_FRAME, play.output_so_far))
    if Counter(re.findall(_OWN_FRAME, output)) - before and "Exception ignored" not in output:
        cause = last_error(output).partition("\n")[0]
        if not re.search(_END_OF_INPUT, cause):
            program = run.target.serve or run.source
            raise Broken(f"`{program}` printed a stack trace", f"{output}\n{cause}")


def _with_keyboard(command: str, *, gives_input: bool) -> tuple[str, Keyboard]:
    """We take the place of an `echo` that feeds the program, so that a second line can follow."""
    if not gives_input:
        return command, Keyboard(())
    if echo := re.fullmatch(_ECHO, command):
        with contextlib.suppress(ValueError):  # the bar is inside quotes
            line = " ".join(shlex.split(echo[1]))
            return echo[2], Keyboard((line, _USER_TURNS[1]), is_echo=True)
    return command, Keyboard(_USER_TURNS)


def _has_ended_well(attempt: _Attempt) -> bool:
    is_owed = any(turn.is_open and not turn.followers for turn in attempt.play.turns.values())
    return bool(attempt.play.heard) and not (attempt.went_badly or is_owed)


def _left_a_session(run: Run, play: Play) -> bool:
    """Whether a file that it wrote may hold the conversation."""
    signs = {b"driftbot", b'"ok"', b"SQLite format", b"\x1f\x8b\x08"}  # the last is gzip
    for turn in play.turns.values():
        words = turn.opening.strip()[:30]
        signs.update([words.encode(errors="replace"), json.dumps(words)[1:-1].encode()])
    signs.discard(b"")
    for path, readable in run.written().items():
        if path.suffix not in _NO_SESSION and readable.is_file() and not readable.is_symlink():
            with readable.open("rb") as file:
                data = file.read(_SEARCHED_BYTES)
            if any(sign in data for sign in signs):
                return True
    return False


def _resume(run: Run, attempt: _Attempt, *, gives_input: bool) -> None:
    """Run the program again on what it left. That is our idea, so a failure is only reported."""
    attempt.play.resume()
    # With the same random numbers it would make the ids that it has already saved.
    env = {**run.env, notes.SEED_VARIABLE: str(int(run.env[notes.SEED_VARIABLE]) + 100)}
    second = _run_program(replace(run, env=env), attempt.play, gives_input=gives_input)
    attempt.was_resumed, attempt.fails_on_resuming = True, second.failure is not None


def _raise_if_unreadable(run: Run, play: Play) -> None:
    if isinstance(play.unreadable, BlockTooLarge):
        raise Undetermined(f"the tools from `{run.source}` are past a limit: {play.unreadable}")
    if play.unreadable:
        raise Broken(f"`{run.source}` did not give a tool list: {play.unreadable}")


def _why_nothing_was_sent(run: Run, attempt: _Attempt) -> DriftBotError:
    if attempt.error:
        return attempt.error
    what = f"timed out after {run.timeout:g} s before it sent a model request"
    if attempt.stop == "idle":
        what = "waited for a connection or for input, and sent no model request"
    return Undetermined(f"`{run.source}` {what}", attempt.output)


def _results(search: _Search, when: RenderTime) -> Results:
    attempts, plan = search.attempts, search.plan
    # Where a call disrupted every run, the last is the best there is.
    settled = [attempt for attempt in attempts if not attempt.was_disrupted] or attempts[-1:]
    cut = next((attempt for attempt in settled if attempt.went_badly), None)
    ending = None
    if cut:
        ending = gaps.ending_of(search.run, cut.play.heard, cut.stop, cut.error, cut.output)
    elif len(attempts) >= gaps.MOST_RUNS and plan.has_more():
        ending = gaps.TOO_MANY_RUNS
    depth = _depth_of(search.run)
    fails_on_resuming = any(attempt.fails_on_resuming for attempt in attempts)

    found: dict[Agent, Result] = {}
    for agent in plan.agents:
        recordings = _most_telling(agent, settled, attempts)
        is_last = cut is not None and cut.play.last_agent is agent
        is_cut = ending is not None and (is_last or ending.kind != "crash")
        found[agent] = Result(
            document_of(recordings, when),
            gaps=tuple(gaps.of_agent(agent, plan, search.run, ending)),
            course=Course(
                depth=depth,
                ending=ending,
                cut_short=is_cut or agent.unanswerable,
                crashed=is_last and ending is not None and ending.kind in ("crash", "stuck"),
                fails_on=gaps.failed_calls(agent, fails_on_resuming=fails_on_resuming),
                resumes=any(recording.resumes for recording in recordings),
                speaks_first=agent is plan.agents[0] and not attempts[0].read_our_input,
            ),
        )

    main = min(plan.agents, key=lambda agent: _claim_to_be_main(found[agent]))
    unreached = gaps.silent_agents(attempts[-1].play.evidence, plan)
    overall = gaps.of_program(search.run, plan, unreached, ending)
    if fails_on_resuming:
        overall.append(gaps.FAILS_ON_RESUMING)
    if any(attempt.wanted_more_input for attempt in settled):
        overall.append(gaps.WANTED_MORE_INPUT)
    own = found.pop(main)
    course = msgspec.structs.replace(own.course, unreached=unreached)
    results = {"": own._replace(gaps=(*own.gaps, *overall), course=course)}
    for agent, result in found.items():
        label = slug(agent.name) if agent.name else agent.identities[0].label()
        results[unique(label, results)] = result
    if embeddings := list(chain.from_iterable(attempt.play.embeddings for attempt in attempts)):
        document = {"requests": msgspec.to_builtins(distinct_embeddings(embeddings))}
        course = Course(depth=depth, ending=ending, speaks_first=True)
        results[unique("embeddings", results)] = Result(document, course=course)
    return results


def _depth_of(run: Run) -> Depth:
    if run.may_run_any_tool:
        return 3
    return 2 if run.contained else 1


def _most_telling(
    agent: Agent, settled: list[_Attempt], attempts: list[_Attempt]
) -> list[Recording]:
    """The agent's first whole conversation, and those of other runs that hold further results."""
    heard = [attempt for attempt in attempts if agent in attempt.play.recordings]
    whole = [attempt.play.recordings[agent] for attempt in heard if attempt in settled]
    others = [attempt.play.recordings[agent] for attempt in heard if attempt not in settled]
    others.sort(key=lambda recording: (-len(recording.results), -len(recording.requests)))

    chosen: list[Recording] = []
    shown: set[ScriptStep] = set()
    room = MAX_REQUESTS
    for recording in whole + others:
        adds = any(step.kind not in ("again", "invalid") for step in recording.results - shown)
        if (not chosen or adds or recording.resumes) and len(recording.requests) <= room:
            chosen.append(recording)
            shown |= recording.results
            room -= len(recording.requests)
    return chosen


def _claim_to_be_main(result: Result) -> int:
    """The target's own name goes to the first agent with the lowest, as pin files have it."""
    body = result.document["requests"][0]["body"]
    if body.get("tools") or body.get("toolConfig"):
        return 0
    return 1 if has_tools(body) else 2
