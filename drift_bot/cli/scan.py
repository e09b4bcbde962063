"""`drift-bot scan`, whose stages can each run by themselves."""

import json
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from drift_bot.cli import options, output
from drift_bot.core import limits

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection
    from drift_bot.core.progress import Progress
    from drift_bot.scan.model import ScanPlan
    from drift_bot.scan.stages import Scan

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(short_help="Forecast and watch many repositories.")
@click.argument("repositories", metavar="[REPO]...", nargs=-1)
@click.option("--list", "lists", type=options.FILE, multiple=True, help="A file of repositories.")
@click.option("--org", "organisations", metavar="NAME", multiple=True, help="An organisation.")
@click.option("--topic", "topics", multiple=True, help="Of --org, only those with this topic.")
@click.option("--latest", is_flag=True, help="Forecast past the manifests' bounds.")
@click.option("--jobs", type=click.IntRange(1, 256), default=1, help="Repositories at a time.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    default=limits.SCAN_SECONDS,
    help=f"For one repository.  [default: {limits.SCAN_SECONDS}]",
)
@click.option("--state", type=_FOLDER, help="Where to remember this scan for the next.")
@click.option("--issues", is_flag=True, help="Keep a tracking issue in each repository.")
@click.option("--issue-in", metavar="OWNER/NAME", help="Keep one tracking issue for all, here.")
@click.option("--html", type=options.FILE, help="Also write the report as a web page.")
@click.option(
    "--stage",
    type=click.Choice(["plan", "fetch", "measure", "publish"]),
    help="Run one stage only, on the files in --work.",
)
@click.option("--work", type=_FOLDER, help="The folder that the stages share.")
@click.option("--shards", type=click.IntRange(1, 256), help="How many shards to plan.")
@click.option("--shard", type=click.IntRange(0), help="The shard to fetch or measure.")
@options.no_blame
@options.no_cache
@options.output_format
@options.targets
def scan(selection: "Selection", stage: str | None, work: Path | None, **given: Any) -> None:
    """Report each repository's forecast, instability, stale pins, and drift since the last scan.

    A REPO is a path, a git URL or owner/name; the default is the repository here. --config is the
    scan's own config, which gives targets to repositories that are not set up.
    """
    from drift_bot.core.cache import default_folder
    from drift_bot.core.folders import scratch_folder
    from drift_bot.scan import model
    from drift_bot.scan.stages import Scan

    _check_usage(stage, work, given)
    with scratch_folder() as scratch, output.progress() as progress:
        work = work or scratch
        if stage in (None, "plan"):
            plan = _plan(selection, given, progress)
        else:
            plan = model.read(work / "plan.json", model.ScanPlan)
        state = given["state"] or default_folder() / "scans"
        stages = Scan(plan, work, state, os.environ, progress)
        shown, code = _run(stages, stage, given)
    if shown:
        output.write(shown)
    sys.exit(code)


def _check_usage(stage: str | None, work: Path | None, given: dict[str, Any]) -> None:
    from drift_bot.github.client import Client
    from drift_bot.github.repository import repository_path

    if bool(stage) != bool(work):
        raise click.UsageError("--stage and --work go together.")
    if given["topics"] and not given["organisations"]:
        raise click.UsageError("--topic filters an organisation: add --org.")
    if given["shard"] is not None and stage not in ("fetch", "measure"):
        raise click.UsageError("--shard is for --stage fetch and --stage measure.")
    if math.isnan(given["time_limit"]):  # click's range lets it through
        raise click.UsageError("--time-limit must be a number of seconds.")
    if (given["issues"] or given["issue_in"]) and stage in (None, "publish"):
        if not Client(os.environ).token:
            raise click.UsageError("Tracking issues need GITHUB_TOKEN, with `issues: write`.")
        if given["issue_in"]:
            repository_path(given["issue_in"])  # refuses a bad name now


def _plan(selection: "Selection", given: dict[str, Any], progress: "Progress") -> "ScanPlan":
    from dataclasses import replace

    from drift_bot.scan.model import ScanSettings
    from drift_bot.scan.planning import ScanScope, make_plan

    replace(selection, config_file=None).resolve(lambda _: None)  # refuses bad target flags now
    asked = ("repositories", "lists", "organisations", "topics", "shards")
    scope = ScanScope(config_file=selection.config_file, **{name: given[name] for name in asked})
    how = {name: given[name] for name in ("time_limit", "latest", "blame", "cache")}
    settings = ScanSettings(names=selection.names, keys=dict(selection.keys), **how)
    return make_plan(scope, settings, os.environ, progress)


def _run(scan: "Scan", stage: str | None, given: dict[str, Any]) -> tuple[str, int]:
    """Run one stage, or else all. Give what to print, and the exit code."""
    from drift_bot.github import runner
    from drift_bot.scan import fleet, views
    from drift_bot.scan.publish import publish

    if stage == "plan":
        scan.save_plan()
        shards = list(range(scan.plan.shards))
        runner.write_outputs(scan.env, {"shards": json.dumps(shards)})
        return json.dumps({"shard": shards}), 0
    if stage != "publish":
        scan.run(stage, given["shard"], given["jobs"])
    if stage in ("fetch", "measure"):
        return "", 0
    report, failures = publish(scan, given["html"], given["issues"], given["issue_in"])
    for failure in failures:
        click.echo(runner.annotation(scan.env, "error", failure), err=True)
    code = 3 if failures else fleet.exit_code(report)
    return views.show(report, given["output_format"]), code
