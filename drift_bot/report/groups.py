"""Folding a report's repeats, so that each cause is told once.

A `Group` is the entries that one cause changed in one way, such as eight agents under one update.
A `ListedChange` is the findings of a group that say the same thing, such as a title added to each
of 98 tools.
"""

import re
from collections.abc import Sequence

from drift_bot import block
from drift_bot.block import WORST_FIRST, Finding, Span, TextEdit, Verdict
from drift_bot.core.config.model import Config
from drift_bot.impact.model import Impact
from drift_bot.report.model import Blame, Failure, TargetReport
from drift_bot.report.phrases import Added, Code, Line, Removed, clipped, fill, joined, names, place
from drift_bot.report.policy import fails_as_source, judged

# The opening lines, the failure or the stability row say all that these rules do.
_SAID_ELSEWHERE = ("head-fails", "target-new", "unstable-base", "instability-cured")
_CONTEXT_CHARS = 40
_VALUE_CHARS = 80

# Each finding, with the entry that has it.
_Found = list[tuple[TargetReport, Finding]]


class ListedChange:
    def __init__(self, statement: str, found: _Found, among: Sequence[TargetReport]) -> None:
        """`among` are all the entries that are told together, whether or not they have it."""
        self.statement = statement
        self._among = among
        self._targets = {target.name: target for target, _ in found}
        self._findings = [finding for _, finding in found]
        self.first = self._findings[0]
        self.rule = clipped(self.first.rule, 40)
        self.kind = "note" if self.first.verdict == "clean" else self.first.verdict
        self.tools = list(dict.fromkeys(each.tool for each in self._findings if each.tool))
        # Tools of one name in two agents count twice.
        self._reached = len({(target.name, one.tool) for target, one in found if one.tool})

    @property
    def rank(self) -> tuple[object, ...]:
        """The worst comes first, and then the widest."""
        # Lost text steers the model, though it breaks no call, so it follows the calls that break.
        is_lost_text = self.rule == "text-lost"
        severity = WORST_FIRST.index("breaking" if is_lost_text else self.first.verdict)
        # A change to a whole request reaches all of its tools.
        width = self._reached or sum(max(1, _tool_count(each)) for each in self._targets.values())
        has_no_headline = self.first.record.headline is None
        return severity, is_lost_text, not self.first.may_be_refused, -width, has_no_headline

    @property
    def summary(self) -> Line:
        """The line in the list, such as "all 27 tools: closed to extra keys"."""
        where = names(self.tools, 3)
        if self._reached == sum(map(_tool_count, self._among)) > 2:
            where = fill("all {} tools", f"{self._reached:,}")
        elif len(self.tools) > 3:
            where = fill("{} tools", f"{self._reached:,}")
        elif not self.tools and len(self._targets) < len(self._among):
            where = names(self._targets, 3)
        places = set(map(_place_in_tool, self._findings))
        if len(places) == 1:
            where = joined([where, _value(places.pop())], " at ")
        remarks = []
        if len(self._findings) > max(len(self._targets), self._reached):
            remarks.append(f"({len(self._findings):,} places)")
        if any(finding.undecided for finding in self._findings):
            remarks.append("(undecided)")
        return joined([joined([where, self.statement], ": "), *remarks])

    @property
    def details(self) -> list[Line]:
        """An example or two, to go under the summary."""
        by_place = {(each.tool or "", _place_in_tool(each)): each for each in self._findings}
        if len(by_place) == 1:
            return _descriptions(self.first)[:2]
        if self.first.extra_keys_only:
            return []
        # The summary has not said which parameters they are, and here that matters most.
        is_spread = len({where for _, where in by_place}) > 1
        if is_spread and self.kind not in ("cosmetic", "note") and not self.first.edits:
            return [names((".".join(filter(None, where)) for where in by_place), 6)]
        examples = []
        most = 2 if self.first.edits else 1
        for where, finding in list(by_place.items())[:most]:
            label = joined(map(_value, where), " at ")
            examples += [joined([label, line], ": ") for line in _descriptions(finding)[:1]]
        return examples

    @property
    def witness(self) -> Code | None:
        """A call that base accepts and head rejects."""
        for finding in self._findings:
            if finding.witness is not None:
                arguments = block.compact(finding.witness).decode()
                return Code(clipped(f"{finding.tool or ''}({arguments})", 200))
        return None


def list_changes(found: _Found, among: Sequence[TargetReport]) -> list[ListedChange]:
    """Fold findings into one change for each rule and statement, the most important first."""
    by_rule: dict[tuple[str, str], dict[str, _Found]] = {}
    for target, finding in found:
        if finding.rule not in _SAID_ELSEWHERE:
            statements = by_rule.setdefault((finding.rule, finding.verdict), {})
            said = "closed to extra keys" if finding.extra_keys_only else finding.statement
            statements.setdefault(said or finding.rule, []).append((target, finding))
    changes = []
    for (_, verdict), statements in by_rule.items():
        # One new way of writing descriptions gives each tool a statement of its own.
        if len(statements) > 3 and verdict in ("cosmetic", "clean"):
            commonest = sorted(statements, key=lambda said: -len(statements[said]))
            alike = []
            for said in commonest:
                alike += statements[said]
            statements = {f"{commonest[0]}, or the like": alike}
        changes += [ListedChange(said, alike, among) for said, alike in statements.items()]
    return sorted(changes, key=lambda change: change.rank)


class Group:
    def __init__(self, targets: Sequence[TargetReport], own_edit: bool = False) -> None:
        """`own_edit` means that the author's own edit fails the gate, so no package is at fault."""
        self.targets = targets
        self.own_edit = own_edit
        # The entry that changed most speaks for the rest.
        self.lead = lead = targets[0]
        self.blame = lead.blame or Blame()
        self.impact = lead.impact or Impact()
        self.is_about_source = own_edit or lead.cause == "source"
        # What the gate judged where that is a drift, or else what the two sides show.
        self.verdict: Verdict = judged(lead).verdict
        if self.verdict == "clean" or own_edit:
            self.verdict = lead.verdict

        found: _Found = []
        for target in targets:
            found += [(target, finding) for finding in self.findings_of(target)]
        self.changes = list_changes(found, targets)
        # These explain the verdict, and the first gives the headline.
        self.leading = [change for change in self.changes if change.first.verdict == self.verdict]
        self.finding = self.leading[0].first if self.leading else None

        self.endings = tuple(map(_ending, lead.failures))
        self.failed_sides = {failure.side for failure in lead.failures}
        self.fails_alike = len(self.failed_sides) == 2 and len(set(self.endings)) == 1
        base_fails = self.fails_alike or self.failed_sides == {"base"}
        self.was_already_broken = base_fails and all(each.own_fault for each in lead.failures)

    def findings_of(self, target: TargetReport) -> Sequence[Finding]:
        """Give what the dependencies did, unless it is the source that the report is about."""
        return target.findings if self.is_about_source else judged(target).findings

    def source_changes(self) -> list[ListedChange]:
        """Where source and dependencies both changed, list what the gate does not judge."""
        found: _Found = []
        for target in self.targets:
            listed = {finding.digest for finding in self.findings_of(target)}
            found += [(target, each) for each in target.findings if each.digest not in listed]
        return list_changes(found, self.targets)


def groups_of(targets: Sequence[TargetReport], config: Config) -> list[Group]:
    """Put together the entries about which the same would be said. The first group leads."""
    alike: dict[object, list[TargetReport]] = {}
    for target in targets:
        alone = Group([target], fails_as_source(target, config))
        # One package, or one failure, in several projects is one cause.
        culprits = frozenset((each.name, each.base, each.head) for each in alone.blame.culprits)
        cause = culprits or alone.endings or target.configured_name, target.cause, alone.own_edit
        effect = alone.verdict, alone.finding and alone.finding.rule, alone.endings
        decision = target.passes, target.waiver, target.label, target.skipped
        # These choose between sentences, so entries that differ in them cannot share one.
        wording = target.audience, target.sees_requests, bool(target.base), bool(target.head)
        alike.setdefault((cause, effect, decision, wording), []).append(target)
    groups = []
    for members in alike.values():
        members.sort(key=lambda target: -len(target.findings))
        groups.append(Group(members, fails_as_source(members[0], config)))
    return sorted(groups, key=_rank)


def tool_fates(target: TargetReport) -> list[tuple[str, Span | None, Span | None, str]]:
    """Give each tool's name, bytes on each side, and fate. Those that changed come first."""
    if not (target.base and target.head):
        return []
    old = {span.name: span for span in target.base.offset_map}
    new = {span.name: span for span in target.head.offset_map}
    rows = []
    for name in new | old:
        before, after = old.get(name), new.get(name)
        fate = ""
        if not before:
            fate = "added"
        elif not after:
            fate = "removed"
        elif before.sha256 != after.sha256:
            fate = "changed"
        rows.append((name, before, after, fate))
    return sorted(rows, key=lambda row: not row[-1])


def _rank(group: Group) -> tuple[object, ...]:
    """What fails comes first, then the worst, then the widest."""
    severity = (
        WORST_FIRST.index(group.verdict),
        not (group.finding and group.finding.may_be_refused),
    )
    # Of clean targets, the one that claims least gives the headline.
    claims_more = group.verdict == "clean" and group.lead.sees_requests
    return group.lead.passes, severity, group.lead.skipped, claims_more, -len(group.targets)


def _ending(failure: Failure) -> tuple[str, str, str]:
    """Two failures are alike if they have the same stage, message and last line of output."""
    return failure.stage, failure.message, failure.output.strip().rpartition("\n")[2]


def _tool_count(target: TargetReport) -> int:
    return len(target.head.offset_map) if target.head else 0


def _value(text: str) -> Code:
    return Code(clipped(text, _VALUE_CHARS))


def _place_in_tool(finding: Finding) -> str:
    if finding.extra_keys_only or finding.subject:  # the statement says where
        return ""
    return finding.parameter or place(finding.pointer or "")


def _descriptions(finding: Finding) -> list[Line]:
    """Show a finding's old and new values."""
    if finding.edits:
        return list(map(_word_diff, finding.edits))
    if finding.also_at:
        return [fill("also at {}", names(map(place, finding.also_at)))]
    if not finding.record.shows_values or finding.old == finding.new:
        return []
    old, new = finding.old or "", finding.new or ""
    # Two long values are shown from just before they part.
    start = block.common_prefix_length(old, new) - _CONTEXT_CHARS
    if start > 0:
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    if old and new:
        return [fill("{} → {}", _value(old), _value(new))]
    return [fill("was {}", _value(old))] if old else [fill("now {}", _value(new))]


def _word_diff(edit: TextEdit) -> Line:
    texts = edit.before, edit.old, edit.new, edit.after
    before, old, new, after = (re.sub(r"\s+", " ", text) for text in texts)
    if edit.offset > len(edit.before) or len(before) > _CONTEXT_CHARS:
        before = f"…{before[-_CONTEXT_CHARS:]}"
    removed, added = Removed(clipped(old, 120)), Added(clipped(new, 120))
    return Line((before, removed, added, clipped(after, _CONTEXT_CHARS)))
