"""Changes that no target's own run shows, and that must not pass for that reason."""

import json

import pytest

from tests.support.kit import BREAKING, CONFIG, TOOLS, KitRepo
from tests.support.repos import Repo

pytestmark = pytest.mark.slow


def test_a_program_that_moves_as_its_config_arrives_is_not_new(tmp_path):
    repo = KitRepo(tmp_path)
    repo.commit({"drift-bot.toml": None})
    moved = {"tools.py": None, "api/tools.py": TOOLS, "drift-bot.toml": CONFIG + 'path = "api"'}
    repo.bump(BREAKING, moved)
    ran = repo.check("--no-blame")
    assert (ran.code, ran.target["verdict"]) == (3, "error")


def test_an_mcp_config_counts_as_read_although_no_run_opens_it(tmp_path):
    server = """import json, sys
for line in sys.stdin:
    if "id" in (asked := json.loads(line)):
        result = {"tools": [{"name": sys.argv[1], "inputSchema": {"type": "object"}}]}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""

    def config(*words):
        servers = {"s": {"command": "python3", "args": ["server.py", *words]}}
        return {".mcp.json": json.dumps({"mcpServers": servers})}

    repo = Repo(tmp_path / "repo")
    target = '[targets.a]\nmcp-config = ".mcp.json"\n'
    repo.commit({"drift-bot.toml": target, "server.py": server, **config("search")})
    repo.commit(config())
    ran = repo.check("--no-blame")
    assert (ran.code, ran.target["verdict"]) == (1, "broken")
