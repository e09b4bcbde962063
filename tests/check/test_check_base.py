"""A base that lacks the target, or does not run as it is. `new` needs proof."""

import pytest

from tests.support.kit import BREAKING, CONFIG, COSMETIC, HARMLESS, TOOLS, KitRepo

pytestmark = pytest.mark.slow

CRASH = {"tools.py": TOOLS + "raise RuntimeError('no')"}
NO_CONFIG = {"drift-bot.toml": None}
WITH_CONFIG = {"drift-bot.toml": CONFIG}
PRINT = "import json; print(json.dumps(TOOLS))\n"


def gate(repo):
    ran = repo.check("--no-blame")
    return ran.code, ran.target["verdict"]


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        pytest.param(NO_CONFIG, WITH_CONFIG, (1, "breaking"), id="the config comes with it"),
        pytest.param({"drift-bot.toml": "tragets = 1"}, WITH_CONFIG, (1, "breaking"), id="a typo"),
        pytest.param(
            {"tools.py": f"import os; os.environ['TOKEN']\n{TOOLS}"},
            {"drift-bot.toml": CONFIG + "env.TOKEN = 'dummy'"},
            (1, "breaking"),
            id="a setting comes with it",
        ),
        pytest.param(
            NO_CONFIG,
            {"drift-bot.toml": CONFIG.replace("tools:", "go:"), "go.py": "from tools import *"},
            (1, "breaking"),
            id="a file that starts the program comes with it",
        ),
        pytest.param(
            NO_CONFIG | {"tools.py": None},
            WITH_CONFIG | {"tools.py": TOOLS},
            (0, "new"),
            id="the program is new",
        ),
        pytest.param(
            NO_CONFIG | CRASH, WITH_CONFIG | {"tools.py": TOOLS}, (3, "error"), id="crash"
        ),
        pytest.param({"uv.lock": ""}, {"uv.lock": None}, (3, "error"), id="two locks"),
    ],
)
def test_an_update_beside_what_base_lacks(tmp_path, base, head, expected):
    repo = KitRepo(tmp_path, base)
    repo.bump(BREAKING, head)
    assert gate(repo) == expected


def test_base_never_runs_with_a_version_that_only_heads_config_names(tmp_path):
    repo = KitRepo(tmp_path, NO_CONFIG | {"t.py": TOOLS + PRINT})
    command = f"uv run -q --no-index -f {repo.wheels} --with kit=={BREAKING} python t.py"
    repo.bump(HARMLESS, {"drift-bot.toml": f'[targets.a]\ncommand = "{command}"'})
    ran = repo.check()
    assert (ran.code, "only head's config" in ran.target["failures"][0]["message"]) == (3, True)


def test_repairing_base_passes_unless_dependencies_change_too(tmp_path):
    repo = KitRepo(tmp_path, CRASH)
    repo.commit({"tools.py": TOOLS})
    assert gate(repo) == (0, "error")
    repo.git("reset", "--soft", "HEAD~1")
    repo.bump(COSMETIC)
    assert gate(repo) == (3, "error")


def test_a_first_config_that_does_not_work_fails(tmp_path):
    repo = KitRepo(tmp_path, NO_CONFIG | CRASH)
    repo.commit(WITH_CONFIG)
    assert gate(repo) == (1, "broken")


def test_both_sides_failing_is_an_error(tmp_path):
    repo = KitRepo(tmp_path, CRASH)
    repo.bump("9.9")
    ran = repo.check()
    failures = [(failure["side"], failure["stage"]) for failure in ran.target["failures"]]
    assert (ran.code, failures) == (3, [("base", "render"), ("head", "install")])
