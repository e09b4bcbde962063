"""Scan results made by hand."""

from drift_bot.report.model import Commits
from drift_bot.scan.fleet import assess
from drift_bot.scan.model import CurrentTarget, RepositoryReport
from tests.report.samples import CONFIG, decided, side, target


def row(name="acme/app", verdict="clean", config=CONFIG, current=None, forecast=None, **fields):
    """A repository whose forecast has this verdict."""
    forecast = decided(forecast or target(verdict), config=config, commits=Commits())
    today = CurrentTarget(
        **{"name": forecast.targets[0].name, "side": side("0"), **(current or {})}
    )
    given = {"commit": "c" * 40, "targets": (today,), "forecast": forecast, **fields}
    return assess(RepositoryReport(name=name, **given))
