"""From pushing this repository to an account of one's own, to a check in another repository."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml
from uv import find_uv_bin

from drift_bot import __version__
from tests.support.act import WORKFLOWS, shipped_source, wheelhouse
from tests.support.cli import ROOT
from tests.support.repos import Repo

pytestmark = [pytest.mark.act, pytest.mark.registry]

TAG = f"v{__version__}"
# This test runs inside the real one, and test_workflows.py runs the self-test.
PASSING = "on: workflow_call\njobs: {all: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}}"
GH = '#!/bin/sh\ncase "$2" in list) echo 1 ;; watch) exit "$WORKFLOW_EXIT" ;; esac\n'


def test_a_new_owner_releases_and_sets_up_a_check(hub, actions, project, tmp_path):
    clone = hub.add_repository("me/drift-bot").git
    names = subprocess.check_output(["git", "ls-files", ":!tests"], cwd=ROOT, text=True)
    for name in names.splitlines():
        (clone.path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone.path / name)
    clone.commit({f".github/workflows/{name}.yml": PASSING for name in ("ci", "self-test")})
    remote = Repo(tmp_path / "remote")
    clone.git("remote", "add", "origin", "git@github.com:me/drift-bot.git")
    clone.git("config", f"url.{remote.path}.insteadOf", "git@github.com:me/drift-bot.git")

    def release(workflow_exit):
        (tmp_path / "gh").write_text(GH)
        (tmp_path / "gh").chmod(0o755)
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "WORKFLOW_EXIT": str(workflow_exit)}
        code = subprocess.run([clone.path / "scripts/release"], env=env).returncode
        return code, remote.git("tag").split()

    assert release(workflow_exit=1) == (1, [TAG])
    (tmp_path / "build.txt").write_text("hatchling")
    actions.wheels.append(wheelhouse(tmp_path / "build.txt", options=()))
    host, workflow = hub.repositories["me/drift-bot"], clone.path / ".github/workflows/release.yml"
    event, options = {"ref": f"refs/tags/{TAG}"}, ["--directory", clone.path]
    run = actions.run(workflow, "push", event, host, ref=event["ref"], options=options)
    assert (run.jobs["build"], run.jobs["release"]) == ("success", "success")
    released = sorted(file.suffix for file in (hub.store / "releases" / TAG).iterdir())
    assert released == [".gz", ".whl"]
    assert release(workflow_exit=0) == (0, ["v1", TAG])

    # Installed from the clone, as the README says.
    install = ["pip", "install", "-q", "--no-deps", "--python", sys.executable, clone.path]
    subprocess.run([find_uv_bin(), *install, "--target", tmp_path / "site"], check=True)
    files = project.files()
    del files["drift-bot.toml"]
    repository = hub.add_repository("me/agent", files)
    env = {"PYTHONPATH": tmp_path / "site"}
    assert repository.git.run("init", "--import", "tools:TOOLS", env=env).code == 0
    repository.git.commit()
    written = repository.git.path / ".github"
    check = written / "workflows/drift-bot.yml"
    assert "uses: me/drift-bot/.github/workflows/reusable.yml@v1\n" in check.read_text()
    short = (WORKFLOWS / "check-short.yml").read_text().replace("OWNER/", "me/")
    assert yaml.safe_load(check.read_text()) == yaml.safe_load(short)
    [update] = yaml.safe_load((written / "dependabot.yml").read_text())["updates"]
    assert (update["package-ecosystem"], update["directory"]) == ("pip", "/")

    remote.git("checkout", "-q", "v1")
    actions.source = shipped_source(tmp_path / "v1", remote.path)
    assert_the_check_works_with_every_input(check, repository, actions, project)


def assert_the_check_works_with_every_input(check, repository, actions, project):
    """Nothing else runs the reusable workflow, so its caller also withholds `actions: read`."""
    inputs = 'with: { node-version: "22", config: my agent/bot.toml, args: --no-blame }'
    check.write_text(check.read_text().replace("actions: read", "") + f"    {inputs}\n")
    config = 'labels.batch = "wait"\n' + (repository.git.path / "drift-bot.toml").read_text()
    fewer = {"fewer.py": "from tools import TOOLS\ndel TOOLS[2]"}
    repository.git.commit({"drift-bot.toml": None, "my agent/bot.toml": config} | fewer)
    # Its own copy of the config names other tools, and would let anything pass.
    loosened = "fail-on = []\n" + config.replace("tools:TOOLS", "fewer:TOOLS")
    pull = repository.open_pull(project.pins(alpha=2) | {"my agent/bot.toml": loosened})

    run = actions.on_pull(check, pull, "labeled")

    assert (run.jobs["recall"], run.jobs["measure"]) == ("success", "success")
    assert "`actions: read`" in run.log and run.outputs["node-version"] == "22"
    [measured] = json.loads((run.artifacts / "drift-bot/report.json").read_text())["targets"]
    assert [span["name"] for span in measured["base"]["offset_map"]] == ["alpha", "beta", "gamma"]
    assert (run.jobs["gate"], pull.labels, len(pull.comments)) == ("failure", ["wait"], 1)

    # Its merge group passes once it is accepted.
    pull.label("prefix:accepted")
    event = repository.enqueue(pull)
    group = {"sha": event["merge_group"]["head_sha"], "ref": event["merge_group"]["head_ref"]}
    actions.hub.writes.clear()
    queued = actions.run(check, "merge_group", event, repository, **group)
    assert (queued.jobs["measure"], queued.jobs["gate"]) == ("success", "success")
    assert ("same interface: accepted" in queued.log, actions.hub.writes) == (True, [])


def test_nothing_is_merged_until_the_check_is_required(actions, project, repository):
    pull = repository.open_pull(project.pins(alpha=2))
    for required, merges in (([], False), (["tests"], False), (["drift-bot / gate"], True)):
        repository.required_checks = required
        run = actions.on_pull(WORKFLOWS / "dependabot-auto-merge.yml", pull, "opened")
        # Not by its log: act can lose what a step prints just before it exits.
        assert bool(pull.auto_merge_by) == merges
        assert run.jobs == {"enable": "success" if merges else "failure"}
