"""What can be told of the Actions and workflows without running them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from drift_bot.report.templating import render_template
from tests.support.act import WORKFLOWS, granted, in_older_syntax
from tests.support.cli import ROOT
from tests.support.github_manual import RULESET, assert_fits_schema, example
from tests.support.github_spec import check_request
from tests.support.optional import need_program

ACTIONS = [ROOT / "action.yml", ROOT / "scan/action.yml"]
EVERY_WORKFLOW = sorted([*WORKFLOWS.iterdir(), *(ROOT / ".github/workflows").iterdir()])
LONG, REUSABLE = WORKFLOWS / "check.yml", ROOT / ".github/workflows/reusable.yml"
SHIPPED = sorted([*WORKFLOWS.iterdir(), REUSABLE])


def test_the_schemas_and_zizmor_find_nothing():
    zizmor = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection"]
    assert_fits_schema("github-actions", *ACTIONS)
    assert_fits_schema("github-workflows", *EVERY_WORKFLOW)
    files = ["--config", ".github/zizmor.yml", *ACTIONS, *EVERY_WORKFLOW]
    subprocess.run([*zizmor, *files], cwd=ROOT, check=True)


def test_actionlint_finds_nothing(tmp_path):
    for workflow in EVERY_WORKFLOW:
        (tmp_path / workflow.name).write_text(in_older_syntax(workflow.read_text()))
    subprocess.run([need_program("actionlint"), *tmp_path.iterdir()], cwd=ROOT, check=True)


def test_pinning_the_reusable_workflow_pins_all_that_it_runs():
    for file in (REUSABLE, ROOT / "action.yml"):
        for used in re.findall(r"\buses: (\S+)", file.read_text()):
            assert re.fullmatch(r"\$/\.|\S+@[0-9a-f]{40}", used)
    assert "--require-hashes" in (ROOT / "action/install.sh").read_text()


@pytest.mark.parametrize("workflow", SHIPPED, ids=lambda path: path.name)
def test_no_job_that_runs_unreviewed_code_or_unpacks_a_cache_can_write(workflow):
    document = yaml.safe_load(workflow.read_text())
    assert workflow == REUSABLE or document["permissions"] == {}
    for job in document["jobs"].values():
        if "uses" in job:  # the reusable workflow, which is checked itself
            continue
        inputs = [step.get("with", {}) for step in job["steps"]]
        does = {each.get("mode") for each in inputs}
        stages = " ".join(each.get("stages", "") for each in inputs).split()
        checks_out = any("checkout" in step.get("uses", "") for step in job["steps"])
        if checks_out or {"measure", "batch"} & does or {"measure", "recall"} & set(stages):
            permissions = job.get("permissions", document.get("permissions"))
            assert permissions is not None and "write" not in permissions.values()
            assert "actions" not in permissions and "secrets." not in str(job)


@pytest.mark.parametrize("name", ["check.yml", "check-short.yml"])
def test_the_check_runs_whenever_its_answer_can_change(name):
    document = yaml.safe_load((WORKFLOWS / name).read_text())
    types = ["opened", "synchronize", "reopened", "edited", "labeled", "unlabeled"]
    triggers = document[True]  # YAML reads `on` as true
    assert triggers["pull_request"] == {"types": types}
    assert (triggers["merge_group"], triggers["push"]) == (None, {"branches": ["main"]})


def test_the_long_and_the_reusable_workflow_agree_and_never_skip_or_cancel_the_gate():
    long, reusable = (yaml.safe_load(file.read_text()) for file in (LONG, REUSABLE))
    assert long["concurrency"] == reusable["concurrency"]
    assert (long["concurrency"]["queue"], "cancel-in-progress" in str(long)) == ("max", False)
    for ours, theirs in zip(long["jobs"].values(), reusable["jobs"].values(), strict=True):
        assert (ours["if"], ours.get("needs")) == (theirs["if"], theirs.get("needs"))
    assert long["jobs"]["drift-bot"]["if"].startswith("always()")


def test_the_reusable_workflow_asks_for_no_more_than_its_first_callers_grant():
    """GitHub refuses to start a workflow that asks for more."""
    assert granted(REUSABLE) == {"contents": "read", "issues": "write", "pull-requests": "write"}


def test_the_manuals_set_up_fits_each_schema(tmp_path):
    written = render_template("dependabot.yml.j2", projects=[("uv", '"/"')])
    assert example("package-ecosystem") == written
    check_request("POST", "/repos/{owner}/{repo}/rulesets", {}, RULESET)
    configs = {"dependabot.yml": "package-ecosystem", "renovate.json": "prConcurrentLimit"}
    for name, word in configs.items():
        (tmp_path / name).write_text(example(word))
        assert_fits_schema(Path(name).stem, tmp_path / name)
