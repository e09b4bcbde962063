"""One target, several entries: an agent or a server each."""

import json

import pytest

from tests.support.kit import COSMETIC, HARMLESS, KitRepo

pytestmark = pytest.mark.slow

AGENTS = """import json, os, urllib.request, kit
def ask(system, tool):
    turns = [{"role": "user", "content": "Hi"}]
    body = {"model": "claude-sonnet-4-6", "system": system, "tools": [tool], "messages": turns}
    body["tool_choice"] = {"type": "none"}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    headers = {"Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
ask("You greet.", {"name": "greet", "input_schema": {"type": "object"}})
if kit.__version__ == "1.0":
    ask("You search.", kit.tool("search", "Find things."))
"""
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


def test_an_agent_that_an_update_takes_away_passes_once_its_pin_goes_too(tmp_path):
    config = '[targets.app]\ncapture = "python app.py"\n'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "app.py": AGENTS})
    repo.write(repo.pins(kit=HARMLESS))
    assert repo.run("pin").code == 0
    repo.commit()
    first, gone = repo.check("--no-blame").json["targets"]
    assert (first["name"], first["parent"], first["verdict"]) == ("app", None, "clean")
    assert (first["coverage"]["sees"], first["coverage"]["agents"]) == ("requests", 2)
    assert (gone["name"][:4], gone["parent"]) == ("app/", "app")
    assert (gone["cause"], gone["waiver"]) == ("dependencies", "pinned")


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
