from pathlib import Path

import click

from drift_bot.cli import options


@click.command("history")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option(
    "--tools", "new", metavar="NEW", required=True, type=options.FILE, help="The new tool list."
)
@click.option(
    "--old", metavar="OLD", type=options.FILE, help="The old one, to find removed fields."
)
@options.config_file
@options.output_format
def command(
    files: tuple[Path, ...],
    new: Path,
    old: Path | None,
    config_file: Path | None,
    output_format: str,
) -> None:
    """Check stored calls against new tools, and date the old shape's retirement.

    Each FILE holds transcripts as JSON or JSON Lines, and may be gzipped. No argument's value is
    ever printed.
    """
    from drift_bot.cli import output
    from drift_bot.core.config.load import local_config
    from drift_bot.report.history import history, view

    with output.progress() as progress:
        found = history(files, new, old, local_config(config_file), progress)
    output.write(view(found, output_format))
