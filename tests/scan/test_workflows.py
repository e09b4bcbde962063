"""The shipped scan workflows and their Action, under act."""

import json

import pytest

from drift_bot.block import compact, sha256
from tests.scan.projects import STATIC, listed_by
from tests.support.act import WORKFLOWS

pytestmark = [pytest.mark.act, pytest.mark.registry]

ORGANISATION = WORKFLOWS / "scan-organisation.yml"


def test_the_sharded_workflow_scans_an_organisation(hub, actions, tmp_path):
    fine = hub.add_repository("acme/fine", STATIC)
    crashes = hub.add_repository("acme/crashes", listed_by("exit 1"))
    home = hub.add_repository("acme/scans", {"README.md": ""})
    workflow = tmp_path / ORGANISATION.name
    workflow.write_text(ORGANISATION.read_text().replace("args: --org", "args: --shards 2 --org"))
    key = f"{hub.add_token({'contents': 'read'})},{hub.add_token({'issues': 'write'}, 'app[bot]')}"
    options = ["-s", f"DRIFT_BOT_PRIVATE_KEY={key}", "--env=GITHUB_REPOSITORY_OWNER=acme"]

    result = actions.run(workflow, "schedule", {}, home, options=options)

    stages = "recall", "plan", "fetch", "measure", "publish"
    assert result.jobs == dict.fromkeys(stages, "success")
    assert (result.outputs["shards"], result.outputs["verdict"]) == ("[0, 1]", "broken")
    report = json.loads((result.artifacts / "fleet-report/fleet.json").read_text())
    assert [row["verdict"] for row in report["repositories"]] == ["broken", "clean"]
    assert "acme/crashes" in (result.artifacts / "fleet-report/fleet.html").read_text()
    assert (len(crashes.issues), len(fine.issues)) == (1, 0)
    passed_on = [file.read_bytes() for file in result.artifacts.rglob("*") if file.is_file()]
    assert not any(b"ghs_" in data or b"extraheader" in data for data in passed_on)


def test_the_workflow_for_one_repository_remembers_its_last_scan(
    hub, actions, scan, no_child, tmp_path
):
    outside = tmp_path / "outside.json"
    outside.write_text(STATIC["tools.json"])
    app = hub.add_repository("acme/app", listed_by(f"cat {outside}"))
    # The last scan's state, where the Action would have saved it.
    key = f"drift-bot-scan-{sha256(compact('drift-bot scan'))[:12]}"
    assert scan("acme/app", "--state", hub.store / f"caches/{key}-1-1").code == 0

    outside.write_text(STATIC["tools.json"].replace("search", "find"))
    run = actions.run(WORKFLOWS / "scan.yml", "schedule", {}, app)

    assert (run.code, run.outputs["verdict"]) == (0, "breaking")
    assert "Since the last scan" in app.issues[1]["body"]
    [saved] = hub.store.glob(f"caches/{key}-{run.id}-1/*.json")
    assert json.loads(saved.read_text())["drift"]["verdict"] == "breaking"
