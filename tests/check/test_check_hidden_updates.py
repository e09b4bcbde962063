"""Changes that no target's own run shows, and that must not pass for that reason."""

import json

import pytest

from tests.support.kit import BREAKING, CONFIG, TOOLS, KitRepo
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

SERVER = {
    "drift-bot.toml": '[targets.a]\npath = "server"\ncommand = "cat tools.json"\n',
    "server/tools.json": '[{"name": "t"}]',
    "server/package.json": "{}",
    "bot/run.py": "import os, openai",
}
SCRIPT = '# /// script\n# dependencies = ["openai=={}.0.0"]\n# ///\nimport openai\n'


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("bot/requirements.txt", None, "openai==2.0.0"),
        ("bot/run.py", SCRIPT.format(1), SCRIPT.format(2)),
        ("bot/Dockerfile", "RUN pip install openai==1.0.0", "RUN pip install openai==2.0.0"),
    ],
)
def test_an_unwatched_update_outside_an_existing_lock(tmp_path, file, old, new):
    repo = Repo(tmp_path / "repo")
    repo.commit(SERVER | ({file: old} if old else {}))
    repo.commit({file: new})
    ran = repo.check()
    unwatched = [one["name"] for one in ran.json["targets"] if one["unwatched"]]
    assert (ran.code, unwatched) == (3, [file])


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
