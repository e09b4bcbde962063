"""One agent's requests, sorted into conversations, and paired with the other side's."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from drift_bot.block.form import Form, PromptPart
from drift_bot.block.model import Block
from drift_bot.block.request import ScriptedCall
from drift_bot.block.scripted import blanked


@dataclass(frozen=True, eq=False)
class RecordedRequest:
    number: int
    """Its place among the agent's requests, from 1."""
    block: Block
    """Its own tools."""
    form: Form
    scripted: tuple[ScriptedCall, ...]
    """All the calls that the stand-in had made by then."""

    @property
    def system(self) -> list[PromptPart]:
        return [part for part in self.block.prompt if part.in_system]

    @cached_property
    def turns(self) -> list[PromptPart]:
        return [part for part in self.block.prompt if not part.in_system]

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
        speakers = [role for role, _ in groupby(self.turns, key=lambda part: part.role)]
        return speakers.count("assistant")

    @property
    def history(self) -> list[object]:
        """The contents of `program_turns`, up to and including the model's last reply."""
        turns = self.program_turns
        replies = [index for index, part in enumerate(turns) if part.role == "assistant"]
        return [part.content for part in turns[: max(replies, default=-1) + 1]]


Conversation = list[RecordedRequest]


class _Evidence(NamedTuple):
    """That one request continues another, though it may edit its turns. Strongest first."""

    goes_past: bool
    """It has the other's last turn, and more after it."""
    one_more_reply: bool
    shared_turns: int


def recorded_requests(block: Block) -> list[RecordedRequest]:
    if "requests" in block.memo:
        return list(block.memo["requests"])
    found: list[RecordedRequest] = block.memo.setdefault("requests", [])
    calls: tuple[ScriptedCall, ...] = ()
    for number, each in enumerate((block, *block.later), start=1):
        if form := each.form:
            scripted = (*form.request.earlier_calls, *calls)
            found.append(RecordedRequest(number, each, form, scripted))
            calls += form.request.calls
    return found


def conversations(requests: Sequence[RecordedRequest]) -> list[Conversation]:
    found: list[Conversation] = []
    for request in requests:
        evidence = [(_evidence(each[-1], request), each) for each in reversed(found)]
        likely = [pair for pair in evidence if pair[0].goes_past or pair[0].one_more_reply]
        if likely:
            _, conversation = max(likely, key=lambda pair: pair[0])
            conversation.append(request)
        else:
            found.append([request])
    return found


def paired(
    base: Sequence[RecordedRequest], head: Sequence[RecordedRequest]
) -> list[tuple[RecordedRequest, RecordedRequest]]:
    """In head's order. Conversations that run side by side can interleave in any order."""
    old, new = conversations(base), conversations(head)
    if sorted(map(len, old)) != sorted(map(len, new)):
        return list(zip(base, head, strict=False))
    pairs: list[tuple[RecordedRequest, RecordedRequest]] = []
    unmatched = []
    for conversation in new:
        alike = [other for other in old if _opening(other) == _opening(conversation)]
        if alike:
            old.remove(alike[0])
            pairs += zip(alike[0], conversation, strict=True)
        else:
            unmatched.append(conversation)
    by_length = (sorted(rest, key=len) for rest in (old, unmatched))
    for before, after in zip(*by_length, strict=True):
        pairs += zip(before, after, strict=True)
    return sorted(pairs, key=lambda pair: pair[1].number)


def comparable_pairs(base: Block, head: Block) -> list[tuple[RecordedRequest, RecordedRequest]]:
    """Without the pairs in which only one side leaves its history with the provider."""
    return [
        (old, new)
        for old, new in paired(recorded_requests(base), recorded_requests(head))
        if old.form.has_stored_history == new.form.has_stored_history
    ]


def _opening(conversation: Conversation) -> tuple[int, list[object]]:
    return len(conversation), [part.content for part in conversation[0].program_turns]


def _evidence(earlier: RecordedRequest, later: RecordedRequest) -> _Evidence:
    had, has = earlier.said, later.said
    goes_past = bool(had) and had != has and had[-1] in has[:-1]
    one_more_reply = later.replies == earlier.replies + 1
    shared = sum(map(operator.eq, had, has))
    return _Evidence(goes_past, one_more_reply or later.form.has_stored_history, shared)
