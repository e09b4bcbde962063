"""What a comparison finds: findings, the rules that they name, and their verdicts."""

import datetime
from collections.abc import Iterable
from typing import Any, Literal, Self, get_args

import msgspec

from drift_bot.block.encoding import Json, compact, read_table, sha256

Verdict = Literal[
    "broken", "error", "breaking", "unstable", "interface", "cosmetic", "new", "clean"
]
WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)
InstabilityCause = Literal[
    "set-order", "timestamp", "random-id", "unknown", "date", "working-folder", "commit-id"
]
VaryingPart = Literal["tools", "system", "settings", "instructions"]

ABSENT: Json = object()
"""Stands for no value at all, since None is JSON's null."""

_SHOWN_CHARS = 4000


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One entry of rules.toml."""

    verdict: Verdict
    """The usual one. A finding has its own, which can be milder."""
    meaning: str
    """Markdown, for the manual."""
    remedy: str | None = None
    """What the reader of a report can do, in whole sentences."""
    headline: str | None = None
    """For a report that this rule leads."""
    effect: str | None = None
    """Completes a sentence that starts with a package's name."""
    part: str | None = None
    """What it touches beside the tools, such as "the system prompt"."""
    shows_values: bool = True
    """False where a finding's `old` and `new` only keep its digest apart from others."""
    mending_passes: bool = True
    """False for a refusal under which base may have worked, so that mending it earns no pass."""
    sources: tuple[str, ...] = ()
    """Needed where the rule says what somebody else's service does."""
    checked: datetime.date | None = None


_UNKNOWN_RULE = Rule(verdict="clean", meaning="")


def all_rules() -> dict[str, Rule]:
    """Give the rules by id, the worst verdict first."""
    rules: dict[str, Rule] = read_table("block/rules.toml", dict[str, Rule])
    return rules


class TextEdit(msgspec.Struct, frozen=True):
    """`old` became `new`, between `before` and `after`. Long texts are cut, and end in "…"."""

    offset: int
    """In characters of the old text."""
    before: str
    old: str
    new: str
    after: str


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One change between two blocks, or one remark about them."""

    rule: str
    """A stable id, which is also the rule's anchor in docs/rules.md."""
    verdict: Verdict = "clean"
    """The verdict that this finding alone would give; `clean` for a remark."""
    message: str = ""
    """One plain sentence fragment without the tool's name, so that repeats can be folded."""
    tool: str | None = None
    pointer: str | None = None
    """Relative to the tool, so that it survives other tools being added or moved."""
    old: str | None = None
    new: str | None = None
    """`old` and `new` are JSON text, from `display_json`; None where there is no value."""
    witness: dict[str, Any] | None = None
    """Arguments that base accepts and head rejects."""
    undecided: bool = False
    edits: tuple[TextEdit, ...] = ()
    """Where a text changed, even past the part that `old` and `new` keep."""
    parameter: str | None = None
    """Such as `rows[].name`. When it is set, `message` starts with it and a colon."""
    refused_by: tuple[str, ...] = ()
    """The providers that refuse such a request."""
    extra_keys_only: bool = False
    """It only closes an object to keys that it never declared, which callers seldom send."""
    cause: str | None = None
    """For `may-be-refused`: the rule under which the host would refuse the request."""
    subject: str | None = None
    """The setting, beta, field or lost text that it is about."""
    part: str | None = None
    """What it touches, where its rule does not tell."""
    also_at: tuple[str, ...] = ()
    """The other places with the same change. In a tool, `old` and `new` are keyed by pointer."""

    @classmethod
    def of(cls, rule: str, message: str, old: Any = ABSENT, new: Any = ABSENT, **more: Any) -> Self:
        """Make a finding from JSON values. Unless it is given a verdict, it has its rule's."""
        for name, value in (("old", old), ("new", new)):
            if value is not ABSENT:
                more[name] = display_json(value)
        more.setdefault("verdict", all_rules()[rule].verdict)
        return cls(rule=rule, message=message, **more)

    @property
    def may_be_refused(self) -> bool:
        """No batch, waiver or tolerance may release such an update."""
        return self.rule == "may-be-refused"

    @property
    def record(self) -> Rule:
        """Its rule's entry. A stored report may name a rule that only a later release has."""
        return all_rules().get(self.rule, _UNKNOWN_RULE)

    @property
    def touches(self) -> str | None:
        """The part of the request beside the tools, such as "the system prompt"."""
        return self.part or all_rules().get(self.cause or self.rule, _UNKNOWN_RULE).part

    @property
    def remedy(self) -> str | None:
        return self.record.remedy

    @property
    def statement(self) -> str:
        """The message without its parameter."""
        if self.parameter:
            return self.message.removeprefix(f"{self.parameter}: ")
        return self.message

    @property
    def digest(self) -> str:
        """What an acceptance is bound to. Stored in comment markers, so it must never change."""
        return sha256(compact([self.rule, self.tool, self.pointer, self.old, self.new]))[:16]


class Instability(msgspec.Struct, frozen=True, kw_only=True):
    """A place where a block differs from one run to the next."""

    cause: InstabilityCause
    """`date` and `working-folder` are spotted in one sample; the rest by comparing samples."""
    tool: str | None = None
    pointer: str | None = None
    """Relative to the tool."""
    every_run: bool = False
    """It differs even under one hash seed."""
    examples: tuple[str, ...] = ()
    part: VaryingPart = "tools"
    """`settings` are the model, the output schema, the headers and the cache key."""

    @property
    def is_remark(self) -> bool:
        return self.cause in ("date", "working-folder", "commit-id")


def display_json(value: Json) -> str:
    """Write a value as JSON text, shortened if it is long."""
    return shortened(compact(value).decode())


def change_verb(had: bool, has: bool, changed: str = "changed") -> str:
    """Say what happened to something that differs, given which sides have it."""
    if had and has:
        return changed
    return "added" if has else "removed"


def shortened(text: str) -> str:
    """Cut a long text, and end it in a hash that keeps it distinct."""
    if len(text) <= _SHOWN_CHARS:
        return text
    return f"{text[:_SHOWN_CHARS]}… {sha256(text.encode())[:16]}"


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: WORST_FIRST.index(finding.verdict)))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="clean")
