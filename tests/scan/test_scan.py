"""Whole scans: real git, real installs, and the loopback GitHub."""

import json
from pathlib import Path

import pytest

from drift_bot.scan import model
from tests.report.page import Page
from tests.scan.projects import STATIC, listed_by, project, release, with_future
from tests.support.cli import drift_bot
from tests.support.github import ACTIONS_BOT
from tests.support.github_reports import Publisher
from tests.support.repos import Repo

NAMES_ITS_PROCESS = """printf '[{"name": "a", "description": "%s", "input_schema": {}}]' $$"""


@pytest.fixture
def wheels(tmp_path):
    return tmp_path / "wheels"


@pytest.fixture
def scan(hub, tmp_path):
    def run(*arguments):
        return drift_bot("scan", *arguments, "--format", "json", cwd=tmp_path, env=hub.env())

    return run


def outcomes(ran):
    return {
        row["name"]: (row["verdict"], *(problem["kind"] for problem in row["problems"]))
        for row in ran.json["repositories"]
    }


@pytest.mark.slow
def test_a_fleet_is_reported_and_a_second_scan_writes_nothing(hub, scan, wheels, tmp_path):
    stale_pin = {"drift-bot.lock": '{"format": 1, "targets": {}}'}
    fleet = {
        "fine": (STATIC, "clean", "forecast"),
        "fine-with-updates": (with_future(wheels, "same"), "clean"),
        "reordered": (with_future(wheels, "cosmetic"), "cosmetic", "forecast"),
        "narrowed": (with_future(wheels, "breaking"), "breaking", "forecast"),
        "will-crash": (with_future(wheels, "broken"), "broken", "forecast"),
        "crashes": (listed_by("echo KeyError @octocat >&2; exit 1"), "broken", "failure"),
        "unstable": (listed_by(NAMES_ITS_PROCESS), "unstable", "unstable", "forecast"),
        "stale-pin": (STATIC | stale_pin, "interface", "pin", "forecast"),
        "mistyped": ({"drift-bot.toml": "modle = 1"}, "error", "failure"),
        "hangs": (listed_by("sleep 600", "timeout = 1"), "error", "failure"),
    }
    for name, (files, *_) in fleet.items():
        hub.add_repository(f"acme/{name}", files)

    first = scan("--org", "acme", "--jobs", "3", "--issues", "--html", "fleet.html")

    assert outcomes(first) == {f"acme/{name}": tuple(case[1:]) for name, case in fleet.items()}
    assert first.code == 1
    assert [p["name"] for p in first.json["packages"]] == [
        "lib-broken",
        "lib-breaking",
        "lib-cosmetic",
    ]
    assert (tmp_path / "fleet.html").read_text().count('class="divergence"') == 2
    opened = {name for name, repository in hub.repositories.items() if repository.issues}
    assert opened == {f"acme/{name}" for name in fleet if not name.startswith("fine")}
    narrowed = Page(hub.repositories["acme/narrowed"].issues[1]["body"]).text
    assert "lib-breaking 1.0 → 2.0 changes the only tool" in narrowed
    assert "now rejects it: search(" in narrowed
    crashes = Page(hub.repositories["acme/crashes"].issues[1]["body"])
    assert crashes.live == [] and "KeyError" in crashes.text

    hub.writes.clear()
    again = [f"acme/{name}" for name in ("narrowed", "crashes", "unstable", "stale-pin")]
    second = scan(*again, "--jobs", "3", "--issues")
    assert outcomes(second) == {name: outcomes(first)[name] for name in again}
    assert hub.writes == []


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
    repo.commit(with_future(wheels, "cosmetic"))
    assert repo.run("pin").code == 0
    repo.commit()
    assert outcomes(scan(repo.path.name, "--no-blame")) == {"mon dépôt": ("cosmetic", "forecast")}

    repo.commit(project(wheels, "lib_cosmetic", pin="==2.0"))
    repo.write({"tools.py": "unfinished("})
    before = {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}
    [row] = scan(repo.path).json["repositories"]

    pin, drift = (problem["summary"] for problem in row["problems"])
    assert pin == "drift-bot.lock no longer matches: search changed."
    assert drift.startswith("lib-cosmetic 1.0 → 2.0 changes the only tool")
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


@pytest.mark.slow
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


@pytest.mark.slow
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
def test_a_repository_with_no_config_is_set_up_and_then_watched(scan, wheels, tmp_path):
    release(wheels, "lib", "1.0")
    repo = Repo(tmp_path / "app")
    files = project(wheels, "lib", pin="")
    del files["drift-bot.toml"]
    repo.commit(files)
    said = drift_bot("scan", "app", cwd=tmp_path).stdout
    assert "clean      app: 1 tool, compared with the newest dependencies\n" in said
    assert "No config, so the scan set it up, and saw 1 of 1 tool." in said
    assert repo.git("status", "--porcelain") == ""

    # A search would now find nothing, which must not hide that the release broke it.
    release(wheels, "lib", "2.0", "broken")
    repo.commit({"README.md": "An edit."})
    assert outcomes(scan("app")) == {"app": ("broken", "failure")}


def test_failures_are_rows_and_scanned_code_finds_no_credential(hub, scan, tmp_path):
    # An `install` command gets more of the environment than the program does.
    seen = tmp_path / "seen"
    look = f'env > {seen}; cat "$TMPDIR"/../job.json "$TMPDIR"/../clone/.git/config >> {seen}'
    tools = {"tools.json": STATIC["tools.json"]}
    hub.add_repository("acme/legacy", tools | {"look.sh": look})
    hub.add_repository("acme/plain", tools)
    hub.add_repository("acme/empty")
    url = f"http://me:{hub.read_token}@127.0.0.1:{hub.port}/acme/legacy.git"
    config = tmp_path / "scan.toml"
    target = 'targets.a = { command = "cat tools.json", install = "sh look.sh" }'
    config.write_text(f'[repositories."acme/legacy"]\n{target}')

    ran = scan(url, "acme/plain", "acme/empty", "acme/gone", "./typo", "--config", config)

    assert outcomes(ran)["acme/legacy"] == ("error", "forecast")  # an `install` is not upgraded
    errors = {row["name"]: row["error"] for row in ran.json["repositories"]}
    assert errors.pop("acme/legacy") is None
    assert {name: error.partition(".")[0] for name, error in errors.items()} == {
        "./typo": "There is no such folder",
        "acme/empty": "Its default branch has no commit",
        "acme/gone": "It could not be cloned",
        "acme/plain": "It has no config, and no server or agent that renders was found in it",
    }
    assert ran.code == 3
    assert '[remote "origin"]' in seen.read_text()
    assert "ghs_" not in seen.read_text() + ran.stdout + ran.stderr


def test_the_time_limit_ends_a_repository_and_what_it_started(hub, scan, tmp_path):
    pid_file = tmp_path / "pid"
    # The install sets the scan's alarm off itself, so that it is surely running by then.
    hangs = f"echo $$ >> {pid_file}; kill -ALRM $PPID; exec sleep 600"
    hub.add_repository("acme/hangs", listed_by("true", f"install = '{hangs}'"))
    [row] = scan("acme/hangs").json["repositories"]
    assert (row["verdict"], row["error"]) == ("error", "It ran past the time limit of 1800 s.")
    assert not any(Path(f"/proc/{pid}").exists() for pid in pid_file.read_text().split())

    hub.add_repository("acme/slow", listed_by("sleep 600"))
    [row] = scan("acme/slow", "--time-limit", "0.01").json["repositories"]
    assert row["error"] == "It ran past the time limit of 0.01 s."


@pytest.mark.slow
def test_a_lost_damaged_or_stale_shard_is_missing_and_never_clean(hub, scan, tmp_path):
    names = [f"acme/r{n}" for n in range(4)]
    hub.add_repository(names[0], STATIC)

    def stage(name, *arguments):
        return scan("--stage", name, "--work", "work", *arguments)

    assert stage("plan", *names, "--shards", "4").json == {"shard": [0, 1, 2, 3]}
    assert (stage("fetch", "--shard", "0").code, stage("measure").code) == (0, 0)
    [good] = (tmp_path / "work/results").iterdir()
    entries = model.read(tmp_path / "work/plan.json", model.ScanPlan).entries
    good.with_stem(entries[1].source.key).write_text(good.read_text()[:500])
    stale = good.read_text().replace("acme/r0", "acme/r2").replace('"plan": "', '"plan": "old')
    good.with_stem(entries[2].source.key).write_text(stale)

    ran = stage("publish", "--issues")

    assert outcomes(ran) == {
        "acme/r0": ("clean", "forecast"),
        **dict.fromkeys(names[1:], ("missing", "failure")),
    }
    assert (ran.code, hub.writes) == (3, [])


def test_format_1_state_stays_readable():
    snapshot = model.read(Path(__file__).parent / "data/state-format-1.json", model.Snapshot)
    assert json.loads(snapshot.targets["agent"].block)[0]["name"] == "search"
    assert snapshot.targets["agent"].packages["lib"] == "1.0"
