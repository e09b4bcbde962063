"""Previews: trying many functions and agents in one process, with a plain answer to each request.

A real trial starts the program anew, often several times, and most of that is spent on imports.
A preview takes a fraction of a second, and shows whether a call gets as far as a request, whose
request that is, and what stands in its way. The other side is render/caller/preview.py.
"""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from drift_bot.block import Request
from drift_bot.block.model import BlockError
from drift_bot.core import files
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.process import Child
from drift_bot.core.tree import Tree
from drift_bot.dialects import Answer, Call, parse_requests
from drift_bot.init.evidence import Evidence
from drift_bot.init.guess import CallCommand
from drift_bot.render.environment import usual_base_urls
from drift_bot.render.idle import threads_of
from drift_bot.render.program import Program
from drift_bot.render.script.values import json_answer, valid_arguments

_MOST_REQUESTS = 40
_MOST_BRANCHES = 8
_IDLE_SECONDS = 3
# A process that uses less of a processor than this is only polling.
_IDLE_SHARE = 0.04
_SESSION_SECONDS = 3600
_LAST_LINE = "drift-bot-call: end of the preview"


class Preview(msgspec.Struct):
    failed: bool = True
    read_input: bool = False
    suspects: list[str] = []
    """What could be stubbed to get further, the likeliest first."""
    branches: list[list[str]] = []
    """Values for `answers` that may lead a router to other agents."""
    was_stopped: bool = False
    output: str = ""


@dataclass
class _Model:
    """Gives each request its final answer at once."""

    evidence: Evidence
    answers: Sequence[str]
    """The target's own, which come first."""
    given: list[str] = field(default_factory=list)
    branches: list[list[str]] = field(default_factory=list)

    def answer(self, request: Request, client: str) -> Answer | None:
        number = self.evidence.requests
        if number > _MOST_REQUESTS:
            return None
        try:
            block = parse_requests([request])
        except BlockError:
            return Answer(number=number)
        assert block.form
        tool, text = None, json_answer(block.form, True) or "ok"
        if block.form.tool_choice in ("any", "one") and block.tools:
            # Such a tool is the way to give a structured answer.
            ends = block.form.chosen_tool or "(?i)final|answer|output|respon"
            tool = next((one for one in block.tools if re.search(ends, one.name)), block.tools[-1])
            text = json.dumps(valid_arguments(tool) or {})
        if len(self.given) < len(self.answers):
            text = self.answers[len(self.given)]
        if not self.branches:
            self.branches = [[*self.given, other] for other in _other_choices(text, request)]
        self.given.append(text)
        with suppress(ValueError):  # the user's own answer may be plain text
            if tool:
                return Answer(calls=(Call(tool.name, json.loads(text)),), number=number)
        return Answer(text, number=number)


def _other_choices(answer: str, request: Request) -> Iterator[str]:
    """A router's answer, with each other member of its schema's enum in place of ours."""
    for listed in re.findall(r'"enum": \[(.*?)\]', json.dumps(request.body)):
        choices = re.findall(r'"[^"]*"', listed)
        for chosen in [choice for choice in choices if choice in answer][:1]:
            yield from (answer.replace(chosen, other) for other in choices if other != chosen)


class Previewer:
    """Keeps one process, in one sandbox, for as long as the calls allow."""

    def __init__(self) -> None:
        self._open = ExitStack()
        self._started_for: object = None

    def close(self) -> None:
        self._open.close()
        self._started_for = None

    def preview(self, tree: Tree, target: Target, call: CallCommand, evidence: Evidence) -> Preview:
        self._evidence = evidence
        self._start(tree, target, call)
        model = _Model(evidence, target.answers)
        self._run.stand_in.play(model.answer)
        folder = self._run.out_file.parent
        place = folder / f"preview-{self._count}"
        self._count += 1
        env = target.env | usual_base_urls(tree.checkout, target)
        path = env.pop("PYTHONPATH", "")
        order = {"words": call.words, "libraries": call.imports, "path": path, "env": env}
        files.write_whole(
            place.with_suffix(".order"), json.dumps({**order, "last_line": _LAST_LINE}).encode()
        )

        output, was_stopped = self._wait(place, target.timeout)
        evidence.read_notes(folder)
        if tree.after_run:
            tree.after_run(self._run.sandbox.written())
        outcome = Preview()
        with suppress(OSError, msgspec.DecodeError):  # it died
            outcome = msgspec.json.decode(place.with_suffix(".result").read_bytes(), type=Preview)
        outcome.output, outcome.was_stopped = output, was_stopped
        outcome.branches = model.branches[:_MOST_BRANCHES]
        if not call.is_python:
            outcome.suspects = _named_in_trace(call.imports, output)
        return outcome

    def _start(self, tree: Tree, target: Target, call: CallCommand) -> None:
        """Python forks for each call. Node keeps its modules, with the settings that they read."""
        needs = None if call.is_python else [target.env, call.stubs]
        if self._started_for == (tree.root, call.program, needs):
            return
        self.close()
        tree = replace(tree, on_request=lambda *heard: self._evidence.hear(*heard))
        if call.is_python:
            env = {name: value for name, value in tree.env.items() if name not in target.env}
            tree, target = replace(tree, env=env), msgspec.structs.replace(target, env={})
        target = msgspec.structs.replace(target, timeout=_SESSION_SECONDS)
        program = Program(tree, target)
        program.answer_model_ports()
        self._run = self._open.enter_context(program.open_run())
        command = call.command.replace("drift-bot-call", "drift-bot-call --preview", 1)
        self._child = self._open.enter_context(self._run.start(f"{command} 2>&1"))
        self._started_for, self._count = (tree.root, call.program, needs), 0

    def _wait(self, place: Path, timeout: float) -> tuple[str, bool]:
        """What the call prints, and whether it had to be stopped."""
        deadline = time.monotonic() + timeout
        looked_at, progress = time.monotonic(), (_cpu_seconds(self._child), 0)
        stops = 0

        def is_beyond_help() -> bool:
            nonlocal looked_at, progress, stops
            if time.monotonic() > looked_at + _IDLE_SECONDS:
                before, progress = progress, (_cpu_seconds(self._child), self._evidence.requests)
                is_idle = abs(progress[0] - before[0]) < _IDLE_SHARE * _IDLE_SECONDS
                if (is_idle and progress[1] == before[1]) or time.monotonic() > deadline:
                    place.with_suffix(".stop").touch()
                    stops += 1
                looked_at = time.monotonic()
            return stops > 2

        lines: list[bytes] = []
        with suppress(DriftBotError):  # it printed too much
            while line := self._child.read_line(is_beyond_help):
                if line.strip() == _LAST_LINE.encode():
                    return b"".join(lines).decode(errors="replace"), bool(stops)
                lines = [*lines[-300:], line]
                if is_beyond_help():
                    break
        self._started_for = None
        return b"".join(lines).decode(errors="replace"), bool(stops)


def _cpu_seconds(child: Child) -> float:
    return sum(thread.cpu_seconds for thread in threads_of(child.pids()))


def _named_in_trace(imports: tuple[str, ...], output: str) -> list[str]:
    """The packages and files in Node's stack traces, or that it could not import."""
    places = {}
    for name in imports:
        escaped = re.escape(name)
        if found := re.search(rf"/{escaped}(/\S*)?:\d|(module|package) '{escaped}[/']", output):
            places[name] = found.start()
    return sorted(places, key=places.__getitem__)
