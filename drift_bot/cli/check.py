from pathlib import Path
from typing import TYPE_CHECKING

import click

from drift_bot.cli import options, output

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection


@click.command()
@click.option("--base", metavar="REF", help="Default: the merge base with the default branch.")
@click.option("--head", metavar="REF", help="Default: the working tree.")
@options.output_format
@options.no_blame
@options.no_cache
@options.transcripts
@options.targets
def command(
    base: str | None,
    head: str | None,
    output_format: str,
    no_blame: bool,
    no_cache: bool,
    transcripts: tuple[Path, ...],
    selection: "Selection",
) -> None:
    """Install and render both sides of a change, and compare."""
    from drift_bot.check import CheckOptions, check_with_policy

    settings = CheckOptions(
        base, head, blame=not no_blame, cache=not no_cache, transcripts=transcripts
    )
    with output.progress() as progress:
        report, config = check_with_policy(Path.cwd(), selection, settings, progress)
    output.finish(report, config, output_format)
