"""The workflows that users copy, on the real Action, under act."""

import json
import re
import shutil

import pytest

from tests.report.page import Page
from tests.support.act import WORKFLOWS
from tests.support.cli import ROOT
from tests.support.github_project import chat_project
from tests.support.github_reports import Publisher

pytestmark = [pytest.mark.act, pytest.mark.registry]

CHECK = WORKFLOWS / "check.yml"
ACCEPTED = "prefix:accepted"
PASSED = {"measure": "success", "drift-bot": "success"}
FAILED = {"measure": "success", "drift-bot": "failure"}


def measured(run):
    [target] = json.loads((run.artifacts / "drift-bot/report.json").read_text())["targets"]
    return target


def files_in(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


def test_a_real_pydantic_update_fails_and_a_harmless_one_passes(hub, actions, tmp_path):
    example = ROOT / "examples/pydantic-update"
    base, head = files_in(example / "base"), files_in(example / "head")
    harmless = base["requirements.txt"].replace("extensions==4.15.0", "extensions==4.14.1")
    assert harmless != base["requirements.txt"]
    (tmp_path / "harmless.txt").write_text(harmless)
    actions.offer_pins_for_the_example(tmp_path / "harmless.txt")
    repository = hub.add_repository("acme/example", base)

    pull = repository.open_pull(head)
    run = actions.on_pull(CHECK, pull, "opened")
    assert (run.jobs, pull.labels) == (FAILED, ["prefix:hold"])
    [comment] = pull.comments
    assert "pydantic" in comment["body"] and measured(run)["culprits"] == ["pydantic"]

    pull = repository.open_pull({"requirements.txt": harmless})
    run = actions.on_pull(CHECK, pull, "opened")
    assert (run.jobs, pull.labels, pull.comments) == (PASSED, [], [])
    assert not measured(run)["skipped"]


def test_drift_accept_rebase_new_drift_queue_and_push(actions, project, repository, tmp_path):
    """The pull request's own runs are made in process. test_month.py has their like under act."""
    publisher = Publisher(repository, tmp_path)
    pull = repository.open_pull(project.pins(alpha=2))
    assert (publisher.measured(pull).code, pull.labels) == (1, ["prefix:batch"])

    pull.label(ACCEPTED)
    repository.git.commit(project.pins(gamma=3))
    pull.rebase(project.pins(alpha=2, gamma=3))
    assert publisher.measured(pull).code == 0

    event = repository.enqueue(pull)
    group = {"sha": event["merge_group"]["head_sha"], "ref": event["merge_group"]["head_ref"]}
    queued = actions.run(CHECK, "merge_group", event, repository, **group)
    assert (queued.jobs, queued.outputs["verdict"]) == (PASSED, "cosmetic")

    pull.rebase(project.pins(alpha=2, beta=2, gamma=3))
    assert publisher.measured(pull).code == 1
    assert (pull.labels, len(pull.comments)) == (["prefix:batch"], 1)

    # It is merged over the failed check, in a push of several commits.
    before = pull.merge()["before"]
    repository.git.commit({"README.md": "one"})
    repository.git.commit({"README.md": "two"})
    assert actions.run(CHECK, "push", repository.push_event(before), repository).jobs == FAILED
    assert "already merged" in pull.comments[1]["body"]

    later = repository.open_pull(project.pins(alpha=2, beta=2, gamma=2), fork="stranger")
    read_only = repository.hub.read_token
    run = actions.on_pull(CHECK, later, token=read_only)
    assert (run.jobs, later.comments) == (FAILED, [])
    assert measured(run)["base"]["cached"]

    event = {"action": "completed", "workflow_run": repository.runs[-1]}
    commented = actions.run(WORKFLOWS / "fork-comment.yml", "workflow_run", event, repository)
    assert commented.jobs == {"comment": "success"}
    assert (len(later.comments), later.labels) == (1, ["prefix:batch"])


def test_a_missing_measurement_fails_the_gate(actions, repository):
    run = actions.on_pull(CHECK, repository.open_pull({"drift-bot.toml": "not toml"}))
    assert run.jobs == {"measure": "failure", "drift-bot": "failure"}
    assert "not valid TOML" in run.log and "there is no measurement" in run.log


def test_the_reusable_workflows_inputs_for_a_caller_that_does_not_grant_actions_read(
    hub, actions, project, tmp_path
):
    inputs = 'with: { node-version: "22", config: my agent/bot.toml, args: --no-blame }'
    caller = (WORKFLOWS / "check-short.yml").read_text().replace("      actions: read\n", "")
    (tmp_path / "caller.yml").write_text(re.sub("# with: .*", inputs, caller))
    files = project.files()
    config = files.pop("drift-bot.toml") + 'labels.batch = "wait"\n'
    repository = hub.add_repository("acme/demo", files | {"my agent/bot.toml": config})
    # Its own copy of the config names other tools, and would let anything pass.
    loosened = config.replace("tools:TOOLS", "fewer:TOOLS") + "fail-on = []\n"
    fewer = {"fewer.py": "from tools import TOOLS\ndel TOOLS[2]"}
    repository.git.commit(fewer)
    pull = repository.open_pull(project.pins(alpha=2) | {"my agent/bot.toml": loosened})

    run = actions.on_pull(tmp_path / "caller.yml", pull, "labeled")

    assert (run.jobs["recall"], run.jobs["measure"]) == ("success", "success")
    assert "`actions: read`" in run.log and run.outputs["node-version"] == "22"
    base = measured(run)["base"]["offset_map"]
    assert [span["name"] for span in base] == ["alpha", "beta", "gamma"]
    assert (run.jobs["gate"], pull.labels) == ("failure", ["wait"])


def test_the_self_test_passes(hub, actions):
    actions.offer_pins_for_the_example()
    repository = hub.add_repository("acme/drift-bot")
    shutil.copytree(ROOT / "examples", repository.git.path / "examples")
    repository.git.commit()
    workflow = ROOT / ".github/workflows/self-test.yml"
    event, options = repository.push_event("0" * 40), ["--matrix", "os:ubuntu-latest"]
    run = actions.run(workflow, "push", event, repository, options=options)
    assert run.jobs == {"example": "success"}


def test_an_update_that_rewrites_a_second_agents_system_prompt_is_held(hub, actions, tmp_path):
    repository = hub.add_repository("acme/chat", chat_project(tmp_path / "wheels", "chat==1"))
    pull = repository.open_pull(chat_project(tmp_path / "wheels", "chat==3"))
    run = actions.on_pull(CHECK, pull, "opened")
    assert (run.jobs, run.outputs["verdict"], pull.labels) == (FAILED, "unstable", ["prefix:hold"])
    [comment] = pull.comments
    assert "chat 1 → 3" in Page(comment["body"]).text and "system[1]" in comment["body"]
