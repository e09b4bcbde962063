"""A base that lacks the target, or does not run as it is. `new` needs proof."""

import pytest

from tests.support.kit import BREAKING, CONFIG, HARMLESS, TOOLS, KitRepo
from tests.support.optional import need_sandbox

pytestmark = pytest.mark.slow

CRASH = {"tools.py": TOOLS + "raise RuntimeError('no')"}
NO_CONFIG = {"drift-bot.toml": None}
WITH_CONFIG = {"drift-bot.toml": CONFIG}
SERVER = """
import json, sys
for line in sys.stdin:
    if "id" in (asked := json.loads(line)):
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": TOOLS}}
        print(json.dumps(reply).replace("input_schema", "inputSchema"), flush=True)
"""
PRINT = "import json; print(json.dumps(TOOLS))\n"


def gate(repo):
    ran = repo.check("--no-blame")
    return ran.code, ran.target["verdict"]


def test_a_first_config_that_comes_with_an_update(tmp_path):
    """Each folder is one case. They share an install."""
    crash = CRASH["tools.py"]
    entry = '{"mcpServers": {"own": {"command": "python", "args": ["server.py"]}}}'
    base = {
        "plain/tools.py": TOOLS,
        "started/program.py": TOOLS,
        "new/README.md": "",
        "repaired/tools.py": crash,
        "broken/tools.py": crash,
        "listed/server.py": TOOLS + SERVER,
    }
    head = {
        "started/tools.py": "from program import *",
        "new/tools.py": TOOLS,
        "repaired/tools.py": TOOLS,
        "listed/.mcp.json": entry,
    }
    config = '[targets.listed]\npath = "listed"\nmcp-config = ".mcp.json"\n'
    for name in ("plain", "started", "new", "repaired", "broken"):
        config += f'[targets.{name}]\npath = "{name}"\nimport = "tools:TOOLS"\n'
    repo = KitRepo(tmp_path, NO_CONFIG | base)
    repo.bump(BREAKING, head | {"drift-bot.toml": config})
    entries = repo.check("--no-blame").json["targets"]
    assert {entry["name"]: (entry["verdict"], entry["passes"]) for entry in entries} == {
        "listed/own": ("breaking", False),
        "plain": ("breaking", False),
        "started": ("breaking", False),
        "new": ("new", True),
        "repaired": ("error", False),
        "broken": ("broken", False),
    }


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        pytest.param({"drift-bot.toml": "tragets = 1"}, WITH_CONFIG, (1, "breaking"), id="a typo"),
        pytest.param(
            {"tools.py": f"import os; os.environ['TOKEN']\n{TOOLS}"},
            {"drift-bot.toml": CONFIG + "env.TOKEN = 'dummy'"},
            (1, "breaking"),
            id="a setting comes with it",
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


def test_both_sides_failing_is_an_error(tmp_path):
    repo = KitRepo(tmp_path, CRASH)
    repo.bump("9.9")
    ran = repo.check()
    failures = [(failure["side"], failure["stage"]) for failure in ran.target["failures"]]
    assert (ran.code, failures) == (3, [("base", "render"), ("head", "install")])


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
