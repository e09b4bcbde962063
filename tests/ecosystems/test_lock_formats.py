"""Each Python installer for real, against a private index: lock, hold, install, fall behind."""

import os

import pytest
from msgspec.structs import replace

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.python.installers import TOOLS, fetch_tool
from drift_bot.editors.edit import Edit
from drift_bot.measure.install import prepare
from drift_bot.measure.workbench import workbench
from tests.ecosystems.trees import (
    AS_RELEASED,
    inventory,
    plan_of,
    project,
    relock,
    shell,
    versions,
)
from tests.support.kit import package_index
from tests.support.repos import Repo
from tests.support.wheels import wheel

pytestmark = pytest.mark.slow

# The update took lib to 2.0, and with it the core that it pins. The range also admits 1.0.5.
HELD = [Edit("core", "1.0", follows=True), Edit("lib", "1.0", bound="<1.1")]
AFTER_HOLDING = {"lib": "1.0", "core": "1.0", "other": "2.0"}

STANDARD = project("a", "lib>=2", "other>=2", more='[dependency-groups]\ndev = ["unused"]\n')
FOR_UV = STANDARD + '[[tool.uv.index]]\nurl = "INDEX"\ndefault = true\n'
FOR_PDM = STANDARD + '[tool.pdm]\ndistribution = false\nsource = [{name = "pypi", url = "INDEX"}]'
FOR_POETRY = """[tool.poetry]
package-mode = false
source = [{name = "own", url = "INDEX"}]
[tool.poetry.dependencies]
python = "^3.11"
lib = {version = "^2.0"}  # why
other = ">=2"
[tool.poetry.group.dev.dependencies]
unused = "*"
"""
FOR_PIPENV = """[[source]]
name = "own"
url = "INDEX"
verify_ssl = false
[packages]
lib = ">=2"  # why
other = ">=2"
[dev-packages]
unused = "*"
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "1.0.5", "2.0"):
        wheel(folder, "lib", version, requires=[f"core=={version}"])
        for name in ("core", "other", "unused"):
            wheel(folder, name, version)
    with package_index(folder) as url:
        yield url


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "a repö")


def leave_the_lock_behind(repo, manifest):
    """Ask for an `other` that the lock does not have."""
    file = repo.path / "app" / manifest
    text = file.read_text()
    file.write_text(text.replace("other>=2", "other==1.0").replace('= ">=2"\n', '= "==1.0"\n'))


@pytest.mark.parametrize(
    ("manifest", "text", "command"),
    [
        ("pyproject.toml", FOR_UV, "uv lock"),
        ("pyproject.toml", FOR_UV, "uv pip compile pyproject.toml -o pylock.toml"),
        (
            "requirements.in",
            "-i INDEX\nlib>=2\nother>=2\n",
            "uv pip compile requirements.in --generate-hashes --emit-index-url -o requirements.txt",
        ),
    ],
    ids=["uv.lock", "pylock.toml", "requirements.txt"],
)
def test_a_lock_that_uv_writes(repo, index, manifest, text, command):
    repo.commit({f"app/{manifest}": text.replace("INDEX", index)})
    shell(repo, f"cd app && {command}")
    assert any("lib>=1.0,<1.1" in text for text in relock(repo, HELD, path="app"))
    leave_the_lock_behind(repo, manifest)
    found = inventory(repo, path="app")
    assert (versions(found), found.locked, found.unmet) == (AFTER_HOLDING, True, ("other==1.0",))


def test_a_project_with_no_lock(repo, index):
    repo.commit({"app/pyproject.toml": FOR_UV.replace("INDEX", index)})
    relock(repo, [Edit("lib", "1.0")], path="app")
    found = inventory(repo, path="app")
    assert (versions(found), found.locked) == (AFTER_HOLDING, False)


@pytest.mark.registry  # the installers themselves
@pytest.mark.parametrize(
    ("lock", "manifest", "text", "line"),
    [
        ("poetry.lock", "pyproject.toml", FOR_POETRY, 'lib = {version = ">=1.0,<1.1"}  # why'),
        ("pdm.lock", "pyproject.toml", FOR_PDM, '"lib>=1.0,<1.1"'),
        ("Pipfile.lock", "Pipfile", FOR_PIPENV, 'lib = ">=1.0,<1.1"  # why'),
    ],
    ids=["poetry", "pdm", "pipenv"],
)
def test_a_lock_of_another_tool(tmp_path, monkeypatch, repo, index, lock, manifest, text, line):
    # These remember an index by its name or its address, which other runs have used too.
    for tool in ("POETRY", "PDM", "PIPENV"):
        monkeypatch.setenv(f"{tool}_CACHE_DIR", str(tmp_path / "cache"))
    repo.commit({f"app/{manifest}": text.replace("INDEX", index), f"app/{lock}": ""})
    with workbench(repo.path, cache=False) as bench:
        context = prepare(bench, plan_of(bench, path="app"))
        name = context.recipe.installer.name
        program = fetch_tool(replace(context, env=AS_RELEASED), name, TOOLS[name])
        # From here on it is the user's own, and needs no certificates for a real registry.
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        context = prepare(bench, plan_of(bench, path="app"))
        context.lock.unlink()
        context.recipe.installer.relock(context)
        repo.commit({f"app/{lock}": context.lock.read_bytes()})

    assert any(line in text for text in relock(repo, HELD, path="app"))
    if name == "poetry":  # it refuses to install a lock that is behind
        found = inventory(repo, path="app")
        assert (versions(found), found.unmet) == (AFTER_HOLDING, ())
        leave_the_lock_behind(repo, manifest)
        with pytest.raises(Undetermined, match="lock again"):
            inventory(repo, path="app")
    else:
        leave_the_lock_behind(repo, manifest)
        found = inventory(repo, path="app")
        assert (versions(found), found.unmet) == (AFTER_HOLDING, ("other==1.0",))
