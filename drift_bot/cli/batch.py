"""`drift-bot batch`."""

from pathlib import Path

import click

from drift_bot.cli import options


@click.command("batch", short_help="Measure the queued pull requests as one, or release them.")
@click.option("--repo", metavar="OWNER/NAME", help="Default: GITHUB_REPOSITORY, then origin.")
@click.option(
    "--config",
    "config_file",
    metavar="PATH",
    help="The config's path in the repository. It is read from the default branch.",
)
@click.option(
    "--release",
    "measurement",
    type=options.FILE,
    help="Accept the batch in this file, from `batch --format json`, if it is due.",
)
@click.option(
    "--max-wait-days",
    metavar="DAYS",
    type=click.FloatRange(min=0),
    help="With --release: it is due once a pull request is this old.",
)
@click.option("--now", is_flag=True, help="With --release: do not wait until it is due.")
@click.option("--dry-run", is_flag=True, help="Write nothing to GitHub. Only --release ever does.")
@options.no_blame
@options.no_cache
@options.output_format
def command(
    repo: str | None,
    config_file: str | None,
    measurement: Path | None,
    max_wait_days: float | None,
    now: bool,
    dry_run: bool,
    no_blame: bool,
    no_cache: bool,
    output_format: str,
) -> None:
    """Measure the pull requests that wait for a batch, and say what shipping them as one saves.

    Measuring runs their code, so give it a read-only GITHUB_TOKEN. Releasing runs none of it.
    Neither merges or pushes.
    """
    import os
    import sys
    from datetime import UTC, datetime

    from drift_bot.batch import figures, release, views
    from drift_bot.batch.queue import open_queue
    from drift_bot.cli import output

    if measurement is None and (now or max_wait_days is not None):
        raise click.UsageError("--now and --max-wait-days need --release.")
    queue = open_queue(os.environ, repo, config_file)
    if measurement is None:
        # Here, since a release holds a write token and must not load the installers.
        from drift_bot.batch.measure import measure_batch

        with output.progress() as progress:
            found = measure_batch(
                queue, datetime.now(UTC), progress, blame=not no_blame, cache=not no_cache
            )
    else:
        asked = release.ReleaseOptions(max_wait_days, now, dry_run)
        found = release.release_batch(queue, measurement, asked, datetime.now(UTC))
        views.write_to_runner(found, queue.config, os.environ)
    output.write(views.show(found, output_format, queue.config))
    sys.exit(figures.exit_code(found))
