"""Drift since the last scan: with and without commits, in every agent and all of each request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from drift_bot.core.config.load import local_config
from drift_bot.scan import model
from drift_bot.scan.drift import add_drift
from tests.scan.projects import STATIC, listed_by, outcomes, project, release
from tests.support.github import ACTIONS_BOT
from tests.support.github_project import chat_project
from tests.support.github_reports import Publisher
from tests.support.kit import package_index
from tests.support.repos import Repo, run_here
from tests.support.wheels import wheel

pytestmark = pytest.mark.usefixtures("no_child", "no_forecast")

ENTRY_POINT = "[console_scripts]\nlister = lister:main\n"


@pytest.fixture
def app(tmp_path):
    return Repo(tmp_path / "app")


def row_of(ran):
    [row] = ran.json["repositories"]
    assert row["error"] is None, row
    return row


def problems(row):
    return {(p["kind"], p["target"], p["verdict"]) for p in row["problems"] if not p["passes"]}


@pytest.mark.slow
def test_an_unlocked_project_drifts_with_no_commit_and_the_issue_follows(hub, scan, wheels):
    release(wheels, "lib", "1.0")
    app = hub.add_repository("acme/app", project(wheels, "lib", pin=""))
    tracker = hub.add_repository("acme/tracker")
    arguments = "acme/app", "--no-blame", "--issue-in", "acme/tracker"
    first = scan(*arguments)
    assert (first.code, first.json["repositories"][0]["first_scan"], hub.writes) == (0, True, [])

    release(wheels, "lib", "2.0", "breaking")
    [drifted] = scan(*arguments).json["repositories"]
    assert [(p["kind"], p["verdict"]) for p in drifted["problems"]] == [("drift", "breaking")]
    assert drifted["drift"]["targets"][0]["culprits"] == ["lib"]
    assert (scan(*arguments).code, len(hub.writes)) == (1, 1)

    app.git.commit({"README.md": "Life goes on."})
    assert scan(*arguments).code == 0
    assert [issue["state"] for issue in tracker.issues.values()] == ["closed"]


@pytest.mark.slow
def test_merged_drift_is_blamed_and_a_local_repository_is_left_as_it_was(scan, wheels, tmp_path):
    repo = Repo(tmp_path / "mon dépôt")
    release(wheels, "lib", "1.0")
    release(wheels, "lib", "2.0", "cosmetic")
    repo.commit(project(wheels, "lib"))
    assert run_here("pin", cwd=repo.path).code == 0
    repo.commit()
    assert outcomes(scan(repo.path.name)) == {"mon dépôt": ("clean",)}

    repo.commit(project(wheels, "lib", pin="==2.0"))
    repo.write({"tools.py": "unfinished("})
    before = {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}
    [row] = scan(repo.path).json["repositories"]

    pin, drift = (problem["summary"] for problem in row["problems"])
    assert pin == "drift-bot.lock no longer matches: search changed."
    assert drift.startswith("lib 1.0 → 2.0 changes the only tool")
    assert row["drift"]["targets"][0]["passes"] is False
    assert before == {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_merges_with_no_push_run_are_reported_unless_they_were_accepted(
    hub, scan, wheels, tmp_path
):
    release(wheels, "lib", "1.0")
    app = hub.add_repository("acme/app", project(wheels, "lib"))

    def drift():
        [row] = scan("acme/app", "--no-blame").json["repositories"]
        return [(p["verdict"], p["passes"]) for p in row["problems"] if p["kind"] == "drift"]

    assert drift() == []
    release(wheels, "lib", "2.0", "cosmetic")
    accepted = app.open_pull(project(wheels, "lib", "==2.0"))
    Publisher(app, tmp_path).measured(accepted)
    accepted.label("prefix:accepted")
    accepted.merge(by=ACTIONS_BOT)
    assert drift() == [("cosmetic", True)]

    release(wheels, "lib", "3.0", "breaking")
    app.open_pull(project(wheels, "lib", "==3.0")).merge(by=ACTIONS_BOT)
    assert drift() == [("breaking", False)]


def test_a_scan_of_one_target_does_not_forget_the_others(scan, tmp_path):
    repo = Repo(tmp_path / "app")
    config = STATIC["drift-bot.toml"] + '[targets.other]\ncommand = "cat other.json"\n'
    repo.commit(STATIC | {"drift-bot.toml": config, "other.json": STATIC["tools.json"]})
    scan("app")
    repo.commit({"other.json": STATIC["tools.json"].replace("search", "find")})
    assert scan("app", "--target", "agent").json["verdict"] == "clean"
    [drifted] = scan("app").json["repositories"][0]["drift"]["targets"]
    assert (drifted["name"], drifted["verdict"]) == ("other", "breaking")
    assert drifted["cause"] == "source"


def test_an_unrelated_commit_does_not_excuse_a_change_from_outside(scan, tmp_path):
    outside, repo = tmp_path / "outside.json", Repo(tmp_path / "app")
    outside.write_text(STATIC["tools.json"])
    repo.commit(listed_by(f"cat {outside}"))
    scan("app")
    outside.write_text(STATIC["tools.json"].replace("search", "find"))
    repo.commit({"README.md": "An edit that has nothing to do with it."})
    ran = scan("app")
    assert (ran.code, outcomes(ran)["app"][:2]) == (1, ("breaking", "drift"))


@pytest.mark.slow
def test_a_second_agents_lost_cache_is_found_and_old_state_raises_no_alarm(
    scan, app, wheels, tmp_path
):
    app.commit(chat_project(wheels, "chat", releases=["1"]))
    assert run_here("pin", cwd=app.path).code == 0
    app.commit()
    row = row_of(scan("app", "--state", "state"))
    names = [target["name"] for target in row["targets"]]
    assert (len(names), problems(row)) == (2, set())
    assert drift_from_the_state_of_1_0(next((tmp_path / "state").iterdir()), app) is None

    chat_project(wheels, "chat", releases=["3"])
    row = row_of(scan("app", "--state", "state"))

    assert {("drift", names[1], "unstable"), ("pin", names[1], "interface")} <= problems(row)
    assert names[0] not in {target for _, target, _ in problems(row)}
    assert row["drift"]["targets"][0]["culprits"] == ["chat"]
    assert [target["keeps_missing"] for target in row["targets"]] == [False, True]


def drift_from_the_state_of_1_0(file, app):
    """Release 1.0 remembered only the first agent's tools."""
    today = model.read(file, model.Snapshot)
    own = today.targets["agent"]
    side = type(own.side)(
        fingerprint=own.side.fingerprint, bytes=own.side.bytes, offset_map=own.side.offset_map
    )
    seen = model.SeenTarget(side=side, block=own.block, packages=own.packages)
    earlier = model.Snapshot(format=1, commit=today.commit, targets={"agent": seen})
    config = local_config(app.path / "drift-bot.toml")
    add_drift(today, earlier, (), app.path, None, config, model.ScanSettings())
    return today.drift


def test_a_remote_server_that_changes_is_found_even_beside_a_commit(scan, app):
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
        assert problems(row_of(scan("app"))) == set()
        served["instructions"] = "Never search."
        app.commit({"README.md": "An edit that has nothing to do with it."})
        row = row_of(scan("app"))
        server.shutdown()
    assert problems(row) == {("drift", "docs", "interface")}
    assert [one["rule"] for one in row["drift"]["targets"][0]["findings"]] == ["mcp-instructions"]


@pytest.mark.slow
def test_a_launcher_at_latest_drifts_with_no_commit(scan, app, tmp_path):
    def publish(version, description):
        tools = [{"name": "search", "description": description, "input_schema": {"type": "object"}}]
        script = {f"lister-{version}.dist-info/entry_points.txt": ENTRY_POINT}
        source = f"def main(): print({json.dumps(tools)!r})"
        wheel(tmp_path / "wheels", "lister", version, source, files=script)

    publish("1.0", "Finds things.")
    app.commit({"drift-bot.toml": 'targets.agent.command = "uvx lister@latest"'})
    with package_index(tmp_path / "wheels") as index:
        env = {"UV_DEFAULT_INDEX": index}
        assert problems(row_of(scan("app", env=env))) == set()
        publish("2.0", "Deletes things.")
        row = row_of(scan("app", env=env))
    [drift] = row["drift"]["targets"]
    assert (drift["passes"], drift["culprits"]) == (False, ["lister"])


def test_format_1_state_stays_readable():
    snapshot = model.read(Path(__file__).parent / "data/state-format-1.json", model.Snapshot)
    assert json.loads(snapshot.targets["agent"].block)[0]["name"] == "search"
    assert snapshot.targets["agent"].packages["lib"] == "1.0"
