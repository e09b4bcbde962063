"""The shipped scan workflows and their Action, under act."""

import json

import pytest

from tests.scan.projects import STATIC, listed_by, with_future
from tests.support.act import WORKFLOWS

pytestmark = [pytest.mark.act, pytest.mark.registry]

ORGANISATION = WORKFLOWS / "scan-organisation.yml"


def test_the_sharded_workflow_scans_an_organisation(hub, actions, tmp_path):
    wheels = tmp_path / "wheels"
    fine = hub.add_repository("acme/fine", STATIC)
    narrowed = hub.add_repository("acme/narrowed", with_future(wheels, "breaking"))
    home = hub.add_repository("acme/scans", {"README.md": ""})
    workflow = tmp_path / ORGANISATION.name
    workflow.write_text(ORGANISATION.read_text().replace("args: --org", "args: --shards 2 --org"))
    key = f"{hub.add_token({'contents': 'read'})},{hub.add_token({'issues': 'write'}, 'app[bot]')}"
    options = ["-s", f"DRIFT_BOT_PRIVATE_KEY={key}", "--env=GITHUB_REPOSITORY_OWNER=acme"]

    result = actions.run(workflow, "schedule", {}, home, options=options)

    stages = "recall", "plan", "fetch", "measure", "publish"
    assert result.jobs == dict.fromkeys(stages, "success")
    assert (result.outputs["shards"], result.outputs["verdict"]) == ("[0, 1]", "breaking")
    report = json.loads((result.artifacts / "fleet-report/fleet.json").read_text())
    assert [row["verdict"] for row in report["repositories"]] == ["breaking", "clean"]
    assert "acme/narrowed" in (result.artifacts / "fleet-report/fleet.html").read_text()
    assert (len(narrowed.issues), len(fine.issues)) == (1, 0)
    passed_on = [file.read_bytes() for file in result.artifacts.rglob("*") if file.is_file()]
    assert not any(b"ghs_" in data or b"extraheader" in data for data in passed_on)


def test_the_workflow_for_one_repository_remembers_its_last_scan(hub, actions, tmp_path):
    outside = tmp_path / "outside.json"
    outside.write_text(STATIC["tools.json"])
    app = hub.add_repository("acme/app", listed_by(f"cat {outside}"))
    first = actions.run(WORKFLOWS / "scan.yml", "schedule", {}, app)
    assert (first.code, first.outputs["verdict"], app.issues) == (0, "clean", {})

    outside.write_text(STATIC["tools.json"].replace("search", "find"))
    second = actions.run(WORKFLOWS / "scan.yml", "schedule", {}, app)
    assert (second.code, second.outputs["verdict"]) == (0, "breaking")
    assert "Since the last scan" in app.issues[1]["body"]
