"""Dependabot and Renovate on the loopback GitHub, with reports made to order."""

import json

import pytest

from drift_bot.core.config.model import Config
from drift_bot.github.repository import RepositoryClient
from drift_bot.github.thread import Thread
from drift_bot.github.update_bots import full_limits
from drift_bot.report.model import Blame, Culprit, PackageChange
from tests.report.page import Page
from tests.support.act import WORKFLOWS
from tests.support.github_batch import queue_of
from tests.support.github_flow import Dependabot, Flow, Renovate
from tests.support.github_manual import REQUIRED_CHECKS
from tests.support.github_reports import change, target

CHECK = WORKFLOWS / "check-short.yml"
DRIFT = target(change("search"))


def files(package, version):
    return {package: str(version)}


def hosted(repository):
    return RepositoryClient(repository.hub.env(), repository.name)


def test_two_runs_that_both_find_no_comment_leave_one(repository, publisher, pull):
    slower = Thread(hosted(repository), hosted(repository).pull(pull.number), Config())
    assert slower.comment is None
    publisher.pull(pull, DRIFT)
    body = pull.comments[0]["body"] + "newer"
    address = slower.write(body)
    assert [(each["html_url"], each["body"]) for each in pull.comments] == [(address, body)]


@pytest.mark.parametrize("platform_automerge", [True, False])
def test_accepting_unblocks_renovate_or_says_how(repository, publisher, platform_automerge):
    def gate(started):
        failed = started.pull and publisher.pull(started.pull, DRIFT).code
        return dict.fromkeys(REQUIRED_CHECKS, "failure" if failed else "success")

    flow = Flow(repository, [CHECK], REQUIRED_CHECKS, gate)
    bot = Renovate(repository, files, limit=10)
    bot.platform_automerge = platform_automerge
    flow.bots.append(bot)
    pull = bot.propose("alpha", 2)
    flow.settle()
    assert pull.state == "open"
    pull.label("prefix:accepted")
    flow.settle()
    advised = "Tick its rebase box" in pull.comments[0]["body"]
    assert (bool(pull.merged_at), advised) == (platform_automerge, not platform_automerge)
    if advised:
        bot.rebase("alpha")
        flow.settle()
        assert pull.merged_at


def days_waited(pull):
    queue = queue_of(pull.repository)
    return round(queue.days_waited(queue.repository.pull(pull.number)))


def test_the_wait_goes_on_while_a_package_is_released_every_six_days(repository):
    repository.git.commit({"drift-bot.toml": ""})
    bot = Dependabot(repository, files, limit=5)
    for release in range(3):
        repository.pass_days(6)
        pull = bot.propose("alpha", f"2.{release}.0", labels=["prefix:batch"])
    assert days_waited(pull) == 12


@pytest.mark.parametrize(
    ("old", "new", "ending", "carried"),
    [
        ("uv/agents-0f3c1b2a9d", "uv/agents-fe61c0d9a2", "closed", True),
        ("pip/mcp-gte-1.2-and-lt-2", "pip/mcp-gte-1.3-and-lt-2", "closed", True),
        ("npm_and_yarn/ai-sdk/openai-2.0.1", "npm_and_yarn/ai-sdk/openai-2.1.0", "closed", True),
        ("pip/pydantic-2.1", "pip/pydantic-core-2.2", "closed", False),
        ("pip/api-2/mcp-1.1", "pip/api-3/mcp-1.2", "closed", False),
        ("pip/mcp-1.1", "pip/mcp-1.2", "merged", False),
        ("pip/mcp-1.1", "pip/mcp-1.2", "closed long before", False),
    ],
)
def test_which_pull_request_replaces_which(repository, old, new, ending, carried):
    repository.git.commit({"drift-bot.toml": ""})
    older = repository.open_pull({"a": ""}, branch=f"dependabot/{old}", days_ago=9)
    older.label("prefix:batch")
    (older.merge if ending == "merged" else older.close)()
    repository.pass_days(3 if "long" in ending else 0)
    newer = repository.open_pull({"b": ""}, branch=f"dependabot/{new}")
    assert days_waited(newer) == (9 if carried else 0)


def test_the_comment_says_when_held_pull_requests_fill_dependabots_limit(repository, publisher):
    entry = "{package-ecosystem: pip, directory: /, open-pull-requests-limit: 2}"
    repository.git.commit({".github/dependabot.yml": f"updates: [{entry}]"})
    bot = Dependabot(repository, files, limit=2)
    first = bot.propose("alpha", 2)
    publisher.pull(first, DRIFT)
    second = bot.propose("beta", 2)
    publisher.pull(second, DRIFT)
    assert bot.propose("gamma", 2) is None
    said = "Dependabot is at its limit of 2 open pull requests, and drift-bot holds 2 of them"
    assert [said in Page(pull.comments[0]["body"]).text for pull in (first, second)] == [
        False,
        True,
    ]


def test_each_bots_limit_is_read_from_its_own_config(repository):
    branches = ["npm_and_yarn/a-1", "npm_and_yarn/web/b-1", "npm_and_yarn/web/c-1", "pip/d-1"]
    for branch in branches:
        repository.open_pull({}, branch=f"dependabot/{branch}").label("prefix:hold")
    for title in ("Update a", "Update b", "Update c [SECURITY]"):
        repository.open_pull({}, author="renovate[bot]", title=title).label("prefix:batch")
    repository.pulls[5].label("prefix:accepted")
    pulls = hosted(repository).open_pulls()

    def full(file, text):
        repository.git.commit({file: text})
        found = full_limits(hosted(repository), "main", pulls, Config())
        repository.git.commit({file: None})
        return [(limit.bot, limit.limit, limit.held) for limit in found]

    updates = [
        {"package-ecosystem": "npm", "directory": folder, "open-pull-requests-limit": 2}
        for folder in ("/", "/web/")
    ]
    settings = json.dumps({"updates": [*updates, {"package-ecosystem": "pip"}]})
    assert full(".github/dependabot.yaml", f"\ufeff{settings}\r\n") == [("dependabot", 2, (2, 3))]
    assert full(".github/dependabot.yml", "updates: [") == []
    limited = [("renovate", 2, (6,))]
    assert full("renovate.json", '{"prConcurrentLimit": 2}') == limited
    assert full("renovate.json", '{"$schema": "https://a", "prConcurrentLimit": "2"}') == limited
    assert full(".renovaterc", '{"extends": [":prConcurrentLimit2"]}') == limited
    assert full("renovate.json5", "{\n// prConcurrentLimit: 1,\nprConcurrentLimit: 2}") == limited
    assert (
        full("renovate.jsonc", '{\n/* "prConcurrentLimit": 1 */"prConcurrentLimit": 2}') == limited
    )
    assert full("renovate.json", '{"prConcurrentLimit": 3}') == []
    assert full("renovate.json", '{"prConcurrentLimit": 0}') == []


@pytest.mark.parametrize(
    ("author", "title", "advice"),
    [
        ("dependabot[bot]", "Bump mcp from 1.1 to 1.2", "dependabot.yml"),
        ("renovate[bot]", "Update dependency mcp to v1.2", "Renovate"),
        ("maintainer", "Bump the agents group", None),
    ],
)
def test_the_comment_gives_the_opening_bots_way_to_skip_a_release(
    repository, publisher, author, title, advice
):
    pull = repository.open_pull({"a": ""}, author=author, title=title)
    held = target(
        change("search", "breaking"),
        packages=(PackageChange("mcp", "1.1.0", "1.2.0"),),
        culprits=("mcp",),
        blame=Blame(
            culprits=(Culprit(name="mcp", base="1.1.0", head="1.2.0"),), hold="drift-bot hold mcp"
        ),
    )
    publisher.pull(pull, held)
    text = Page(pull.comments[0]["body"]).text
    assert advice in text if advice else "dependabot" not in text.lower()
