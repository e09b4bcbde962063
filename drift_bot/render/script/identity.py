"""Telling agents apart by their requests, and naming them."""

import functools
import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

from drift_bot.block import Block
from drift_bot.render.masking import clock

# Claude Code opens its prompt with a line of hashes, some of which look like words by chance.
_ID = r"(?<=^x-anthropic-billing-header:).*|\b[0-9a-f]{8}[0-9a-f-]*\b|\d{4,}"
_LABEL_WORDS = 4
_LABEL_CHARS = 48


def system_text(block: Block) -> str:
    return "\n".join(str(part.content.get("text", "")) for part in block.prompt if part.in_system)


@functools.lru_cache(maxsize=64)  # most requests repeat the prompt of the one before
def without_times_and_ids(text: str) -> str:
    return re.sub(_ID, "", clock.replace_timestamps(text, lambda _: ""))


@functools.lru_cache(maxsize=256)
def words_in(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text) if word.isalpha()]


class Identity(NamedTuple):
    """What one request shows of the agent that sent it."""

    prompt: str
    """The system prompt, without times and ids."""
    tools: frozenset[str]
    name: str | None = None
    """Its framework's name for it. Two agents may share one."""

    @classmethod
    def of(cls, block: Block, name: str | None = None) -> "Identity":
        text = system_text(block)
        stated = re.search(r'Your internal name is "([^"\n]+)"', text)  # as Google's ADK puts it
        tools = frozenset(tool.name for tool in block.tools)
        return cls(without_times_and_ids(text), tools, stated[1] if stated else name)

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
        shorter, longer = sorted(map(words_in, (self.prompt, other.prompt)), key=len)
        if self.tools != other.tools:
            shared = self.tools & other.tools
            is_nested = bool(shared) and shared in (self.tools, other.tools)
            has_own_prompt = bool(longer) and (continues or is_nested)
            has_like_tools = _overlap(self.tools, other.tools) > 0.5
            return shorter == longer and (same_name or has_own_prompt or has_like_tools)
        if shorter == longer or (same_name and self.tools):
            return True
        if continues and _overlap(shorter, longer) >= 0.8:
            return True
        # One prompt is the other with some words put in, such as the state of the conversation.
        remaining = iter(longer)
        return bool(self.tools and shorter) and all(word in remaining for word in shorter)

    def likeness(self, other: "Identity") -> float:
        """Gives a number from 0 to 1, for pairing the agents of two versions of a program."""
        in_words = _overlap(words_in(self.prompt), words_in(other.prompt))
        return max(in_words, _overlap(self.tools, other.tools))

    def _may_be(self, other: "Identity") -> bool:
        return None in (self.name, other.name) or self.name == other.name


def label_for(name: str | None, prompt: str) -> str:
    """Names an agent. The label never depends on its tools, so it survives any change to them."""
    opening = " ".join(words_in(prompt)[:20])
    opening = re.sub(r"(?i)^(you are |you re |you )?(an? |the )?", "", opening)
    return slug(name or " ".join(opening.split()[:_LABEL_WORDS]))


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.lower()))[:_LABEL_CHARS].strip("-") or "agent"


def unique(label: str, taken: Collection[str]) -> str:
    """Gives the label, or else the first of label-2, label-3 and so on that is not taken."""
    numbered = (f"{label}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([label], numbered) if name not in taken)


def _overlap(first: Collection[str], second: Collection[str]) -> float:
    return len(set(first) & set(second)) / max(1, len({*first, *second}))
