"""Signs that a record holds a call which was not read. Any of them blocks "safe to retire".

A record or span without calls is doubted for any mention of a tool. One with calls names its tools
for many reasons, so there only a sign of another call, in the old shape, is a doubt.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.schema.values import identity
from drift_bot.history import dialects, spans
from drift_bot.history.classify import WHOLE_TOOL, Classifier
from drift_bot.history.dialects import StoredCall
from drift_bot.history.names import ToolNames
from drift_bot.history.sendings import Sending, has_unique_id

_UNKNOWN_FORM = "names {}, but not in any known form of a call"
_OTHER_NAME = "holds a call to {} under a longer name, which the tool lists do not have"
_NO_NAME = "holds a call with no name, whose arguments are the old ones of {}"
_FRAGMENT = "holds part of a streamed call to {}, and no record holds the whole call"
_NO_CONTENT = "is a span in which the model called a tool, but the call was not recorded"
_CALLS_IN_A_MESSAGE = 128


class Doubt(NamedTuple):
    problem: str
    unless: int | None = None
    """It is settled if any record has a call with this `trace_key`, or an id with this hash."""


def trace_key(trace: str | None, tool: str | None = None, is_old: bool = False) -> int | None:
    """Stands for any call in a trace, for a call to one tool, or for an old call to it."""
    return hash((trace, tool, is_old)) if trace else None


class _Lookalike(NamedTuple):
    tool: str
    arguments: Json
    trace: str | None
    problem: str = _UNKNOWN_FORM


class Evidence(msgspec.Struct, gc=False):
    """What is left of one record when its calls have been read."""

    classifier: Classifier
    sendings: list[Sending]
    doubts: list[Doubt]
    texts: list[str] = []
    prose: list[str] = []
    """The model's own words."""
    lookalikes: list[_Lookalike] = []
    fragments: list[tuple[StoredCall, str | None]] = []
    has_spans: bool = False

    @property
    def _tools(self) -> ToolNames:
        return self.classifier.names

    def has_recent_call(self, id_: Json) -> bool:
        """A message may hold each of its calls in two forms."""
        return any(sending.call.id == id_ for sending in self.sendings[-_CALLS_IN_A_MESSAGE:])

    def add_object(
        self, node: dict[str, Json], named: tuple[str, ...], trace: str | None, may_be_call: bool
    ) -> None:
        """It has tools' names as keys or values, so any of its members could be the arguments."""
        for tool in named:
            member = node.get(tool)
            if may_be_call and type(member) is dict and not dialects.is_definition(member):
                self.texts.append(tool)
            for value in map(dialects.decoded, node.values()):
                if self._tools.could_take(tool, value):
                    self.lookalikes.append(_Lookalike(tool, value, trace))

    def add_quoted(self, call: StoredCall, trace: str | None, may_be_call: bool) -> None:
        if may_be_call:
            self.texts.append(call.name)
        if tool := self._tools.resolve(call.name):
            self.lookalikes.append(_Lookalike(tool, call.arguments, trace))
        else:
            self.add_unknown(call, trace)

    def add_unknown(self, call: StoredCall, trace: str | None) -> None:
        """Some hosts join a server's name to the tool's with no more than `_` or `-`."""
        for tool in self._tools.changed_in(call.name):
            self.lookalikes.append(_Lookalike(tool, call.arguments, trace, _OTHER_NAME))
        for tool in () if call.name else self._tools.changed:
            if self._tools.could_take(tool, call.arguments):
                self.lookalikes.append(_Lookalike(tool, call.arguments, trace, _NO_NAME))

    def add_fragment(self, node: dict[str, Json], trace: str | None) -> None:
        calls = list(dialects.calls_begun(node))
        self.fragments += [(call, trace) for call in calls]
        if not calls:
            self.prose.append(str(node))

    @contextmanager
    def apart(self, node: dict[str, Json], trace: str | None) -> Iterator[None]:
        """Judges the text of one span or row without regard to the rest of the record."""
        outer = self.texts, self.prose
        self.texts, self.prose = [], []
        before = len(self.sendings)
        yield
        own = self.sendings[before:]
        if not own:
            self._judge_mentions(trace)
        self._judge_texts(own, trace)
        if trace and not own and spans.ended_in_a_call(node):
            self.doubts.append(Doubt(_NO_CONTENT, trace_key(trace)))
        self.texts, self.prose = outer
        self.has_spans = self.has_spans or trace is not None

    def finish(self) -> None:
        if self.lookalikes:
            self._judge_lookalikes()
        if self.fragments:
            self._judge_fragments()
        if not self.sendings and not self.has_spans:
            self._judge_mentions(None)
        self._judge_texts(self.sendings, None)

    def _judge_lookalikes(self) -> None:
        calls = (sending.call for sending in self.sendings)
        counted = {(self._tools.resolve(call.name), identity(call.arguments)) for call in calls}
        for tool, arguments, trace, problem in self.lookalikes:
            if (tool, identity(arguments)) not in counted:
                outcome = self.classifier.tools[tool].outcome(arguments)
                if outcome.is_old or outcome.newly or outcome.undecided:
                    unless = trace_key(trace, tool, outcome.is_old)
                    self.doubts.append(Doubt(problem.format(tool), unless))

    def _judge_fragments(self) -> None:
        counted = {(str(sending.call.id), sending.call.name) for sending in self.sendings}
        for call, trace in self.fragments:
            if (str(call.id), call.name) not in counted:
                known = self._tools.resolve(call.name)
                for tool in [known] if known else self._tools.changed_in(call.name):
                    unless = hash(str(call.id)) if has_unique_id(call) else trace_key(trace, tool)
                    self.doubts.append(Doubt(_FRAGMENT.format(tool), unless))

    def _judge_mentions(self, trace: str | None) -> None:
        for texts, in_prose in ((self.texts, False), (self.prose, True)):
            for tool in self._tools.mentioned(texts, in_prose):
                self.doubts.append(Doubt(_UNKNOWN_FORM.format(tool), trace_key(trace, tool)))

    def _judge_texts(self, own: list[Sending], trace: str | None) -> None:
        for text in filter(self.classifier.names.may_name_changed, self.texts + self.prose):
            for tool in dict.fromkeys(self._tools.changed_in(text)):
                if self._spells_old_call(text, tool) and not self._has_old_call(own, tool):
                    unless = trace_key(trace, tool, is_old=True)
                    self.doubts.append(Doubt(_UNKNOWN_FORM.format(tool), unless))

    def _spells_old_call(self, text: str, tool: str) -> bool:
        """As in `search(days=3)`, `{'days': 3}` or `<parameter name="days">`."""
        for field in self.classifier.tools[tool].legacy:
            if field == WHOLE_TOOL:
                form = rf"""\b{re.escape(tool)}(\(|\\*["']\s*[,>])|Action: {re.escape(tool)}\b"""
            else:
                form = rf"""\b{re.escape(field.rpartition(".")[2])}\\*["']?\s*[:=>]"""
            if re.search(form, text):
                return True
        return False

    def _has_old_call(self, sendings: list[Sending], tool: str) -> bool:
        outcomes = (self.classifier.outcome(sending.call) for sending in sendings)
        return any(outcome.tool == tool and outcome.is_old for outcome in outcomes)
