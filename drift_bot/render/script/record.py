"""An agent's requests, in a form that two runs of one program have in common."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from drift_bot.block.encoding import Json, compact, map_strings, sha256, strings
from drift_bot.block.model import Block
from drift_bot.block.request import Request, ScriptedCall
from drift_bot.core.process import raise_if_interrupted
from drift_bot.dialects import ID_PATTERN, serial_id
from drift_bot.render.masking.clock import RenderTime, SteadyClock
from drift_bot.render.script.calls import ScriptStep
from drift_bot.render.script.identity import Identity

_UUID = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_BASE64 = r"(data:[\w/+.;=-]+,)?[\w+/\n-]+=*"
_LONGEST_ATTACHMENT = 20_000
_TICK_SECONDS = 1


@dataclass(eq=False)
class Recording:
    """One agent's requests in one run."""

    requests: list[Request] = field(default_factory=list)
    openings: list[str] = field(default_factory=list)
    """For each request, the words that its conversation began with."""
    results: set[ScriptStep] = field(default_factory=set)
    """The steps whose results the requests hold."""
    call_ids: set[str] = field(default_factory=set)
    prefixes: set[tuple[bytes, Identity]] = field(default_factory=set)
    """The tools and prompts with which its conversations began."""
    first_length: int = 0
    """How many turns the first request had."""
    resumes: bool = False
    """Some are from a second run of the program, which picked up what the first had left."""
    held_until: float | None = None
    """When the first answer was let go, if that was held back for the program's clock to tick."""

    def add(self, block: Block, opening: str, to_others: tuple[ScriptedCall, ...]) -> None:
        assert block.form
        if opening not in self.openings:
            self.prefixes.add((block.data, Identity.of(block)))
        self.first_length = self.first_length or len(block.form.turns)
        self.requests.append(replace(block.form.request, earlier_calls=to_others))
        self.openings.append(opening)
        self.call_ids.update(part.call_id for part in block.prompt if part.call_id)

    def mark_offline(self) -> None:
        def marked(calls: tuple[ScriptedCall, ...]) -> tuple[ScriptedCall, ...]:
            return tuple(replace(call, offline=True) for call in calls)

        self.requests = [
            replace(one, calls=marked(one.calls), earlier_calls=marked(one.earlier_calls))
            for one in self.requests
        ]

    def answered(self, calls: tuple[ScriptedCall, ...], started: float) -> float:
        """Note our answer to the last request. Gives the time until which to hold it back.

        Whether a clock in whole seconds ticks between two requests must not be chance.
        """
        self.requests[-1] = replace(self.requests[-1], calls=calls)
        now = time.monotonic()
        if self.held_until and now < self.held_until:
            self.held_until = None  # its conversations run at once, and read the clock at will
        if len(self.requests) == 1:
            when = RenderTime(started, time.time())
            if any(when.shows_seconds(text) for _, text in strings(self.requests[0].body)):
                self.held_until = now + _TICK_SECONDS
                return self.held_until
        return 0


def without_attachments(request: Request) -> Request:
    """With a digest in place of each large image or file. Every later step would read it again."""

    def shortened(text: str) -> str:
        if len(text) <= _LONGEST_ATTACHMENT or not re.fullmatch(_BASE64, text, re.ASCII):
            return text
        return f"{text[:60]}<{len(text):,} characters, sha256 {sha256(text.encode())}>"

    return replace(request, body=map_strings(request.body, shortened))


def document_of(recordings: Sequence[Recording], when: RenderTime) -> Json:
    """What `parse_block` takes."""
    requests: list[Request] = []
    call_ids: set[str] = set()
    for recording in recordings:
        clock, steady = SteadyClock(when), []
        for index, request in enumerate(recording.requests):
            raise_if_interrupted()
            clock.begin_request(ticked=index == 1 and recording.held_until is not None)
            steady.append(replace(request, body=map_strings(request.body, clock.rewrite)))
        order = list(range(len(steady)))
        # Conversations that run at once reach us in any order. But the first request gives the
        # block its tools and its prompt, so it may be another only if it has the same.
        if len(recording.prefixes) == 1:
            order.sort(key=recording.openings.__getitem__)
        requests += [steady[index] for index in order]
        call_ids |= recording.call_ids
    return _renumbered(requests, call_ids)


def _renumbered(requests: Sequence[Request], call_ids: set[str]) -> Json:
    """Number our ids, and the random ones that a framework gave to calls, as they first appear."""
    random_ids = re.findall(_UUID, " ".join(call_ids))
    pattern = re.compile("|".join([ID_PATTERN, *sorted(random_ids)]))
    # Bodies first, so that a call which no request repeats takes no number from one that does.
    bodies = compact([request.body for request in requests]).decode()
    text = compact({"requests": msgspec.to_builtins(requests)}).decode()
    # A host may refuse a long id, so an id keeps its length.
    for call_id in call_ids:
        lost = sum(len(found) - len(serial_id(1)) for found in re.findall(_UUID, call_id))
        if lost:
            text = text.replace(f'"{call_id}"', f'"{call_id}{"x" * lost}"')
    in_order = dict.fromkeys(pattern.findall(bodies) + pattern.findall(text))
    numbers = {found: serial_id(number) for number, found in enumerate(in_order, 1)}
    return json.loads(pattern.sub(lambda found: numbers[found[0]], text))
