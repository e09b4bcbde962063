"""Whole scans: real git, real installs, and the loopback GitHub."""

from pathlib import Path

import pytest

from drift_bot.scan import model
from tests.report.page import Page
from tests.scan.projects import STATIC, listed_by, outcomes, project, release, with_future

TROUBLED = """
targets.crashes.command = "echo KeyError @octocat $$ >&2; exit 1"
targets.hangs = { command = "sleep 600", timeout = 0.2 }
targets.unstable.command = "sh unstable.sh"
"""
UNSTABLE = """
id=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
printf '[{"name": "a", "description": "%s", "input_schema": {}}]' $id
"""


@pytest.mark.slow
def test_a_fleet_is_reported_and_a_second_scan_writes_nothing(
    hub, scan, no_child, wheels, tmp_path
):
    stale_pin = {"drift-bot.lock": '{"format": 1, "targets": {}}'}
    fleet = {
        "fine": STATIC,
        "narrowed": with_future(wheels, "breaking"),
        "troubled": {"drift-bot.toml": TROUBLED, "unstable.sh": UNSTABLE} | stale_pin,
        "mistyped": {"drift-bot.toml": "modle = 1"},
        "only-embeds": {"requirements.txt": "openai"},
        "website": {"requirements.txt": "flask"},
    }
    for name, files in fleet.items():
        hub.add_repository(f"acme/{name}", files)

    first = scan("--org", "acme", "--jobs", "3", "--issues", "--html", "fleet.html")

    assert outcomes(first) == {
        "acme/fine": ("clean", "forecast"),
        "acme/narrowed": ("breaking", "forecast"),
        "acme/troubled": ("broken", "failure", "failure", "unstable", "pin", "forecast"),
        "acme/mistyped": ("error", "failure"),
    }
    assert {each["name"]: each["reason"] for each in first.json["skipped"]} == {
        "acme/website": "no config, and no model or MCP SDK",
        "acme/only-embeds": "no config, and the scan could not set it up",
    }
    verdicts = [problem["verdict"] for problem in first.json["repositories"][0]["problems"]]
    assert verdicts == ["broken", "error", "unstable", "interface", "clean"]
    assert (first.code, [one["name"] for one in first.json["packages"]]) == (1, ["lib-breaking"])
    assert (tmp_path / "fleet.html").read_text().count('class="divergence"') == 1
    opened = {name for name, repository in hub.repositories.items() if repository.issues}
    assert opened == {"acme/narrowed", "acme/troubled", "acme/mistyped"}
    narrowed = Page(hub.repositories["acme/narrowed"].issues[1]["body"]).text
    assert "lib-breaking 1.0 → 2.0 changes the only tool" in narrowed
    assert "now rejects it: search(" in narrowed
    troubled = Page(hub.repositories["acme/troubled"].issues[1]["body"])
    assert troubled.live == [] and "KeyError" in troubled.text

    hub.writes.clear()
    second = scan("acme/troubled", "--issues")
    assert outcomes(second)["acme/troubled"] == outcomes(first)["acme/troubled"]
    assert hub.writes == []


@pytest.mark.slow
def test_a_repository_with_no_config_is_set_up_and_then_watched(
    hub, scan, no_child, no_forecast, wheels
):
    release(wheels, "openai", "1.0")
    files = project(wheels, "openai", pin="")
    del files["drift-bot.toml"]
    app = hub.add_repository("acme/app", files)
    said = scan("--org", "acme", output_format="text").stdout
    assert "clean      acme/app: 1 tool, compared with the newest dependencies\n" in said
    assert "No config, so the scan set it up, and saw 1 of 1 tool." in said

    # A search would now find nothing, which must not hide that the release broke it.
    release(wheels, "openai", "2.0", "broken")
    app.git.commit({"README.md": "An edit."})
    assert outcomes(scan("--org", "acme")) == {"acme/app": ("broken", "failure")}


def test_an_organisation_of_which_nothing_could_be_set_up_is_not_clean(hub, scan, no_child):
    hub.add_repository("acme/only-embeds", {"requirements.txt": "openai"})
    ran = scan("--org", "acme")
    assert (ran.code, "no repository has a config or could be set up" in ran.stderr) == (2, True)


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


def test_a_lost_damaged_or_stale_shard_is_missing_and_never_clean(hub, scan, no_child, tmp_path):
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
