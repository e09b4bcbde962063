"""`drift-bot batch` on real pull requests, from the command line and through its workflow."""

import pytest

from drift_bot.batch.queue import UNCONFIRMED, Queue
from drift_bot.core.errors import InputError
from tests.support.act import WORKFLOWS
from tests.support.cli import drift_bot
from tests.support.github_batch import measure_batch
from tests.support.github_project import CLASH
from tests.support.github_reports import GATE_WORKFLOW, Publisher, change, target
from tests.support.repos import Repo

BATCH = WORKFLOWS / "batch.yml"


@pytest.mark.act
@pytest.mark.registry
def test_a_dry_run_by_hand(hub, actions, project, repository, tmp_path):
    pull = repository.open_pull(project.pins(alpha=2))
    Publisher(repository, tmp_path).pull(pull, target(change("alpha")))
    pull.add_run(GATE_WORKFLOW)
    hub.writes.clear()
    event = {"inputs": {"now": "true", "dry-run": "true"}}
    run = actions.run(BATCH, "workflow_dispatch", event, repository)
    assert (run.code, run.outputs["released"], hub.writes) == (0, "[]", [])
    assert "1 pull request would be accepted" in run.log


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_batch_is_measured_as_it_would_be_released(hub, project, repository, tmp_path):
    # Pins on lines apart, which git can merge.
    pins = project.pins()["requirements.txt"].replace("\n", "\n\n")
    tools = project.files()["tools.py"] + CLASH
    repository.git.commit({"requirements.txt": pins, "tools.py": tools})
    accepted, clashing, harmless = (
        repository.open_pull({"requirements.txt": pins.replace(f"{name}==1", f"{name}==2")})
        for name in ("alpha", "gamma", "beta")
    )
    for pull in (accepted, clashing, harmless):
        Publisher(repository, tmp_path).pull(pull, target(change("any")))
    accepted.label("prefix:accepted")
    repository.open_pull({"notes.txt": ""}).label("prefix:batch", by="triager")

    batch = measure_batch(repository)

    assert [queued.left_out for queued in batch.pulls] == [
        "it is already accepted",
        "together with #1, its verdict is breaking",
        None,
        UNCONFIRMED,
    ]


def test_an_update_that_hides_behind_a_renamed_target_is_left_out(
    hub, project, repository, tmp_path
):
    renamed = project.files()["drift-bot.toml"].replace("targets.agent", "targets.other")
    pull = repository.open_pull(project.pins(alpha=2) | {"drift-bot.toml": renamed})
    assert Publisher(repository, tmp_path).measured(pull).code == 1
    batch = measure_batch(repository)
    assert [queued.left_out for queued in batch.pulls] == [
        "it removes a target or an agent, so a person must accept it"
    ]


def test_an_empty_queue_and_a_repository_that_is_not_set_up(hub, repository, tmp_path):
    ran = drift_bot("batch", "--repo", "acme/demo", env=hub.env())
    assert (ran.code, ran.stdout.strip()) == (0, "No open pull request is labelled prefix:batch")
    with pytest.raises(InputError, match="does not exist"):
        Queue(hub.env(), "acme/none", None)
    hub.add_repository("acme/bare", {"README.md": ""})
    with pytest.raises(InputError, match="drift-bot init"):
        Queue(hub.env(), "acme/bare", None)
