from tests.scan import routes  # noqa: F401  (registers them)
from tests.support.act import actions  # noqa: F401
from tests.support.github import hub, waits  # noqa: F401
