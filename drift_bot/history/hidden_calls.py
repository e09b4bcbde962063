"""Signs that a record holds a call which was not read. Any of them blocks "safe to retire".

In a record or span without calls, any mention of a tool is such a sign. One with calls names its
tools for many reasons, so there it takes something that looks like another call, in the old shape.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.schema.values import identity
from drift_bot.history import formats
from drift_bot.history.classify import WHOLE_TOOL, Classifier, ToolNames
from drift_bot.history.formats import Node, StoredCall

_UNKNOWN_FORM = "names {}, but not in any known form of a call"
_OTHER_NAME = "holds a call to {} under a longer name, which the tool lists do not have"
_NO_NAME = "holds a call with no name, whose arguments are the old ones of {}"
_FRAGMENT = "holds part of a streamed call to {}, and no record holds the whole call"
_NO_CONTENT = "is a span in which the model called a tool, but the call was not recorded"


class HiddenCall(NamedTuple):
    problem: str
    unless: int | None = None
    """It is settled if any record has a call with this `trace_key`, or an id with this hash."""


def trace_key(trace: str | None, tool: str | None = None, is_old: bool = False) -> int | None:
    """Stands for any call in a trace, for a call to one tool, or for an old call to it."""
    return hash((trace, tool, is_old)) if trace else None


class _Lookalike(NamedTuple):
    """A tool's name beside what could be its arguments, in a form that is not known."""

    tool: str
    arguments: Json
    trace: str | None
    problem: str = _UNKNOWN_FORM


class Leftovers(msgspec.Struct, gc=False):
    """What is left of one record when its calls have been read."""

    classifier: Classifier
    hidden: list[HiddenCall]
    """Where the result goes."""
    counted: list[StoredCall] = []
    texts: list[str] = []
    prose: list[str] = []
    """The model's own words."""
    lookalikes: list[_Lookalike] = []
    fragments: list[tuple[StoredCall, str | None]] = []
    has_spans: bool = False

    @property
    def _names(self) -> ToolNames:
        return self.classifier.names

    def add_object(
        self, node: Node, named: tuple[str, ...], trace: str | None, may_be_call: bool
    ) -> None:
        """It has tools' names as keys or values, so any of its members could be the arguments."""
        for tool in named:
            member = node.get(tool)
            if may_be_call and type(member) is dict and not formats.is_definition(member):
                self.texts.append(tool)
            for value in map(formats.decoded, node.values()):
                if self._names.could_take(tool, value):
                    self.lookalikes.append(_Lookalike(tool, value, trace))

    def add_quoted(self, call: StoredCall, trace: str | None, may_be_call: bool) -> None:
        """A call in a place where it may be an example or a copy."""
        if may_be_call:
            self.texts.append(call.name)
        if tool := self._names.resolve(call.name):
            self.lookalikes.append(_Lookalike(tool, call.arguments, trace))
        else:
            self.add_unknown(call, trace)

    def add_unknown(self, call: StoredCall, trace: str | None) -> None:
        """Some hosts join a server's name to the tool's with no more than `_` or `-`."""
        for tool in self._names.changed_in(call.name):
            self.lookalikes.append(_Lookalike(tool, call.arguments, trace, _OTHER_NAME))
        if call.name:
            return
        for tool in self._names.changed:
            if self._names.could_take(tool, call.arguments):
                self.lookalikes.append(_Lookalike(tool, call.arguments, trace, _NO_NAME))

    def add_fragment(self, node: Node, trace: str | None) -> None:
        calls = list(formats.calls_begun(node))
        self.fragments += [(call, trace) for call in calls]
        if not calls:
            self.prose.append(str(node))

    @contextmanager
    def apart(self, node: Node, trace: str | None) -> Iterator[None]:
        """Judges the text of one span or row without regard to the rest of the record."""
        outer = self.texts, self.prose
        self.texts, self.prose = [], []
        before = len(self.counted)
        yield
        own = self.counted[before:]
        if not own:
            self._judge_mentions(trace)
        self._judge_texts(own, trace)
        if trace and not own and formats.ended_in_a_call(node):
            self.hidden.append(HiddenCall(_NO_CONTENT, trace_key(trace)))
        self.texts, self.prose = outer
        self.has_spans = self.has_spans or trace is not None

    def finish(self) -> None:
        if self.lookalikes:
            self._judge_lookalikes()
        if self.fragments:
            self._judge_fragments()
        if not self.counted and not self.has_spans:
            self._judge_mentions(None)
        self._judge_texts(self.counted, None)

    def _judge_lookalikes(self) -> None:
        counted = {(self._names.resolve(c.name), identity(c.arguments)) for c in self.counted}
        for tool, arguments, trace, problem in self.lookalikes:
            if (tool, identity(arguments)) not in counted:
                outcome = self.classifier.tools[tool].outcome(arguments)
                if outcome.is_old or outcome.newly_rejected or outcome.undecided:
                    unless = trace_key(trace, tool, outcome.is_old)
                    self.hidden.append(HiddenCall(problem.format(tool), unless))

    def _judge_fragments(self) -> None:
        counted = {(str(call.id), call.name) for call in self.counted}
        for call, trace in self.fragments:
            if (str(call.id), call.name) not in counted:
                known = self._names.resolve(call.name)
                for tool in [known] if known else self._names.changed_in(call.name):
                    unless = hash(str(call.id)) if call.has_unique_id else trace_key(trace, tool)
                    self.hidden.append(HiddenCall(_FRAGMENT.format(tool), unless))

    def _judge_mentions(self, trace: str | None) -> None:
        for texts, in_prose in ((self.texts, False), (self.prose, True)):
            for tool in self._names.mentioned(texts, in_prose):
                self.hidden.append(HiddenCall(_UNKNOWN_FORM.format(tool), trace_key(trace, tool)))

    def _judge_texts(self, own: list[StoredCall], trace: str | None) -> None:
        for text in filter(self._names.may_name_changed, self.texts + self.prose):
            for tool in dict.fromkeys(self._names.changed_in(text)):
                if self._spells_old_call(text, tool) and not self._has_old_call(own, tool):
                    unless = trace_key(trace, tool, is_old=True)
                    self.hidden.append(HiddenCall(_UNKNOWN_FORM.format(tool), unless))

    def _spells_old_call(self, text: str, tool: str) -> bool:
        """As in `search(days=3)`, `{'days': 3}` or `<parameter name="days">`."""
        for field in self.classifier.tools[tool].legacy:
            if (
                field == WHOLE_TOOL
            ):  # `search(`, `"search",`, `"search">` or ReAct's `Action: search`
                form = rf"""\b{re.escape(tool)}(\(|\\*["']\s*[,>])|Action: {re.escape(tool)}\b"""
            else:
                form = rf"""\b{re.escape(field.rpartition(".")[2])}\\*["']?\s*[:=>]"""
            if re.search(form, text):
                return True
        return False

    def _has_old_call(self, calls: list[StoredCall], tool: str) -> bool:
        return any(
            each.tool == tool and each.is_old for each in map(self.classifier.outcome, calls)
        )
