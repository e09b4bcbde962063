"""One target, several entries: an agent or a server each."""

import json

import pytest

from tests.support.kit import BREAKING, COSMETIC, HARMLESS, KitRepo

pytestmark = pytest.mark.slow

AGENTS = """import json, os, urllib.request, kit
def ask(system, tool):
    turns = [{"role": "user", "content": "Hi"}]
    body = {"model": "claude-sonnet-4-6", "system": system, "tools": [tool], "messages": turns}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    headers = {"Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
ask("You greet.", {"name": "greet", "input_schema": {"type": "object"}})
ask("You search.", kit.tool("search", "Find things."))
"""
THIRD = 'ask("You bill.", {"name": "bill", "input_schema": {"type": "object"}})\n'
SERVER = """import json, sys, kit
tool = kit.tool("search", "Find things.")
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "search", "inputSchema": tool["input_schema"]}]},
}
for call in map(json.loads, sys.stdin):
    if "id" in call:
        known = call["method"] in results
        answer = {"result": results[call["method"]]} if known else {"error": {"code": -32601}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **answer}), flush=True)
"""


def agents_repo(tmp_path, program=AGENTS):
    config = '[targets.app]\ncapture = "python app.py"\n'
    return KitRepo(tmp_path, {"drift-bot.toml": config, "app.py": program})


def rows(ran):
    return [(one["verdict"], one["cause"], one["passes"]) for one in ran.json["targets"]]


def test_each_agent_has_its_own_cause_and_culprit(tmp_path):
    repo = agents_repo(tmp_path)
    repo.bump(BREAKING, {"app.py": AGENTS + THIRD})
    ran = repo.check()
    assert rows(ran) == [
        ("clean", None, True),
        ("breaking", "dependencies", False),
        ("interface", "source", True),
    ]
    first, second, _ = ran.json["targets"]
    assert (first["name"], first["parent"], first["culprits"]) == ("app", None, [])
    assert (second["name"][:4], second["parent"], second["culprits"]) == ("app/", "app", ["kit"])
    assert (second["coverage"]["sees"], second["coverage"]["agents"]) == ("requests", 3)


def test_an_agent_that_an_update_takes_away_fails_until_its_pin_goes_too(tmp_path):
    repo = agents_repo(tmp_path, f"{AGENTS}if kit.__version__ == '1.0': {THIRD}")
    repo.bump(HARMLESS)
    assert rows(repo.check("--no-blame"))[2] == ("interface", "dependencies", False)
    assert repo.run("pin").code == 0
    repo.git("add", "--all")
    repo.git("commit", "--amend", "--no-edit")
    gone = repo.check("--no-blame").json["targets"][2]
    assert gone["waiver"] == "pinned"


def test_a_remote_server_beside_a_local_one_is_not_asked(tmp_path):
    servers = {
        "far": {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "${UNSET_TOKEN}"}},
        "near": {"command": "python", "args": ["server.py"]},
    }
    files = {".mcp.json": json.dumps({"mcpServers": servers}), "server.py": SERVER}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": '[targets.a]\nmcp-config = ".mcp.json"'})
    repo.bump(COSMETIC)
    near, far = repo.check("--no-blame").json["targets"]
    assert (near["name"], near["verdict"], near["audience"]) == ("a/near", "cosmetic", "own")
    assert (far["name"], far["parent"], far["skipped"]) == ("a/far", "a", True)
