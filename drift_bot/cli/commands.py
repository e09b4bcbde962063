"""The commands' flags and help. Each hands over to the package that does its work.

Those packages are imported inside the functions, so that a command loads only what it needs. That
also keeps the installers out of `publish`, which holds a write token. Where a command takes
`**flags`, they have the names of the fields of its package's options.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from drift_bot import __version__
from drift_bot.cli import options, output
from drift_bot.cli.scan import scan as scan_command
from drift_bot.core.errors import InputError
from drift_bot.core.text import inert

if TYPE_CHECKING:
    from drift_bot.block.vendoring import SourceForm
    from drift_bot.core.config.selection import Selection
    from drift_bot.measure.rendered import Rendered
    from drift_bot.pin import PinStatus

_NAMED_CHANGES = 10
_VENDORED_FILE = "drift_bot_canonical.py"
_LANGUAGES: dict[str, "SourceForm"] = {
    ".mjs": "module",
    ".cjs": "commonjs",
    ".ts": "typescript",
    ".mts": "typescript",
    ".cts": "typescript",
}


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # as in this file. click would sort them, and bury `check`


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="drift-bot", message="%(prog)s %(version)s")
def cli() -> None:
    """Find out what a dependency update does to what an LLM agent sends its model.

    Exit codes: 0 passes, 1 fails the gate, 2 bad usage or input, 3 could not tell.
    """


@cli.command()
@options.base
@click.option("--head", metavar="REF", help="Default: the working tree.")
@options.output_format
@options.no_blame
@options.no_cache
@options.transcripts
@options.targets
def check(selection: "Selection", output_format: str, **flags: Any) -> None:
    """Install and render both sides of a change, and compare."""
    from drift_bot.check import CheckOptions, check_with_policy

    with output.progress() as progress:
        report, config = check_with_policy(Path.cwd(), selection, CheckOptions(**flags), progress)
    output.finish(report, config, output_format)


@cli.command()
@click.argument("packages", metavar="[PACKAGE]...", nargs=-1)
@click.option("--report", type=options.FILE, help="Hold the culprits in this JSON report.")
@options.base
@click.option("--dry-run", is_flag=True, help="Show the diff and its verdict, and write nothing.")
@options.output_format
@options.no_cache
@options.targets
def hold(selection: "Selection", output_format: str, **flags: Any) -> None:
    """Keep an update's culprits back, and take the rest of it.

    Run it on the update's branch. With no PACKAGE, it finds the culprits itself. It edits the
    manifests, relocks and checks again. Your files change only if that check passes.
    """
    from drift_bot.hold import HoldOptions, hold
    from drift_bot.report import codec, policy, templating, views

    chosen = HoldOptions(**flags)
    if chosen.packages and chosen.report:
        raise click.UsageError("give either package names or --report.")
    with output.progress() as progress:
        result, config = hold(Path.cwd(), selection, chosen, progress)
    code = policy.exit_code(result.report)
    if output_format == "json":
        output.write(codec.dump_report(result))
        sys.exit(code)
    verdict = views.show(result.report, output_format, config=config, colour=output.wants_colour())
    edits = templating.render_view("hold", output_format, result=result, passes=not code)
    output.write(f"{verdict}\n\n{edits}")
    sys.exit(code)


@cli.command()
@click.argument("old", type=options.FILE)
@click.argument("new", type=options.FILE)
@options.output_format
@options.config_file
@click.option("--model", metavar="PROVIDER:MODEL", help="The model that gets the tools.")
@options.transcripts
def diff(old: Path, new: Path, output_format: str, config_file: Path | None, **flags: Any) -> None:
    """Compare two saved tool lists or request bodies."""
    from drift_bot.core.config.load import local_config
    from drift_bot.diff import diff

    config = local_config(config_file)
    with output.progress() as progress:
        report = diff(old, new, config, progress=progress, **flags)
    output.finish(report, config, output_format)


@cli.command()
@options.ref
@click.option("--canonical", is_flag=True, help="The block as `canonicalise` would give it.")
@click.option("--raw", is_flag=True, help="Write one target's first block alone, byte for byte.")
@options.output_format
@options.no_cache
@options.targets
def render(selection: "Selection", output_format: str, raw: bool, **flags: Any) -> None:
    """Show one side's block, fingerprint and offset map."""
    from drift_bot.report.views import show_blocks

    rendered = _render_targets(selection, **flags)
    if not raw:
        output.write(show_blocks(rendered.blocks, rendered.sides, output_format))
    elif len(rendered.targets) == 1:
        click.echo(next(iter(rendered.blocks.values())).data, nl=False)
    else:
        raise click.UsageError("--raw needs one target. Pick it with --target.")


def _render_targets(selection: "Selection", **flags: Any) -> "Rendered":
    """Render one side, and say on stderr whether its runs were contained."""
    from drift_bot.measure.rendered import render_targets
    from drift_bot.report.coverage import containment

    with output.progress() as progress:
        rendered = render_targets(Path.cwd(), selection, progress=progress, **flags)
        if said := containment(rendered.observations):
            progress.note(str(said))
    return rendered


@cli.command(short_help="Comment, label and gate on GitHub, from a report.")
@click.argument("report", type=options.FILE)
@options.config_on_base
@click.option("--status", is_flag=True, help="Also set a commit status named drift-bot.")
def publish(report: Path, config_file: str | None, status: bool) -> None:
    """Publish REPORT, from `check --format json`: comment, label, step summary and gate.

    Runs in GitHub Actions, by GITHUB_TOKEN and the runner's GITHUB_* variables. It needs no
    checkout, and works out the gate itself, by the base branch's config.
    """
    from drift_bot.github.publish import publish
    from drift_bot.github.runner import annotation
    from drift_bot.report import layout

    publication = publish(report, os.environ, config_file, status)
    colour = output.wants_colour()
    output.write(layout.text(publication.report, config=publication.config, colour=colour))
    for notice in publication.notices:
        click.echo(inert(notice), err=True)
    for warning in (*publication.config_problems, *publication.warnings):
        click.echo(annotation(os.environ, "warning", warning), err=True)
    sys.exit(publication.exit_code)


@cli.command()
@click.option("--dry-run", is_flag=True, help="List the commands that it would run, and stop.")
@click.option("--network", is_flag=True, help="Let each program reach the hosts that it asks for.")
@click.option("--action", metavar="OWNER/REPO@REF", help="Where the workflows find the Action.")
@click.option("--full-workflow", is_flag=True, help="Write out the jobs, to edit them.")
@click.option("--scan", is_flag=True, help="Also write the scheduled scan's workflow.")
@click.option("--force", is_flag=True, help="Replace the config and the workflows.")
@partial(options.targets, without="network")
def init(
    selection: "Selection", action: str | None, full_workflow: bool, scan: bool, **flags: bool
) -> None:
    """Write the config and the workflows, or add to them.

    Finds the servers and agents under the working folder, and runs each in a sandbox. A
    source flag skips the search, and the other target flags apply to whatever it finds.
    """
    from drift_bot.init.run import InitOptions, initialise
    from drift_bot.init.workflows import WorkflowChoices

    if selection.config_file:
        raise click.UsageError("init writes drift-bot.toml, and takes no --config.")
    workflows = WorkflowChoices(action, scan=scan, full=full_workflow)
    chosen = InitOptions(selection, workflows, **flags)
    with output.progress() as progress:
        summary = initialise(Path.cwd(), chosen, progress)
    output.write(summary)


@cli.command()
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 if anything pinned has changed."
)
@options.output_format
@options.no_cache
@options.targets
def pin(selection: "Selection", output_format: str, check: bool, cache: bool) -> None:
    """Write the working tree's fingerprints to drift-bot.lock, or verify them."""
    from drift_bot.pin import check_pins, update_pins
    from drift_bot.report.codec import dump_report
    from drift_bot.report.pins import PIN_FILE

    rendered = _render_targets(selection, cache=cache)
    act = check_pins if check else update_pins
    statuses = act(rendered, every_target=not selection.names and not selection.keys)
    fails = check and any(status.changes for status in statuses)
    if output_format == "json":
        output.write(dump_report({"format": 1, "passes": not fails, "targets": statuses}))
    else:
        lines = [_pin_line(status, check) for status in statuses]
        if fails:
            lines.append(f"If this is intended, run `drift-bot pin` and commit {PIN_FILE}.")
        elif not check:
            lines.append(f"Wrote {PIN_FILE}.")
        indent = "    " if output_format == "markdown" else ""  # a code block, so names stay text
        output.write("\n".join(indent + line for line in inert("\n".join(lines)).split("\n")))
    sys.exit(int(fails))


def _pin_line(status: "PinStatus", check: bool) -> str:
    changes = list(status.changes[:_NAMED_CHANGES])
    if not changes:
        is_partial = check and (status.tools_only or status.first_request_only)
        changes.append("nothing pinned has changed" if is_partial else "matches its pin")
    if (more := len(status.changes) - _NAMED_CHANGES) > 0:
        changes.append(f"and {more:,} more")
    if status.tools_only and check:
        changes.append("the pin covers only the first request's tools (run `drift-bot pin`)")
    if status.first_request_only and check:
        changes.append("its later requests were pinned under another script (run `drift-bot pin`)")
    if not status.stable:
        changes.append("differs from itself between processes (see `drift-bot render`)")
    return f"{status.name}: {'; '.join(changes)}"


@cli.command()
@click.argument("path", type=click.Path(path_type=Path), default=_VENDORED_FILE)
@click.option("--force", is_flag=True, help="Replace a file that has other content.")
def vendor(path: Path, force: bool) -> None:
    """Write out the one file that holds canonicalise() and the pin assertion.

    PATH is a file or an existing folder; the default is drift_bot_canonical.py. A name that ends
    in .mjs, .js or .cjs gets JavaScript, and one that ends in .ts gets TypeScript.
    """
    from drift_bot.block.vendoring import canonical_source

    if path.is_dir():
        path /= _VENDORED_FILE
    source = canonical_source(_vendored_language(path)).encode()
    try:
        if not force and path.exists() and path.read_bytes() != source:
            raise InputError(f"{path}: exists with other content. Pass --force to replace it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
    output.write(inert(f"Wrote {path}. Commit it, and send canonicalise(tools) to the model."))


def _vendored_language(path: Path) -> "SourceForm":
    from drift_bot.core.files import read_json

    if path.suffix != ".js":
        return _LANGUAGES.get(path.suffix, "python")
    # The nearest manifest decides: https://nodejs.org/api/packages.html#type
    for folder in path.resolve().parents:
        if (folder / "package.json").is_file():
            match read_json(folder / "package.json"):
                case {"type": "module"}:
                    return "module"
            break
    return "commonjs"


@cli.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option("--tools", "new", metavar="NEW", type=options.FILE, help="The new tool list.")
@click.option(
    "--old", metavar="OLD", type=options.FILE, help="The old one, to find removed fields."
)
@click.option("--traffic", is_flag=True, help="Instead, print the config's [traffic] table.")
@options.config_file
@options.output_format
def history(
    files: tuple[Path, ...],
    new: Path | None,
    old: Path | None,
    traffic: bool,
    config_file: Path | None,
    output_format: str,
) -> None:
    """Check stored calls against new tools, and date the old shape's retirement.

    Each FILE holds transcripts or traces as JSON or JSON Lines, which may be gzipped, or is an
    SQLite store of LangGraph or openai-agents. No argument's value is ever printed.
    """
    from drift_bot.core.config.load import local_config
    from drift_bot.report import history as logs

    if traffic and (new or old):
        raise click.UsageError("--traffic takes no --tools or --old. Run the two separately.")
    if not traffic and not new:
        raise click.UsageError("Missing option '--tools' (or '--traffic').")
    config = local_config(config_file)
    with output.progress() as progress:
        if new:
            text = logs.view(logs.history(files, new, old, config, progress), output_format)
        else:
            text = logs.traffic_view(logs.traffic(files, config, progress), output_format)
    output.write(text)


@cli.command(short_help="Measure the queued pull requests as one, or release them.")
@click.argument("branches", metavar="[BRANCH]...", nargs=-1)
@click.option(
    "--base", metavar="REF", help="What the branches go into. Default: the default branch."
)
@click.option("--repo", metavar="OWNER/NAME", help="Default: GITHUB_REPOSITORY, then origin.")
@options.config_on_base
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
def batch(
    branches: tuple[str, ...],
    base: str | None,
    repo: str | None,
    config_file: str | None,
    measurement: Path | None,
    max_wait_days: float | None,
    now: bool,
    dry_run: bool,
    output_format: str,
    **flags: bool,
) -> None:
    """Measure the pull requests that wait for a batch, and say what shipping them as one saves.

    With BRANCH, it measures local branches in their place, and needs no GitHub.

    Measuring runs their code, so give it a read-only GITHUB_TOKEN. Releasing runs none of it.
    Neither merges or pushes.
    """
    from drift_bot.batch import release, summary
    from drift_bot.batch.queue import Queue

    if measurement is None and (now or max_wait_days is not None):
        raise click.UsageError("--now and --max-wait-days need --release.")
    if base and not branches:
        raise click.UsageError("--base is for local branches: name them.")
    if branches and (measurement or repo):
        raise click.UsageError("Local branches cannot go with --release or --repo.")
    if measurement:
        queue = Queue(os.environ, repo, config_file)
        found = release.release_batch(queue, measurement, max_wait_days, now, dry_run)
        config = queue.config
        release.write_to_runner(found, config, os.environ)
    else:
        # Only here, since a release holds a write token and must not load the installers.
        from drift_bot.batch.measure import BatchOptions, measure_branches, measure_queue

        with output.progress() as progress:
            how = BatchOptions(progress, config_file, **flags)
            if branches:
                found, config = measure_branches(Path.cwd(), branches, base, how)
            else:
                queue = Queue(os.environ, repo, config_file)
                found, config = measure_queue(queue, how), queue.config
    output.write(summary.show(found, output_format, config))
    sys.exit(summary.exit_code(found))


@cli.command()
@click.argument("requirements", metavar="[REQUIREMENT]...", nargs=-1)
@click.option("--latest", is_flag=True, help="Ignore the manifest's bounds.")
@options.ref
@options.output_format
@options.no_blame
@options.no_cache
@options.targets
def forecast(selection: "Selection", output_format: str, **flags: Any) -> None:
    """See what an upgrade would do, before anyone proposes it.

    With no REQUIREMENT, everything moves to the newest version that the manifest allows. With
    some, such as pydantic==2.12.0 or zod@4.3.0, only they and what they force move.
    """
    from drift_bot.forecast import ForecastOptions, forecast

    with output.progress() as progress:
        report, config = forecast(Path.cwd(), selection, ForecastOptions(**flags), progress)
    output.finish(report, config, output_format)


cli.add_command(scan_command)


@cli.group()
def cache() -> None:
    """Show or empty drift-bot's cache."""


@cache.command()
def info() -> None:
    """Print the cache's folder and size."""
    from drift_bot.core.cache import Cache, default_folder
    from drift_bot.core.limits import CACHE_BYTES, MEGABYTE

    size = Cache(default_folder()).size()
    output.write(f"{default_folder()}: {size / MEGABYTE:.1f} of {CACHE_BYTES // MEGABYTE} MB")


@cache.command()
def clean() -> None:
    """Empty the cache, and remove what killed runs left behind."""
    from drift_bot.core.cache import Cache, default_folder
    from drift_bot.core.folders import remove_abandoned

    Cache(default_folder()).clean()
    remove_abandoned()
    output.write(f"Emptied {default_folder()}.")


@cli.command()
def schema() -> None:
    """Print the JSON Schema of a report."""
    from drift_bot.report.codec import report_schema

    output.write(json.dumps(report_schema(), indent=2))
