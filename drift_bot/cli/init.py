"""`drift-bot init`."""

from functools import partial
from typing import TYPE_CHECKING

import click

from drift_bot.cli import options

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection


@click.command("init")
@click.option("--dry-run", is_flag=True, help="List the commands that it would run, and stop.")
@click.option("--network", is_flag=True, help="Let each program reach the hosts that it asks for.")
@click.option("--action", metavar="OWNER/REPO@REF", help="Where the workflows find the Action.")
@click.option("--full-workflow", is_flag=True, help="Write out the jobs, to edit them.")
@click.option("--scan", is_flag=True, help="Also write the scheduled scan's workflow.")
@click.option("--force", is_flag=True, help="Replace the config and the workflows.")
@partial(options.targets, without="network")
def command(
    selection: "Selection",
    dry_run: bool,
    network: bool,
    action: str | None,
    full_workflow: bool,
    scan: bool,
    force: bool,
) -> None:
    """Write the config and the workflows, or add to them.

    Finds the servers and agents under the working folder, and runs each in a sandbox. A
    source flag skips the search, and the other target flags apply to whatever it finds.
    """
    from pathlib import Path

    from drift_bot.cli import output
    from drift_bot.init.run import InitOptions, initialise
    from drift_bot.init.workflows import WorkflowChoices

    if selection.config_file:
        raise click.UsageError("init writes drift-bot.toml, and takes no --config.")
    workflows = WorkflowChoices(action, scan=scan, full=full_workflow)
    chosen = InitOptions(selection, workflows, force=force, dry_run=dry_run, network=network)
    with output.progress() as progress:
        summary = initialise(Path.cwd(), chosen, progress)
    output.write(summary)
