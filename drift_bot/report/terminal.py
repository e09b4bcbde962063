"""A story set as text. It uses no template, so that a run where nothing changed stays quick."""

from collections.abc import Iterator
from typing import Any

import click

from drift_bot.core.text import inert, printable
from drift_bot.report.changes import Change
from drift_bot.report.phrases import counted
from drift_bot.report.prose import Added, Code, Line, Removed, Strong, format_line
from drift_bot.report.view_model import ReportView, Section, Some

_STYLES: dict[type, dict[str, Any]] = {
    Code: {"fg": "cyan"},
    Strong: {"bold": True},
    Removed: {"fg": "red"},
    Added: {"fg": "green"},
}
_WORD_DIFF: dict[type, str] = {Removed: "[-{}-]", Added: "{{+{}+}}"}


def format_view(story: ReportView, colour: bool) -> str:
    lines = [line for section in story.sections.shown for line in (*_section(section, story), "")]
    if story.sections.more:
        lines.append(f"{counted(story.sections.more, 'more target')}: see --format json.")
    if story.quiet:
        lines += [styled(story.quiet), ""]
    if story.sections.total != 1 or story.quiet:
        lines.append(f"{_gate(story.passes)} {styled(format_line('{}', Strong(story.headline)))}")
    coloured = "\n".join(lines).strip()
    # A workflow command could be made of parts that are each harmless, so the whole is checked.
    plain = click.unstyle(coloured)
    return coloured if colour and inert(plain) == plain else inert(plain)


def styled(line: Line | str) -> str:
    """One line, in colour. The only escapes in it are ours."""
    pieces = []
    for run in line.runs() if isinstance(line, Line) else [line]:
        text = printable(run).replace("\n", "\\n")
        text = _WORD_DIFF.get(type(run), "{}").format(text)
        pieces.append(click.style(text, **_STYLES[type(run)]) if type(run) in _STYLES else text)
    return "".join(pieces)


def _gate(passes: bool) -> str:
    return click.style("PASS" if passes else "FAIL", fg="green" if passes else "red", bold=True)


def _section(section: Section, story: ReportView) -> Iterator[str]:
    target = section.target
    title = format_line(
        "{}: {}. {}", Strong(section.name), Strong(target.verdict), section.headline
    )
    yield f"{_gate(target.passes)} {styled(title)}"
    yield from (f"  {line}".rstrip() for line in _body(section, story.gated))


def _body(section: Section, gated: bool) -> Iterator[str]:
    yield styled(section.why)
    if section.action:
        yield styled(section.action)
    if section.hold:
        yield from _quoted(section.hold)
    if section.thinking:
        yield from ("", styled(format_line("{} {}", Strong("Warning:"), section.thinking)))
        yield from (f"- {styled(remedy)}" for remedy in section.remedies)
    for failure in section.failures:
        yield from (
            "",
            styled(f"{failure.side.title()} failed at {failure.stage}: {failure.message}"),
        )
        yield from _quoted(failure.output)
    yield from _changes(section.changes)
    if section.source_changes:
        yield from ("", "From the source changes, which the check does not judge:")
        yield from _changes(section.source_changes)
    if section.excerpt:
        old, new = section.excerpt.split("\n")
        yield from ("", click.style(old, fg="red"), click.style(new, fg="green"))
    rows = list(section.facts)
    if gated and section.target.label:
        rows.append(("Label", format_line("{}", Code(section.target.label))))
    if rows:
        width = max(len(name) for name, _ in rows)
        yield from ("", *(f"{name:<{width}}  {styled(line)}" for name, line in rows))
    if section.caveats:
        yield from ("", *(f"Note: {styled(caveat)}" for caveat in section.caveats.shown))


def _changes(changes: Some[Change]) -> Iterator[str]:
    if changes:
        yield ""
    for change in changes.shown:
        yield f"{change.kind:<9}  {styled(change.summary)} {styled(f'[{change.rule}]')}"
        yield from (f"{'':<11}{styled(detail)}" for detail in change.details)
        if change.witness:
            yield f"{'':<11}{styled(format_line('Valid today, now rejected: {}', change.witness))}"
    if changes.more:
        yield f"and {changes.more:,} more: see --format json"


def _quoted(text: str) -> Iterator[str]:
    return (f"    {printable(line)}" for line in text.splitlines())
