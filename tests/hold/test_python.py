"""Each layout of a Python project is relocked for real, and then installed."""

import sys
from pathlib import Path

import pytest

from drift_bot.editors.edit import Edit
from tests.ecosystems.trees import inventory, project, relock, script, shell, uv_offline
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
        "compiled from files that name one index": (
            {"a.in": f"-i {wheels.as_uri()}\nlib>=2", "b.in": f"-i {wheels.as_uri()}\nother"},
            f"{COMPILE} --no-index -f {wheels} a.in b.in",
            "lib>=1.0,<1.1",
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


@pytest.mark.parametrize("name", layouts(Path("/")))
def test_the_culprit_goes_back_and_the_rest_stays(tmp_path, wheels, name):
    files, lock, line = layouts(wheels)[name]
    repo = Repo(tmp_path)
    repo.commit({".gitignore": ".venv", **{f"{FOLDER}/{file}": files[file] for file in files}})
    shell(repo, f"cd '{FOLDER}' && {lock}")
    keys = {"path": FOLDER, "command": "uv run tool.py"}
    written = relock(repo, HELD, **keys)
    assert any(line in text for text in written), written
    found = inventory(repo, **keys)
    held = [found.label(name) for name in ("lib", "core", "old-helper", "other")]
    assert (held, found.unmet) == (["1.0", "1.0", "1.0", "2.0"], ())


def test_python_itself_is_held_in_the_file_that_names_it(tmp_path):
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    repo = Repo(tmp_path)
    repo.commit({"requirements.txt": "", "Dockerfile": f"FROM python:{ours}-slim\nEXPOSE 1{ours}"})
    assert relock(repo, [Edit("python", "3.9.7")]) == [f"FROM python:3.9-slim\nEXPOSE 1{ours}"]
