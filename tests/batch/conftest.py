import pytest

from tests.support.github import hub  # noqa: F401
from tests.support.github_pins import CONFIG, pins
from tests.support.github_reports import Publisher


@pytest.fixture
def repository(hub):  # noqa: F811
    files = {"drift-bot.toml": CONFIG} | pins(["alpha", "beta", "gamma"])
    return hub.add_repository("acme/demo", files)


@pytest.fixture
def publisher(repository, tmp_path):
    return Publisher(repository, tmp_path)
