import pytest

from drift_bot.report.model import Commits, TargetReport
from drift_bot.report.policy import build_report
from drift_bot.scan import child
from tests.scan import routes  # noqa: F401  (registers them)
from tests.support.act import actions  # noqa: F401
from tests.support.github import hub, waits  # noqa: F401
from tests.support.repos import run_here


@pytest.fixture
def wheels(tmp_path):
    return tmp_path / "wheels"


@pytest.fixture
def scan(hub, waits, tmp_path):  # noqa: F811
    def run(*arguments, output_format="json", env=None):
        env = hub.env() | (env or {})
        return run_here("scan", *arguments, "--format", output_format, cwd=tmp_path, env=env)

    return run


@pytest.fixture
def no_child(monkeypatch):
    """Measure in this process, since starting another would take longer than the measuring."""
    monkeypatch.setattr("signal.setitimer", lambda *_: None)
    monkeypatch.setattr(
        "drift_bot.scan.stages._measure", lambda job, clone, _: child.scan_repository(job, clone)
    )


@pytest.fixture
def no_forecast(monkeypatch):
    """A forecast takes two thirds of a scan. This one finds no newer version of anything."""

    def forecast(clone, selection, options, progress):
        same = [TargetReport(name=name, verdict="clean", skipped=True) for name in selection.names]
        return build_report(Commits(), same, selection.config), selection.config

    monkeypatch.setattr(child, "forecast", forecast)
