"""One update, locked for real by each tool against a private index, gives one answer."""

import hashlib
import re
import subprocess
import sys
from functools import cache

import pytest

from tests.ecosystems.trees import UV, shell
from tests.support.kit import BREAKING, CONFIG, COSMETIC, TOOLS, package_index, publish_kit
from tests.support.repos import Repo

pytestmark = pytest.mark.registry

BLOCK = (
    '[{"name":"search","description":"Find things.","input_schema":{"type":"object",'
    '"properties":{"q":{"type":"string"%s}}}}]'
)


def fingerprint(extra):
    return hashlib.sha256((BLOCK % extra).encode()).hexdigest()


@cache
def program(requirement):
    name = re.match(r"\w+", requirement)[0]
    run = [UV, "tool", "run", "--python", sys.executable, "--from", requirement]
    return subprocess.check_output([*run, "which", name], text=True).strip()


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


TOOL_OF = {
    "poetry.lock": "poetry>=2,<3",
    "pdm.lock": "pdm[locked]>=2.20,<3",
    "Pipfile.lock": "pipenv>=2024",
}


@pytest.fixture
def index(tmp_path):
    with package_index(publish_kit(tmp_path / "wheels")) as url:
        yield url


@pytest.mark.parametrize("name", FORMATS)
def test_an_update_its_forecast_its_hold_and_a_lock_left_behind(tmp_path, index, name):
    manifest, lock_command = FORMATS[name]
    repo, venv = Repo(tmp_path / "a repö"), tmp_path / "venv"
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, venv], check=True)
    programs = [program(TOOL_OF[name])] if name in TOOL_OF else []

    def run(command):
        shell(repo, command, *programs, VIRTUAL_ENV=str(venv), PDM_CHECK_UPDATE="false")

    def require(version, lock=True):
        repo.write({f"app/{file}": text for file, text in manifest(version, index).items()})
        if lock:
            run(f"cd app && {lock_command}")
        repo.commit()

    repo.write(
        {
            "drift-bot.toml": CONFIG + 'path = "app"',
            "app/tools.py": NO_DEV_GROUP + TOOLS,
            ".gitignore": ".pdm-python\n.venv",
        }
    )
    require("1.0")
    forecast = repo.run("forecast", f"kit=={COSMETIC}", "--no-blame", "--format", "json").target
    assert forecast["head"], forecast["failures"]
    assert forecast["head"]["fingerprint"] == fingerprint(',"title":"Q"')

    require(BREAKING)
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", ["kit"]), target["failures"]
    assert target["packages"] == [{"name": "kit", "base": "1.0", "head": BREAKING}]
    assert target["base"]["fingerprint"] == fingerprint("")
    assert target["head"]["fingerprint"] == fingerprint(',"maxLength":3')
    assert target["head"]["lock"] == f"app/{name}"
    assert target["head"]["locked"] == (name != "pyproject.toml")

    if name != "pyproject.toml":
        require(COSMETIC, lock=False)
        stale = repo.check()
        assert (stale.code, stale.target["verdict"]) == (3, "error")
        assert "ock again" in stale.target["failures"][0]["message"]

    # test_python_holds.py runs the commands of the installers that need no registry.
    if programs:
        repo.git("reset", "--hard", "HEAD~1")
        run(target["blame"]["hold"])
        lock = (repo.path / "app" / name).read_text()
        assert re.search(r'"kit"[^/]*?"?version"?\W+([\d.]+)', lock)[1] == "1.0"
