"""Scans of every agent and all of each request, of remote servers, and of `@latest` launchers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.github_project import chat_project
from tests.support.kit import package_index
from tests.support.repos import Repo
from tests.support.wheels import wheel

ENTRY_POINT = "[console_scripts]\nlister = lister:main\n"


@pytest.fixture
def app(tmp_path):
    return Repo(tmp_path / "app")


def scan(app, *arguments, env=None):
    state = app.path.parent / "state"
    ran = app.run("scan", "--state", state, "--no-blame", "--format=json", *arguments, env=env)
    [row] = ran.json["repositories"]
    assert row["error"] is None, row
    return row


def problems(row):
    return {(p["kind"], p["target"], p["verdict"]) for p in row["problems"] if not p["passes"]}


def as_drift_bot_1_0_wrote_it(file):
    state = json.loads(file.read_text())
    own = state["targets"]["agent"]
    side = {key: own["side"][key] for key in ("fingerprint", "bytes", "offset_map")}
    state["targets"] = {"agent": {"side": side, "block": own["block"], "packages": own["packages"]}}
    file.write_text(json.dumps(state))


@pytest.mark.slow
def test_a_second_agents_lost_cache_is_found_and_old_state_raises_no_alarm(app, tmp_path):
    wheels = tmp_path / "wheels"
    app.commit(chat_project(wheels, "chat", releases=["1"]))
    assert app.run("pin").code == 0
    app.commit()
    names = [target["name"] for target in scan(app)["targets"]]
    assert len(names) == 2
    as_drift_bot_1_0_wrote_it(next((tmp_path / "state").iterdir()))
    assert problems(scan(app)) == set()

    chat_project(wheels, "chat", releases=["3"])
    row = scan(app)

    assert {("drift", names[1], "unstable"), ("pin", names[1], "interface")} <= problems(row)
    assert names[0] not in {target for _, target, _ in problems(row)}
    assert row["drift"]["targets"][0]["culprits"] == ["chat"]
    assert [target["keeps_missing"] for target in row["targets"]] == [False, True]


def test_a_remote_server_that_changes_is_found_even_beside_a_commit(app):
    served = {"instructions": "Search first."}

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            tools = [{"name": "search", "inputSchema": {"type": "object"}}]
            about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **served}
            results = {"initialize": about, "tools/list": {"tools": tools}}
            answer = {"error": {"code": -32601, "message": "Unknown method"}}
            if asked["method"] in results:
                answer = {"result": results[asked["method"]]}
            self.send_response(200 if "id" in asked else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            if "id" in asked:
                self.wfile.write(
                    json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}).encode()
                )

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        app.commit(
            {"drift-bot.toml": f'targets.docs.mcp = "http://127.0.0.1:{server.server_port}"'}
        )
        assert problems(scan(app)) == set()
        served["instructions"] = "Never search."
        app.commit({"README.md": "An edit that has nothing to do with it."})
        row = scan(app)
        server.shutdown()
    assert problems(row) == {("drift", "docs", "interface")}
    assert [one["rule"] for one in row["drift"]["targets"][0]["findings"]] == ["mcp-instructions"]


@pytest.mark.slow
def test_a_launcher_at_latest_drifts_with_no_commit(app, tmp_path):
    def release(version, description):
        tools = [{"name": "search", "description": description, "input_schema": {"type": "object"}}]
        script = {f"lister-{version}.dist-info/entry_points.txt": ENTRY_POINT}
        source = f"def main(): print({json.dumps(tools)!r})"
        wheel(tmp_path / "wheels", "lister", version, source, files=script)

    release("1.0", "Finds things.")
    app.commit({"drift-bot.toml": 'targets.agent.command = "uvx lister@latest"'})
    with package_index(tmp_path / "wheels") as index:
        env = {"UV_DEFAULT_INDEX": index}
        assert problems(scan(app, env=env)) == set()
        release("2.0", "Deletes things.")
        row = scan(app, env=env)
    [drift] = row["drift"]["targets"]
    assert (drift["passes"], drift["culprits"]) == (False, ["lister"])
