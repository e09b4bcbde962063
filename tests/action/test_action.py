"""action.yml itself: its inputs and outputs, and its install step."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.act import wheelhouse
from tests.support.cli import ROOT

SNOOPING = """
import os
assert os.environ["NOTE"] == "two words $HOME"
assert {!r} not in str(dict(os.environ))
for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"):
    assert name not in os.environ
"""


@pytest.mark.act
@pytest.mark.registry
def test_every_input_and_output_of_a_check(hub, actions, project, repository):
    snooping = SNOOPING.format(hub.read_token)
    repository.git.commit({"tools.py": project.files()["tools.py"] + snooping})
    pull = repository.open_pull(project.pins(alpha=2))
    app = hub.add_token(hub.tokens[hub.token].permissions, "my-app[bot]")
    workflow = Path(__file__).with_name("data") / "every-input.yml"
    run = actions.on_pull(workflow, pull, token=hub.read_token, options=["-s", f"APP_TOKEN={app}"])

    assert run.jobs == {"all": "success"}
    measure, publish = json.loads((actions.store / "outputs.json").read_text())
    assert measure["verdict"] == "cosmetic" and measure["report"].endswith("/é dir/found.json")
    [comment] = pull.comments
    assert publish == {
        "report": measure["report"],
        "found": "",
        "verdict": "cosmetic",
        "passes": "false",
        "label": "prefix:batch",
        "comment-url": comment["html_url"],
        "released": "",
    }
    assert comment["user"]["login"] == "my-app[bot]"
    assert [status["state"] for status in repository.statuses] == ["failure"]
    assert not (actions.store / "caches").exists()


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ({}, "`mode` must be one of"),
        ({"MODE": "publish", "STATUS": "yes"}, "`status` must be true or false"),
        ({"MODE": "publish", "ARGS": "'open"}, "`args` cannot be split"),
        ({"MODE": "measure", "ARGS": "--base HEAD~1"}, "Never measure on `workflow_run`"),
        ({"MODE": "batch"}, "Never measure on `workflow_run`"),
    ],
)
def test_a_bad_input_is_named(inputs, problem, tmp_path):
    env = {f"DRIFT_BOT_INPUT_{name}": value for name, value in inputs.items()}
    done = subprocess.run(
        [sys.executable, ROOT / "action/main.py", "run"],
        env=os.environ | env | {"RUNNER_TEMP": str(tmp_path), "GITHUB_EVENT_NAME": "workflow_run"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and problem in done.stdout


@pytest.mark.registry
def test_the_install_step_fetches_uv_once_where_the_job_has_none(tmp_path):
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    (tmp_path / "pip.py").write_text("raise SystemExit('shadowed')")
    wheels, all_but_uv = wheelhouse(ROOT / "requirements/runtime.txt"), tmp_path / "wheels"
    all_but_uv.mkdir()
    for file in wheels.glob("*.whl"):
        if not file.name.startswith("uv-"):
            (all_but_uv / file.name).symlink_to(file)
    env = {
        "PATH": f"{tmp_path}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "outputs"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": str(all_but_uv),
    }
    subprocess.run([ROOT / "action/install.sh"], cwd=tmp_path, env=env, check=True)
    python = (tmp_path / "outputs").read_text().strip().removeprefix("python=")
    version = subprocess.check_output([python, "-I", "-m", "drift_bot", "--version"], cwd=tmp_path)
    assert version.startswith(b"drift-bot ")
    assert subprocess.check_output([python, "-I", "-m", "uv", "--version"]).startswith(b"uv ")
