"""An agent's requests, in a form that two runs of one program have in common."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from drift_bot.block import Json, Request, ScriptedCall, compact, map_strings, sha256, strings
from drift_bot.core.process import raise_if_interrupted
from drift_bot.dialects import ID_PATTERN, serial_id
from drift_bot.render.masking.clock import RenderTime, SteadyClock
from drift_bot.render.script.calls import Step
from drift_bot.render.script.identity import Identity, without_times_and_ids
from drift_bot.render.script.plan import Turn

_UUID = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_BASE64 = r"(?a)(data:[\w/+.;=-]+,)?[\w+/\n-]+=*"
_LONGEST_ATTACHMENT = 20_000


class Recording(msgspec.Struct, eq=False):
    """One agent's requests in one run."""

    turns: dict[Turn, list[Turn]] = {}
    """In order. With each are our earlier replies to other agents."""
    openings: dict[Turn, str] = {}
    """The words that each one's conversation began with."""
    resumes: bool = False
    """Some are from a second run of the program, which picked up what the first had left."""
    offline: bool = False
    """The run was refused a host, so that a tool may have failed for want of a network."""
    held_until: float = 0
    """When the first answer was let go, if that was held back for the program's clock to tick."""

    @property
    def results(self) -> set[Step]:
        """The steps whose results the requests hold."""
        return set().union(*(turn.previous.returned or () for turn in self.turns if turn.previous))

    def add(self, turn: Turn, to_others: list[Turn], started: float) -> float:
        """Records a request. Gives the time until which to hold its answer back, or else 0.

        The first answer waits for a second if the request shows a clock in whole seconds. Whether
        that ticks before the next request must not be left to chance.
        """
        opening = without_times_and_ids(turn.opening)
        if turn.previous:
            opening = self.openings.get(turn.previous, "")
        elif turn.has_history and opening not in self.openings.values():
            opening = next(reversed(self.openings.values()), opening)  # its start has been trimmed
        self.turns[turn] = to_others
        self.openings[turn] = opening

        if time.monotonic() < self.held_until:
            self.held_until = 0  # its conversations run at once, and read the clock at will
        when = RenderTime(started, time.time())
        texts = strings(turn.form.request.body) if len(self.turns) == 1 else ()
        if any(when.shows_seconds(text) for _, text in texts):
            self.held_until = time.monotonic() + 1
            return self.held_until
        return 0

    def requests(self, when: RenderTime) -> list[Request]:
        """Gives the requests with our calls attached, in an order that no race decides."""
        clock = SteadyClock(when)
        requests = {}
        for index, (turn, to_others) in enumerate(self.turns.items()):
            raise_if_interrupted()
            clock.begin_request(ticked=index == 1 and self.held_until > 0)
            requests[turn] = replace(
                turn.form.request,
                body=map_strings(turn.form.request.body, clock.rewrite),
                calls=_scripted([turn], self.offline),
                earlier_calls=_scripted(to_others, self.offline),
            )
        # Conversations that run at once reach us in any order. But the first request gives the
        # block its tools and its prompt, so it may be another only if it has the same.
        firsts = {opening: turn.block for turn, opening in reversed(self.openings.items())}
        if len({(block.data, Identity.of(block)) for block in firsts.values()}) > 1:
            return list(requests.values())
        return [requests[turn] for turn in sorted(requests, key=self.openings.__getitem__)]


def _scripted(turns: list[Turn], offline: bool) -> tuple[ScriptedCall, ...]:
    calls = []
    for turn in turns:
        for step, call_id in zip(turn.steps, turn.call_ids, strict=True):
            # What a framework says of an answer that we made up is no drift either.
            made_up = step.kind == "invalid" or (step.kind == "answer" and step.made_by_framework)
            arguments = step.call.arguments
            calls.append(ScriptedCall(call_id, step.tool, not made_up, arguments, offline))
    return tuple(calls)


def without_attachments(request: Request) -> Request:
    """Puts a digest in place of each large image or file, which every later step would read."""

    def shortened(text: str) -> str:
        if len(text) <= _LONGEST_ATTACHMENT or not re.fullmatch(_BASE64, text):
            return text
        return f"{text[:60]}<{len(text):,} characters, sha256 {sha256(text.encode())}>"

    return replace(request, body=map_strings(request.body, shortened))


def document_of(recordings: Sequence[Recording], when: RenderTime) -> Json:
    """Joins an agent's recordings into what `parse_block` takes.

    Our ids, and the random ones that a framework gave to calls, are numbered as they first appear.
    """
    requests: list[Request] = []
    call_ids: set[str] = set()
    for recording in recordings:
        requests += recording.requests(when)
        for turn in recording.turns:
            call_ids.update(part.call_id for part in turn.form.parts if part.call_id)
    text = compact({"requests": msgspec.to_builtins(requests)}).decode()
    # A host may refuse a long id, so an id keeps its length.
    for call_id in call_ids:
        if lost := sum(len(found) - len(serial_id(1)) for found in re.findall(_UUID, call_id)):
            text = text.replace(f'"{call_id}"', f'"{call_id}{"x" * lost}"')
    any_id = re.compile("|".join([ID_PATTERN, *sorted(re.findall(_UUID, " ".join(call_ids)))]))
    # Bodies come first, so that a call which no request repeats takes no number from one that does.
    bodies = compact([request.body for request in requests]).decode()
    in_order = dict.fromkeys(any_id.findall(bodies + text))
    numbers = {found: serial_id(number) for number, found in enumerate(in_order, 1)}
    return json.loads(any_id.sub(lambda found: numbers[found[0]], text))
