"""One update, locked for real by each tool against a private index, gives one answer."""

import hashlib
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from drift_bot.ecosystems.python.installers import TOOLS as INSTALLERS
from drift_bot.ecosystems.python.installers import fetch_tool
from drift_bot.editors.edit import Edit
from drift_bot.editors.relock import relocked
from drift_bot.measure.workbench import workbench
from tests.ecosystems.trees import AS_RELEASED, UV, bare_context, plan_of, shell
from tests.support.kit import BREAKING, CONFIG, COSMETIC, TOOLS, package_index, publish_kit
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

BLOCK = (
    '[{"name":"search","description":"Find things.","input_schema":{"type":"object",'
    '"properties":{"q":{"type":"string"%s}}}}]'
)


def fingerprint(extra):
    return hashlib.sha256((BLOCK % extra).encode()).hexdigest()


def pyproject(kit, more):
    head = '[project]\nname = "agent"\nversion = "1"\nrequires-python = ">=3.11"\n'
    body = f'dependencies = ["kit=={kit}"]\n[dependency-groups]\ndev = ["bystander"]\n'
    return {"pyproject.toml": head + body + more}


def uv_project(kit, url):
    return pyproject(kit, f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n')


FORMATS = {
    "uv.lock": (uv_project, "uv lock"),
    "pylock.toml": (uv_project, "uv pip compile pyproject.toml -o pylock.toml"),
    "pyproject.toml": (uv_project, "true"),
    "requirements.txt": (
        lambda kit, url: {"requirements.in": f"-i {url}\nkit=={kit}\n"},
        "uv pip compile requirements.in --generate-hashes --emit-index-url -o requirements.txt",
    ),
    "poetry.lock": (
        lambda kit, url: pyproject(kit, f'[[tool.poetry.source]]\nname = "own"\nurl = "{url}"\n'),
        "poetry lock",
    ),
    "pdm.lock": (
        lambda kit, url: pyproject(
            kit,
            "[tool.pdm]\ndistribution = false\n"
            f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{url}"\n',
        ),
        "pdm lock",
    ),
    "Pipfile.lock": (
        lambda kit, url: {
            "Pipfile": f'[[source]]\nname = "own"\nurl = "{url}"\nverify_ssl = false\n'
            f'[packages]\nkit = "=={kit}"\n[dev-packages]\nbystander = "*"\n'
        },
        "pipenv lock",
    ),
}
NO_DEV_GROUP = "import importlib.util\nassert not importlib.util.find_spec('bystander')\n"


class Project(Repo):
    """Its first commit locks kit 1.0, in a folder below the root."""

    def __init__(self, tmp_path, index, lock_name):
        super().__init__(tmp_path / "a repö")
        self.index, self.lock = index, f"app/{lock_name}"
        self._manifest, self._lock_command = FORMATS[lock_name]
        self._venv = tmp_path / "venv"
        subprocess.run([UV, "venv", "-q", "--python", sys.executable, self._venv], check=True)
        self.write(
            {
                "drift-bot.toml": CONFIG + 'path = "app"',
                "app/tools.py": NO_DEV_GROUP + TOOLS,
                ".gitignore": ".pdm-python\n.venv",
            }
        )
        self.require("1.0")

    def shell(self, command):
        shell(self, command, VIRTUAL_ENV=str(self._venv))

    def require(self, version, lock=True):
        files = self._manifest(version, self.index)
        self.write({f"app/{name}": text for name, text in files.items()})
        if lock:
            self.shell(f"cd app && {self._lock_command}")
        self.commit()

    def checked_update(self):
        target = self.check().target
        assert (target["verdict"], target["culprits"]) == ("breaking", ["kit"]), target["failures"]
        assert target["packages"] == [{"name": "kit", "base": "1.0", "head": BREAKING}]
        assert target["base"]["fingerprint"] == fingerprint("")
        assert target["head"]["fingerprint"] == fingerprint(',"maxLength":3')
        assert target["head"]["lock"] == self.lock
        assert target["head"]["locked"] == (self.lock != "app/pyproject.toml")
        return target

    def assert_that_a_lock_left_behind_is_an_error(self):
        self.require(COSMETIC, lock=False)
        stale = self.check()
        assert (stale.code, stale.target["verdict"]) == (3, "error")
        assert "ock again" in stale.target["failures"][0]["message"]


@pytest.fixture
def index(tmp_path):
    with package_index(publish_kit(tmp_path / "wheels")) as url:
        yield url


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "pyproject.toml", "requirements.txt"])
def test_a_forecast_an_update_and_a_lock_left_behind(tmp_path, index, name):
    repo = Project(tmp_path, index, name)
    forecast = repo.run("forecast", f"kit=={COSMETIC}", "--no-blame", "--format", "json").target
    assert forecast["head"], forecast["failures"]
    assert forecast["head"]["fingerprint"] == fingerprint(',"title":"Q"')
    repo.require(BREAKING)
    repo.checked_update()
    if name != "pyproject.toml":
        repo.assert_that_a_lock_left_behind_is_an_error()


@pytest.mark.registry
@pytest.mark.parametrize("lock", ["poetry.lock", "pdm.lock", "Pipfile.lock"])
def test_an_upgrade_and_a_lock_left_behind(tmp_path, monkeypatch, index, lock):
    empty = Repo(tmp_path / "empty")
    empty.commit({"README": ""})
    with bare_context(empty) as context:
        name = FORMATS[lock][1].split()[0]
        program = fetch_tool(replace(context, env=AS_RELEASED), name, INSTALLERS[name])
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PDM_CHECK_UPDATE", "false")
    # These remember an index by its name or its address, which other runs have used too.
    monkeypatch.setenv(f"{program.name.upper()}_CACHE_DIR", str(tmp_path / "cache"))
    repo = Project(tmp_path, index, lock)

    # These tools take seconds to start, so the upgrade that a forecast makes is the update too.
    with workbench(repo.path, cache=False) as bench:
        upgraded = relocked(bench, plan_of(bench, path="app"), [Edit("kit", BREAKING)]).revision
        repo.commit({path: upgraded.read(path) for path in upgraded.files})
    repo.checked_update()
    repo.assert_that_a_lock_left_behind_is_an_error()
