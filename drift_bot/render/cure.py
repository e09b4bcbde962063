"""Whether all that an update changed was needed to cure an instability."""

import re
from collections import Counter
from collections.abc import Iterable

from drift_bot.block.encoding import Json, strings
from drift_bot.block.finding import Finding
from drift_bot.block.instability import Instability
from drift_bot.block.model import Block
from drift_bot.conversation.digest import shared_prefix
from drift_bot.render.masking.variations import orderless

_PLACEHOLDER = re.compile(r"<(?:timestamp|id|varies)>")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
# Enough for "The current date and time is".
_MOST_WORDS_AROUND = 7
_RULES_BY_PART = {
    "tools": ("tool-order",),
    "system": ("system-prompt",),
    "instructions": ("mcp-instructions",),
}


def is_only_the_cure(
    findings: Iterable[Finding], cured: Iterable[Instability], base: Block, head: Block
) -> bool:
    """`base` and `head` are masked by base, whose instabilities are `cured`."""
    places = [one for one in cured if not one.is_remark]
    changes = [finding for finding in findings if finding.verdict != "clean"]
    if any(change.verdict not in ("cosmetic", "interface") for change in changes):
        return False
    for change in changes:
        if not any(_is_at(change, place) for place in places):
            return False
    return all(_kept_the_rest(place, base, head) for place in places)


def _is_at(finding: Finding, place: Instability) -> bool:
    if place.tool is None and place.part in _RULES_BY_PART:
        return finding.rule in _RULES_BY_PART[place.part]
    here, there = f"{finding.pointer or ''}/", f"{place.pointer or ''}/"
    nested = here.startswith(there) or there.startswith(here)
    return finding.tool == place.tool and nested and (bool(finding.pointer) or not place.pointer)


def _kept_the_rest(place: Instability, base: Block, head: Block) -> bool:
    if place.part == "tools" and place.tool is None:
        return True  # their order
    old, new = _value(place, base), _value(place, head)
    if place.part in ("system", "instructions"):
        old, new = _text(old), _text(new)
    if isinstance(old, str) and _PLACEHOLDER.search(old):
        return _lost_only_the_value(old, new if isinstance(new, str) else "")
    if isinstance(old, str) and isinstance(new, str):
        return _words(old) == _words(new) and _sentences(old) == _sentences(new)
    return place.cause != "set-order" or orderless(old) == orderless(new)


def _value(place: Instability, block: Block) -> Json:
    """The value at an instability's place. For a prompt, all of it."""
    tools = {tool.name: tool.value for tool in reversed(block.tools)}
    node = shared_prefix(block) if place.tool is None else tools.get(place.tool)
    steps = (place.pointer or "").split("/")[1:]
    for step in steps[:1] if place.part in ("system", "instructions") else steps:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        key = step.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _text(prompt: Json) -> str:
    return "\n".join(text for at, text in strings(prompt) if not at.endswith(("/role", "/type")))


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", _PLACEHOLDER.sub("", text)))


def _sentences(text: str) -> int:
    return len(_SENTENCE_END.split(text.strip()))


def _lost_only_the_value(old: str, new: str) -> bool:
    """Other sentences must stay as they are. One that held the value may lose a few words too."""
    holders = []
    for sentence in _SENTENCE_END.split(old):
        if _PLACEHOLDER.search(sentence):
            holders.append(sentence)
        elif sentence in new:
            new = new.replace(sentence, "", 1)
        else:
            return False
    had, has = _words(" ".join(holders)), _words(new)
    most = _MOST_WORDS_AROUND * len(holders)
    return (had - has).total() <= most and (has - had).total() <= most
