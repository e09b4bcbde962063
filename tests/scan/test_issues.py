import pytest

from drift_bot.github.client import Client, Forbidden, GitHubError
from drift_bot.github.issues import IssueContent, Tracker
from tests.scan.routes import add_issue
from tests.support.github import ACTIONS_BOT

MARKER = "<!-- drift-bot:scan format=1 scope=repository gist=abc -->"


@pytest.fixture
def app(hub):
    return hub.add_repository("acme/app")


def tracker(hub, token=None, **settings):
    return Tracker(Client(hub.api_url, token or hub.token, sleep=lambda _: None), **settings)


def news(gist, scope="repository", conclusive=True):
    return IssueContent(
        scope=scope, digest=gist, conclusive=conclusive, title="t", body=lambda: f"is {gist}"
    )


def states(repository):
    return [(issue["state"], issue["body"].split("\n")[-1]) for issue in repository.issues.values()]


def test_one_issue_is_created_edited_closed_and_reopened(hub, app):
    for gist, writes, expected in [
        (None, 0, []),
        ("abc", 1, [("open", "is abc")]),
        ("abc", 1, [("open", "is abc")]),
        ("def", 2, [("open", "is def")]),
        (None, 3, [("closed", "is None")]),
        (None, 3, [("closed", "is None")]),
        ("def", 4, [("open", "is def")]),
    ]:
        url = tracker(hub).update("acme/app", news(gist))
        assert (len(hub.writes), states(app)) == (writes, expected)
        assert url == (gist and f"{hub.url}/acme/app/issues/1")


def test_a_format_1_issue_that_someone_closed_stays_closed_until_there_is_news(hub, app):
    add_issue(app, "t", f"{MARKER}\r\nold", ACTIONS_BOT, state="closed")
    tracker(hub).update("acme/app", news("abc"))
    assert not hub.writes
    tracker(hub).update("acme/app", news("def"))
    assert states(app) == [("open", "is def")]


def test_an_outage_does_not_erase_what_was_found(hub, app):
    tracker(hub).update("acme/app", news("abc"))
    tracker(hub).update("acme/app", news("outage", conclusive=False))
    assert states(app) == [("open", "is abc")]


def test_ours_is_found_on_any_page_and_look_alikes_are_left_alone(hub, app):
    ours = add_issue(app, "t", f"{MARKER}\nold", ACTIONS_BOT)
    for _ in range(100):
        add_issue(app, "t", f"Quoting a stranger:\n{MARKER}", ACTIONS_BOT)
    add_issue(app, "t", MARKER, "stranger")
    add_issue(app, "t", MARKER, ACTIONS_BOT, pull_request={"url": None})
    add_issue(app, "t", MARKER.replace("repository", "fleet"), ACTIONS_BOT)
    assert tracker(hub).update("acme/app", news("def")) == ours["html_url"]
    assert hub.writes == [("PATCH", "/repos/acme/app/issues/1")]


def test_a_lost_reply_does_not_duplicate_the_issue(hub, app):
    hub.fail("POST", "/issues$", None, after_effect=True)
    tracker(hub, hub.add_token({"issues": "write"}, "our-app[bot]")).update("acme/app", news("abc"))
    assert states(app) == [("open", "is abc")]


def test_writes_stop_at_the_budget(hub, app):
    limited = tracker(hub, most_writes=1)
    limited.update("acme/app", news("abc"))
    with pytest.raises(GitHubError, match="limit on writes"):
        limited.update("acme/app", news("def"))
    assert len(hub.writes) == 1


def test_a_missing_permission_is_named(hub, app):
    with pytest.raises(Forbidden, match="issues: write"):
        tracker(hub, hub.read_token).update("acme/app", news("abc"))
