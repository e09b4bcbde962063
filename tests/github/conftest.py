import pytest

from tests.support.github import hub, waits  # noqa: F401
from tests.support.github_reports import Publisher


@pytest.fixture
def repository(hub):  # noqa: F811
    return hub.add_repository("acme/demo", {"README.md": ""})


@pytest.fixture
def pull(repository):
    return repository.open_pull({"requirements.txt": "1"})


@pytest.fixture
def publisher(repository, tmp_path):
    return Publisher(repository, tmp_path)
