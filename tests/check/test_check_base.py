"""A base that lacks the target, or does not run as it is. `new` needs proof."""

import pytest

from tests.support.kit import BREAKING, CONFIG, HARMLESS, TOOLS, KitRepo
from tests.support.optional import need_sandbox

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


def test_a_first_check_that_also_adds_the_servers_entry_compares_it(tmp_path):
    server = """
import json, sys
for line in sys.stdin:
    if "id" in (asked := json.loads(line)):
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": TOOLS}}
        print(json.dumps(reply).replace("input_schema", "inputSchema"), flush=True)
"""
    repo = KitRepo(tmp_path, NO_CONFIG | {"server.py": TOOLS + server})
    entry = '{"mcpServers": {"own": {"command": "python", "args": ["server.py"]}}}'
    config = '[targets.servers]\nmcp-config = ".mcp.json"'
    repo.bump(BREAKING, {".mcp.json": entry, "drift-bot.toml": config})
    ran = repo.check("--no-blame")
    assert (ran.code, ran.json["verdict"]) == (1, "breaking")


def test_an_update_cannot_hide_a_later_agent_by_lowering_requests(tmp_path):
    need_sandbox()
    program = """
import json, urllib.request
plain = [{"name": "a", "input_schema": {"type": "object"}}]
for system, tools in [("Plan.", plain), ("Work.", TOOLS)]:
    turns = [{"role": "user", "content": "hi"}]
    body = {"model": "claude-x", "max_tokens": 9, "system": system, "messages": turns}
    body |= {"tools": tools, "tool_choice": {"type": "none"}}
    urllib.request.urlopen("https://api.anthropic.com/v1/messages", json.dumps(body).encode())
"""
    config = '[targets.agent]\ncapture = "python app.py"\n'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "app.py": TOOLS + program})
    repo.bump(BREAKING, {"drift-bot.toml": config + "requests = 1"})
    ran = repo.check("--no-blame")
    assert (ran.code, ran.json["verdict"]) == (1, "interface")
