"""`drift-bot hold`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from drift_bot.cli import options, output

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection


@click.command()
@click.argument("packages", metavar="[PACKAGE]...", nargs=-1)
@click.option("--report", type=options.FILE, help="Hold the culprits in this JSON report.")
@click.option("--base", metavar="REF", help="Default: the merge base with the default branch.")
@click.option("--dry-run", is_flag=True, help="Show the diff and its verdict, and write nothing.")
@options.output_format
@options.no_cache
@options.targets
def command(
    packages: tuple[str, ...],
    report: Path | None,
    base: str | None,
    dry_run: bool,
    output_format: str,
    no_cache: bool,
    selection: "Selection",
) -> None:
    """Keep an update's culprits back, and take the rest of it.

    Run it on the update's branch. With no PACKAGE, it finds the culprits itself. It edits the
    manifests, relocks and checks again. Your files change only if that check passes.
    """
    from drift_bot.hold.run import HoldOptions, hold
    from drift_bot.report import views
    from drift_bot.report.codec import dump_report
    from drift_bot.report.policy import exit_code
    from drift_bot.report.templating import render_template

    if packages and report:
        raise click.UsageError("give either package names or --report.")
    chosen = HoldOptions(packages, report, base, dry_run, cache=not no_cache)
    with output.progress() as progress:
        result, config = hold(Path.cwd(), selection, chosen, progress)
    code = exit_code(result.report)
    if output_format == "json":
        output.write(dump_report(result))
        sys.exit(code)
    template = "hold.md.j2" if output_format == "markdown" else "hold.txt.j2"
    verdict = views.show(result.report, output_format, config=config, colour=output.wants_colour())
    output.write(verdict + "\n\n" + render_template(template, result=result, passes=not code))
    sys.exit(code)
