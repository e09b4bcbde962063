"""What release 1.1.0 stored of agents holds, although its script was shallower than today's."""

import json
import shutil

import pytest

from drift_bot import sandbox
from drift_bot.core.config.model import Config
from drift_bot.report.codec import parse_report
from drift_bot.report.policy import Circumstances, decide
from tests.released import agents
from tests.released.helpers import DATA, marker_of, publish, run
from tests.released.test_pull_requests import (
    ACCEPTED,
    BOT,
    open_pull,
    restore_acceptance,
    restore_comment,
)
from tests.support.optional import need_sandbox
from tests.support.repos import Repo

STORED = DATA / "1.1.0"
ACCEPTANCES = sorted(agents.UPDATES.keys() - {"harmless"})
REVISIONS = ("--base", "HEAD~1", "--head", "HEAD", "--no-blame", "--format", "json")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    need_sandbox()
    return agents.project(tmp_path_factory.mktemp("wheels"))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def repo(tmp_path, files, cache, monkeypatch):
    monkeypatch.setenv("DRIFT_BOT_CACHE", cache)  # every check here has the same base
    made = Repo(tmp_path / "repo")
    made.commit(files | {"drift-bot.lock": (STORED / "drift-bot.lock").read_bytes()})
    return made


def cannot_contain(monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "a test says so")


def pin_changes(repo, *options):
    checked = run("pin", "--check", "--format", "json", *options, cwd=repo.path)
    return {one["name"]: one["changes"] for one in json.loads(checked.stdout)["targets"]}


def test_the_pin_holds_and_still_tells_of_a_change(repo):
    names = ["desk", "desk/redirect-parcels", "desk/sum-the-talk-up", "counter"]
    assert pin_changes(repo) == {name: [] for name in names}
    repo.write(agents.update("prompt"))
    assert pin_changes(repo, "--target", "desk")["desk"] == ["the system prompt changed"]


def test_a_pin_holds_on_a_machine_that_cannot_contain_and_the_other_way_round(repo, monkeypatch):
    run("pin", "--target", "desk", cwd=repo.path)
    with monkeypatch.context() as elsewhere:
        cannot_contain(elsewhere)
        assert pin_changes(repo, "--target", "desk") == {"desk": [], "desk/sum-the-talk-up": []}
        run("pin", "--target", "desk", cwd=repo.path)
    assert not any(pin_changes(repo, "--target", "desk").values())


@pytest.mark.parametrize(("update", "waiver"), [("setting", "pinned"), ("history", None)])
def test_a_shallower_pin_accepts_only_what_its_writer_could_see(repo, monkeypatch, update, waiver):
    repo.write(agents.update(update) | {"desk.py": agents.DESK.replace("parcel desk", "desk")})
    with monkeypatch.context() as elsewhere:
        cannot_contain(elsewhere)
        run("pin", "--target", "desk", cwd=repo.path)
    repo.commit({})
    report = json.loads(run("check", "--target", "desk", *REVISIONS, cwd=repo.path).stdout)
    assert report["targets"][0]["waiver"] == waiver


@pytest.mark.parametrize("update", ACCEPTANCES)
def test_a_stored_report_is_published_and_its_acceptance_holds(hub, tmp_path, update):
    pull = open_pull(hub, files={"drift-bot.toml": agents.CONFIG})
    restore_acceptance(pull, f"../1.1.0/comments/{update}-accepted")
    assert publish(pull, f"../1.1.0/reports/{update}", tmp_path)[0] == 0
    assert ACCEPTED in pull.labels


@pytest.mark.parametrize(
    ("update", "unseen"),
    [("setting", []), ("history", []), ("breaking", ["desk/redirect-parcels"])],
)
def test_an_acceptance_covers_the_same_update_but_no_tool_that_nobody_saw(repo, update, unseen):
    repo.commit(agents.update(update))
    checked = run("check", "--target", "desk", *REVISIONS, cwd=repo.path)
    accepted = marker_of((STORED / f"comments/{update}-accepted.md").read_text())["accepted"]
    report = parse_report(checked.stdout_bytes, "the report")
    decided = decide(report, Config(), Circumstances(accepted=frozenset(accepted)))
    assert checked.exit_code == 1
    assert [target.name for target in decided.targets if not target.passes] == unseen


@pytest.mark.parametrize(("update", "drift"), [("harmless", set()), ("prompt", {"interface"})])
def test_a_scan_compares_with_the_stored_state(hub, tmp_path, files, update, drift):
    hub.add_repository("acme/desk", files | agents.update(update))
    shutil.copytree(STORED / "scan-state", tmp_path / "state")
    options = ["--state", "state", "--format", "json"]
    result = run("scan", "acme/desk", *options, cwd=tmp_path, env=hub.env())
    [row] = json.loads(result.stdout)["repositories"]
    assert not row["first_scan"]
    assert {one["verdict"] for one in row["problems"] if one["kind"] == "drift"} == drift


def test_the_batch_file_releases_its_member(hub, tmp_path):
    pull = open_pull(hub, "acme/cosmetic", {"drift-bot.toml": agents.CONFIG})
    marker = restore_comment(pull, "../1.1.0/comments/queued")
    pull.label("prefix:batch", by=BOT)
    pull.add_run(marker["workflow"])
    batch = (STORED / "batch.json").read_text().replace(marker["head"], pull.head)
    (tmp_path / "batch.json").write_text(batch)
    options = ["--release", "batch.json", "--now", "--format", "json"]
    result = run("batch", "--repo", "acme/cosmetic", *options, cwd=tmp_path, env=hub.env())
    assert json.loads(result.stdout)["release"]["released"] == [1]
