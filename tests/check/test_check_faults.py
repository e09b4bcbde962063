"""No fault may give a false `clean`, leave a process running, or change the user's repository."""

import os
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from drift_bot.core.errors import Undetermined
from tests.ecosystems.trees import inventory
from tests.support.cli import COMMAND, drift_bot
from tests.support.kit import BREAKING, COSMETIC, KitRepo, package_index
from tests.support.optional import missing, need_program
from tests.support.repos import LAST_COMMIT

pytestmark = pytest.mark.slow


@pytest.fixture
def repo(tmp_path):
    repo = KitRepo(tmp_path)
    repo.bump(COSMETIC)
    return repo


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_a_dirty_working_tree_is_measured_and_left_alone(repo):
    repo.git("switch", "-c", "topic")
    repo.write({"staged.txt": "x"})
    repo.git("add", "staged.txt")
    new_module = {"words.py": "TEXT = 'Find things.'", ".gitignore": "ignored", "ignored": ""}
    tools = (
        "import kit, os, words\nassert not os.path.exists('ignored')\n"
        "TOOLS = [kit.tool('search', words.TEXT)]"
    )
    repo.write(repo.pins(kit=BREAKING) | new_module | {"tools.py": tools, "sub/folder/x": ""})
    before = contents(repo.path)
    # As inside a git hook.
    env = {"GIT_INDEX_FILE": str(repo.path / ".git/index")}
    ran = drift_bot("check", "--format", "json", cwd=repo.path / "sub/folder", env=env)
    assert (ran.target["verdict"], ran.target["culprits"]) == ("breaking", ["kit"])
    assert contents(repo.path) == before


def test_a_merge_commit_names_the_pull_requests_head(repo):
    repo.git("switch", "-c", "topic")
    head = repo.commit()
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "-m", "merge", "topic")
    assert repo.check().json["commits"]["pr_head"] == head


def test_a_clone_that_lacks_base_says_how_to_fetch_it(repo, tmp_path):
    repo.git("clone", "--depth=1", repo.path.as_uri(), tmp_path / "clone")
    ran = drift_bot(*LAST_COMMIT, cwd=tmp_path / "clone")
    assert (ran.code, "fetch-depth" in ran.stderr) == (2, True)


def test_a_shallow_partial_sparse_clone(repo, tmp_path):
    repo.bump(BREAKING)
    repo.git("config", "uploadpack.allowFilter", "true")
    options = "--depth=2", "--filter=blob:none", "--sparse"
    repo.git("clone", *options, repo.path.as_uri(), tmp_path / "clone")
    before = contents(tmp_path / "clone")
    ran = drift_bot(*LAST_COMMIT, cwd=tmp_path / "clone")
    assert (ran.code, ran.target["verdict"], "fetch-depth" in ran.stderr) == (1, "breaking", False)
    assert contents(tmp_path / "clone") == before


@pytest.mark.parametrize("ref", ["nowhere", "--output=x"])
def test_a_missing_ref(repo, ref):
    ran = repo.run("check", f"--base={ref}")
    assert (ran.code, ran.stdout) == (2, "")
    assert f"{ref!r} is not a commit" in ran.stderr


def test_outside_a_repository(tmp_path):
    ran = drift_bot("check", cwd=tmp_path)
    assert (ran.code, "not inside a git repository" in ran.stderr) == (2, True)


def test_a_missing_interpreter(repo):
    repo.commit({".python-version": "3.99"})
    ran = repo.check()
    assert (ran.code, ran.target["verdict"]) == (3, "error")
    assert "Python 3.99, which .python-version names" in ran.target["failures"][0]["message"]


def test_inactive_shims_are_passed_over(repo, tmp_path):
    shims = tmp_path / "manager/shims"
    shims.mkdir(parents=True)
    for name in ("python", "python3", "python3.11", "python3.12", "python3.13"):
        (shims / name).write_text("#!/bin/sh\necho 'pyenv: command not found' >&2; exit 127")
        (shims / name).chmod(0o755)
    env = {"PATH": f"{shims}{os.pathsep}{os.environ['PATH']}"}
    assert repo.check("--no-blame", "--python", ">=3.11", env=env).target["verdict"] == "cosmetic"


def test_a_registry_outage_is_an_error_and_never_broken(repo, monkeypatch):
    def fail(request):
        request.send_error(int(request.path.split("/")[2]))
        return True

    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with package_index(repo.wheels, answer=fail) as url, socket.socket() as closed:
        repo.commit({"requirements.txt": f"-i {url}/503\nkit=={BREAKING}"})
        ran = repo.check()
        assert (ran.code, ran.target["verdict"], ran.target["label"]) == (3, "error", None)

        closed.bind(("127.0.0.1", 0))
        for down in (f"{url}/429", f"{url}/403", f"http://127.0.0.1:{closed.getsockname()[1]}"):
            repo.write({"requirements.txt": f"-i {down}\nkit=={BREAKING}"})
            with pytest.raises(Undetermined):
                inventory(repo)


def test_an_npm_outage_is_an_error(repo, tmp_path):
    need_program("npm")
    repo.commit({"requirements.txt": None, "package.json": "{}", "t.json": '[{"name": "t"}]'})
    repo.commit({"package.json": '{"dependencies": {"kit": "1.0.0"}}'})
    with package_index(repo.wheels, answer=lambda request: not request.send_error(503)) as url:
        env = {"npm_config_registry": url, "npm_config_fetch_retries": "0"}
        ran = repo.check("--command", "cat t.json", env=env)
    assert (ran.code, [failure["side"] for failure in ran.target["failures"]]) == (3, ["head"])


def test_a_hanging_head_is_an_error(repo):
    repo.bump(BREAKING, {"tools.py": "import time; time.sleep(600)"})
    ran = repo.check("--timeout", "2")
    assert (ran.code, ran.target["failures"][-1]["side"]) == (3, "head")
    assert "timed out" in ran.target["failures"][-1]["message"]


@pytest.mark.parametrize("kilobytes", [16, 64, 160])
def test_a_full_disk(repo, tmp_path, kilobytes):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    small = tmp_path / "small"
    small.mkdir()
    mount = f"mount -t tmpfs -o size={kilobytes}k none {shlex.quote(str(small))}"
    if subprocess.run([need_program("unshare"), *private[1:], mount]).returncode:
        missing("this user cannot mount a small disk")
    script = f"{mount} && {shlex.join(COMMAND + LAST_COMMIT)}"
    env = {**os.environ, "TMPDIR": str(small)}
    done = subprocess.run(
        [*private, script], cwd=repo.path, env=env, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stdout + done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_being_stopped_in_the_middle_of_an_install(repo, tmp_path, ending):
    pids, scratch = tmp_path / "pids", tmp_path / "tmp"
    scratch.mkdir()
    pids.touch()
    before = contents(repo.path)
    install = f"sleep 600 & echo $$ $! >> {pids}; wait"
    env = {**os.environ, "TMPDIR": str(scratch)}
    command = [*COMMAND, *LAST_COMMIT, "--install", install]
    with subprocess.Popen(command, cwd=repo.path, env=env, stdout=subprocess.PIPE) as running:
        eventually(lambda: len(pids.read_text().split()) == 4)
        running.send_signal(ending)
        assert running.communicate()[0] == b""
    assert running.returncode == (130 if ending == signal.SIGINT else -9)
    eventually(lambda: not any(map(is_running, pids.read_text().split())))
    assert contents(repo.path) == before
    if ending == signal.SIGKILL:  # it could not clean up, so the next check must
        assert (
            repo.check("--no-blame", env={"TMPDIR": str(scratch)}).target["verdict"] == "cosmetic"
        )
    assert not list(Path(scratch).glob("drift-bot-*"))
