import pytest

from tests.scan import routes  # noqa: F401  (registers them)
from tests.support.act import actions  # noqa: F401
from tests.support.github import hub  # noqa: F401


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    """A scan starts drift-bot once for each repository. It should not be compiled each time."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
