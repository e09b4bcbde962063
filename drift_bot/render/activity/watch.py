"""Running a program until it ends, or until it is plain that it will say no more."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from drift_bot.core.errors import Undetermined
from drift_bot.core.process import Child, Finished, raise_if_interrupted
from drift_bot.render.activity import threads
from drift_bot.render.activity.rest import Rest
from drift_bot.render.run import Run

# Seconds of rest, in which the program neither works nor waits for a processor. They are not round
# numbers, which a program's own pauses are, and would race with.
_INPUT_SECONDS = 1.3
_LISTENER_SECONDS = 3.7
_TOOL_SECONDS = 10.7
_POLLING_SECONDS = 30.7
# A server may go on after it has answered its client, but seldom does.
_SERVER_SECONDS = 0.75
_POLL_SECONDS = 0.02
_UNWATCHED_SECONDS = 0.1
# For a name or a choice from a menu, before the question itself.
_MOST_PROMPTS = 3
_MOST_APPROVALS = 20

GUESS = "DRIFT_BOT_GUESS"
"""Set for a command that `init` only guesses at. It is not waited for while it sleeps unheard."""

Stop = Literal["limit", "idle", "hung", "stuck", "busy"]
"""Why we stopped a program. It was `idle` with nothing pending, `hung` in a tool, `stuck` in a
sleep that outlasts its time, or `busy` when that was up."""


class Talk(Protocol):
    """What the script knows of the program."""

    heard: int
    is_full: bool

    @property
    def awaits_results(self) -> bool: ...
    @property
    def agents_heard(self) -> int: ...


@dataclass
class Keyboard:
    """The user of a program that reads its input. Each line is typed when the program waits.

    Typed sooner, it could be lost: Node's readline drops the lines that nobody has asked for.
    """

    lines: Sequence[str]
    is_echo: bool = False
    """The first line is the user's own, so no other may come before the first request."""
    was_read: bool = False
    is_closed: bool = False
    _turn: int = 0
    _heard: int = 0
    _agents: int = 0
    _prompts: int = 0
    _approvals: int = 0

    def type_next(self, child: Child, talk: Talk) -> None:
        if talk.heard > self._heard:
            self._turn, self._heard, self._prompts = self._turn + 1, talk.heard, 0
            # While each line leads to another agent, it is a pipeline that asks before each step.
            if self._turn >= len(self.lines) > 0 and talk.agents_heard > self._agents:
                self.lines = [*self.lines, "yes"]
            self._agents = talk.agents_heard
        self._prompts += 1
        if self._turn < len(self.lines) and self._prompts <= (1 if self.is_echo else _MOST_PROMPTS):
            child.send(f"{self.lines[self._turn]}\n".encode())
        else:
            self._close(child)

    def approve(self, child: Child) -> None:
        """A tool asks before it acts."""
        self._approvals += 1
        if self._approvals <= _MOST_APPROVALS:
            child.send(b"yes\n")
        else:
            self._close(child)

    def _close(self, child: Child) -> None:
        self.is_closed = True
        child.close_input()


class Watch:
    def __init__(self, run: Run, talk: Talk, server: Child | None) -> None:
        self._run, self._talk, self._server = run, talk, server
        self._rest: Rest | None = None
        self._answers: int | None = None
        self._rested_before = self._slept_until = 0.0
        self._answered_at = time.monotonic()
        self._deadline = self._answered_at + run.timeout

    def until_end(self, child: Child, keyboard: Keyboard) -> Finished | Stop:
        stop: Stop | None = None

        def is_over() -> bool:
            nonlocal stop
            if self._talk.is_full or self._run.stand_in.overflowed:
                stop = "limit"
            elif (rest := self._look(child)) and not self._attend(child, keyboard, rest):
                stop = self._reason_to_stop(rest)
            return stop is not None

        keyboard.type_next(child, self._talk)
        try:
            finished = child.wait(is_over)
        except Undetermined:
            if time.monotonic() < self._deadline:
                raise
            rested = self._rested_before + (self._rest.rested if self._rest else 0)
            return "stuck" if rested > self._run.timeout / 2 else "busy"
        finally:
            keyboard.was_read |= not child.has_unread_input()
        return finished or stop or "idle"

    def until_server_rests(self) -> Stop | None:
        """None if it has finished what its client asked for."""
        deadline = time.monotonic() + self._run.timeout
        self._rest = None
        while not self._talk.is_full:
            raise_if_interrupted()
            if time.monotonic() > deadline:
                return "busy"
            if rest := self._look(None):
                if self._talk.awaits_results:
                    if rest.rested >= _TOOL_SECONDS:
                        return "hung"
                elif self._has_finished_serving(rest):
                    return None
            time.sleep(_POLL_SECONDS)
        return "limit"

    def _has_finished_serving(self, rest: Rest) -> bool:
        # A task in the background may go on after a pause, so the rest counts from its end.
        if threads.any_sleeps(rest.threads) and rest.rested < _TOOL_SECONDS:
            self._slept_until = rest.rested
        wanted = _SERVER_SECONDS if self._talk.heard else _LISTENER_SECONDS
        return rest.rested >= self._slept_until + wanted

    def _look(self, client: Child | None) -> Rest | None:
        """The program's rest since its last answer. None while it waits for one."""
        answers = self._run.stand_in.answers()
        if answers is None:
            return None
        if not self._rest or answers != self._answers:
            self._rested_before += self._rest.rested if self._rest else 0
            self._rest = Rest(self._server, self._run.timeout, client=client)
            self._answers, self._answered_at = answers, time.monotonic()
            self._slept_until = 0
        # A program in full conversation is not worth reading from /proc.
        if time.monotonic() < self._answered_at + _UNWATCHED_SECONDS:
            return None
        self._rest.is_complete()
        return self._rest

    def _attend(self, child: Child, keyboard: Keyboard, rest: Rest) -> bool:
        """Type, if the program waits for that."""
        if keyboard.is_closed or not rest.rested or child.has_unread_input():
            return False
        keyboard.was_read = True
        is_reading = threads.any_reads(rest.threads, child.input_pipe())
        if is_reading and self._talk.awaits_results and not keyboard.is_echo:
            keyboard.approve(child)
        elif is_reading or (rest.rested >= _INPUT_SECONDS and not self._talk.awaits_results):
            keyboard.type_next(child, self._talk)
        else:
            return False
        self._rest = None
        return True

    def _reason_to_stop(self, rest: Rest) -> Stop | None:
        timeout, talk = self._run.timeout, self._talk
        # With a network, a thread that has set no timer may still be about to hear from a server.
        cannot_wake = rest.rested >= timeout or (
            rest.rested >= _INPUT_SECONDS and self._run.may_run_any_tool and not rest.has_timers
        )
        if talk.awaits_results:
            is_slow = rest.rested >= min(_TOOL_SECONDS, timeout / 2)
            return "hung" if cannot_wake or is_slow or rest.worked > timeout / 4 else None
        if not talk.heard and rest.rested >= _LISTENER_SECONDS and GUESS in self._run.env:
            return "idle"  # Slack's client, for one, tries a refused host again for half an hour
        if cannot_wake:
            return "stuck" if rest.has_timers else "idle"
        patience = min(_POLLING_SECONDS, 0.6 * timeout)
        if rest.rested >= patience and rest.only_polls:
            return "idle"
        is_overdue = rest.rested >= (patience if talk.heard else _LISTENER_SECONDS)
        if is_overdue and not self._server and threads.only_serve(rest.threads):
            return "idle"
        return None
