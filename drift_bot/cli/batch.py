"""`drift-bot batch`."""

from pathlib import Path

import click

from drift_bot.cli import options


@click.command("batch", short_help="Measure the queued pull requests as one, or release them.")
@click.argument("branches", metavar="[BRANCH]...", nargs=-1)
@click.option(
    "--base", metavar="REF", help="What the branches go into. Default: the default branch."
)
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
    branches: tuple[str, ...],
    base: str | None,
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

    With BRANCH, it measures local branches in their place, and needs no GitHub.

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
    if base and not branches:
        raise click.UsageError("--base is for local branches: name them.")
    if branches and (measurement or repo):
        raise click.UsageError("Local branches cannot go with --release or --repo.")
    if measurement:
        queue = open_queue(os.environ, repo, config_file)
        asked = release.ReleaseOptions(max_wait_days, now, dry_run)
        found = release.release_batch(queue, measurement, asked, datetime.now(UTC))
        config = queue.config
        views.write_to_runner(found, config, os.environ)
    else:
        # Only here, since a release holds a write token and must not load the installers.
        from drift_bot.batch.measure import measure_branches, measure_queue
        from drift_bot.batch.merges import BatchOptions

        with output.progress() as progress:
            how = BatchOptions(datetime.now(UTC), progress, not no_blame, not no_cache)
            if branches:
                found, config = measure_branches(Path.cwd(), branches, base, config_file, how)
            else:
                queue = open_queue(os.environ, repo, config_file)
                found, config = measure_queue(queue, how), queue.config
    output.write(views.show(found, output_format, config))
    sys.exit(figures.exit_code(found))
