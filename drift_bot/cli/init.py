"""`drift-bot init`."""

from typing import TYPE_CHECKING

import click

from drift_bot.cli import options

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection


@click.command("init")
@click.option("--action", metavar="OWNER/REPO@REF", help="Where the workflows find the Action.")
@click.option("--scan", is_flag=True, help="Also write the scheduled scan's workflow.")
@click.option("--force", is_flag=True, help="Replace files that exist already.")
@options.targets
def command(selection: "Selection", action: str | None, scan: bool, force: bool) -> None:
    """Write the config and the workflows for this repository.

    Finds the likely sources of tools and runs each in a scratch checkout. A source flag skips the
    search, --path narrows it, and the other target flags apply to whatever it finds.
    """
    from pathlib import Path

    from drift_bot.cli import output
    from drift_bot.init.run import initialise, summary

    if selection.config_file:
        raise click.UsageError("init writes drift-bot.toml, and takes no --config.")
    with output.progress() as progress:
        outcome = initialise(
            Path.cwd(), selection, action=action, scan=scan, force=force, progress=progress
        )
    output.write(summary(outcome))
