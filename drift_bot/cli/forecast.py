from pathlib import Path
from typing import TYPE_CHECKING

import click

from drift_bot.cli import options, output

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection


@click.command()
@click.argument("requirements", metavar="[REQUIREMENT]...", nargs=-1)
@click.option("--latest", is_flag=True, help="Ignore the manifest's bounds.")
@click.option("--ref", metavar="REF", help="Default: the working tree.")
@options.output_format
@options.no_blame
@options.no_cache
@options.targets
def command(
    requirements: tuple[str, ...],
    latest: bool,
    ref: str | None,
    output_format: str,
    no_blame: bool,
    no_cache: bool,
    selection: "Selection",
) -> None:
    """See what an upgrade would do, before anyone proposes it.

    With no REQUIREMENT, everything moves to the newest version that the manifest allows. With
    some, such as pydantic==2.12.0 or zod@4.3.0, only they and what they force move.
    """
    from drift_bot.forecast.run import ForecastOptions, forecast

    chosen = ForecastOptions(requirements, latest, ref, not no_blame, not no_cache)
    with output.progress() as progress:
        report, config = forecast(Path.cwd(), selection, chosen, progress)
    output.finish(report, config, output_format)
