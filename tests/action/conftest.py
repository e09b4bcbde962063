from tests.support.act import actions  # noqa: F401
from tests.support.github import hub  # noqa: F401
