"""Running a program until it ends, or until it is plain that it will say no more."""

import contextlib
import socket
import time
from typing import Literal

from drift_bot.core.errors import Undetermined
from drift_bot.core.process import Child, raise_if_interrupted
from drift_bot.render.idle import IdleTimer
from drift_bot.render.run import Run
from drift_bot.render.script.play import Play

# For how long a program must be idle before it is taken to wait for input, to only listen, to hang
# in a tool, or to only poll. They are not round numbers, which would race with its own pauses.
_INPUT_SECONDS = 1.3
_LISTENER_SECONDS = 3.7
_TOOL_SECONDS = 10.7
_POLLING_SECONDS = 30.7
# A server may go on after it has answered its client, but seldom does.
_SERVER_SECONDS = 0.75
# A program in full conversation is not worth reading from /proc.
_UNWATCHED_SECONDS = 0.1
# A program may ask for a name or a choice from a menu, before the question itself.
_MOST_PROMPTS = 3
_MOST_APPROVALS = 20
# A packet's IP header has 20 bytes, and its TCP header begins with the port that sent it.
_SOURCE_PORT = slice(20, 22)

GUESS = "DRIFT_BOT_GUESS"
"""Set for a command that `init` only guesses at. It is not waited for while it sleeps unheard."""

Stop = Literal["limit", "idle", "hung", "stuck", "busy"]
"""Why we stopped a program. It was `idle` with nothing pending, `hung` in a tool, `stuck` in a
sleep that outlasts its time, or `busy` when that was up."""


class Keyboard:
    """The user of a program that reads its input. Each line is typed when the program waits.

    Typed sooner, it could be lost: Node's readline drops the lines that nobody has asked for.
    """

    def __init__(self, *lines: str, is_echo: bool = False) -> None:
        self.is_echo = is_echo
        """The first line is the user's own, so no other may come before the first request."""
        self.was_read = self.is_closed = False
        self._lines = list(lines)
        self._heard = self._agents = self._prompts = self._approvals = 0

    def type_next(self, child: Child, play: Play) -> None:
        """Types the current line, or the next one if the last has led to a request."""
        if play.heard > self._heard:
            # While each line leads to another agent, it is a pipeline that asks before each step.
            if len(self._lines) == 1 and len(play.recordings) > self._agents:
                self._lines.append("yes")
            del self._lines[:1]
            self._heard = play.heard
            self._agents = len(play.recordings)
            self._prompts = 0
        self._prompts += 1
        may_type = self._lines and self._prompts <= (1 if self.is_echo else _MOST_PROMPTS)
        self._type(child, self._lines[0] if may_type else None)

    def approve(self, child: Child) -> None:
        """Says yes to a tool that asks before it acts."""
        self._approvals += 1
        self._type(child, "yes" if self._approvals <= _MOST_APPROVALS else None)

    def _type(self, child: Child, line: str | None) -> None:
        if line is None:
            self.is_closed = True
            child.close_input()
        else:
            child.send(f"{line}\n".encode())


class Watch:
    """Watches one command, and the server that it talks to, if there is one."""

    def __init__(self, run: Run, play: Play, server: Child | None) -> None:
        self._run, self._play, self._server = run, play, server
        self._idle: IdleTimer | None = None
        """It starts anew whenever the program gets an answer or a line of input."""
        self._answers = 0
        self._idle_before = 0.0
        self._is_gateway = False
        """The server has passed a call of ours on to its client, and so will not run it."""
        self._packets: socket.socket | None = None
        """Gets a copy of each packet in the sandbox: https://man7.org/linux/man-pages/man7/raw.7.html"""
        if server and run.reaches_nothing:
            self._packets = run.sandbox.new_socket(
                socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP
            )
        self._answered_at = time.monotonic()
        self._deadline = self._answered_at + run.timeout

    def close(self) -> None:
        if self._packets:
            self._packets.close()

    def until_end(self, child: Child, keyboard: Keyboard) -> Stop | None:
        """Waits for the command. Gives None if it ends by itself."""
        keyboard.type_next(child, self._play)
        try:
            while not child.wait(until=lambda: True):
                if self._play.must_stop or self._run.stand_in.overflowed:
                    return "limit"
                idle = self._look(child)
                if idle and self._types(child, keyboard, idle):
                    self._idle = None
                elif idle and (stop := self._reason_to_stop(idle)):
                    return stop
        except Undetermined:
            if time.monotonic() < self._deadline:
                raise  # it was no time-out
            idle_seconds = self._idle_before + (self._idle.idle_seconds if self._idle else 0)
            return "stuck" if idle_seconds > self._run.timeout / 2 else "busy"
        finally:
            keyboard.was_read |= not child.has_unread_input()
        return None

    def until_server_is_done(self) -> Stop | None:
        """Waits for the server, after its client has ended. Gives None if it finishes."""
        play = self._play
        deadline = time.monotonic() + self._run.timeout
        self._idle = None
        slept_until = 0.0
        while not play.must_stop:
            raise_if_interrupted()
            if time.monotonic() > deadline:
                return "busy"
            time.sleep(0.02)
            if not (idle := self._look(None)):
                slept_until = 0
                continue
            # A task in the background may go on after a pause, so the wait counts from its end.
            if idle.is_sleeping() and idle.idle_seconds < _TOOL_SECONDS:
                slept_until = idle.idle_seconds
            wanted = slept_until + (_SERVER_SECONDS if play.heard else _LISTENER_SECONDS)
            if play.awaits_results and not self._is_gateway:
                wanted = _TOOL_SECONDS
            if idle.idle_seconds >= wanted:
                return "hung" if play.awaits_results else None
        return "limit"

    def _read_packets(self) -> None:
        """Looks for a call of ours in the server's replies. To miss one costs only a wait."""
        with contextlib.suppress(BlockingIOError):
            while self._packets and (packet := self._packets.recv(1 << 16, socket.MSG_DONTWAIT)):
                if int.from_bytes(packet[_SOURCE_PORT]) == int(self._run.env["PORT"]):
                    self._is_gateway |= b"call_driftbot" in packet

    def _look(self, client: Child | None) -> IdleTimer | None:
        """Gives the idle timer, or None while the program awaits an answer or has just had one."""
        self._read_packets()
        stand_in = self._run.stand_in
        if stand_in.owes_an_answer:
            return None
        if not self._idle or len(stand_in.sent) != self._answers:
            self._idle_before += self._idle.idle_seconds if self._idle else 0
            self._idle = IdleTimer(self._run.timeout, self._server, client)
            self._answers = len(stand_in.sent)
            self._answered_at = time.monotonic()
        if time.monotonic() < self._answered_at + _UNWATCHED_SECONDS:
            return None
        self._idle.look()
        return self._idle

    def _types(self, child: Child, keyboard: Keyboard, idle: IdleTimer) -> bool:
        """Types a line if the program waits for one, and gives whether it did."""
        if keyboard.is_closed or not idle.idle_seconds or child.has_unread_input():
            return False
        keyboard.was_read = True
        is_reading = idle.is_reading(child.input_pipe())
        is_in_tool = self._play.awaits_results
        if is_reading and is_in_tool and not keyboard.is_echo:
            keyboard.approve(child)
        elif is_reading or (idle.idle_seconds >= _INPUT_SECONDS and not is_in_tool):
            keyboard.type_next(child, self._play)
        else:
            return False
        return True

    def _reason_to_stop(self, idle: IdleTimer) -> Stop | None:
        """Says why an idle program is to be stopped, or gives None to wait longer."""
        timeout = self._run.timeout
        seconds = idle.idle_seconds
        # With a network, a thread that has set no timer may still be about to hear from a server.
        waits_for_ever = self._run.reaches_nothing and not idle.has_timers
        cannot_wake = seconds >= timeout or (seconds >= _INPUT_SECONDS and waits_for_ever)
        if self._play.awaits_results:
            is_slow = seconds >= min(_TOOL_SECONDS, timeout / 2) or idle.cpu_seconds > timeout / 4
            return "hung" if cannot_wake or is_slow else None
        if not self._play.heard and seconds >= _LISTENER_SECONDS and GUESS in self._run.env:
            return "idle"  # Slack's client, for one, tries a refused host again for half an hour
        if cannot_wake:
            return "stuck" if idle.has_timers else "idle"
        patience = min(_POLLING_SECONDS, 0.6 * timeout)
        if seconds >= patience and idle.only_polls():
            return "idle"
        if self._server or seconds < (patience if self._play.heard else _LISTENER_SECONDS):
            return None
        return "idle" if idle.is_listening() and not idle.is_sleeping() else None
