"""Real workflows and the real Action under act, against the loopback GitHub and nothing else.

Import the `actions` fixture, with `hub`, into a conftest.py to use it.
"""

import compileall
import hashlib
import json
import os
import py_compile
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import yaml
from uv import find_uv_bin

from tests.support.cli import ROOT
from tests.support.github_spec import DOWNLOAD_ENVIRONMENT, DOWNLOADS
from tests.support.optional import missing, need_program, need_python

WORKFLOWS = ROOT / "templates/workflows"
SERIES = sysconfig.get_python_version()
_STAND_INS = Path(__file__).with_name("act_stand_ins")
_CHATTER = re.compile(r"^LocalRepositoryCache|(Run|Success -) (Pre|Post) ")
_UNCHECKED = py_compile.PycInvalidationMode.UNCHECKED_HASH


@pytest.fixture
def actions(hub, tmp_path):
    return Actions(hub, tmp_path / "actions")


def wheelhouse(requirements, python=SERIES, options=("--no-deps",)):
    """A folder of the wheels that a requirements file pins, downloaded once."""
    key = hashlib.sha256(requirements.read_bytes() + python.encode()).hexdigest()[:16]
    folder = DOWNLOADS / f"wheels-{key}"
    if not folder.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.mkdtemp(dir=DOWNLOADS)
        pip = [find_uv_bin(), "tool", "run", "--quiet", "--python", sys.executable, "pip"]
        download = ["download", "-q", *options, "--only-binary", ":all:", "-d", scratch]
        wanted = ["--python-version", f"{python}.99", "-r", requirements]
        subprocess.run([*pip, *download, *wanted], env=DOWNLOAD_ENVIRONMENT, check=True)
        try:
            Path(scratch).rename(folder)
        except OSError:  # another test was quicker
            shutil.rmtree(scratch)
    return folder


def _uv_cache(requirements):
    """A cache whose packages come with bytecode, or each job would spend seconds compiling it."""
    folder, wheels = DOWNLOADS / "uv-cache", wheelhouse(requirements)
    compiled = wheels / "has-bytecode"
    if not (compiled.exists() and folder.exists()):
        with tempfile.TemporaryDirectory() as scratch:
            install = [find_uv_bin(), "pip", "install", "-q", "--python", sys.executable]
            places = ["--cache-dir", folder, "--no-index", "-f", wheels, "--target", scratch]
            subprocess.run([*install, *places, "-r", requirements], check=True)
        unused = re.compile("/(pygments|rich|markdown_it|pycparser)/")
        for unpacked in folder.glob("archive-*"):
            compileall.compile_dir(unpacked, rx=unused, quiet=2, invalidation_mode=_UNCHECKED)
        compiled.touch()
    return folder


def in_older_syntax(workflow):
    """act and actionlint know neither `uses: $/` nor `queue`. Both run one workflow at a time."""
    text = workflow.replace("uses: $/.\n", "uses: self/drift-bot@self\n")
    return text.replace("uses: $/", "uses: ./").replace("  queue: max\n", "")


def shipped_source(source, root=ROOT):
    """What a runner downloads for `uses:`. The bulk is linked, or act copies it for every step."""
    for name in ("action", "scan", ".github"):
        shutil.copytree(root / name, source / name)
    for workflow in source.glob(".github/workflows/*"):
        workflow.write_text(in_older_syntax(workflow.read_text()))
    shutil.copy(root / "action.yml", source)
    for name in ("drift_bot", "templates", "requirements"):
        (source / name).symlink_to(root / name)
    return source


@cache
def _isolation():
    command = [need_program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        missing("this user cannot make a network namespace, which act must run in")
    return command


def granted(workflow, job=None):
    """What a workflow asks for its token: for one job, or for all, since act has only one token."""
    jobs = yaml.safe_load(workflow.read_text())["jobs"]
    asked = [
        pair
        for name in jobs
        if job in (None, name)
        for pair in jobs[name].get("permissions", {}).items()
    ]
    return dict(sorted(asked))  # "write" sorts last, and so wins


@dataclass
class WorkflowResult:
    id: int
    code: int
    log: str
    jobs: dict
    """Each job that ran, and its result."""
    outputs: dict
    """The last value that any step gave each output, leaving out empty ones."""
    artifacts: Path


class Actions:
    def __init__(self, hub, folder):
        self.hub = hub
        self.folder = folder
        self.store = hub.store
        self._act = need_program("act")
        self._isolation = _isolation()
        self._uv_cache = _uv_cache(ROOT / "requirements/runtime.txt")
        self.wheels = [wheelhouse(ROOT / "requirements/runtime.txt")]
        """Folders of wheels. Nothing else can be installed."""
        self.source = shipped_source(folder / "source")
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/gh").symlink_to(_STAND_INS / "gh")
        (folder / "bin/jq").symlink_to(need_program("jq"))
        (folder / "bin/uv").symlink_to(find_uv_bin())
        (folder / "bin/python3").symlink_to(Path(sys.executable).resolve())

    def offer_pins_for_the_example(self):
        """Its pydantic has no wheels for Python 3.14, so jobs then get an older Python too."""
        python = SERIES if sys.version_info < (3, 14) else "3.13"
        if python != SERIES:
            (self.folder / f"bin/python{python}").symlink_to(need_python(python))
        pins = ROOT.glob("examples/pydantic-update/*/requirements.txt")
        self.wheels += [wheelhouse(file, python) for file in pins]

    def on_pull(self, workflow, pull, action="synchronize", **settings):
        """Run a workflow on GitHub's test merge, and record the run as GitHub would."""
        about = {"sha": pull.test_merge(), "ref": f"refs/pull/{pull.number}/merge"} | settings
        result = self.run(workflow, "pull_request", pull.event(action), pull.repository, **about)
        conclusion = "failure" if result.code else "success"
        pull.add_run(f".github/workflows/{workflow.name}", conclusion=conclusion)["id"] = result.id
        return result

    def run(
        self,
        workflow,
        name,
        event,
        repository,
        *,
        sha=None,
        ref=None,
        token=None,
        options=(),
        run_id=None,
        attempt=1,
    ):
        """`token` defaults to one with the permissions that the workflow asks for."""
        run_id = run_id or next(self.hub.ids)
        home = self._home()
        (home / "event.json").write_text(json.dumps(event))
        text, workflow = workflow.read_text(), home / workflow.name
        workflow.write_text(in_older_syntax(text))
        variables = {
            "GITHUB_SERVER_URL": self.hub.url,
            "GITHUB_API_URL": self.hub.api_url,
            "GITHUB_GRAPHQL_URL": f"{self.hub.url}/api/graphql",
            "GITHUB_REPOSITORY": repository.name,
            "GITHUB_REF": ref or "refs/heads/main",
            "GITHUB_RUN_ID": run_id,
            "GITHUB_RUN_ATTEMPT": attempt,
            "GITHUB_WORKFLOW_REF": f"{repository.name}/.github/workflows/{workflow.name}@main",
            "SHA_REF": sha or repository.tip,
            "STAND_IN_STORE": self.store,
        }
        command = [
            *(self._act, name, "--json", "-W", workflow, "-e", home / "event.json"),
            *("-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"),
            *("--no-cache-server", "--action-offline-mode", "--no-skip-checkout"),
            *("-s", f"GITHUB_TOKEN={token or self.hub.add_token(granted(workflow))}"),
            *(f"--env={key}={value}" for key, value in variables.items()),
            *(f"--local-repository={use}={path}" for use, path in self._local_copies(workflow)),
            *options,
        ]
        code, printed = self._isolated(command, home)
        return _result(run_id, code, printed, self.store / f"artifacts/{run_id}")

    def _home(self):
        home = self.folder / f"home-{next(self.hub.ids)}"
        (home / ".config/uv").mkdir(parents=True)
        (home / "empty").mkdir()
        links = json.dumps([str(folder) for folder in self.wheels])
        (home / ".config/uv/uv.toml").write_text(f"no-index = true\nfind-links = {links}\n")
        return home

    def _local_copies(self, workflow):
        files = [
            workflow,
            self.source / "action.yml",
            self.source / "scan/action.yml",
            self.source / ".github/workflows/reusable.yml",
        ]
        text = "\n".join(file.read_text() for file in files)
        for owner, name, ref in set(re.findall(r"uses: ([\w-]+)/([\w-]+)\S*@(\w+)", text)):
            ours = name == "drift-bot"
            yield f"{owner}/{name}@{ref}", self.source if ours else _STAND_INS / name

    def _isolated(self, command, home):
        env = {
            "PATH": f"{self.folder / 'bin'}:{Path(need_program('git')).parent}:/usr/bin:/bin",
            "HOME": str(home),
            "ACT_DISABLE_VERSION_CHECK": "1",
            "UV_CACHE_DIR": str(self._uv_cache),
            "UV_PYTHON_DOWNLOADS": "never",
        }
        ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or need_program("ip")
        ours, theirs = socket.socketpair()
        launcher = [sys.executable, "-I", Path(__file__).with_name("act_namespace.py")]
        argv = [*self._isolation, *launcher, theirs.fileno(), self.hub.port, ip, *command]
        with (
            ours,
            theirs,
            subprocess.Popen(
                list(map(str, argv)),
                cwd=home / "empty",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                pass_fds=[theirs.fileno()],
            ) as act,
        ):
            theirs.close()
            _, descriptors, _, _ = socket.recv_fds(ours, 100, 1)
            assert descriptors, act.communicate()[0]
            with self.hub.also_serve(socket.socket(fileno=descriptors[0])):
                try:
                    printed, _ = act.communicate(timeout=400)
                finally:
                    act.kill()
        return act.returncode, printed


def _result(run_id, code, printed, artifacts):
    lines = printed.splitlines()
    records = [json.loads(line) if line.startswith("{") else {"msg": line} for line in lines]
    records = [record for record in records if not _CHATTER.search(record["msg"])]
    log = "\n".join(f"[{record.get('jobID', '')}] {record['msg'].rstrip()}" for record in records)
    jobs = {record["jobID"]: record["jobResult"] for record in records if "jobResult" in record}
    outputs = {
        r["name"]: r["arg"] for r in records if r.get("command") == "set-output" and r["arg"]
    }
    print(log)  # pytest shows it when the test fails
    return WorkflowResult(run_id, code, log, jobs, outputs, artifacts)
