"""One agent's requests, sorted into conversations, and paired with the other side's."""

import operator
from functools import cached_property
from itertools import groupby

import msgspec

from drift_bot.block import Block, Form, PromptPart, ScriptedCall, first
from drift_bot.block.scripted import blanked


class RecordedRequest(msgspec.Struct, frozen=True, eq=False, dict=True):
    """One of an agent's requests, with what the run had done before it."""

    number: int
    """Its place among the agent's requests, from 1."""
    block: Block
    """Its own tools."""
    form: Form
    scripted: tuple[ScriptedCall, ...]
    """All the calls that the stand-in had made by then."""

    @property
    def system(self) -> list[PromptPart]:
        return [part for part in self.form.parts if part.in_system]

    @cached_property
    def turns(self) -> list[PromptPart]:
        return [part for part in self.form.parts if not part.in_system]

    @cached_property
    def program_turns(self) -> list[PromptPart]:
        """The turns, with the stand-in's calls and the errors that they provoked blanked."""
        # The opening question is the program's own, even if it names a tool.
        opening = [part for part in self.turns[:1] if part.kind == "text"]
        return opening + list(blanked(self.turns[len(opening) :], self.scripted))

    @cached_property
    def said(self) -> list[object]:
        """The turns as they were sent, but for system messages, which programs move about."""
        return [(part.data, part.call_id) for part in self.turns if part.role != "system"]

    @cached_property
    def replies(self) -> int:
        """How many times the model has spoken."""
        speakers = [role for role, _ in groupby(self.turns, key=lambda part: part.role)]
        return speakers.count("assistant")

    @property
    def history(self) -> list[object]:
        """The contents of `program_turns`, up to and including the model's last reply."""
        turns = self.program_turns
        replies = [index for index, part in enumerate(turns) if part.role == "assistant"]
        return [part.content for part in turns[: max(replies, default=-1) + 1]]


Conversation = list[RecordedRequest]
Pair = tuple[RecordedRequest, RecordedRequest]
"""A request of base's, and the same request of head's."""


def recorded_requests(block: Block) -> list[RecordedRequest]:
    """List an agent's requests in order. A bare tool list has none."""
    if "requests" not in block.memo:
        block.memo["requests"] = []
        calls: tuple[ScriptedCall, ...] = ()
        for number, each in enumerate((block, *block.later), start=1):
            if form := each.form:
                scripted = form.request.earlier_calls + calls
                block.memo["requests"].append(RecordedRequest(number, each, form, scripted))
                calls += form.request.calls
    return list(block.memo["requests"])


def conversations(block: Block) -> list[Conversation]:
    """Sort an agent's requests into the conversations that they continue."""
    found: list[Conversation] = []
    for request in recorded_requests(block):
        # Where the evidence is equal, the conversation that started last wins.
        best = max(reversed(found), key=lambda each: _evidence(each[-1], request), default=None)
        # Turns in common only break a tie, so one of the first two signs is needed.
        if best and any(_evidence(best[-1], request)[:2]):
            best.append(request)
        else:
            found.append([request])
    return found


def _evidence(earlier: RecordedRequest, later: RecordedRequest) -> tuple[bool, bool, int]:
    """Give three signs that `later` continues `earlier`, the strongest first.

    A program may edit or trim its turns, so a common start is not required. Nor is it enough,
    since separate conversations often open alike.
    """
    had, has = earlier.said, later.said
    goes_past_last_turn = bool(had) and had != has and had[-1] in has[:-1]
    has_one_more_reply = later.replies == earlier.replies + 1 or later.form.has_stored_history
    return goes_past_last_turn, has_one_more_reply, sum(map(operator.eq, had, has))


def paired(base: Block, head: Block) -> list[Pair]:
    """Pair each request of head's with the same one of base's, in head's order.

    Conversations that run side by side can interleave in any order.
    """
    old, new = conversations(base), conversations(head)
    if sorted(map(len, old)) != sorted(map(len, new)):
        # The sides went different ways, so their order is all that there is to go by.
        return list(zip(recorded_requests(base), recorded_requests(head), strict=False))
    pairs: list[Pair] = []
    unmatched = []
    for conversation in new:
        if partner := first(other for other in old if _opening(other) == _opening(conversation)):
            old.remove(partner)
            pairs += zip(partner, conversation, strict=True)
        else:
            unmatched.append(conversation)
    # Those whose opening changed are matched by their length.
    for before, after in zip(sorted(old, key=len), sorted(unmatched, key=len), strict=True):
        pairs += zip(before, after, strict=True)
    return sorted(pairs, key=lambda pair: pair[1].number)


def _opening(conversation: Conversation) -> tuple[int, list[object]]:
    """A conversation is recognised by its length and by the turns of its first request."""
    return len(conversation), [part.content for part in conversation[0].program_turns]


def comparable_pairs(base: Block, head: Block) -> list[Pair]:
    """Pair the requests, except where only one side leaves its history with the provider."""
    pairs = paired(base, head)
    return [(a, b) for a, b in pairs if a.form.has_stored_history == b.form.has_stored_history]
