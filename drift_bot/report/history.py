"""`drift-bot history`: stored calls against new tools, or the traffic that logs show."""

from collections.abc import Sequence
from pathlib import Path

from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.files import read_block
from drift_bot.core.progress import Progress
from drift_bot.history import chart
from drift_bot.history.model import MeasuredTraffic, Survey
from drift_bot.history.survey import survey
from drift_bot.history.traffic import measure_traffic
from drift_bot.impact.rules import choose_model, rules_for
from drift_bot.report.codec import dump_report
from drift_bot.report.templating import render_template, render_view

_ROWS = 10
_USUAL_LIFETIME_SECONDS = 300


def history(
    paths: Sequence[Path], new: Path, old: Path | None, config: Config, progress: Progress
) -> Survey:
    """Check the calls in these logs against the tool list in `new`."""
    tools = read_block(new)
    if not tools.tools:
        raise InputError(f"{new}: lists no tools. Give the output of `drift-bot render --raw`.")
    before = read_block(old) if old else None
    return survey(paths, before, tools, config.history, config.retention, progress)


def view(found: Survey, output_format: str) -> str:
    if output_format == "json":
        return dump_report(found)
    days = chart.by_day(found.days) if found.retirement else []
    ages = chart.by_age(found.ages) if found.retirement else []
    return render_view("history", output_format, survey=found, by_day=days, by_age=ages, rows=_ROWS)


def traffic(paths: Sequence[Path], config: Config, progress: Progress) -> MeasuredTraffic:
    """Work out the config's `[traffic]` table from logs, by the configured model's cache rules."""
    rules = rules_for(choose_model(None, None, config.model), config.cache_rules)
    return measure_traffic(
        paths,
        config.history,
        progress,
        lifetime_seconds=rules.ttl_seconds or _USUAL_LIFETIME_SECONDS,
        bytes_per_token=rules.bytes_per_token,
    )


def traffic_view(found: MeasuredTraffic, output_format: str) -> str:
    if output_format == "json":
        return dump_report(found)
    table = render_template("traffic.toml.j2", found=found)
    return f"```toml\n{table.rstrip()}\n```\n" if output_format == "markdown" else table
