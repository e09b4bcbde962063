"""How the turns of one request differ from the other side's."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.conversations import RecordedRequest
from drift_bot.block.edits import edits
from drift_bot.block.encoding import compact, pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.form import PartKind, PromptPart
from drift_bot.impact.rules import Rules

# Aligning takes quadratic time. Past this many pairs of parts, they are compared by position.
_ALIGNED_PAIRS = 250_000
_NOUNS: dict[PartKind, str] = {
    "call": "a tool call",
    "result": "a tool result",
    "reasoning": "earlier reasoning",
}


def turn_changes(base: RecordedRequest, head: RecordedRequest, rules: Rules) -> Iterator[Finding]:
    old, new = base.program_turns, head.program_turns
    for had, has in _differing(comparable(old, rules), comparable(new, rules)):
        added = new[has]
        for part in old[had]:
            alike = (each for each in added if (each.role, each.kind) == (part.role, part.kind))
            if partner := next(alike, None):
                added.remove(partner)
                yield _changed(part, partner)
            else:
                yield _finding("turn-dropped", f"{_subject(part)} is no longer sent", part, None)
        for part in added:
            yield _finding("turn-added", f"{_subject(part)} is new", None, part)


def comparable(parts: Sequence[PromptPart], rules: Rules) -> list[bytes]:
    """Each part as the model gets it. Call ids are left out, since clients make them up."""
    joins_turns = any(entry.joins_turns for entry in rules.settings)
    keys = []
    for index, part in enumerate(parts):
        splits = index > 0 and not joins_turns and _splits_a_text(parts[index - 1], part)
        keys.append(compact([part.role, part.kind, splits, part.content]))
    return keys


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


def _changed(old: PromptPart, new: PromptPart) -> Finding:
    verb = (
        "changed" if old.content != new.content else "is split into turns, or ordered, differently"
    )
    return _finding("turn-changed", f"{_subject(new)} {verb}", old, new)


def _subject(part: PromptPart) -> str:
    """Without its place, so that the same change to many turns is folded into one line."""
    if part.kind in _NOUNS:
        return _NOUNS[part.kind]
    article = "an" if part.role == "assistant" else "a"
    turn = f"{article} {part.role} turn"
    return turn if part.kind == "text" else f"part of {turn}"


def _finding(rule: str, message: str, old: PromptPart | None, new: PromptPart | None) -> Finding:
    part = new or old
    assert part
    return Finding(
        rule=rule,
        verdict="interface",
        message=message,
        pointer=pointer(*part.place.removesuffix("]").split("[")),
        part="the model's reasoning" if part.kind == "reasoning" else None,
        old=_shown(old),
        new=_shown(new),
        edits=edits(text_of(old), text_of(new)) if old and new else (),
    )


def _shown(part: PromptPart | None) -> str | None:
    return display_json(part.value) if part else None
