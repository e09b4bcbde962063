"""A scan does not report again what a pull request accepted."""

import pytest

from drift_bot.core.config.model import Config
from drift_bot.github.repository import RepositoryClient
from drift_bot.report.model import Side
from drift_bot.report.policy import decide
from drift_bot.scan.publish import with_acceptances
from tests.support.github_reports import Publisher, change, report, target


def moved(before, after, *findings):
    base, head = (Side(fingerprint="same", bytes=1, digest=digest) for digest in (before, after))
    return target(*map(change, findings), base=base, head=head)


@pytest.fixture
def app(hub):
    return hub.add_repository("acme/app", {"README.md": ""})


def test_only_what_the_merged_pull_requests_accepted_passes(hub, app, tmp_path):
    publisher, start = Publisher(app, tmp_path), app.tip

    def merge(measured, accept):
        pull = app.open_pull({str(app.next_number()): ""})
        publisher.pull(pull, measured)
        if accept:
            pull.label("prefix:accepted")
            publisher.pull(pull, measured)
        pull.merge()

    def passes(measured):
        drift = decide(report(measured, base=start, head=app.tip), Config())
        client = RepositoryClient(hub.env(hub.read_token), app.name)
        return with_acceptances(client, drift).targets[0].passes

    merge(moved("1", "2", "a"), accept=True)
    assert passes(moved("0", "9", "a"))
    assert not passes(moved("1", "9", "a", "unseen"))

    merge(moved("2", "3", "a again"), accept=True)
    assert passes(moved("1", "3", "their sum"))
    assert not passes(moved("3", "1", "their reverse"))

    merge(moved("3", "4", "forced"), accept=False)
    assert not passes(moved("1", "4", "a", "forced"))
