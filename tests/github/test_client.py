import time

import pytest

from drift_bot.core.errors import InputError, Undetermined
from drift_bot.github.client import ATTEMPTS, Client, Forbidden, GitHubError, NotFound
from drift_bot.github.repository import HostedRepository
from drift_bot.github.server import Server
from tests.support.repos import Repo


@pytest.fixture
def pull(hub):
    return hub.add_repository("acme/demo", {"a b/é.txt": "one"}).open_pull({"b": "two"})


@pytest.fixture
def waits():
    return []


@pytest.fixture
def api(hub, pull, waits):
    return HostedRepository(Client(hub.api_url, hub.token, sleep=waits.append), "acme/demo")


def test_lists_are_read_to_their_last_page(api, pull):
    for number in range(205):
        pull.comment(str(number), "someone")
    assert [comment.body for comment in api.comments(1)] == [str(n) for n in range(205)]


def test_files_are_read_at_a_ref(api, pull):
    assert api.read("a b/é.txt", "main") == b"one"
    assert api.read("b", "main") is None
    assert api.read("b", pull.head) == b"two"


@pytest.mark.parametrize("status", [500, 502, 503, None])
def test_an_edit_is_retried_after_an_outage(hub, api, pull, waits, status):
    pull.comment("old", "someone")
    hub.fail("PATCH", "comments", status, times=2)
    api.edit_comment(api.comments(1)[0], "new")
    assert (pull.comments[0]["body"], waits) == ("new", [1, 2])


def test_retries_are_bounded(hub, api):
    hub.fail("GET", "pulls", times=100)
    with pytest.raises(GitHubError, match=r"502.*Tried 4 times"):
        api.pull(1)
    assert len(hub.requests) == ATTEMPTS


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (429, "", {"Retry-After": "7"}, 7),
        (429, "", {}, 60),
        (403, "You have exceeded a secondary rate limit.", {}, 60),
        (403, "Slow down", {"Retry-After": "3"}, 3),
    ],
)
def test_a_rate_limit_is_waited_out(hub, api, waits, status, message, headers, wait):
    hub.fail("GET", "pulls", status, message=message, headers=headers)
    assert api.pull(1).number == 1
    assert waits == [wait]


def test_a_distant_reset_is_not_waited_for(hub, api, waits):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000}
    hub.fail("GET", "pulls", 403, message="API rate limit exceeded for x", headers=headers)
    with pytest.raises(GitHubError, match=r"rate limit.*resets in"):
        api.pull(1)
    assert waits == []


@pytest.mark.parametrize("arrived", [True, False])
@pytest.mark.parametrize("status", [502, None])
def test_a_lost_reply_never_duplicates(hub, api, pull, status, arrived):
    hub.fail("POST", "comments", status, after_effect=arrived)
    made = api.add_comment(1, "hello", find=lambda: next(iter(api.comments(1)), None))
    assert [comment["id"] for comment in pull.comments] == [made.id]


def test_a_missing_permission_is_named(hub, pull):
    api = HostedRepository(Client(hub.api_url, hub.read_token), "acme/demo")
    with pytest.raises(Forbidden, match="`statuses: write`"):
        api.set_status(pull.head, "drift-bot", "success", "", None)
    with pytest.raises(NotFound):
        api.pull(99)


def test_a_bad_token_is_named_and_never_quoted(hub, pull):
    for token in ("expired", "two\nlines"):
        client = Client(hub.api_url, token, sleep=lambda _: None)
        with pytest.raises(GitHubError) as raised:
            HostedRepository(client, "acme/demo").pull(1)
        assert "lines" not in raised.value.message
    with pytest.raises(GitHubError, match="GITHUB_TOKEN"):
        HostedRepository(Client(hub.api_url, None), "acme/demo").pull(1)


def test_an_app_learns_its_login(hub):
    assert Client(hub.api_url, hub.add_token({}, "my-app[bot]")).login == "my-app[bot]"
    hub.fail("POST", "graphql", 403)
    assert Client(hub.api_url, hub.token).login == "github-actions[bot]"


def test_runs_and_commits_come_wrapped(api, pull):
    run = pull.add_run(".github/workflows/x.yml")
    assert [found.id for found in api.runs(pull.head)] == [run["id"]]
    assert api.commits_between("main", pull.head) == [pull.head]


def test_the_referee_rejects_what_github_would(hub, api, pull):
    with pytest.raises(GitHubError):
        api.set_status(pull.head, "drift-bot", "neutral", "", None)
    assert "'neutral' is not one of" in hub.violations.pop()


def test_a_private_fetch_leaves_no_credential(hub, pull, tmp_path):
    clone = Repo(tmp_path / "clone")
    with pytest.raises(Undetermined, match="contents: read"):
        Server(hub.url, hub.api_url, None).fetch("acme/demo", ["main"], into=clone.path)
    Server.from_environment(hub.env()).fetch("acme/demo", ["refs/pull/1/head"], into=clone.path)
    assert clone.git("rev-parse", "FETCH_HEAD") == pull.head
    assert "extraheader" not in (clone.path / ".git/config").read_text()


def test_an_enterprise_api_follows_from_the_server():
    server = Server.from_environment(
        {"GITHUB_SERVER_URL": "https://git.example/", "GH_TOKEN": "s3"}
    )
    assert (server.api_url, server.token) == ("https://git.example/api/v3", "s3")
    assert "s3" not in repr(server)
    with pytest.raises(InputError, match="GITHUB_API_URL"):
        Server.from_environment({"GITHUB_API_URL": "git.example"})


@pytest.mark.parametrize("name", ["demo", "a/b/c", "a/..", "a/b?x", ""])
def test_a_repository_name_is_checked(api, name):
    with pytest.raises(InputError, match="owner/name"):
        HostedRepository(api.client, name)
