"""All that release 1.0.0 offered is still there. Additions fail nothing."""

import inspect
import json
import runpy
import shutil

import pytest
import yaml

import drift_bot
from tests.released.helpers import DATA, command_line, lost_fields, run, schema_paths, stored
from tests.support.cli import ROOT


def listed(name):
    return set((DATA / name).read_text().splitlines())


def test_commands_and_flags():
    assert listed("command-line.txt") - command_line() == set()


def test_config_keys():
    tools = "history/old.json"
    assert run("diff", tools, tools, "--config", "every-key.toml").exit_code == 0


def test_a_scans_config_still_names_repositories(tmp_path):
    config = '[repositories."acme/app".targets.agent]\ncommand = "cat tools.json"\n'
    (tmp_path / "scan.toml").write_text(config)
    run("scan", "--config", "scan.toml", "--stage", "plan", "--work", ".", cwd=tmp_path)
    [entry] = json.loads((tmp_path / "plan.json").read_bytes())["entries"]
    assert entry["source"]["name"] == "acme/app"
    assert entry["config"]["targets"]["agent"]["command"] == "cat tools.json"


@pytest.mark.parametrize("file", stored("actions.json"))
def test_action_inputs_and_outputs(file):
    released = stored("actions.json")[file]
    action = yaml.safe_load((ROOT / file).read_bytes())
    if "jobs" in action:
        action = action[True]["workflow_call"]  # YAML 1.1 reads the key `on` as true
    for part in ("inputs", "outputs"):
        assert set(released[part]) - set(action.get(part, {})) == set()
    required = {name for name, one in action["inputs"].items() if one.get("required")}
    assert required <= set(released["inputs"])


def test_report_fields():
    """These are the JSON of check, diff and forecast, and are nested in batch's and scan's."""
    schema = json.loads(run("schema").stdout)
    assert listed("report-fields.txt") - schema_paths(schema, schema["$defs"]) == set()


def test_history_fields():
    tools = ["--tools", "history/new.json", "--old", "history/old.json"]
    options = ["--config", "every-key.toml", "--format", "json"]
    result = run("history", "history/calls.jsonl", *tools, *options)
    assert lost_fields(result, "outputs/history.json") == set()


def test_scan_fields(tmp_path):
    shutil.copytree(DATA / "scan-work", tmp_path / "work")
    stage = ["--stage", "publish", "--work", "work", "--state", "state"]
    result = run("scan", *stage, "--format", "json", cwd=tmp_path)
    assert lost_fields(result, "outputs/scan.json") == set()
    rows = json.loads(result.stdout)["repositories"]
    assert {row["name"]: row["verdict"] for row in rows} == {
        row["name"]: row["verdict"] for row in stored("outputs/scan.json")["repositories"]
    }
    assert result.exit_code == 1


def test_public_functions(tmp_path):
    run("vendor", cwd=tmp_path)
    vendored = runpy.run_path(tmp_path / "drift_bot_canonical.py")
    options = {"drop_titles": False, "sort_tools": False, "version": 1}
    for canonicalise in (drift_bot.canonicalise, vendored["canonicalise"]):
        assert canonicalise(tools=[], **options) == []
    assert len(vendored["fingerprint"](tools=[])) == 64
    parameters = list(inspect.signature(vendored["assert_pinned"]).parameters)
    assert parameters[:3] == ["tools", "target", "path"]
    assert drift_bot.__version__ in run("--version").stdout
