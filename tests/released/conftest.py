from tests.support.github import hub  # noqa: F401
