import time

import pytest

from drift_bot.core.errors import InputError, Undetermined
from drift_bot.github.client import Client, Forbidden, GitHubError, NotFound
from drift_bot.github.model import IssueComment
from drift_bot.github.repository import RepositoryClient
from tests.support.repos import Repo


@pytest.fixture
def pull(hub):
    return hub.add_repository("acme/demo", {"a b/é.txt": "one"}).open_pull({"b": "two"})


COMMENTS = "/issues/1/comments"


def set_status(api, pull, state):
    api.send("POST", f"/statuses/{pull.head}", {"state": state, "description": ""})


@pytest.fixture
def api(hub, pull, waits):
    return RepositoryClient(hub.env(), "acme/demo")


def test_lists_are_read_to_their_last_page(api, pull):
    for number in range(205):
        pull.comment(str(number), "someone")
    assert [comment.body for comment in api.pages(COMMENTS, IssueComment)] == [
        str(n) for n in range(205)
    ]


def test_files_are_read_at_a_ref(api, pull):
    assert api.read("a b/é.txt", "main") == b"one"
    assert api.read("b", "main") is None
    assert api.read("b", pull.head) == b"two"


def test_git_says_whether_a_commit_is_a_branchs_tip(hub, api, pull):
    pull.repository.git.git("branch", "other/main", pull.head)
    assert api.is_on("main", pull.base) and hub.requests == []
    assert not (api.is_tip("main", pull.head) or api.is_tip("gone", pull.base))
    pull.repository.git.commit()
    assert api.is_on("main", pull.base) and not api.is_on("main", pull.head)


@pytest.mark.parametrize("status", [500, 502, 503, None])
def test_an_edit_is_retried_after_an_outage(hub, api, pull, waits, status):
    pull.comment("old", "someone")
    hub.fail("PATCH", "comments", status, times=2)
    api.send("PATCH", f"/issues/comments/{pull.comments[0]['id']}", {"body": "new"})
    assert (pull.comments[0]["body"], waits) == ("new", [1, 2])


def test_retries_are_bounded(hub, api):
    hub.fail("GET", "pulls", times=100)
    with pytest.raises(GitHubError, match=r"502.*Tried 4 times"):
        api.pull(1)
    assert len(hub.requests) == 4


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
    made = api.create(
        COMMENTS,
        {"body": "hello"},
        IssueComment,
        lambda: next(api.pages(COMMENTS, IssueComment), None),
    )
    assert [comment["id"] for comment in pull.comments] == [made.id]


@pytest.mark.parametrize(
    ("method", "path", "body", "needed"),
    [
        ("GET", "/contents/a", None, "contents: read"),
        ("GET", "/compare/main...main", None, "contents: read"),
        ("GET", "/pulls/1", None, "pull-requests: read"),
        ("GET", "/commits/main/pulls", None, "pull-requests: read"),
        ("GET", "/issues/1/events", None, "pull-requests: read"),
        ("POST", COMMENTS, {"body": ""}, "pull-requests: write"),
        ("PATCH", "/issues/comments/1", {"body": ""}, "pull-requests: write"),
        ("DELETE", "/issues/1/labels/a", None, "pull-requests: write"),
        ("POST", "/labels", {"name": "a"}, "issues: write"),
        ("POST", "/statuses/a", {"state": "success"}, "statuses: write"),
        ("POST", "/actions/runs/1/rerun", None, "actions: write"),
    ],
)
def test_a_missing_permission_is_named(hub, method, path, body, needed):
    hub.add_repository("acme/demo")
    api = RepositoryClient(hub.env(hub.add_token({})), "acme/demo")
    with pytest.raises(Forbidden, match=f"`{needed}`"):
        api.send(method, path, body)


def test_what_is_not_there_is_not_found(api):
    with pytest.raises(NotFound):
        api.pull(99)


def test_a_bad_token_is_named_and_never_quoted(hub, pull, waits):
    for token, said in (
        ("expired", "GITHUB_TOKEN"),
        ("", "GITHUB_TOKEN"),
        ("two\nlines", "no usable"),
    ):
        with pytest.raises(GitHubError, match=said) as raised:
            RepositoryClient(hub.env() | {"GITHUB_TOKEN": token}, "acme/demo").pull(1)
        assert "lines" not in raised.value.message


def test_an_app_learns_its_login(hub):
    assert Client(hub.env(hub.add_token({}, "my-app[bot]"))).login == "my-app[bot]"
    hub.fail("POST", "graphql", 403)
    assert Client(hub.env(hub.token)).login == "github-actions[bot]"


def test_runs_and_commits_come_wrapped(api, pull):
    run = pull.add_run(".github/workflows/x.yml")
    assert [found.id for found in api.check_runs(api.pull(1), run["path"])] == [run["id"]]
    assert api.commits_between("main", pull.head) == [pull.head]


def test_the_referee_rejects_what_github_would(hub, api, pull):
    with pytest.raises(GitHubError):
        set_status(api, pull, "neutral")
    assert "'neutral' is not one of" in hub.violations.pop()


def test_a_private_fetch_leaves_no_credential(hub, pull, tmp_path):
    clone = Repo(tmp_path / "clone")
    with pytest.raises(Undetermined, match="contents: read"):
        RepositoryClient(hub.env() | {"GITHUB_TOKEN": ""}, "acme/demo").fetch(clone.path, "main")
    RepositoryClient(hub.env(), "acme/demo").fetch(clone.path, "refs/pull/1/head")
    assert clone.git("rev-parse", "FETCH_HEAD") == pull.head
    assert "extraheader" not in (clone.path / ".git/config").read_text()


def test_an_enterprise_api_follows_from_the_server():
    server = Client({"GITHUB_SERVER_URL": "https://git.example/", "GH_TOKEN": "s3"})
    assert (server.api_url, server.token) == ("https://git.example/api/v3", "s3")
    assert "s3" not in repr(server)
    with pytest.raises(InputError, match="GITHUB_API_URL"):
        Client({"GITHUB_API_URL": "git.example"})


@pytest.mark.parametrize("name", ["demo", "a/b/c", "a/..", "a/b?x", ""])
def test_a_repository_name_is_checked(name):
    with pytest.raises(InputError, match="owner/name"):
        RepositoryClient({}, name)
