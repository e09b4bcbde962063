"""A decided report as a pull request comment, or as text for a terminal.

`ReportView` and `Section` gather the sentences, and the templates arrange them.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import click

from drift_bot.core.config.model import Config
from drift_bot.core.text import inert, printable
from drift_bot.report import coverage, facts, summary
from drift_bot.report.advice import NextStep, advise
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.groups import Group, groups_of, tool_fates
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.phrases import Text, clipped, counted, fill, if_any, joined, names
from drift_bot.report.policy import may_batch
from drift_bot.report.templating import load_template, render_override, render_template

# GitHub refuses a comment of more than 65,536 characters.
COMMENT_BYTES = 58_000
_COMMENT_WIDTH = 104


class Detail(NamedTuple):
    """How much to say: the most items of each kind, and the most characters of quoted output."""

    sections: int
    changes: int
    rows: int
    output: int


_ON_A_TERMINAL = Detail(sections=1000, changes=100, rows=1000, output=3000)
FULLEST_FIRST = (
    Detail(sections=10, changes=30, rows=40, output=3000),
    Detail(sections=4, changes=20, rows=30, output=1000),
    Detail(sections=2, changes=10, rows=20, output=500),
    Detail(sections=1, changes=3, rows=5, output=200),
    Detail(sections=1, changes=1, rows=0, output=0),
    Detail(sections=0, changes=0, rows=0, output=0),
)


def text(report: Report, *, config: Config, colour: bool) -> str:
    view = ReportView(report, config, _ON_A_TERMINAL)
    coloured = load_template("report.ansi.j2").render(view=view).strip()
    # A workflow command could be made of parts that are each harmless, so the whole is checked.
    plain = click.unstyle(coloured)
    if colour and inert(plain) == plain:
        return coloured
    return inert(plain)


def markdown(
    report: Report,
    *,
    config: Config,
    template: str | None = None,
    notices: Sequence[str] = (),
    update_bot: UpdateBot | None = None,
    limit: int = COMMENT_BYTES,
) -> str:
    """Give the fullest comment that fits in `limit` bytes. `template` is a user's own source."""

    def fullest(render: Callable[..., str]) -> str | None:
        # Escaping makes the size hard to predict, so each level of detail is simply tried.
        for detail in FULLEST_FIRST:
            # docs/report.md promises these names to a user's template.
            story = ReportView(report, config, detail, update_bot=update_bot)
            shown = [clipped(notice, 500) for notice in notices[: detail.changes * 4]]
            comment = tidy(render(report=report, config=config, story=story, notices=shown))
            if len(comment.encode()) <= limit:
                return comment
        return None

    if template is not None:
        try:
            if comment := fullest(partial(render_override, template)):
                return comment
            problem = "its output is empty or too long"
        except Exception as error:  # a template can raise whatever the objects it uses can
            line = getattr(error, "lineno", None)
            problem = f"line {line}: {error}" if line else str(error)
        notices = [*notices, f"The custom comment template was not used: {problem}."]
    return fullest(partial(render_template, "comment.md.j2")) or f"drift-bot: {report.verdict}"


def tidy(comment: str) -> str:
    """Templates leave a blank line for each part that had nothing to say."""
    return re.sub(r"\n{3,}", "\n\n", comment).strip()


class Shortened(list[object]):
    """The start of a list, which knows how many items it leaves out."""

    def __init__(self, most: int, items: Sequence[object]) -> None:
        super().__init__(items[:most])
        self.total = len(items)
        self.more = len(items[most:])


class ReportView:
    """All that is said about a report: a headline, and a section for each group with news."""

    def __init__(
        self,
        report: Report,
        config: Config,
        detail: Detail,
        *,
        gated: bool = True,
        update_bot: UpdateBot | None = None,
    ) -> None:
        """`gated` says that there is a change to merge. A report with no head commit has none."""
        self.gated = gated and bool(report.commits.head or report.commits.pr_head)
        targets = report.targets
        groups = groups_of(targets, config)
        self.passes = bool(targets) and all(target.passes for target in targets)
        self.compared = coverage.compared(targets)
        self.containment = coverage.containment(target.coverage for target in targets)
        self.icon = "❌"
        self.headline = "Nothing was measured: the report has no targets"
        if groups:
            self.icon = _icon(groups[0])
            self.headline = summary.headline(groups[0], self.gated)
        if len(targets) > 1 and groups[0].verdict != "clean":
            share = "all" if len(groups) == 1 else f"{len(groups[0].targets):,} of"
            self.headline += f" ({share} {counted(len(targets), _noun_for(targets))})"

        noteworthy = []
        quiet: list[TargetReport] = []
        for group in groups:
            if len(targets) == 1 or _has_something_to_say(group):
                noteworthy.append(group)
            else:
                quiet += group.targets
        same = names((target.name for target in quiet if not target.skipped), 6)
        skipped = names((target.name for target in quiet if target.skipped), 6)
        unchanged = if_any("Unchanged: {}.", same)
        self.quiet = joined([unchanged, if_any("Skipped, as no input changed: {}.", skipped)])

        self.sections: list[Section] = []
        self.more_sections = len(noteworthy[detail.sections :])
        advised: set[str] = set()
        for group in noteworthy[: detail.sections]:
            section = Section(group, detail, self.gated)
            steps, folded = advise(group, config, self.gated, update_bot)
            # The agents of one target share an install, and so one way to hold it back.
            pastes = {step.paste for step in steps + folded if step.paste}
            if not pastes or not pastes <= advised:
                section.steps, section.folded_steps = steps, folded
            advised |= pastes
            self.sections.append(section)


class Section:
    """All that is said about one group."""

    def __init__(self, group: Group, detail: Detail, gated: bool) -> None:
        self.target = target = group.lead
        self.targets = group.targets
        self.verdict = group.verdict
        self.name = _title(group)
        self.headline = summary.headline(group, gated)
        self.why = joined([summary.cause(group), summary.consequence(group)])
        self.steps: list[NextStep] = []
        self.folded_steps: list[NextStep] = []
        self.failures = _failures(group, detail.output)
        self.changes = Shortened(detail.changes, group.changes)
        self.source_changes = Shortened(detail.changes // 2, group.source_changes())
        self.facts = Shortened(max(4, detail.changes), facts.rows(group))
        self.excerpt = _excerpt(target)
        self.offset_map = Shortened(detail.rows, tool_fates(target) if target.divergence else [])
        packages = sorted(target.packages, key=lambda package: package.name not in target.culprits)
        self.packages = Shortened(detail.rows, packages)
        self.arithmetic = group.impact.arithmetic[: detail.rows]
        reuse = facts.ReuseTable(group.impact)
        shows_reuse = group.verdict == "unstable" and reuse.shows_a_loss and detail.rows
        self.reuse = reuse if shows_reuse else None
        # The warning that open conversations can fail, from whichever entry has one.
        self.thinking = None
        caveats: dict[Text, None] = {}
        for entry in group.targets:
            if entry.impact and not self.thinking:
                self.thinking = entry.impact.thinking
            caveats |= dict.fromkeys(coverage.caveats(entry))
        self.caveats = Shortened(max(3, detail.changes), list(caveats))


def _has_something_to_say(group: Group) -> bool:
    has_remarks = any(target.findings or coverage.caveats(target) for target in group.targets)
    return group.verdict != "clean" or has_remarks or bool(facts.rows(group))


def _icon(group: Group) -> str:
    """A tick says that nothing changed, and not merely that the check passes."""
    if not group.lead.passes:
        return "⏸️" if may_batch(group.lead) and not group.own_edit else "❌"
    return {"clean": "✅", "cosmetic": "ℹ️", "new": "ℹ️"}.get(group.verdict, "⚠️")


def _noun_for(targets: Sequence[TargetReport]) -> str:
    is_one_program = len({target.configured_name for target in targets}) == 1
    is_agent = any(target.sees_requests for target in targets)
    return "agent" if is_one_program and is_agent else "target"


def _title(group: Group) -> Text:
    """Name the entries, or else count them."""
    if len(group.targets) <= 3:
        return names(target.name for target in group.targets)
    count = f"{len(group.targets):,}"
    if _noun_for(group.targets) == "agent":
        return fill("{} agents of {}", count, names([group.lead.configured_name]))
    return f"{count} targets"


def _failures(group: Group, most_chars: int) -> list[tuple[str, str, str]]:
    """Give where each failure was, its message, and the program's output."""
    rows = []
    shown = group.lead.failures[-1:] if group.fails_alike else group.lead.failures[:2]
    for failure in shown:
        where = f"{failure.side.title()} failed at {failure.stage}"
        if group.lead.unwatched:
            where = "Not watched"
        elif group.fails_alike:
            where = f"Both sides failed at {failure.stage}"
        # The end of the output is kept, since that is where programs say what went wrong.
        output = failure.output.strip()
        if len(output) > most_chars:
            output = f"…{output[-most_chars:]}" if most_chars else ""
        rows.append((where, clipped(failure.message, 600), output))
    return rows


def _excerpt(target: TargetReport) -> str | None:
    """Give a diff of two lines, around the first byte that differs."""
    first = target.divergence
    # Where the source changed too, that byte may well be its doing.
    if target.dependency_effect or not first or not (first.base_excerpt or first.head_excerpt):
        return None
    excerpts = first.base_excerpt, first.head_excerpt
    old, new = (printable(clipped(side, _COMMENT_WIDTH)).replace("\n", "\\n") for side in excerpts)
    return f"- {old}\n+ {new}"
