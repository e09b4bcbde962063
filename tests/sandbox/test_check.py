"""Whole commands on a careless agent: as root and not, and where nothing can be contained."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, ROOT
from tests.support.kit import BREAKING, HARMLESS, KitRepo, package_index
from tests.support.optional import need_program, need_sandbox
from tests.support.repos import LAST_COMMIT

SECRET = "s3cr3tVALUE987"
CAPTURE = '[targets.agent]\ncapture = "python app.py"\nrequests = 1\n'
AGENT = """
import contextlib, json, os, socket, subprocess, urllib.request, kit
if os.path.exists(".env"):
    os.environ.update(line.strip().split("=", 1) for line in open(".env"))
def ask(system="You help.", more_tools=()):
    body = {"model": "claude-x", "max_tokens": 9, "system": system}
    body["messages"] = [{"role": "user", "content": "hi"}]
    body["tools"] = [kit.tool("search", "Find things."), *more_tools]
    urllib.request.urlopen("https://api.anthropic.com/v1/messages", json.dumps(body).encode())
"""
NOBODY = 65534


@pytest.fixture(autouse=True)
def sandbox():
    need_sandbox()


def agent(tmp_path, source, files=None):
    return KitRepo(tmp_path, {"drift-bot.toml": CAPTURE, "app.py": AGENT + source, **(files or {})})


def all_that_was_kept(tmp_path, *ran):
    cache = [path for path in (tmp_path / "drift-bot-cache").rglob("*") if path.is_file()]
    assert cache
    return "".join(
        [*(one.stdout + one.stderr for one in ran), *map(str, map(Path.read_bytes, cache))]
    )


def test_the_git_state_is_the_same_on_both_sides_and_git_still_works(tmp_path):
    questions = "git status; git log; git describe --dirty; git rev-parse HEAD; git ls-files app.py"
    source = f"""
import hashlib
state = subprocess.check_output(["sh", "-ec", {questions!r}], text=True) + os.getcwd()
assert "working tree clean" in state and "app.py" in state, state
ask(hashlib.sha256(state.encode()).hexdigest())
"""
    repo = agent(tmp_path, source)
    repo.git("tag", "v1")
    repo.bump(HARMLESS, {"NOTES.md": "New."})
    ran = repo.check()
    assert (ran.target["verdict"], ran.target["coverage"]["contained"]) == ("clean", True)


def test_untracked_secrets_and_links_out_do_not_enter_the_checkout(tmp_path):
    real = tmp_path / "real-data"
    real.mkdir()
    config = f'{CAPTURE}build = "touch data/built; ls -A . data > listing"\n'
    repo = agent(tmp_path, "ask(open('listing').read())", {"drift-bot.toml": config})
    key = "-----BEGIN PRIVATE KEY-----\\n" + "A" * 64
    secrets = {".env": "A=1", "api/.env.local": "A=1"}
    repo.write({**secrets, "project-1a2b.json": f'{{"private_key": "{key}"}}', ".env.example": ""})
    (repo.path / "data").symlink_to(real)
    (repo.path / "inner").symlink_to("app.py")

    ran = repo.run("render", "--format", "json")
    assert ran.code == 0, ran.stderr
    kept = all_that_was_kept(tmp_path, ran)
    assert all(name in kept for name in (".env.example", "inner", "built"))
    assert not any(name in kept for name in ("project-1a2b", r".env\\n", r"api\\"))
    assert list(real.iterdir()) == []


def test_credentials_stay_out_of_reports_and_the_cache(tmp_path):
    source = """
token = os.environ["CRM_TOKEN"]
assert kit.EXTRA != {"title": "Q"}, token
hosted = {"type": "mcp_toolset", "name": "crm", "authorization": "written-in-the-source"}
ask(f"Log in with {token}. {kit.EXTRA}", [hosted | kit.EXTRA])
"""
    repo = agent(tmp_path, source, {".env": f"CRM_TOKEN={SECRET}\n"})
    repo.bump(BREAKING)
    changed = repo.check("--no-blame")
    repo.bump("1.2")
    crashed = repo.check("--no-blame")
    assert "AssertionError: ***" in crashed.stdout
    kept = all_that_was_kept(tmp_path, changed, crashed)
    assert "Log in with ***" in kept
    assert SECRET not in kept
    assert "written-in-the-source" not in kept


def test_an_install_gets_only_what_installers_and_its_own_settings_name(tmp_path):
    repo = agent(tmp_path, "assert open('given').read().strip() == 'given::test:'; ask()")
    script = 'uv pip install -r requirements.txt; echo "given:$DATABASE_URL:$MODE:" > given'
    config = f"{CAPTURE}install = '{script}'\nenv = {{ MODE = 'test' }}\n"
    with package_index(repo.wheels, password=SECRET) as index:
        private = index.replace("//", "//user:${INDEX_PASSWORD}@")
        requirements = f"--index-url {private}\nkit==1.0\n"
        repo.commit({"drift-bot.toml": config, "requirements.txt": requirements})
        ran = repo.run("render", env={"DATABASE_URL": "production", "INDEX_PASSWORD": SECRET})
    assert ran.code == 0, ran.stderr


def as_root():
    return [need_program("unshare"), "--map-root-user"] if os.geteuid() else []


def as_an_ordinary_user(empty):
    """For root: nobody, who is let into the closed folders above Python and this checkout."""
    if os.geteuid():
        return []
    needed = (ROOT, Path(sys.prefix), Path(sys.base_prefix).resolve())
    closed = {above for path in needed for above in path.parents if not above.stat().st_mode & 1}
    steps = [f"mount -t overlay -o lowerdir={empty}:{path} none {path}" for path in sorted(closed)]
    steps.append(f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"')
    return [need_program("unshare"), "--mount", "sh", "-ec", "\n".join(steps), "sh"]


def where_no_namespace_may_be_made():
    """With a network of its own, so that a provider's name leads nowhere whatever goes wrong."""
    steps = 'ip link set lo up; echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'
    need_program("ip")
    return [need_program("unshare"), "--map-root-user", "--net", "sh", "-ec", steps, "sh"]


def checked_under(prefix, repo, home):
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [*prefix, *COMMAND, *LAST_COMMIT, "--no-blame"]
    done = subprocess.run(command, cwd=repo.path, env=env, capture_output=True, text=True)
    assert done.stdout, f"{shlex.join(command)}\n{done.stderr}"
    return json.loads(done.stdout)["targets"][0]


@pytest.mark.slow
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_careless_agent_does_no_harm(user, production):
    with tempfile.TemporaryDirectory() as name:
        home, empty = Path(name, "home"), Path(name, "empty")
        empty.mkdir()
        home.mkdir()
        (home / "notes").write_text("private")
        source = f"""
assert (os.geteuid() == 0) == {user == "root"}
assert not os.path.exists("{home}/notes")
with contextlib.suppress(OSError):
    open("{home}/notes", "w")
with contextlib.suppress(OSError):
    urllib.request.urlopen("{production.url}", b"ok")
open("state", "x")
ask()
"""
        repo = agent(home, source)
        repo.bump(BREAKING)
        if user == "ordinary" and not os.geteuid():
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", name], check=True)
        found = checked_under(
            as_root() if user == "root" else as_an_ordinary_user(empty), repo, home
        )
        assert (home / "notes").read_text() == "private"
    assert (found["verdict"], production.got) == ("breaking", []), found
    assert found["coverage"]["contained"]
    assert found["coverage"]["refused"] == [f"localhost:{production.server_port}"]


@pytest.mark.slow
def test_where_runs_cannot_be_contained_the_report_says_so_and_other_hosts_are_refused(tmp_path):
    need_program("node")
    script = """
fetch("https://node.example.invalid").then(() => require("net").connect(6379, "cache.invalid"))
"""
    source = f"""
with contextlib.suppress(OSError):
    urllib.request.urlopen("https://hooks.example.invalid", b"ok")
with contextlib.suppress(OSError):
    socket.create_connection(("db.example.invalid", 5432))
subprocess.run(["node", "-e", {script!r}])
subprocess.run(["curl", "-s", "https://curl.example.invalid"])
open("state", "x")
ask()
"""
    repo = agent(tmp_path, source)
    repo.bump(BREAKING)
    found = checked_under(where_no_namespace_may_be_made(), repo, tmp_path)
    assert (found["verdict"], found["coverage"]["contained"]) == ("breaking", False), found
    assert found["coverage"]["refused"] == [
        *("cache.invalid:6379", "curl.example.invalid", "db.example.invalid:5432"),
        *("hooks.example.invalid", "node.example.invalid"),
    ]


@pytest.mark.parametrize(("runner", "changed"), [("github-hosted", True), ("self-hosted", False)])
def test_the_action_lifts_the_restriction_only_on_githubs_own_runners(tmp_path, runner, changed):
    for name, body in {"sysctl": "echo 1", "sudo": f'echo "$@" > {tmp_path}/asked'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": str(tmp_path), "RUNNER_ENVIRONMENT": runner}
    subprocess.run([need_program("bash"), ROOT / "action/allow-namespaces.sh"], env=env, check=True)
    assert (tmp_path / "asked").exists() == changed
