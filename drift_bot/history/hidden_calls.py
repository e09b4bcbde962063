"""Signs that a record holds a call which was not read. Any of them blocks "safe to retire".

In a record or span without calls, any mention of a tool is such a sign. One with calls names its
tools for many reasons, so there it takes something that looks like another call, in the old shape.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

from drift_bot.block import Json
from drift_bot.block.schema.values import identity
from drift_bot.history.classify import WHOLE_TOOL, Classifier
from drift_bot.history.formats import StoredCall

_UNKNOWN_FORM = "names {}, but not in any known form of a call"
_OTHER_NAME = "holds a call to {} under a longer name, which the tool lists do not have"
_NO_NAME = "holds a call with no name, whose arguments are the old ones of {}"
_FRAGMENT = "holds part of a streamed call to {}, and no record holds the whole call"

_WORD = re.compile(r"""([\w-]+(?:\.[\w-]+)*)(\(|\s*\{|\\*["'>]|\s+Action Input)?""")
"""With what follows it, if that makes it look like a call and not like prose."""
_UNLIKE_A_WORD = re.compile(r"[_.\d-]|[a-z][A-Z]")


class HiddenCall(NamedTuple):
    """One such sign, and what would explain it away."""

    problem: str
    unless: int | None = None
    """It is harmless if any record has a call with this `trace_key`, or an id with this hash."""
    copy_of: Hashable = None
    """It is harmless if its own record has a call with this tool and arguments, or id and name."""


def trace_key(trace: str | None, tool: str | None = None, is_old: bool = False) -> int | None:
    """Make a key for any call in a trace, for a call to one tool, or for an old call to it."""
    return hash((trace, tool, is_old)) if trace else None


class HiddenCalls(list[HiddenCall]):
    """Collects the hidden calls of one record. Each `check_` method may add some."""

    def __init__(self, tools: Classifier) -> None:
        self._tools = tools

    def without_copies(self, calls: list[StoredCall]) -> list[HiddenCall]:
        """List the hidden calls, less those that only repeat a call that was read."""
        read: set[Hashable] = {(self._tools.resolve(c.name), identity(c.arguments)) for c in calls}
        read.update((str(call.id), call.name) for call in calls)
        return [each for each in self if each.copy_of not in read]

    def check_arguments(
        self, tool: str, arguments: Json, trace: str | None, problem: str = _UNKNOWN_FORM
    ) -> None:
        """Check what could be a tool's arguments, found beside its name in an unknown form."""
        outcome = self._tools[tool].outcome(arguments)
        if outcome.is_old or outcome.newly_rejected or outcome.undecided:
            unless = trace_key(trace, tool, outcome.is_old)
            self.append(HiddenCall(problem.format(tool), unless, (tool, identity(arguments))))

    def check_call(self, call: StoredCall, trace: str | None) -> None:
        """Check a call that stands where it may be an example, or whose name is no tool's."""
        if known := self._tools.resolve(call.name):
            self.check_arguments(known, call.arguments, trace)
        elif call.name:  # Some hosts join a server's name to the tool's with a mere `_` or `-`.
            for tool in self._tools.changed_in(call.name):
                self.check_arguments(tool, call.arguments, trace, _OTHER_NAME)
        else:
            for tool in self._tools.changed:
                if self._tools[tool].could_take(call.arguments):
                    self.check_arguments(tool, call.arguments, trace, _NO_NAME)

    def check_fragment(self, call: StoredCall, trace: str | None) -> None:
        """Check a call that begins in a piece of a stream."""
        known = self._tools.resolve(call.name)
        tools = [known] if known else self._tools.changed_in(call.name)
        for tool in tools:
            unless = hash(str(call.id)) if call.has_unique_id else trace_key(trace, tool)
            self.append(HiddenCall(_FRAGMENT.format(tool), unless, (str(call.id), call.name)))

    def check_mentions(self, texts: list[str], trace: str | None, *, is_prose: bool) -> None:
        """Check the texts of a record or span that has no call. Prose is the model's own words."""
        resolve, changed_in = self._tools.resolve, self._tools.changed_in
        named = list(map(resolve, texts))
        for word, as_call in dict.fromkeys(_WORD.findall("\0".join(texts))):
            tool = resolve(word) or next(filter(word.endswith, changed_in(word)), None)
            # A model may say which tool it used, and a tool may be named after a common word.
            if tool and (as_call or (not is_prose and _UNLIKE_A_WORD.search(tool))):
                named.append(tool)
        for tool in filter(None, named):
            self.append(HiddenCall(_UNKNOWN_FORM.format(tool), trace_key(trace, tool)))

    def check_text(self, text: str, calls: list[StoredCall], trace: str | None) -> None:
        """Check whether a text spells out an old call that no call beside it accounts for."""
        for tool in dict.fromkeys(self._tools.changed_in(text)):
            is_spelled = any(_spells(text, tool, field) for field in self._tools[tool].legacy)
            outcomes = map(self._tools.outcome, calls)
            if is_spelled and not any(each.tool == tool and each.is_old for each in outcomes):
                self.append(HiddenCall(_UNKNOWN_FORM.format(tool), trace_key(trace, tool, True)))


def _spells(text: str, tool: str, field: str) -> re.Match[str] | None:
    """Search a text for a legacy field or tool, written as in a call."""
    name = re.escape(field.rpartition(".")[2] or tool)
    if field == WHOLE_TOOL:  # `search(`, `"search",`, `"search">` or ReAct's `Action: search`
        return re.search(rf"""\b{name}(\(|\\*["']\s*[,>])|Action: {name}\b""", text)
    # `search(days=3)`, `{'days': 3}` or `<parameter name="days">`
    return re.search(rf"""\b{name}\\*["']?\s*[:=>]""", text)
