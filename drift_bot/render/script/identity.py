"""Telling agents apart by their requests, and naming them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from drift_bot.block.encoding import compact
from drift_bot.block.form import PromptPart
from drift_bot.block.model import Block
from drift_bot.render.masking.clock import TIMESTAMP

_ADK_NAME = re.compile(r'Your internal name is "([^"\n]+)"')
_TIME_OR_ID = re.compile(rf"{TIMESTAMP.pattern}|\b[0-9a-f]{{8}}[0-9a-f-]*\b|\d{{4,}}")
_PROMPT_OPENING = re.compile(r"(?i)^(you are |you re |you )?(an? |the )?")
_LABEL_WORDS = 4
_LABEL_CHARS = 48


def system_text(block: Block) -> str:
    parts = block.prompt
    return "\n".join(str(part.content.get("text", "")) for part in parts if part.in_system)


def without_times_and_ids(text: str) -> str:
    return _TIME_OR_ID.sub("", text)


def opening_of(parts: Sequence[PromptPart]) -> str:
    """The first thing that a conversation's user says."""
    said = [part.content for part in parts if part.role == "user"][:1]
    return without_times_and_ids(compact(said).decode())


@dataclass(frozen=True)
class Identity:
    """What one request shows of the agent that sent it."""

    prompt: str
    """The system prompt, without times and ids."""
    tools: frozenset[str]
    name: str | None = None
    """Its framework's name for it. Two agents may share one."""

    @classmethod
    def of(cls, block: Block, name: str | None = None) -> "Identity":
        text = system_text(block)
        stated = _ADK_NAME.search(text)
        tools = frozenset(tool.name for tool in block.tools)
        return cls(without_times_and_ids(text), tools, stated[1] if stated else name)

    @property
    def words(self) -> list[str]:
        return [word for word in re.findall(r"\w+", self.prompt) if word.isalpha()]

    def equals(self, other: "Identity") -> bool:
        return self._may_be(other) and (self.prompt, self.tools) == (other.prompt, other.tools)

    def resembles(self, other: "Identity", *, continues: bool) -> bool:
        """Whether they are one agent whose prompt or tools have changed between two requests.

        `continues` says that the later request holds a call that we made to the earlier one.
        """
        if not self._may_be(other):
            return False
        same_name = self.name is not None and self.name == other.name
        words, other_words = self.words, other.words
        if self.tools == other.tools:
            shorter, longer = sorted((words, other_words), key=len)
            has_grown = bool(self.tools and shorter) and _is_subsequence(shorter, longer)
            is_edited = continues and overlap(words, other_words) >= 0.8
            named = same_name and bool(self.tools or continues)
            return words == other_words or has_grown or is_edited or named
        if words != other_words:
            return same_name and continues
        nested = self.tools & other.tools in (self.tools, other.tools)
        has_tools = bool(self.tools and other.tools)
        return (
            same_name
            or overlap(self.tools, other.tools) > 0.5
            or (bool(words) and (continues or (nested and has_tools)))
        )

    def likeness(self, other: "Identity") -> float:
        """From 0 to 1, for pairing the agents of two versions of a program."""
        return max(overlap(self.words, other.words), overlap(self.tools, other.tools))

    def label(self) -> str:
        """It never depends on the tools, so it survives any change to them."""
        opening = _PROMPT_OPENING.sub("", " ".join(self.words[:20])).split()[:_LABEL_WORDS]
        return slug(self.name or " ".join(opening))

    def _may_be(self, other: "Identity") -> bool:
        return None in (self.name, other.name) or self.name == other.name


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.lower()))[:_LABEL_CHARS].strip("-") or "agent"


def unique(label: str, taken: Collection[str]) -> str:
    numbered = (f"{label}-{number}" for number in range(2, len(taken) + 3))
    return next(one for one in (label, *numbered) if one not in taken)


def overlap(first: Collection[str], second: Collection[str]) -> float:
    either = {*first, *second}
    return len(set(first) & set(second)) / len(either) if either else 0


def _is_subsequence(shorter: Sequence[str], longer: Sequence[str]) -> bool:
    remaining = iter(longer)
    return all(word in remaining for word in shorter)
