"""The workflows that users copy, on the real Action, under act.

Each run takes seconds, so each is here once. tests/github plays the long stories in process.
"""

import json
import shutil

import pytest
import yaml

from drift_bot.report.codec import dump_report
from tests.support.act import WORKFLOWS
from tests.support.cli import ROOT
from tests.support.github_reports import GATE_WORKFLOW, Publisher, change, report_on, target

pytestmark = [pytest.mark.act, pytest.mark.registry]

CHECK = WORKFLOWS / "check.yml"
FAILED = {"measure": "success", "drift-bot": "failure"}


def test_a_push_fills_the_cache_and_a_fork_is_measured_and_commented_on(
    hub, actions, project, repository
):
    # It is merged with no check, in a push of several commits.
    merged = repository.open_pull(project.pins(alpha=2))
    before = merged.merge()["before"]
    repository.git.commit({"README.md": "one"})
    assert actions.run(CHECK, "push", repository.push_event(before), repository).jobs == FAILED
    assert "already merged" in merged.comments[0]["body"]

    pull = repository.open_pull(project.pins(alpha=2, gamma=2), fork="stranger")
    run = actions.on_pull(CHECK, pull, "opened", token=hub.read_token)
    assert (run.jobs, pull.comments) == (FAILED, [])
    [measured] = json.loads((run.artifacts / "drift-bot/report.json").read_text())["targets"]
    assert (measured["base"]["cached"], measured["culprits"]) == (True, ["gamma"])

    event = {"action": "completed", "workflow_run": repository.runs[-1]}
    commented = actions.run(WORKFLOWS / "fork-comment.yml", "workflow_run", event, repository)
    assert commented.jobs == {"comment": "success"}
    assert (len(pull.comments), pull.labels) == (1, ["prefix:batch"])


def test_an_acceptance_passes_on_the_previous_report(actions, project, repository, tmp_path):
    pull, publisher = repository.open_pull(project.pins(alpha=2)), Publisher(repository, tmp_path)
    drift = target(change("alpha"))
    publisher.pull(pull, drift)
    publisher.upload(pull.add_run(GATE_WORKFLOW)["id"], dump_report(report_on(pull, drift)))
    pull.label("prefix:accepted")
    run = actions.on_pull(CHECK, pull, "labeled")
    assert (run.jobs["recall"], run.jobs["drift-bot"]) == ("success", "success")
    assert run.jobs.get("measure") in (None, "skipped")


def test_a_missing_measurement_fails_the_gate(actions, repository):
    run = actions.on_pull(CHECK, repository.open_pull({"drift-bot.toml": "not toml"}))
    assert run.jobs == {"measure": "failure", "drift-bot": "failure"}
    assert "not valid TOML" in run.log and "there is no measurement" in run.log


def test_a_batch_is_released_on_schedule_and_never_in_a_dry_run(
    hub, actions, project, repository, tmp_path
):
    pull = repository.open_pull(project.pins(alpha=2))
    Publisher(repository, tmp_path).pull(pull, target(change("alpha")))
    failed_check = pull.add_run(GATE_WORKFLOW)
    hub.writes.clear()
    event = {"inputs": {"now": "true", "dry-run": "true"}}
    run = actions.run(WORKFLOWS / "batch.yml", "workflow_dispatch", event, repository)
    assert (run.code, run.outputs["released"], hub.writes) == (0, "[]", [])
    assert "1 pull request would be accepted" in run.log and '["alpha"]' in run.log

    # Only the job that writes runs again, with its own permissions, on the same measurement.
    workflow = yaml.safe_load((WORKFLOWS / "batch.yml").read_text())
    workflow["on"] = workflow.pop(True)  # YAML reads `on` as true
    del workflow["jobs"]["measure"], workflow["jobs"]["release"]["needs"]
    release = tmp_path / "release.yml"
    release.write_text(yaml.safe_dump(workflow))
    repository.pass_days(8)
    run = actions.run(release, "schedule", {"schedule": "17 9 * * *"}, repository, run_id=run.id)
    assert (run.code, json.loads(run.outputs["released"])) == (0, [pull.number])
    assert "has waited 8 days" in run.log
    assert ("prefix:accepted" in pull.labels, repository.reruns) == (True, [failed_check])


def test_the_self_test_finds_that_a_real_pydantic_update_breaks_calls(hub, actions):
    actions.offer_pins_for_the_example()
    repository = hub.add_repository("acme/drift-bot")
    shutil.copytree(ROOT / "examples", repository.git.path / "examples")
    repository.git.commit()
    workflow = ROOT / ".github/workflows/self-test.yml"
    event, options = repository.push_event("0" * 40), ["--matrix", "os:ubuntu-latest"]
    run = actions.run(workflow, "push", event, repository, options=options)
    assert run.jobs == {"example": "success"}
