"""How the system prompt and the turns of head's requests differ from base's."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import chain, zip_longest

from msgspec.structs import replace

from drift_bot.block import ABSENT, Finding, PromptPart, common_prefix_length, edits
from drift_bot.block.conversations import Pair, RecordedRequest
from drift_bot.block.encoding import compact, grouped, pointer
from drift_bot.dialects import ID_PATTERN
from drift_bot.dialects.turn_rules import current_replies
from drift_bot.impact.rules import Rules

_Parts = list[PromptPart]
_Change = tuple[PromptPart | None, PromptPart | None]
"""A part on base and on head. It is None on the side that lacks it."""

# Aligning takes quadratic time. Past this many pairs of parts, they are compared by position.
_ALIGNED_PAIRS = 250_000
_NOUNS = {"call": "a tool call", "result": "a tool result", "reasoning": "earlier reasoning"}


def comparable(parts: Sequence[PromptPart], rules: Rules) -> list[bytes]:
    """Give each part as the model gets it. Call ids are left out, since clients make them up."""
    joins_turns = any(entry.joins_turns for entry in rules.settings)
    keys = []
    for previous, part in zip([*parts[:1], *parts], parts, strict=False):
        # Two texts of one speaker may be one turn or two, and most models can tell.
        continues = previous.kind == part.kind == "text" and previous.role == part.role
        is_split = continues and previous.place != part.place and not joins_turns
        keys.append(_opening(part.role, part.kind, is_split) + part.data + b"]")
    return keys


@cache
def _opening(role: str, kind: str, is_split: bool) -> bytes:
    """Pins hold hashes of the whole JSON list that this opens, so it must not change."""
    return compact([role, kind, is_split])[:-1] + b","


def system_changes(base: RecordedRequest, head: RecordedRequest, rules: Rules) -> Iterator[Finding]:
    if comparable(base.system, rules) == comparable(head.system, rules):
        return
    had, has = ("\n\n".join(map(_text, side.system)) for side in (base, head))
    message = "the system prompt changed"
    if had == has:
        message = "the system prompt has the same text, split or sent in another way"
    elif head.number > 1:
        message = "the system prompt of a later request changed"
    found = edits(had, has)
    yield Finding.of("system-prompt", message, base.form.system, head.form.system, edits=found)


def turn_changes(pairs: Sequence[Pair], rules: Rules) -> Iterator[Finding]:
    """Report the same change at several turns as one finding, with the digest of the first."""

    def change(finding: Finding) -> str:
        # Our own ids differ from turn to turn, and would keep equal changes apart.
        return re.sub(ID_PATTERN, "", f"{finding.message} {finding.old} {finding.new}")

    for same in grouped(_each_change(pairs, rules), change):
        _, *other_places = dict.fromkeys(each.pointer for each in same)
        yield replace(same[0], also_at=tuple(other_places))


def _each_change(pairs: Sequence[Pair], rules: Rules) -> Iterator[Finding]:
    """Each request repeats most of the one before it, so only what it adds is aligned."""
    done_old: list[bytes] = []
    done_new: list[bytes] = []
    for base, head in pairs:
        # `==` ignores the order of keys inside a part, and `said` does not.
        if base.turns == head.turns and base.said == head.said:
            continue
        old, new = base.program_turns, head.program_turns
        old_keys, new_keys = comparable(old, rules), comparable(new, rules)
        if old_keys[: len(done_old)] != done_old or new_keys[: len(done_new)] != done_new:
            # This request does not extend the last one, so all of it is aligned.
            done_old, done_new = [], []
        unread = _unread_reasoning(base, rules) | _unread_reasoning(head, rules)
        had, has = slice(len(done_old), None), slice(len(done_new), None)
        for before, after in _aligned(old[had], new[has], old_keys[had], new_keys[has]):
            yield _finding(before, after, is_unread=id(before or after) in unread)
        yield from _swapped_results(old, new)
        done_old, done_new = old_keys, new_keys


def _swapped_results(old: _Parts, new: _Parts) -> Iterator[Finding]:
    """Ids are not compared, but they do tell the model which call each result answers."""
    had, has = _exchanges(old), _exchanges(new)
    # Each side has the same calls and the same results, and yet not the same pairs.
    if had != has and sorted(chain(*had)) == sorted(chain(*has)):
        was = [text.decode() for text in min(had - has)]
        now = [text.decode() for text in min(has - had)]
        yield Finding.of("turn-changed", "a tool result answers another call", was, now)


def _exchanges(parts: _Parts) -> set[tuple[bytes, bytes]]:
    """Pair each result with the latest call that has its id."""
    calls = {}
    pairs = set()
    for part in parts:
        if part.kind == "call" and part.call_id:
            calls[part.call_id] = part.data
        elif part.kind == "result" and part.call_id in calls:
            pairs.add((calls[part.call_id], part.data))
    return pairs


def _aligned(old: _Parts, new: _Parts, had: list[bytes], has: list[bytes]) -> Iterator[_Change]:
    """Line up two lists of parts by their keys, `had` and `has`, and give those that differ."""
    # The common ends are cut off first, or difflib may match a part with a repeat of it elsewhere.
    start = common_prefix_length(had, has)
    ending = common_prefix_length(had[start:][::-1], has[start:][::-1])
    old, had = old[start : len(old) - ending], had[start : len(had) - ending]
    new, has = new[start : len(new) - ending], has[start : len(has) - ending]
    if len(old) * len(new) > _ALIGNED_PAIRS:
        for at, (old_key, new_key) in enumerate(zip_longest(had, has)):
            if old_key != new_key:
                yield from _partners(old[at : at + 1], new[at : at + 1])
        return
    matcher = SequenceMatcher(None, had, has, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield from _partners(old[old_start:old_end], new[new_start:new_end])


def _partners(dropped: _Parts, added: _Parts) -> Iterator[_Change]:
    """A part that was dropped and one of its kind that was added are one part that changed."""
    for part in dropped:
        alike = (each for each in added if (each.role, each.kind) == (part.role, part.kind))
        if partner := next(alike, None):
            added.remove(partner)
        yield part, partner
    for part in added:
        yield None, part


def _unread_reasoning(request: RecordedRequest, rules: Rules) -> set[int]:
    """Give the ids of the reasoning that the model drops: that from before the user last spoke."""
    if not rules.drops_old_reasoning:
        return set()
    current = set(map(id, chain(*current_replies(request.form))))
    return {id(part) for part in request.turns if part.kind == "reasoning"} - current


def _finding(old: PromptPart | None, new: PromptPart | None, is_unread: bool) -> Finding:
    part = new or old
    assert part
    if old is None:
        rule, verb = "turn-added", "is new"
    elif new is None:
        rule, verb = "turn-dropped", "is no longer sent"
    elif old.content == new.content:
        rule, verb = "turn-changed", "is split into turns, or ordered, differently"
    else:
        rule, verb = "turn-changed", "changed"
    if is_unread:
        rule, verb = "reasoning-unread", f"{verb}, which this model drops anyway"
    return Finding.of(
        rule,
        f"{_subject(part)} {verb}",
        old.value if old else ABSENT,
        new.value if new else ABSENT,
        pointer=pointer(*part.place.removesuffix("]").split("[")),
        part="the model's reasoning" if part.kind == "reasoning" else None,
        edits=edits(_text(old), _text(new)) if old and new else (),
    )


def _subject(part: PromptPart) -> str:
    """Name a part without its place, so that the same change to many turns folds into one line."""
    if part.kind in _NOUNS:
        return _NOUNS[part.kind]
    article = "an" if part.role == "assistant" else "a"
    turn = f"{article} {part.role} turn"
    return turn if part.kind == "text" else f"part of {turn}"


def _text(part: PromptPart) -> str:
    if isinstance(part.value, str):
        return part.value
    return compact(part.value).decode()
