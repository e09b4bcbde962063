"""Each Python installer and layout is relocked for real, and then installed."""

from pathlib import Path

import pytest

from drift_bot.editors.edit import Edit
from drift_bot.editors.relock import relocked
from drift_bot.measure.install import install, prepare
from drift_bot.measure.workbench import workbench
from tests.ecosystems.trees import plan_of, project, script, shell, uv_offline
from tests.support.kit import package_index
from tests.support.repos import Repo
from tests.support.wheels import offline, wheel

pytestmark = pytest.mark.slow

FOLDER = "my service"
# The update took lib to 2.0, and with it the core that it pins. The range also admits 1.0.5.
HELD = [Edit("core", "1.0", follows=True), Edit("lib", "1.0", bound="<1.1")]
COMPILE = "uv pip compile -q -o requirements.txt --emit-find-links"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "1.0.5", "2.0"):
        wheel(folder, "core", version)
        helper = "new-helper" if version == "2.0" else "old-helper"
        wheel(folder, "lib", version, requires=[f"core=={version}", helper])
        wheel(folder, "other", version)
    for name in ("old-helper", "new-helper"):
        wheel(folder, name, "1.0")
    wheel(folder, "framework", "1.0", requires=["lib"])
    return folder


def layouts(wheels):
    """The project's files, the command that locks them, and a line that the hold should write."""
    uv, index = uv_offline(wheels), offline(wheels)

    def pyproject(*dependencies, more=""):
        return {"pyproject.toml": project("a", "other", *dependencies, more=uv + more)}

    members = {
        "p/b/pyproject.toml": project("b", "lib>=2", "core==2.0"),
        "p/c/pyproject.toml": project("c", more="[dependency-groups]\nx = ['Lib==2.0']  # why"),
    }
    pins = "core==2.0\r\nLib == 2.0  # why\r\nnew-helper==1.0\r\nother==2.0\r\n"
    return {
        "uv": (pyproject("lib>=2,<3"), "uv lock", '"lib>=1.0,<1.1"'),
        "uv, transitive": (pyproject("framework"), "uv lock", 'dependencies = ["lib<1.1"]'),
        "uv, an override": (
            pyproject("framework", more="override-dependencies = ['lib>=2']"),
            "uv lock",
            "['lib>=1.0,<1.1']",
        ),
        "uv, a workspace": (
            pyproject("lib", more="workspace.members = ['p/*']") | members,
            "uv lock",
            "x = ['Lib==1.0']  # why",
        ),
        "unlocked": (pyproject("lib==2.0"), "true", '"lib==1.0"'),
        "pylock": (
            pyproject("lib>=2"),
            "uv pip compile -q pyproject.toml -o pylock.toml",
            "#    uv pip compile pyproject.toml -o pylock.toml",
        ),
        "pins by hand": (
            {"requirements.txt": index + "-r base.txt\n", "base.txt": pins},
            "true",
            "core==1.0\r\nLib == 1.0  # why\r\n",
        ),
        "pins, and manifests that agree": (
            {
                "requirements.txt": index + "lib==2.0\nother==2.0\n",
                "pyproject.toml": project("a", "lib>=2"),
                "setup.cfg": "[options]\ninstall_requires = lib==2.0",
            },
            "true",
            "\nlib==1.0\nother==2.0\n",
        ),
        "ranges": ({"requirements.txt": index + "other\nlib==2.0"}, "true", "other\nlib==1.0"),
        "compiled, with hashes": (
            {"requirements.in": index + "-c c.txt\nframework\nother", "c.txt": "lib>=2,<3"},
            f"{COMPILE} requirements.in --generate-hashes",
            "old-helper==1.0 \\\n    --hash=sha256:",
        ),
        "compiled, transitive": (
            {"a.in": index + "framework", "b.in": "other"},
            f"{COMPILE} a.in b.in",
            "framework\nlib<1.1\n",
        ),
        "compiled from pyproject.toml": (
            pyproject("framework"),
            f"{COMPILE} pyproject.toml",
            '"framework", "lib<1.1"]',
        ),
        "script": ({"tool.py": script(wheels, "lib==2.0", "other")}, "true", "['lib==1.0', "),
        "locked script": (
            {"tool.py": script(wheels, "framework", "other")},
            "uv lock --script tool.py",
            '"lib<1.1"]',
        ),
    }


def assert_that_it_holds(repo, line, **keys):
    with workbench(repo.path, cache=False) as bench:
        plan = plan_of(bench, **keys)
        held = relocked(bench, plan, HELD)
        written = [held.revision.text(name) for name in held.revision.changed_from(plan.revision)]
        found = install(bench, held).inventory()
    versions = [found.label(name) for name in ("lib", "core", "old-helper", "other")]
    assert (versions, found.unmet) == (["1.0", "1.0", "1.0", "2.0"], ())
    assert any(line in text for text in written), written


@pytest.mark.parametrize("name", layouts(Path("/")))
def test_the_culprit_goes_back_and_the_rest_stays(tmp_path, wheels, name):
    files, lock, line = layouts(wheels)[name]
    repo = Repo(tmp_path)
    repo.commit({".gitignore": ".venv", **{f"{FOLDER}/{file}": files[file] for file in files}})
    shell(repo, f"cd '{FOLDER}' && {lock}")
    assert_that_it_holds(repo, line, path=FOLDER, command="uv run tool.py")


POETRY = """[tool.poetry]
package-mode = false
source = [{name = "own", url = "INDEX"}]
[tool.poetry.dependencies]
python = "^3.11"
lib = {version = "^2.0"}  # why
other = "*"
"""
PDM = project("a", "framework", "other") + '[[tool.pdm.source]]\nname = "pypi"\nurl = "INDEX"\n'
PIPENV = """[[source]]
name = "own"
url = "INDEX"
verify_ssl = false
[packages]
lib = ">=2"  # why
other = "*"
"""


@pytest.mark.registry  # the installers themselves
@pytest.mark.parametrize(
    ("file", "text", "lock", "line"),
    [
        ("pyproject.toml", POETRY, "poetry.lock", 'lib = {version = ">=1.0,<1.1"}  # why'),
        ("pyproject.toml", PDM + "[tool.pdm]\ndistribution = false\n", "pdm.lock", '"lib<1.1"]'),
        ("Pipfile", PIPENV, "Pipfile.lock", 'lib = ">=1.0,<1.1"  # why'),
    ],
    ids=["poetry", "pdm", "pipenv"],
)
def test_other_installers_relock_their_own_projects(tmp_path, wheels, file, text, lock, line):
    repo = Repo(tmp_path)
    with package_index(wheels) as index:
        repo.commit({file: text.replace("INDEX", index), lock: ""})
        with workbench(repo.path, cache=False) as bench:
            context = prepare(bench, plan_of(bench))
            context.lock.unlink()
            context.recipe.installer.relock(context)
            repo.commit({lock: context.lock.read_bytes()})
        assert_that_it_holds(repo, line)
