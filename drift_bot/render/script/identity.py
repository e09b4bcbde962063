"""Telling agents apart by their requests, and naming them."""

import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from drift_bot.block.model import Block
from drift_bot.render.masking import clock

_ADK_NAME = r'Your internal name is "([^"\n]+)"'
# Claude Code opens its prompt with a line of hashes, some of which look like words by chance.
_ID = r"(?<=^x-anthropic-billing-header:).*|\b[0-9a-f]{8}[0-9a-f-]*\b|\d{4,}"
_PROMPT_OPENING = r"(?i)^(you are |you re |you )?(an? |the )?"
_LABEL_WORDS = 4
_LABEL_CHARS = 48


def system_text(block: Block) -> str:
    return "\n".join(str(part.content.get("text", "")) for part in block.prompt if part.in_system)


@functools.lru_cache(maxsize=64)  # most requests repeat the prompt of the one before
def without_times_and_ids(text: str) -> str:
    return re.sub(_ID, "", clock.replace_timestamps(text, lambda _: ""))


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
        stated = re.search(_ADK_NAME, text)
        tools = frozenset(tool.name for tool in block.tools)
        return cls(without_times_and_ids(text), tools, stated[1] if stated else name)

    @functools.cached_property
    def words(self) -> list[str]:
        return [word for word in re.findall(r"\w+", self.prompt) if word.isalpha()]

    def equals(self, other: "Identity") -> bool:
        return self._may_be(other) and (self.prompt, self.tools) == (other.prompt, other.tools)

    def resembles(self, other: "Identity", *, continues: bool) -> bool:
        """Whether they are one agent whose prompt or tools have changed between two requests.

        `continues` says that the later request holds a reply that we gave to the earlier one.
        """
        if not self._may_be(other):
            return False
        same_name = self.name is not None and self.name == other.name
        if same_name and continues:
            return True
        if self.tools != other.tools:
            if self.words != other.words:
                return False
            shared = self.tools & other.tools
            is_nested = bool(shared) and shared in (self.tools, other.tools)
            has_own_prompt = bool(self.words) and (continues or is_nested)
            return same_name or has_own_prompt or _overlap(self.tools, other.tools) > 0.5
        if self.words == other.words or (same_name and self.tools):
            return True
        if continues and _overlap(self.words, other.words) >= 0.8:
            return True
        shorter, longer = sorted((self.words, other.words), key=len)
        return bool(self.tools and shorter) and _is_subsequence(shorter, longer)

    def likeness(self, other: "Identity") -> float:
        """From 0 to 1, for pairing the agents of two versions of a program."""
        return max(_overlap(self.words, other.words), _overlap(self.tools, other.tools))

    def label(self) -> str:
        """It never depends on the tools, so it survives any change to them."""
        opening = re.sub(_PROMPT_OPENING, "", " ".join(self.words[:20]))
        return slug(self.name or " ".join(opening.split()[:_LABEL_WORDS]))

    def _may_be(self, other: "Identity") -> bool:
        return None in (self.name, other.name) or self.name == other.name


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.lower()))[:_LABEL_CHARS].strip("-") or "agent"


def unique(label: str, taken: Collection[str]) -> str:
    numbered = (f"{label}-{number}" for number in range(2, len(taken) + 3))
    return next(one for one in (label, *numbered) if one not in taken)


def _overlap(first: Collection[str], second: Collection[str]) -> float:
    either = {*first, *second}
    return len(set(first) & set(second)) / len(either) if either else 0


def _is_subsequence(shorter: Sequence[str], longer: Sequence[str]) -> bool:
    remaining = iter(longer)
    return all(word in remaining for word in shorter)
