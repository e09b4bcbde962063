"""Which agent sent each request of a run.

That a program leads to an agent proves nothing. The marks in its source say which agents it has
built, and which are about to speak. Each request is put down to at most one of those.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from drift_bot.block import Block, Request
from drift_bot.block.model import BlockError
from drift_bot.dialects import parse_requests
from drift_bot.ecosystems.documents import strings
from drift_bot.init.inventory import Component, Mark

# A piece of a prompt ends at a line's end or a template's field, where a request may differ.
_PIECE = r"\w[\w ,.'-]{10,}\w"
_VARIES = r"\b[0-9a-f]{8}[0-9a-f-]*\b|\d{3,}"
_Identity = tuple[str, frozenset[str]]


class _Note(msgspec.Struct, frozen=True):
    event: str
    """`built`, `speaks`, or `no-agent` for a call that turned out to run a graph or a tool."""
    mark: int
    name: str = ""
    prompt: str = ""
    owner: str = ""
    """The class of the object whose method makes the call."""


@dataclass
class _Run:
    """One process, or one call in a preview."""

    prompts: dict[Component, set[str]] = field(default_factory=dict)
    """The pieces of each built agent's prompt."""
    waiting: dict[Component, set[str]] = field(default_factory=dict)
    """The same for those that were about to speak and have not been heard, the newest last."""
    earlier: dict[_Identity, Component] = field(default_factory=dict)


class Evidence:
    """What the runs of one trial have shown."""

    def __init__(self, agents: Collection[Component] = (), marks: Sequence[Mark] = ()) -> None:
        self.requests = 0
        self.members: dict[Component, set[Component]] = defaultdict(set)
        """The different agents that each place in the source has built."""
        self.not_agents: set[Mark] = set()
        self.has_notes = False
        self._agents, self._marks = agents, marks
        self._senders: set[tuple[_Identity, Component]] = set()
        self._runs: dict[Path, _Run] = defaultdict(_Run)

    def senders(self, among: Iterable[Block] | None = None) -> set[Component]:
        """`among` are the blocks that would be compared. A render leaves out some of its runs."""
        recorded: set[_Identity] = set()
        for block in among or ():
            recorded.update(_identity(request, letters=40) for request in (block, *block.later))
        found = set()
        for (prompt, tools), sender in self._senders:
            if among is None or (prompt[:40], tools) in recorded:
                found |= {sender, sender.place}
        return found

    def hear(self, request: Request, folder: Path) -> None:
        self.requests += 1
        run = self._runs[folder]
        just_spoke = self.read_notes(folder)
        try:
            block = parse_requests([request])
        except BlockError:
            return
        identity = _identity(block)
        # What the request says of its tools is left out, since those may be other agents.
        texts = strings({key: part for key, part in request.body.items() if key != "tools"})
        text = " ".join(" ".join(text for _, text in texts).split())
        # The stand-in's ids show that a request goes on with a conversation.
        sender = run.earlier.get(identity) if "driftbot" in text else None
        if sender := sender or _sender_of(text, run, just_spoke):
            run.waiting.pop(sender, None)
            run.earlier[identity] = sender
            self._senders.add((identity, sender))

    def read_notes(self, folder: Path) -> list[Component]:
        """Take in the notes since the last request. Gives the agents that are about to speak."""
        run, speakers = self._runs[folder], []
        for note in _take_notes(folder / "marks"):
            self.has_notes = True
            mark = self._marks[note.mark % len(self._marks)]
            agents = [agent for agent in self._agents if mark in agent.marks]
            if note.event == "no-agent":
                self.not_agents.add(mark)
                continue
            if len(agents) > 1:  # classes that inherit one method
                agents = [agent for agent in agents if agent.name == note.owner]
            for agent in agents:
                pieces = _pieces_of(note.prompt)
                if mark.builds:
                    opening = " ".join(note.prompt.split()[:12])
                    member = re.sub(_VARIES, "", note.name or opening) or agent.name
                    agent = replace(agent, member=member)
                    self.members[agent.place].add(agent)
                    run.prompts[agent] = pieces
                if note.event == "speaks":
                    run.waiting.pop(agent, None)
                    run.waiting[agent] = pieces
                    speakers.append(agent)
        return speakers


def _sender_of(text: str, run: _Run, just_spoke: list[Component]) -> Component | None:
    def share_sent(pieces: set[str]) -> float:
        sent = [piece for piece in pieces if piece in text]
        return len("".join(sent)) / max(1, len("".join(pieces)))

    newest_first = list(reversed(run.waiting))
    likeliest = max(newest_first, key=lambda agent: share_sent(run.waiting[agent]), default=None)
    if likeliest and share_sent(run.waiting[likeliest]) > 0.5:
        return likeliest
    # An agent whose prompt is known, and is not in the request, did not send it.
    without_prompt = [agent for agent in newest_first if not run.waiting[agent]]
    if without_prompt and without_prompt[0] in just_spoke:
        return without_prompt[0]
    # A framework may run a copy of an agent, which leaves no note.
    for agent, pieces in run.prompts.items():
        others = [run.prompts[other] for other in run.prompts if other != agent]
        if share_sent(pieces.difference(*others)) > 0.5:
            return agent
    # Several that start at once are heard one after another.
    return next(iter(without_prompt), None)


def _pieces_of(prompt: str) -> set[str]:
    pieces = re.findall(_PIECE, re.sub(r"\{[^{}]*\}", "\n", prompt))
    return {" ".join(piece.split()) for piece in pieces}


def _identity(block: Block, letters: int | None = None) -> _Identity:
    """The letters of its system prompt, which no clock changes, and the names of its tools."""
    system = " ".join(str(part.content.get("text", "")) for part in block.prompt if part.in_system)
    tools = frozenset(tool.name for tool in block.tools)
    return "".join(filter(str.isalpha, system))[:letters], tools


def _take_notes(file: Path) -> list[_Note]:
    """The program makes the file anew for its next note, so each is read once."""
    notes = []
    with suppress(OSError):
        for line in file.replace(file.with_suffix(".read")).read_bytes().splitlines():
            with suppress(msgspec.DecodeError):
                notes.append(msgspec.json.decode(line, type=_Note))
    return notes
