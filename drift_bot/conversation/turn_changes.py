"""How the turns of one request differ from the other side's."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import chain

from msgspec.structs import replace

from drift_bot.block.conversations import RecordedRequest
from drift_bot.block.edits import common_prefix_length, edits
from drift_bot.block.encoding import compact, pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.form import PartKind, PromptPart
from drift_bot.dialects.turn_rules import ID_PATTERN, current_replies
from drift_bot.impact.rules import Rules

# Aligning takes quadratic time. Past this many pairs of parts, they are compared by position.
_ALIGNED_PAIRS = 250_000
_NOUNS: dict[PartKind, str] = {
    "call": "a tool call",
    "result": "a tool result",
    "reasoning": "earlier reasoning",
}


def turn_changes(
    pairs: Sequence[tuple[RecordedRequest, RecordedRequest]], rules: Rules
) -> Iterator[Finding]:
    """The same change at several turns is one finding, which has the digest of the first."""
    by_change: dict[str, list[Finding]] = {}
    for finding in _each_change(pairs, rules):
        change = re.sub(ID_PATTERN, "", f"{finding.message} {finding.old} {finding.new}")
        by_change.setdefault(change, []).append(finding)
    for first, *others in by_change.values():
        places = dict.fromkeys(
            each.pointer or "" for each in others if each.pointer != first.pointer
        )
        yield replace(first, also_at=tuple(places))


def _each_change(
    pairs: Sequence[tuple[RecordedRequest, RecordedRequest]], rules: Rules
) -> Iterator[Finding]:
    """Each request repeats most of the one before it, so only what it adds is aligned."""
    done_old: list[bytes] = []
    done_new: list[bytes] = []
    for base, head in pairs:
        if base.turns == head.turns and base.said == head.said:
            continue
        old, new = base.program_turns, head.program_turns
        old_keys, new_keys = comparable(old, rules), comparable(new, rules)
        if old_keys[: len(done_old)] != done_old or new_keys[: len(done_new)] != done_new:
            done_old, done_new = [], []
        unread = _unread_reasoning(base, rules) | _unread_reasoning(head, rules)
        old, new = old[len(done_old) :], new[len(done_new) :]
        for had, has in _differing(old_keys[len(done_old) :], new_keys[len(done_new) :]):
            for before, after in _partners(old[had], new[has]):
                yield _finding(before, after, is_unread=id(before or after) in unread)
        done_old, done_new = old_keys, new_keys


def _partners(
    dropped: list[PromptPart], added: list[PromptPart]
) -> Iterator[tuple[PromptPart | None, PromptPart | None]]:
    for part in dropped:
        alike = (each for each in added if (each.role, each.kind) == (part.role, part.kind))
        if partner := next(alike, None):
            added.remove(partner)
        yield part, partner
    for part in added:
        yield None, part


def _unread_reasoning(request: RecordedRequest, rules: Rules) -> set[int]:
    """The ids of the parts that the model drops: its reasoning from before the user last spoke."""
    if not rules.drops_old_reasoning:
        return set()
    current = set(map(id, chain(*current_replies(request.form))))
    return {id(part) for part in request.turns if part.kind == "reasoning"} - current


def comparable(parts: Sequence[PromptPart], rules: Rules) -> list[bytes]:
    """Each part as the model gets it. Call ids are left out, since clients make them up."""
    joins_turns = any(entry.joins_turns for entry in rules.settings)
    keys = []
    for index, part in enumerate(parts):
        splits = index > 0 and not joins_turns and _splits_a_text(parts[index - 1], part)
        keys.append(_opening(part.role, part.kind, splits) + part.data + b"]")
    return keys


@cache
def _opening(role: str, kind: PartKind, splits: bool) -> bytes:
    """Pins hold hashes of the whole JSON list that this opens."""
    return compact([role, kind, splits])[:-1] + b","


def text_of(part: PromptPart) -> str:
    return part.value if isinstance(part.value, str) else compact(part.value).decode()


def _splits_a_text(first: PromptPart, second: PromptPart) -> bool:
    """The two could have been one turn, and are not."""
    texts = first.kind == second.kind == "text"
    return texts and first.role == second.role and first.place != second.place


def _differing(old: list[bytes], new: list[bytes]) -> Iterator[tuple[slice, slice]]:
    start = common_prefix_length(old, new)
    ending = common_prefix_length(old[start:][::-1], new[start:][::-1])
    had, has = old[start : len(old) - ending], new[start : len(new) - ending]
    if len(had) * len(has) > _ALIGNED_PAIRS:
        for index in range(max(len(had), len(has))):
            if had[index : index + 1] != has[index : index + 1]:
                at = start + index
                yield (
                    slice(at, min(at + 1, start + len(had))),
                    slice(at, min(at + 1, start + len(has))),
                )
        return
    matcher = SequenceMatcher(None, had, has, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield (
                slice(start + old_start, start + old_end),
                slice(start + new_start, start + new_end),
            )


def _subject(part: PromptPart) -> str:
    """Without its place, so that the same change to many turns is folded into one line."""
    if part.kind in _NOUNS:
        return _NOUNS[part.kind]
    article = "an" if part.role == "assistant" else "a"
    turn = f"{article} {part.role} turn"
    return turn if part.kind == "text" else f"part of {turn}"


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
    return Finding(
        rule=rule,
        verdict="clean" if is_unread else "interface",
        message=f"{_subject(part)} {verb}",
        pointer=pointer(*part.place.removesuffix("]").split("[")),
        part="the model's reasoning" if part.kind == "reasoning" else None,
        old=_shown(old),
        new=_shown(new),
        edits=edits(text_of(old), text_of(new)) if old and new else (),
    )


def _shown(part: PromptPart | None) -> str | None:
    return display_json(part.value) if part else None
