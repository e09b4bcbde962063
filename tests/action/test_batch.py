"""`drift-bot batch` on real pull requests, from the command line and through its workflow."""

import json
from datetime import UTC, datetime

import pytest

from drift_bot.batch.measure import measure_batch
from drift_bot.batch.queue import open_queue
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from tests.support.act import WORKFLOWS
from tests.support.cli import drift_bot
from tests.support.github_reports import Publisher
from tests.support.repos import Repo

BATCH = WORKFLOWS / "batch.yml"


@pytest.mark.act
def test_three_are_released_as_one_batch_and_merged_in_turn(actions, project, repository, tmp_path):
    publisher = Publisher(repository, tmp_path)
    ages = {"alpha": 8, "beta": 3, "gamma": 0}
    pulls = [repository.open_pull(project.pins(**{p: 2}), days_ago=age) for p, age in ages.items()]
    assert [publisher.measured(pull).code for pull in pulls] == [1, 1, 1]

    run = actions.run(BATCH, "schedule", {"schedule": "17 9 * * *"}, repository)
    assert run.jobs == {"measure": "success", "release": "success"}
    assert json.loads(run.outputs["released"]) == [1, 2, 3]
    assert repository.reruns == repository.runs
    assert "1 cold window against 3" in run.log and "saves about $" in run.log
    assert '["alpha", "beta", "gamma"]' in run.log

    versions = {}
    for package, pull in zip(ages, pulls, strict=True):
        versions[package] = 2
        pull.rebase(project.pins(**versions))
        assert publisher.measured(pull).code == 0
        pull.merge()


@pytest.mark.act
def test_a_dry_run_by_hand(hub, actions, project, repository, tmp_path):
    Publisher(repository, tmp_path).measured(repository.open_pull(project.pins(alpha=2)))
    hub.writes.clear()
    event = {"inputs": {"now": "true", "dry-run": "true"}}
    run = actions.run(BATCH, "workflow_dispatch", event, repository)
    assert (run.code, run.outputs["released"], hub.writes) == (0, "[]", [])
    assert "1 pull request would be accepted" in run.log


def test_what_cannot_join_is_named_and_left_out(hub, project, repository, tmp_path):
    tools = project.files()["tools.py"]
    pulls = [
        repository.open_pull(project.pins(alpha=2) | {"notes.txt": "one"}, days_ago=4),
        repository.open_pull(project.pins(beta=2) | {"notes.txt": "another"}),
        repository.open_pull(project.pins(gamma=2), fork="stranger"),
        repository.open_pull(project.pins(gamma=2), draft=True),
        repository.open_pull(
            project.pins(gamma=2) | {"tools.py": tools + "assert gamma.WORDING < 'G'"}
        ),
    ]
    for pull in pulls:
        pull.label("prefix:batch")
    repository.open_pull(project.pins(gamma=3))
    clone = Repo(tmp_path / "clone")
    clone.git("remote", "add", "origin", f"{hub.url}/acme/demo.git")

    ran = clone.run("batch", "--format=json", env=hub.env(hub.read_token))
    assert (ran.code, hub.writes, clone.git("for-each-ref")) == (0, [], "")
    joined, *others = ran.json["pulls"]
    assert (joined["left_out"], int(joined["age_days"])) == (None, 4)
    for other, reason in zip(others, ["notes.txt", "fork", "draft", "broken"], strict=True):
        assert reason in other["left_out"]
    assert ran.json["grouping"]["packages"][0] == "alpha"


def test_an_update_that_hides_behind_a_renamed_target_is_left_out(
    hub, project, repository, tmp_path
):
    renamed = project.files()["drift-bot.toml"].replace("targets.agent", "targets.other")
    pull = repository.open_pull(project.pins(alpha=2) | {"drift-bot.toml": renamed})
    assert Publisher(repository, tmp_path).measured(pull).code == 1
    batch = measure_batch(open_queue(hub.env(), "acme/demo", None), datetime.now(UTC), Progress())
    assert [queued.left_out for queued in batch.pulls] == [
        "it removes a target, so a person must accept it"
    ]


def test_an_empty_queue_and_a_repository_that_is_not_set_up(hub, repository, tmp_path):
    ran = drift_bot("batch", "--repo", "acme/demo", env=hub.env())
    assert (ran.code, ran.stdout.strip()) == (0, "No open pull request is labelled prefix:batch")
    with pytest.raises(InputError, match="does not exist"):
        open_queue(hub.env(), "acme/none", None)
    hub.add_repository("acme/bare", {"README.md": ""})
    with pytest.raises(InputError, match="drift-bot init"):
        open_queue(hub.env(), "acme/bare", None)
