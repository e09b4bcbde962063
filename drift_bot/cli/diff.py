from pathlib import Path

import click

from drift_bot.cli import options, output


@click.command()
@click.argument("old", type=options.FILE)
@click.argument("new", type=options.FILE)
@options.output_format
@options.config_file
@click.option("--model", metavar="PROVIDER:MODEL", help="The model that gets the tools.")
@options.transcripts
def command(
    old: Path,
    new: Path,
    output_format: str,
    config_file: Path | None,
    model: str | None,
    transcripts: tuple[Path, ...],
) -> None:
    """Compare two saved tool lists or request bodies."""
    from drift_bot.core.config.load import local_config
    from drift_bot.diff import diff

    config = local_config(config_file)
    with output.progress() as progress:
        report = diff(old, new, config, model=model, transcripts=transcripts, progress=progress)
    output.finish(report, config, output_format)
