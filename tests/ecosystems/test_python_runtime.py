"""Which Python a side runs on, and what a user is told when a pin has no wheel for it."""

import os
import sys
import tarfile

import pytest
from packaging.tags import sys_tags

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.ecosystems.python import interpreter
from drift_bot.measure.workbench import Plan
from tests.ecosystems.trees import inventory, project
from tests.support.optional import need_python
from tests.support.repos import Repo
from tests.support.revisions import revision, target
from tests.support.wheels import offline, wheel

OURS = f"{sys.version_info.major}.{sys.version_info.minor}"
OTHER = "3.13" if OURS == "3.12" else "3.12"
STAGES = "FROM python:3.10 AS build\nFROM node:22\nfrom --platform=$P python:3.12.4-slim as run"
ARGUMENT = 'ARG MINOR=12\nARG TAG="3.${MINOR}-slim"\nFROM \\\n  docker.io/library/python:$TAG'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Dockerfile": STAGES}, "3.12.4"),
        ({"Dockerfile": ARGUMENT.replace("\n", "\r\n")}, "3.12"),
        ({"Dockerfile": "\ufeffFROM python:${V:-3.12}@sha256:0a"}, "3.12"),
        ({"a/Containerfile": "FROM ghcr.io/astral-sh/uv:0.9-python3.13-bookworm"}, "3.13"),
        ({"docker/Dockerfile.prod": "FROM public.ecr.aws/lambda/python:3.12"}, "3.12"),
        ({"Dockerfile": "FROM python:3-slim\n# FROM python:3.9"}, None),
        ({"Dockerfile.dev": "FROM python:3.9", "b/Dockerfile": "FROM python:3.9"}, None),
        ({".tool-versions": "nodejs 22.1.0\npython  3.12.1 3.11.7 # why"}, "3.12.1"),
        ({".tool-versions": "python system"}, None),
        ({"mise.toml": "[tools]\npython = {version = '3.12', virtualenv = '3env'}"}, "3.12"),
        ({".python-version": "# why\n3.11\n", "Dockerfile": "FROM python:3.12"}, "3.11"),
        ({".python-version": "3.11", "a/Dockerfile": "FROM python:3.12"}, "3.12"),
        # An image that the project cannot run on is for something else.
        ({"a/pyproject.toml": project("a"), "Dockerfile": "FROM python:3.9"}, None),
    ],
)
def test_what_the_project_says(files, expected):
    commit, configured = revision({"a/requirements.txt": "", **files}), target(path="a")
    found = interpreter.declared(Plan.of(commit, configured))
    assert (found and found.version) == expected


def series_for(files):
    commit = revision({"requirements.txt": "", **files})
    return str(Plan.of(commit, target()).runtime())


def test_the_project_comes_first_then_path(monkeypatch):
    other = need_python(OTHER).resolve()
    monkeypatch.setenv("PATH", f"{other.parent}{os.pathsep}{os.environ['PATH']}")
    assert series_for({}) == str(other)
    assert series_for({"pyproject.toml": project("a")}) == str(other)
    assert OURS in series_for({"pyproject.toml": project("a").replace(">=3.11", f"=={OURS}.*")})
    # No machine has this patch release.
    assert OURS in series_for({"Dockerfile": f"FROM python:{OURS}.999"})


def test_ours_is_the_last_resort(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path))
    assert series_for({}).startswith(os.path.realpath(sys.base_prefix))


def test_a_python_that_cannot_be_had_is_traced_to_its_file():
    with pytest.raises(Undetermined, match=r"Python 3\.99, which Dockerfile names, is not"):
        series_for({"Dockerfile": "FROM python:3.99"})


@pytest.fixture
def native(tmp_path):
    """A repository that pins a release with wheels for two old Pythons only."""
    wheels, repo = tmp_path / "wheels", Repo(tmp_path / "repo")
    platform = next(sys_tags()).platform
    for tag in ("cp39", "cp310"):
        wheel(wheels, "native", "1").rename(wheels / f"native-1-{tag}-{tag}-{platform}.whl")
    repo.commit({"requirements.txt": offline(wheels) + "native==1"})
    return repo


def test_no_wheel_for_a_python_that_we_chose_is_not_the_projects_fault(native, tmp_path):
    # As for most compiled packages, there is a source release too, which does not build here.
    (tmp_path / "pyproject.toml").write_text(
        project("native", more="[build-system]\nrequires = []\nbuild-backend = 'absent'")
    )
    with tarfile.open(tmp_path / "wheels/native-1.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "pyproject.toml", "native-1/pyproject.toml")
    remedy = r'native 1 has a wheel for Python 3.10, and none for .* set `python = "3.10"`'
    with pytest.raises(Undetermined, match=remedy):
        inventory(native)


def test_no_wheel_for_the_projects_own_python_is(native):
    with pytest.raises(Broken, match=f"native 1 has a wheel for Python 3.10, and none for {OURS}"):
        inventory(native, python=OURS)
