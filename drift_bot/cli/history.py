from pathlib import Path

import click

from drift_bot.cli import options


@click.command("history")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option("--tools", "new", metavar="NEW", type=options.FILE, help="The new tool list.")
@click.option(
    "--old", metavar="OLD", type=options.FILE, help="The old one, to find removed fields."
)
@click.option(
    "--traffic", "wants_traffic", is_flag=True, help="Instead, print the config's [traffic] table."
)
@options.config_file
@options.output_format
def command(
    files: tuple[Path, ...],
    new: Path | None,
    old: Path | None,
    wants_traffic: bool,
    config_file: Path | None,
    output_format: str,
) -> None:
    """Check stored calls against new tools, and date the old shape's retirement.

    Each FILE holds transcripts or traces as JSON or JSON Lines, which may be gzipped, or is an
    SQLite store of LangGraph or openai-agents. No argument's value is ever printed.
    """
    from drift_bot.cli import output
    from drift_bot.core.config.load import local_config
    from drift_bot.report.history import history, traffic, traffic_view, view

    if wants_traffic and (new or old):
        raise click.UsageError("--traffic takes no --tools or --old. Run the two separately.")
    if not wants_traffic and not new:
        raise click.UsageError("Missing option '--tools' (or '--traffic').")
    config = local_config(config_file)
    with output.progress() as progress:
        if new:
            text = view(history(files, new, old, config, progress), output_format)
        else:
            text = traffic_view(traffic(files, config, progress), output_format)
    output.write(text)
