"""One run of a program against the script, with its second turn, and how that run ended."""

import contextlib
import json
import re
import shlex
from collections import Counter
from typing import Literal

from msgspec.structs import replace

from drift_bot.block import Request
from drift_bot.core.errors import Broken, DriftBotError
from drift_bot.core.process import Child
from drift_bot.dialects import Answer, purpose_of
from drift_bot.render.probe import notes
from drift_bot.render.rendering import Ending
from drift_bot.render.run import Run
from drift_bot.render.script.plan import CallOutcome
from drift_bot.render.script.play import DEFAULT_REQUESTS, Play
from drift_bot.render.script.watch import Keyboard, Stop, Watch
from drift_bot.render.serve import serving
from drift_bot.render.stack_traces import last_error, own_frames

OR_PARTIAL = "If what came before is all that matters, set `partial = true`."
_GIVE_ANSWERS = 'If it cannot go on with "ok" for an answer, give it what it needs in `answers`.'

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


class Attempt:
    """One run of the program. Call `make`, and the attributes then say how it went."""

    def __init__(self, run: Run, play: Play, *, gives_input: bool) -> None:
        self.run, self.play = run, play
        self.stop: Stop | None = None
        self.error: DriftBotError | None = None
        self.output = ""
        self.read_our_input = False
        self.wanted_more_input = False
        self.second_run: Attempt | None = None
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
                        Attempt(self.run, self.play, gives_input=False)._run_command(server)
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
                self.second_run = Attempt(run, self.play, gives_input=self._gives_input)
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
            return Ending("crash", message, f"{_GIVE_ANSWERS} {OR_PARTIAL}", error.output)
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
        remedy = f"Raise `timeout`, or set `requests` to stop it sooner. {OR_PARTIAL}"
        return Ending(kind, message, remedy, self.output[-2000:])

    def _answer(self, request: Request, client: str) -> Answer | None:
        if purpose_of(request) == "model":
            self._frames_so_far = self._own_frames()
        return self.play.answer(request, client)

    def _own_frames(self) -> Counter[str]:
        return own_frames("\n".join(child.long_output for child in self._children))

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

        if play.is_full:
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


def _with_keyboard(command: str) -> tuple[str, Keyboard]:
    """Takes the place of an `echo` that feeds the program, so that a second line can follow."""
    if echo := re.fullmatch(_ECHO, command):
        with contextlib.suppress(ValueError):  # the bar is inside quotes
            return echo[2], Keyboard(" ".join(shlex.split(echo[1])), _USER_TURNS[1], is_echo=True)
    return command, Keyboard(*_USER_TURNS)


def _requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count} requests"
