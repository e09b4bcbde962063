"""One update, locked for real by each tool against a private index, gives one answer."""

import hashlib
import os
import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.kit import BREAKING, CONFIG, COSMETIC, TOOLS, package_index, publish_kit
from tests.support.repos import Repo

pytestmark = pytest.mark.registry

UV = find_uv_bin()
BLOCK = (
    '[{"name":"search","description":"Find things.","input_schema":{"type":"object",'
    '"properties":{"q":{"type":"string"%s}}}}]'
)


def fingerprint(extra):
    return hashlib.sha256((BLOCK % extra).encode()).hexdigest()


def tool(requirement, *arguments):
    name = re.match(r"\w+", requirement)[0]
    return [UV, "tool", "run", "--python", sys.executable, "--from", requirement, name, *arguments]


def pyproject(kit, more):
    head = '[project]\nname = "agent"\nversion = "1"\nrequires-python = ">=3.11"\n'
    body = f'dependencies = ["kit=={kit}"]\n[dependency-groups]\ndev = ["bystander"]\n'
    return {"pyproject.toml": head + body + more}


def uv_project(kit, url):
    return pyproject(kit, f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n')


FORMATS = {
    "uv.lock": (uv_project, [UV, "lock"]),
    "pylock.toml": (uv_project, [UV, "pip", "compile", "pyproject.toml", "-o", "pylock.toml"]),
    "pyproject.toml": (uv_project, ["true"]),
    "requirements.txt": (
        lambda kit, url: {"requirements.in": f"-i {url}\nkit=={kit}\n"},
        [
            UV,
            "pip",
            "compile",
            "requirements.in",
            "--generate-hashes",
            "--emit-index-url",
            "-o",
            "requirements.txt",
        ],
    ),
    "poetry.lock": (
        lambda kit, url: pyproject(kit, f'[[tool.poetry.source]]\nname = "own"\nurl = "{url}"\n'),
        tool("poetry>=2,<3", "lock"),
    ),
    "pdm.lock": (
        lambda kit, url: pyproject(
            kit,
            "[tool.pdm]\ndistribution = false\n"
            f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{url}"\n',
        ),
        tool("pdm[locked]>=2.20,<3", "lock"),
    ),
    "Pipfile.lock": (
        lambda kit, url: {
            "Pipfile": f'[[source]]\nname = "own"\nurl = "{url}"\nverify_ssl = false\n'
            f'[packages]\nkit = "=={kit}"\n[dev-packages]\nbystander = "*"\n'
        },
        tool("pipenv>=2024", "lock"),
    ),
}
NO_DEV_GROUP = "import importlib.util\nassert not importlib.util.find_spec('bystander')\n"


@pytest.fixture(params=FORMATS)
def locked(request, tmp_path):
    """The lock's name, a repository on kit 1.0, and a function that commits another version."""
    manifest, lock_command = FORMATS[request.param]
    repo = Repo(tmp_path / "a repö")
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, tmp_path / "venv"], check=True)
    env = {**os.environ, "VIRTUAL_ENV": str(tmp_path / "venv"), "PDM_CHECK_UPDATE": "false"}
    repo.write(
        {"drift-bot.toml": CONFIG, "tools.py": NO_DEV_GROUP + TOOLS, ".gitignore": ".pdm-python"}
    )
    with package_index(publish_kit(tmp_path / "wheels")) as url:

        def require(version, lock=True):
            repo.write(manifest(version, url))
            if lock:
                subprocess.run(lock_command, cwd=repo.path, env=env, check=True)
            repo.commit()

        require("1.0")
        yield request.param, repo, require


def test_an_update_its_forecast_and_a_lock_left_behind(locked):
    name, repo, require = locked
    forecast = repo.run("forecast", f"kit=={COSMETIC}", "--no-blame", "--format", "json").target
    assert forecast["head"], forecast["failures"]
    assert forecast["head"]["fingerprint"] == fingerprint(',"title":"Q"')

    require(BREAKING)
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", ["kit"]), target["failures"]
    assert target["packages"] == [{"name": "kit", "base": "1.0", "head": BREAKING}]
    assert target["base"]["fingerprint"] == fingerprint("")
    assert target["head"]["fingerprint"] == fingerprint(',"maxLength":3')
    assert (target["head"]["lock"], target["head"]["locked"]) == (name, name != "pyproject.toml")

    if name != "pyproject.toml":
        require(COSMETIC, lock=False)
        stale = repo.check()
        assert (stale.code, stale.target["verdict"]) == (3, "error")
        assert "ock again" in stale.target["failures"][0]["message"]
