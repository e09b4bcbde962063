"""Which pull requests and branches go into a batch. The merges are real, and the reports are made
to order. tests/action has a batch that is measured for real."""

import json
from functools import partial

import pytest

from drift_bot.batch.queue import UNCONFIRMED
from drift_bot.block import Finding
from drift_bot.report.codec import dump_report
from tests.support import github_pins
from tests.support.github_batch import measure_batch, release
from tests.support.github_pins import judge_batches_by, rewordings
from tests.support.github_reports import GATE_WORKFLOW, change, target
from tests.support.repos import Repo, run_here

pins = partial(github_pins.pins, ["alpha", "beta", "gamma"])


def with_a_clash(updates):
    """Alpha and gamma take a tool away together, and gamma 3 does not start."""
    if updates.get("gamma") == "3":
        return [target(verdict="broken", head=None, cause="dependencies")]
    if {"alpha", "gamma"} <= updates.keys():
        return [target(change("gamma", "breaking"))]
    return rewordings(updates)


@pytest.fixture(autouse=True)
def reports(monkeypatch):
    judge_batches_by(with_a_clash, monkeypatch)


def test_what_cannot_join_is_named_and_left_out(hub, repository, tmp_path):
    pulls = [
        repository.open_pull(pins(alpha=2) | {"notes.txt": "one"}, days_ago=4),
        repository.open_pull(pins(beta=2) | {"notes.txt": "another"}),
        repository.open_pull(pins(gamma=2), fork="stranger"),
        repository.open_pull(pins(gamma=2), draft=True),
        repository.open_pull(pins(gamma=3)),
    ]
    for pull in pulls:
        pull.label("prefix:batch")
    repository.open_pull(pins(beta=3))
    clone = Repo(tmp_path / "clone")
    clone.git("remote", "add", "origin", f"{hub.url}/acme/demo.git")

    ran = run_here("batch", "--format=json", cwd=clone.path, env=hub.env(hub.read_token))
    assert (ran.code, hub.writes, clone.git("for-each-ref")) == (0, [], "")
    joined, *others = ran.json["pulls"]
    assert (joined["left_out"], int(joined["age_days"])) == (None, 4)
    for other, reason in zip(others, ["notes.txt", "fork", "draft", "broken"], strict=True):
        assert reason in other["left_out"]
    assert ran.json["grouping"]["packages"][0] == "alpha"


def test_the_batch_is_measured_as_it_would_be_released(repository, publisher):
    accepted, clashing, harmless = (
        repository.open_pull(pins(**{name: 2})) for name in ("alpha", "gamma", "beta")
    )
    for pull in (accepted, clashing, harmless):
        publisher.pull(pull, target(change("any")))
    accepted.label("prefix:accepted")
    repository.open_pull({"notes.txt": ""}).label("prefix:batch", by="triager")

    assert [queued.left_out for queued in measure_batch(repository).pulls] == [
        "it is already accepted",
        "together with #1, its verdict is breaking",
        None,
        UNCONFIRMED,
    ]


def test_an_update_that_hides_behind_a_renamed_target_is_left_out(repository, monkeypatch):
    removed = target(Finding(rule="target-removed", verdict="interface"), head=None, cause="both")
    added = target(name="other", verdict="new", base=None)
    judge_batches_by(lambda _: [removed, added], monkeypatch)
    repository.open_pull(pins(alpha=2)).label("prefix:batch")
    assert [queued.left_out for queued in measure_batch(repository).pulls] == [
        "it removes a target or an agent, so a person must accept it"
    ]


def test_a_lost_cache_is_never_released(repository, publisher, monkeypatch, tmp_path):
    """However long it waits, and however it is labelled."""
    lost_cache = Finding(rule="marker-lost", verdict="unstable")

    def two_agents(updates):
        finding = lost_cache if "beta" in updates else change("find")
        return [target(change("find")), target(finding, name="agent/parcels", parent="agent")]

    judge_batches_by(two_agents, monkeypatch)
    cosmetic = repository.open_pull(pins(alpha=2), days_ago=60)
    security = "**This update includes a security fix.**"
    lost = repository.open_pull(pins(beta=2), days_ago=60, body=security)
    for pull, package in ((cosmetic, "alpha"), (lost, "beta")):
        assert publisher.pull(pull, *two_agents([package])).code == 1
        pull.add_run(GATE_WORKFLOW)
    assert (cosmetic.labels, lost.labels) == (["prefix:batch"], ["prefix:hold"])
    lost.label("prefix:batch")

    batch = json.loads(dump_report(measure_batch(repository)))
    assert batch["pulls"][1]["left_out"] == "alone on today's main, its verdict is unstable"
    # Even a file that says otherwise does not release it.
    batch["pulls"][1]["left_out"] = None
    (tmp_path / "batch.json").write_text(json.dumps(batch))
    done = release(repository, tmp_path / "batch.json", at_once=True).release

    assert (done.released, list(done.kept_back)) == ([cosmetic.number], [lost.number])
    assert "prefix:accepted" not in lost.labels
    # The release covered both agents. It does not cover the loss, should the bot push that later.
    assert publisher.pull(cosmetic, *two_agents(["alpha"])).code == 0
    cosmetic.rebase(pins(beta=2))
    published = publisher.pull(cosmetic, *two_agents(["beta"]))
    assert (published.code, cosmetic.labels) == (1, ["prefix:hold"])


def test_an_empty_queue_and_a_repository_that_is_not_set_up(hub, repository):
    hub.add_repository("acme/bare", {"README.md": ""})
    for name, code, said in [
        ("demo", 0, "No open pull request is labelled prefix:batch"),
        ("none", 2, "does not exist"),
        ("bare", 2, "drift-bot init"),
    ]:
        ran = run_here("batch", "--repo", f"acme/{name}", env=hub.env())
        assert (ran.code, said in ran.stdout + ran.stderr) == (code, True)


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("branches"))
    repo.commit({"drift-bot.toml": github_pins.CONFIG} | pins())
    for package in ("alpha", "beta", "gamma"):
        repo.git("switch", "--create", f"update/{package}", "main")
        repo.commit(pins(**{package: 2}))
    return repo


def test_of_local_branches_the_one_that_spoils_the_combination_is_left_out(branches):
    before = branches.git("for-each-ref"), branches.git("count-objects")
    ran = run_here("batch", "update/alpha", "update/beta", "update/gamma", cwd=branches.path)
    assert ran.code == 0, ran.stderr
    assert ran.stdout.startswith("A batch of 2 branches: 1 cold window against 2")
    left_out = "(left out: together with update/alpha, update/beta, its verdict is breaking)"
    assert left_out in ran.stdout
    assert before == (branches.git("for-each-ref"), branches.git("count-objects"))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("typo", "'typo' is not a commit"),
        ("main", "main has no commit that the base lacks"),
        ("update/beta --config none.toml", "has no none.toml on main"),
        ("update/beta --release batch.json", "cannot go with --release"),
        ("--base main", "--base is for local branches"),
    ],
)
def test_a_mistake_is_named(branches, arguments, problem):
    ran = run_here("batch", *arguments.split(), cwd=branches.path)
    assert (ran.code, problem in ran.stderr) == (2, True), ran.stderr
