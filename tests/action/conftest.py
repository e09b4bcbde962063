import pytest

from tests.support.act import actions  # noqa: F401
from tests.support.github import hub  # noqa: F401
from tests.support.github_project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "wheels")


@pytest.fixture
def repository(hub, project):  # noqa: F811
    return hub.add_repository("acme/demo", project.files())
