"""`drift-bot publish`."""

from pathlib import Path

import click

from drift_bot.cli import options


@click.command("publish", short_help="Comment, label and gate on GitHub, from a report.")
@click.argument("report", type=options.FILE)
@click.option(
    "--config",
    "config_file",
    metavar="PATH",
    help="The config's path in the repository. It is read from the base branch.",
)
@click.option("--status", is_flag=True, help="Also set a commit status named drift-bot.")
def command(report: Path, config_file: str | None, status: bool) -> None:
    """Publish REPORT, from `check --format json`: comment, label, step summary and gate.

    Runs in GitHub Actions, by GITHUB_TOKEN and the runner's GITHUB_* variables. It needs no
    checkout, and works out the gate itself, by the base branch's config.
    """
    import os
    import sys

    from drift_bot.cli import output
    from drift_bot.core.text import inert
    from drift_bot.github.publish import PublishOptions, publish
    from drift_bot.github.runner import annotation
    from drift_bot.report import policy, views

    publication = publish(report, PublishOptions(config_file, status), os.environ)
    config = publication.policy.config
    output.write(views.text(publication.report, config=config, colour=output.wants_colour()))
    for notice in publication.notices:
        click.echo(inert(notice), err=True)
    for warning in (*publication.policy.notices, *publication.warnings):
        click.echo(annotation(os.environ, "warning", warning), err=True)
    sys.exit(policy.exit_code(publication.report))
