"""The comment, labels, status and gate of one pull request."""

import json

import pytest

from drift_bot.core.errors import InputError
from drift_bot.github.client import GitHubError
from drift_bot.github.publish import publish
from drift_bot.report.codec import dump_report
from tests.support.cli import drift_bot
from tests.support.github_reports import change, report, report_on, target

DRIFT = target(change("search"))
BREAK = target(change("search", "breaking"))


def test_a_clean_change_passes_in_silence(hub, publisher, pull):
    published = publisher.pull(pull, target())
    assert (published.code, hub.writes) == (0, [])
    assert published.outputs == {
        "verdict": "clean",
        "passes": "true",
        "label": "",
        "comment-url": "",
    }
    assert "✅" in published.summary


def test_drift_then_worse_then_fixed_is_one_comment_and_one_label(hub, publisher, pull):
    pull.label("dependencies")
    published = publisher.pull(pull, DRIFT)
    assert (published.code, pull.labels) == (1, ["dependencies", "prefix:batch"])
    assert published.outputs["comment-url"] == pull.comments[0]["html_url"]
    assert "prefix:accepted" in pull.repository.labels

    hub.writes.clear()
    publisher.pull(pull, DRIFT)
    assert hub.writes == []

    assert publisher.pull(pull, BREAK).outputs["label"] == "prefix:hold"
    assert pull.labels == ["dependencies", "prefix:hold"]

    assert publisher.pull(pull, target()).code == 0
    [comment] = pull.comments
    assert "✅" in comment["body"] and "search" not in comment["body"]
    assert pull.labels == ["dependencies"]


def test_our_comment_is_found_by_marker_and_author_on_any_page(publisher, pull):
    publisher.pull(pull, DRIFT)
    ours = pull.comments.pop()
    forged = pull.comment(ours["body"], "mallory")
    quoting = pull.comment(f"Someone wrote:\n{ours['body']}", "github-actions[bot]")
    for _ in range(120):
        pull.comment("chatter", "someone")
    pull.comments.append(ours)
    before = [forged["body"], quoting["body"], ours["body"]]
    publisher.pull(pull, BREAK)
    assert len(pull.comments) == 123
    assert [forged["body"], quoting["body"]] == before[:2] and ours["body"] != before[2]


def test_an_app_edits_its_own_comment(hub, publisher, pull):
    token = hub.add_token(hub.tokens[publisher.token].permissions, "my-app[bot]")
    publisher.pull(pull, DRIFT, token=token)
    publisher.pull(pull, BREAK, token=token)
    assert [comment["user"]["login"] for comment in pull.comments] == ["my-app[bot]"]


def test_a_lost_reply_leaves_one_comment(hub, publisher, pull, waits):
    hub.fail("POST", "comments", None, after_effect=True)
    assert publisher.pull(pull, DRIFT).warnings == ""
    assert len(pull.comments) == 1


def test_a_read_only_token_gives_the_summary_and_the_gate(hub, publisher, pull):
    published = publisher.pull(pull, DRIFT, token=hub.read_token, status=True)
    assert (published.code, hub.writes) == (1, [])
    assert "search" in published.summary
    for permission in ("pull-requests: write", "issues: write", "statuses: write"):
        assert permission in published.warnings and permission in published.summary


def test_a_token_that_cannot_see_pull_requests_still_gates(hub, publisher, pull):
    token = hub.add_token({"contents": "read"})
    assert publisher.pull(pull, target(), token=token).code == 0
    published = publisher.pull(pull, DRIFT, token=token)
    assert published.code == 1 and "pull-requests: read" in published.warnings


def test_existing_labels_need_no_issues_permission(hub, publisher, pull):
    pull.repository.labels["prefix:batch"] = {"name": "prefix:batch"}
    token = hub.add_token({"contents": "read", "pull-requests": "write"})
    assert publisher.pull(pull, DRIFT, token=token).warnings == ""
    assert pull.labels == ["prefix:batch"]


def test_an_unreadable_policy_is_never_taken_for_the_defaults(hub, publisher, pull, waits):
    hub.fail("GET", "contents", 500, times=9)
    with pytest.raises(GitHubError):
        publisher.pull(pull, target())
    assert publisher.outputs == {"verdict": "error", "passes": "false"}


def test_policy_comes_from_the_base_branch_as_it_is_now(repository, publisher):
    pull = repository.open_pull({"drift-bot.toml": "fail-on = []"})
    assert publisher.pull(pull, target(change("search"), passes=True, label="lgtm")).code == 1
    assert pull.labels == ["prefix:batch"]
    config = '[tool.drift-bot]\nfail-on = ["breaking"]\nlabels.batch = "later/é"'
    repository.git.commit({"pyproject.toml": config})
    assert publisher.pull(pull, DRIFT).code == 0
    assert "later/é" in pull.labels
    publisher.pull(pull, target())
    assert "later/é" not in pull.labels


def test_a_config_elsewhere_in_the_repository(repository, publisher, pull):
    repository.git.commit({"ci/drift.toml": "\ufefffail-on = []\r\n"})
    assert publisher.pull(pull, DRIFT, config_file="./ci/drift.toml").code == 0
    with pytest.raises(InputError, match="from the repository's root"):
        publisher.pull(pull, DRIFT, config_file="../drift.toml")


def test_the_change_that_mends_a_bad_config_passes(repository, publisher, pull):
    repository.git.commit({"drift-bot.toml": "failon = []"})
    published = publisher.pull(pull, target(verdict="new", base=None))
    assert published.code == 0
    assert "Did you mean fail-on?" in pull.comments[0]["body"]


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("Ours: {{ report.verdict }}", "Ours: cosmetic"),
        ("{{ report.__class__.__mro__ }}", "template was not used"),
        (None, "the base side has no comment.j2"),
    ],
)
def test_the_template_comes_from_the_base_and_runs_in_a_sandbox(
    repository, publisher, template, shown
):
    files = {"drift-bot.toml": 'comment.template = "comment.j2"'}
    repository.git.commit(files | ({"comment.j2": template} if template else {}))
    pull = repository.open_pull({"comment.j2": "All is well"})
    publisher.pull(pull, DRIFT)
    assert shown in pull.comments[0]["body"]
    assert pull.comments[0]["body"].startswith("<!-- drift-bot:check ")


def test_the_status_goes_on_the_head_commit(hub, publisher, pull):
    for measured in (DRIFT, target(), target(verdict="error", head=None)):
        publisher.pull(pull, measured, token=hub.token, status=True)
    statuses = pull.repository.statuses
    assert [status["state"] for status in statuses] == ["failure", "success", "error"]
    assert {(status["sha"], status["context"]) for status in statuses} == {(pull.head, "drift-bot")}


@pytest.mark.parametrize("since", ["pushed", "closed"])
def test_an_outdated_run_writes_nothing(hub, publisher, pull, since):
    event, measured = pull.event(), report_on(pull, DRIFT)
    pull.rebase({"requirements.txt": "2"}) if since == "pushed" else pull.merge()
    published = publisher.run("pull_request", event, measured, token=hub.token, status=True)
    assert (published.code, hub.writes) == (1, [])
    assert "nothing was written" in published.summary


def test_a_measurement_against_another_base_fails(hub, repository, publisher, pull):
    stacked_on = repository.open_pull({"requirements.txt": "2"})
    for base in (stacked_on.head, "0" * 40, "../../pulls", None):
        measured = report(target(), base=base, pr_head=pull.head)
        with pytest.raises(InputError, match="not on main"):
            publisher.run("pull_request", pull.event("edited"), measured)
    assert hub.writes == []


def test_a_run_from_before_a_change_of_base_neither_passes_nor_writes(hub, publisher, pull):
    pull.repository.git.git("branch", "release")
    event = pull.event()
    event["pull_request"]["base"]["ref"] = "release"
    with pytest.raises(InputError, match="now goes into main"):
        publisher.run("pull_request", event, report_on(pull, target()))
    assert (hub.writes, publisher.outputs["passes"]) == ([], "false")


def test_a_report_of_no_targets_fails(publisher, pull):
    assert publisher.pull(pull).code == 3


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "there is no measurement"),
        ("", "is empty"),
        ('{"format": 1, "verdict": "clean"', "not valid JSON"),
        ('{"format": 1, "verdict": "clean"}', "commits"),
        (dump_report(report(target(), pr_head="0" * 40)), "is for another commit"),
    ],
    ids=["missing", "empty", "cut short", "incomplete", "another commit"],
)
def test_an_unusable_measurement_fails(hub, publisher, pull, content, problem):
    if content is not None:
        publisher.report_file.write_text(content)
    env = publisher.env("pull_request", pull.event(), hub.token)
    with pytest.raises(InputError, match=problem):
        publish(publisher.report_file, env, status=True)
    assert problem in publisher.summary_file.read_text()
    assert publisher.outputs == {"verdict": "error", "passes": "false"}
    assert [status["state"] for status in pull.repository.statuses] == ["error"]
    assert (pull.comments, pull.labels) == ([], [])


def test_outside_actions_the_missing_variable_is_named(publisher, pull):
    ran = drift_bot("publish", "report.json")
    assert ran.code == 2 and "GITHUB_REPOSITORY is not set" in ran.stderr


@pytest.mark.parametrize("name", ["pull_request", "merge_group", "push", "workflow_run"])
@pytest.mark.parametrize("payload", [[], {}, {"pull_request": 1, "after": "--upload-pack=x"}])
def test_a_payload_of_the_wrong_event_is_refused(publisher, name, payload):
    with pytest.raises(InputError, match=f"not the payload of a {name} event"):
        publisher.run(name, payload, report(target()))


def test_a_vast_change_fits_in_a_comment_and_can_be_accepted(publisher, pull):
    findings = [change(f"工具{number}" * 20) for number in range(3000)]
    publisher.pull(pull, target(*findings))
    assert len(pull.comments[0]["body"].encode()) <= 60_000
    pull.label("prefix:accepted")
    assert publisher.pull(pull, target(*findings)).code == 0
    assert publisher.pull(pull, target(*findings, change("one more"))).code == 1


def test_the_command_prints_the_report_and_exits_with_the_gate(hub, publisher, pull):
    publisher.report_file.write_text(dump_report(report_on(pull, DRIFT)))
    env = publisher.env("pull_request", pull.event(), hub.read_token)
    ran = drift_bot("publish", publisher.report_file, env=env)
    assert ran.code == 1 and "search" in ran.stdout
    assert "::warning title=drift-bot::Could not write the comment." in ran.stderr
    assert hub.read_token not in json.dumps([ran.stdout, ran.stderr])
