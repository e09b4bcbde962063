"""`capture`: the unmodified program, run as often as it takes to meet each of its agents."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from drift_bot.block.model import BlockTooLarge
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Child, Finished, raise_if_interrupted
from drift_bot.render.activity.quiet import QuietWatch
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.run import Result, Results, Run, last_error
from drift_bot.render.script import gaps
from drift_bot.render.script.identity import slug, unique
from drift_bot.render.script.play import Play, Style
from drift_bot.render.script.progress import Agent, Move, Progress
from drift_bot.render.script.record import document_of
from drift_bot.render.script.tools import Evidence, is_refusal
from drift_bot.render.sources.serve import serving

# Not round numbers, which a program's own pauses are, and would race with.
_QUIET_SECONDS = 3.5
# A server may go on after it has answered its client, but seldom does.
_SERVER_QUIET_SECONDS = 0.75
_POLL_SECONDS = 0.02


class _BusyTimeOut(Undetermined):
    """The program was at work. A faster machine would record more, so the record is not used."""


class _IdleTimeOut(Undetermined):
    """It mostly slept, as a loop that paces itself does. What it sent is used."""


@dataclass(frozen=True)
class _Attempt:
    """One run of the program."""

    play: Play
    error: DriftBotError | None
    """How it failed, or that it ended before it sent any tools."""
    output: str
    went_quiet: bool
    stopped_for: str | None
    """What the guard stopped it from doing."""
    fails_on_calls: bool = False
    """It is a second try, as the first ended on our invalid call for no reason that it gave."""

    @property
    def failed(self) -> bool:
        return bool(self.error or self.stopped_for)

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, _IdleTimeOut)

    @property
    def turned_down_our_call(self) -> bool:
        """It said that the invalid call was invalid, or was stopped for acting on it."""
        play = self.play
        if self.stopped_for:
            return play.awaits_refusal or play.may_have_run_a_tool
        return play.awaits_refusal and is_refusal(last_error(self.output))

    @property
    def left_a_call(self) -> bool:
        return self.play.awaits_reply and not (self.play.is_full or self.timed_out)

    @property
    def gave_up(self) -> bool:
        failed = self.failed and not self.timed_out
        return failed or self.went_quiet or self.left_a_call

    @property
    def merit(self) -> tuple[int, ...]:
        found = self.play.progress
        finished = not (self.failed or self.left_a_call)
        return found.has_tools, len(found.agents), not self.failed, finished, found.recorded


def read(run: Run) -> Results:
    started = time.time()
    attempts = [_best_attempt(run, Progress(), (), Style())]
    if not attempts[0].play.progress.has_tools:
        raise attempts[0].error or Broken(f"`{run.source}` lists no tools", attempts[0].output)
    while (route := _route_to_unseen(attempts[-1].play, (run.target.requests or 24))) is not None:
        last = attempts[-1].play
        attempts.append(_best_attempt(run, last.progress, route, last.style))
        if attempts[-1].play.progress.tried == last.progress.tried:
            break
    return _results(run, attempts, RenderTime(started, time.time()))


def _route_to_unseen(play: Play, limit: int) -> tuple[Move, ...] | None:
    progress = play.progress
    if progress.recorded >= limit:
        return None
    return next((agent.route for agent in progress.agents if progress.untried(agent)), None)


def _best_attempt(run: Run, progress: Progress, route: tuple[Move, ...], style: Style) -> _Attempt:
    attempts: list[_Attempt] = []
    next_style: Style | None = style
    while next_style:
        with run.afresh() as fresh:
            limit, tools = run.target.requests or 24, run.target.run_tools or ()
            play = Play(progress, route, next_style, fresh.notebook, limit=limit, run_tools=tools)
            play.may_run_any_tool = fresh.may_run_any_tool
            attempts.append(_attempt(fresh, play))
            play.evidence = Evidence(fresh.notebook)
        next_style = _other_style(attempts[-1])
    best = max(reversed(attempts), key=lambda attempt: attempt.merit)
    unexplained = any(one.play.awaits_refusal and not one.turned_down_our_call for one in attempts)
    return replace(best, fails_on_calls=unexplained and not best.play.style.invalid_calls)


def _other_style(attempt: _Attempt) -> Style | None:
    """A way of answering on which the program may get further, if ours was the trouble."""
    play, style = attempt.play, attempt.play.style
    if attempt.turned_down_our_call and not play.is_full:
        return replace(style, invalid_calls=False)
    # A guardrail may run beside its agent, and then cuts it off at no fixed point.
    if play.judged and style.booleans is not False and not play.ignored_a_schema:
        return replace(style, booleans=False)
    if play.is_full or not (attempt.failed or play.awaits_reply):
        return None
    if isinstance(attempt.error, Undetermined) and not play.progress.has_tools:
        return None
    # A guardrail is a structured request, and one value of its booleans ends the program.
    if play.ignored_a_schema:
        return replace(style, booleans=True)
    if play.chose_booleans and style.booleans is not False:
        return replace(style, booleans=False)
    if play.awaits_refusal and (attempt.failed or attempt.went_quiet or _has_untried(play)):
        return replace(style, invalid_calls=False)
    return None


def _has_untried(play: Play) -> bool:
    return any(map(play.progress.untried, play.progress.agents))


def _attempt(run: Run, play: Play) -> _Attempt:
    run.stand_in.responder = play
    error: DriftBotError | None = None
    finished, output = None, ""
    try:
        with serving(run) as server:
            finished, output = _run_to_its_end(run, play, server)
            if finished and server:
                _wait_for_server(run, play, server)
                output += f"\n{server.output}"
            _raise_if_failed(run, play, finished)
    except _BusyTimeOut:
        raise
    except DriftBotError as failure:
        error = failure
    finally:
        run.stand_in.dismiss()
    return _Attempt(
        play,
        error,
        error.output if error else output,
        went_quiet=not (finished or error or play.is_full),
        stopped_for=None,
    )


def _run_to_its_end(run: Run, play: Play, server: Child | None) -> tuple[Finished | None, str]:
    """None for a program that we stopped; and what it printed."""

    def is_over() -> bool:
        if play.is_full or run.stand_in.overflowed:
            return True
        return play.sent_tools and watch.is_quiet()

    deadline = time.monotonic() + run.timeout
    with run.start() as child:
        watch = _watch(run, server, child, _QUIET_SECONDS)
        try:
            return child.wait(is_over), child.output
        except Undetermined as error:
            if time.monotonic() < deadline:
                raise
            kind = _IdleTimeOut if watch.rested > run.timeout / 2 else _BusyTimeOut
            when = "in the middle of its conversation" if play.sent_tools else _nothing_sent(run)
            raise kind(f"{error.message} {when}", error.output) from error


def _wait_for_server(run: Run, play: Play, server: Child) -> None:
    deadline = time.monotonic() + run.timeout
    brief = _watch(run, server, None, _SERVER_QUIET_SECONDS)
    patient = _watch(run, server, None, _QUIET_SECONDS)
    while not play.is_full:
        watch = patient if play.awaits_reply or not play.sent_tools else brief
        if watch.is_quiet():
            return
        if time.monotonic() > deadline:
            raise _BusyTimeOut(f"`{run.target.serve}` was still busy after {run.timeout:g} s")
        raise_if_interrupted()
        time.sleep(_POLL_SECONDS)


def _watch(run: Run, server: Child | None, client: Child | None, seconds: float) -> QuietWatch:
    answers, most = run.stand_in.answers, run.timeout / 4
    return QuietWatch((server, client), answers, seconds=seconds, most_cpu_seconds=most)


def _raise_if_failed(run: Run, play: Play, finished: Finished | None) -> None:
    if run.stand_in.overflowed:
        raise run.too_large()
    if isinstance(play.unreadable, BlockTooLarge):
        raise Undetermined(f"the tools from `{run.source}` are past a limit: {play.unreadable}")
    if play.unreadable:
        raise Broken(f"`{run.source}` did not give a tool list: {play.unreadable}")
    if finished and not play.progress.has_tools and not play.is_full:
        raise run.ended(finished, _nothing_sent(run))
    if finished and finished.code:
        raise run.ended(finished, "")


def _nothing_sent(run: Run) -> str:
    others = ", ".join(dict.fromkeys(run.stand_in.others))
    seen = f" (it sent some without, to {others})" if others else ""
    return f"before it sent a model request with tools{seen}"


def _results(run: Run, attempts: list[_Attempt], when: RenderTime) -> Results:
    progress = attempts[-1].play.progress
    found: dict[Agent, Result] = {}
    fails_on_calls = any(attempt.fails_on_calls for attempt in attempts)
    for attempt in attempts:
        play, ending = attempt.play, _ending(run, attempt)
        for agent in play.new_agents:
            if agent.requests:
                is_last = agent is play.last_agent
                got_no_call = agent.lacks_invalid_call or not play.style.invalid_calls
                found[agent] = Result(
                    document_of(agent.requests, when, ticked=agent.held_until is not None),
                    gaps=tuple(gaps.of_agent(agent, progress, play.style)),
                    cut_short=bool(ending) or agent.unanswerable or (is_last and play.awaits_reply),
                    gave_up=attempt.gave_up or fails_on_calls,
                    crashed=is_last and isinstance(attempt.error, Broken),
                    spared_call=got_no_call and not fails_on_calls,
                )
        last = play.last_agent if play.last_agent in found else list(found)[-1]
        found[last] = _with_gaps(found[last], ending)

    # Version 1.0 passed over requests with `functions`, and its pins must keep their agent.
    main = min((agent for agent in found if agent.has_tools), key=_uses_legacy_functions)
    overall = (
        *gaps.of_run_tools(run.target.run_tools or (), progress),
        *gaps.of_silent_agents(attempts[-1].play.evidence, progress),
    )
    results = {"": _with_gaps(found.pop(main), overall)}
    for agent, result in found.items():
        label = slug(agent.name) if agent.name else agent.identities[0].label()
        results[unique(label, results)] = result
    return results


def _uses_legacy_functions(agent: Agent) -> bool:
    body = agent.requests[0].body
    return not (body.get("tools") or body.get("toolConfig"))


def _with_gaps(result: Result, more: Iterable[str]) -> Result:
    return result._replace(gaps=(*result.gaps, *more))


def _ending(run: Run, attempt: _Attempt) -> tuple[str, ...]:
    """Why the run ended before the program did."""
    play = attempt.play
    if attempt.stopped_for:
        return (gaps.stopped(attempt.stopped_for, play.heard),)
    if attempt.error:
        return (gaps.failed(attempt.error, play.heard),)
    if play.is_full:
        return (gaps.limit_reached(run.target.requests or 24),)
    return (gaps.went_quiet(play.heard),) if attempt.went_quiet else ()
