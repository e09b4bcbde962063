from pathlib import Path
from typing import TYPE_CHECKING

import click

from drift_bot.cli import options, output

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection


@click.command()
@click.option("--ref", metavar="REF", help="Default: the working tree.")
@click.option("--canonical", is_flag=True, help="The block as `canonicalise` would give it.")
@click.option("--raw", is_flag=True, help="Write one target's first block alone, byte for byte.")
@options.output_format
@options.no_cache
@options.targets
def command(
    ref: str | None,
    canonical: bool,
    raw: bool,
    output_format: str,
    no_cache: bool,
    selection: "Selection",
) -> None:
    """Show one side's block, fingerprint and offset map."""
    from drift_bot.measure.rendered import render_targets
    from drift_bot.report.coverage import containment
    from drift_bot.report.views import show_blocks

    with output.progress() as progress:
        rendered = render_targets(
            Path.cwd(),
            selection,
            ref=ref,
            progress=progress,
            cache=not no_cache,
            canonical=canonical,
        )
        if said := containment(rendered.observations):
            progress.note(str(said))
    if not raw:
        output.write(show_blocks(rendered.blocks, rendered.sides, output_format))
    elif len(rendered.targets) == 1:
        click.echo(next(iter(rendered.blocks.values())).data, nl=False)
    else:
        raise click.UsageError("--raw needs one target. Pick it with --target.")
