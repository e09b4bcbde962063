import pytest

from drift_bot.core.errors import InputError
from drift_bot.scan import fleet
from drift_bot.scan.publish import Tracker
from tests.scan.routes import add_issue
from tests.scan.samples import row
from tests.support.github import ACTIONS_BOT

CLEAN, MILD, BAD, OUTAGE = (row(verdict=one) for one in ("clean", "cosmetic", "breaking", "error"))
MARKER = f"<!-- drift-bot:scan format=1 scope=repository gist={fleet.digest([MILD])} -->"


@pytest.fixture
def app(hub):
    return hub.add_repository("acme/app")


def update(tracker, found):
    return tracker.update("acme/app", "repository", fleet.merge([found]))


def states(repository):
    """Each issue's state, and the verdict that it gives."""
    return [
        (issue["state"], issue["body"].partition(" is `")[2].partition("`")[0])
        for issue in repository.issues.values()
    ]


def test_one_issue_is_created_edited_closed_and_reopened(hub, app, waits):
    tracker = Tracker(hub.env())
    for found, writes, expected in [
        (CLEAN, 0, []),
        (MILD, 1, [("open", "cosmetic")]),
        (MILD, 1, [("open", "cosmetic")]),
        (BAD, 2, [("open", "breaking")]),
        (CLEAN, 3, [("closed", "clean")]),
        (CLEAN, 3, [("closed", "clean")]),
        (BAD, 4, [("open", "breaking")]),
    ]:
        url = update(tracker, found)
        assert (len(hub.writes), states(app)) == (writes, expected)
        assert url == (None if found is CLEAN else f"{hub.url}/acme/app/issues/1")
    assert waits == [1, 1, 1]  # GitHub asks for a second between writes


def test_a_format_1_issue_that_someone_closed_stays_closed_until_there_is_news(hub, app):
    add_issue(app, "t", f"{MARKER}\r\nold", ACTIONS_BOT, state="closed")
    update(Tracker(hub.env()), MILD)
    assert not hub.writes
    update(Tracker(hub.env()), BAD)
    assert states(app) == [("open", "breaking")]


def test_an_outage_does_not_erase_what_was_found(hub, app):
    update(Tracker(hub.env()), MILD)
    update(Tracker(hub.env()), OUTAGE)
    assert states(app) == [("open", "cosmetic")]


def test_ours_is_found_on_any_page_and_look_alikes_are_left_alone(hub, app):
    ours = add_issue(app, "t", f"{MARKER}\nold", ACTIONS_BOT)
    for _ in range(100):
        add_issue(app, "t", f"Quoting a stranger:\n{MARKER}", ACTIONS_BOT)
    add_issue(app, "t", MARKER, "stranger")
    add_issue(app, "t", MARKER, ACTIONS_BOT, pull_request={"url": None})
    add_issue(app, "t", MARKER.replace("repository", "fleet"), ACTIONS_BOT)
    assert update(Tracker(hub.env()), BAD) == ours["html_url"]
    assert hub.writes == [("PATCH", "/repos/acme/app/issues/1")]


def test_a_lost_reply_does_not_duplicate_the_issue(hub, app, waits):
    hub.fail("POST", "/issues$", None, after_effect=True)
    update(Tracker(hub.env(hub.add_token({"issues": "write"}, "our-app[bot]"))), MILD)
    assert states(app) == [("open", "cosmetic")]


def test_writes_stop_at_the_budget(hub, app, monkeypatch):
    monkeypatch.setattr("drift_bot.scan.publish._MOST_WRITES", 1)
    tracker = Tracker(hub.env())
    update(tracker, MILD)
    update(tracker, BAD)
    assert "limit on writes" in tracker.failures[0]
    assert (len(hub.writes), tracker.unreported) == (1, {"acme/app"})


def test_a_forged_name_cannot_steer_the_write_token(hub, app):
    with pytest.raises(InputError, match="owner/name"):
        Tracker(hub.env()).update("acme/app/pulls?", "repository", fleet.merge([MILD]))
    assert hub.requests == []


def test_a_missing_permission_is_named(hub, app):
    tracker = Tracker(hub.env(hub.read_token))
    assert update(tracker, MILD) is None
    assert "`issues: write`" in tracker.failures[0]
