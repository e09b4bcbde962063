"""What can be told of the Actions and workflows without running them."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.act import WORKFLOWS
from tests.support.cli import ROOT
from tests.support.optional import need_program

ACTIONS = ["action.yml", "scan/action.yml"]
EVERY_WORKFLOW = sorted([*WORKFLOWS.iterdir(), *(ROOT / ".github/workflows").iterdir()])
SHIPPED = sorted([*WORKFLOWS.iterdir(), ROOT / ".github/workflows/reusable.yml"])


def test_the_schemas_and_zizmor_find_nothing():
    schema = [sys.executable, "-m", "check_jsonschema", "--builtin-schema"]
    zizmor = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection"]
    for command in (
        [*schema, "vendor.github-actions", *ACTIONS],
        [*schema, "vendor.github-workflows", *EVERY_WORKFLOW],
        [*zizmor, "--config", ".github/zizmor.yml", *ACTIONS, *EVERY_WORKFLOW],
    ):
        subprocess.run(command, cwd=ROOT, check=True)


def test_actionlint_finds_nothing():
    subprocess.run([need_program("actionlint"), *EVERY_WORKFLOW], cwd=ROOT, check=True)


@pytest.mark.parametrize("workflow", SHIPPED, ids=lambda path: path.name)
def test_no_job_that_runs_unreviewed_code_or_unpacks_a_cache_can_write(workflow):
    document = yaml.safe_load(workflow.read_text())
    assert document["permissions"] == {}
    for job in document["jobs"].values():
        inputs = [step.get("with", {}) for step in job["steps"]]
        does = " ".join(each.get("mode", each.get("stages", "")) for each in inputs).split()
        checks_out = any("checkout" in step["uses"] for step in job["steps"])
        exposed = checks_out or bool({"measure", "batch", "recall"}.intersection(does))
        trusted = "write" in job.get("permissions", {}).values() or "secrets." in str(job)
        assert exposed != trusted


def test_the_check_runs_whenever_its_answer_can_change_and_is_never_skipped():
    document = yaml.safe_load((WORKFLOWS / "check.yml").read_text())
    types = ["opened", "synchronize", "reopened", "edited", "labeled", "unlabeled"]
    assert document[True]["pull_request"] == {"types": types}  # YAML reads `on` as true
    assert document["jobs"]["drift-bot"]["if"].startswith("always()")
