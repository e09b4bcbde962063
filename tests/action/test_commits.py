"""Which commits the Action compares, from the shallow checkout that it is given."""

import runpy
import shutil
from unittest.mock import ANY

import pytest

from drift_bot.core.errors import InputError
from drift_bot.github.run import CurrentRun
from tests.support.cli import ROOT
from tests.support.github_reports import Publisher
from tests.support.repos import Repo


@pytest.fixture
def checkout(tmp_path):
    return Repo(tmp_path / "checkout")


@pytest.fixture
def pick(repository, checkout, tmp_path):
    def in_a_checkout_of(commit, name, event, run_is_on=None):
        shutil.rmtree(checkout.path)
        Repo(checkout.path).git("fetch", "-q", "--depth=1", repository.git.path.as_uri(), commit)
        checkout.git("checkout", "-q", "FETCH_HEAD")
        env = Publisher(repository, tmp_path).env(name, event) | {"GITHUB_SHA": run_is_on or commit}
        return CurrentRun(env).commits_to_compare(checkout.path)

    return in_a_checkout_of


@pytest.fixture
def compare(pick, checkout):
    def base_of(commit, *event, **settings):
        base, head = pick(commit, *event, **settings)
        assert head == commit
        checkout.git("diff", base, head)
        return base

    return base_of


def test_a_pull_request_is_compared_with_the_base_of_its_test_merge(compare, repository):
    pull = repository.open_pull({"a": ""})
    newer = repository.git.commit({"b": ""})
    assert compare(pull.test_merge(), "pull_request", pull.event()) == newer != pull.base
    with pytest.raises(InputError, match="no `ref`"):
        compare(pull.head, "pull_request", pull.event(), run_is_on=pull.test_merge())


def test_a_test_merge_that_lags_a_push_or_a_new_base_is_made_afresh(pick, checkout, repository):
    def parents_of_the_measured_merge(stale):
        base, head = pick(stale, "pull_request", pull.event())
        assert (base, head) == (repository.tip, checkout.git("rev-parse", "HEAD"))
        return checkout.git("rev-parse", "HEAD^1", "HEAD^2").split()

    pull = repository.open_pull({"a": "old"})
    stale = pull.test_merge()
    pull.rebase({"a": "new"})
    repository.git.commit({"b": ""})
    assert parents_of_the_measured_merge(stale) == [repository.tip, pull.head]
    assert (checkout.path / "a").read_text() == "new"

    stale = pull.test_merge()
    repository.git.git("commit", "--amend", "--message", "A forced push to the base")
    assert parents_of_the_measured_merge(stale) == [repository.tip, pull.head]

    repository.git.commit({"a": "conflicting"})
    with pytest.raises(InputError, match="does not merge into main"):
        pick(stale, "pull_request", pull.event())


def test_a_merge_group_is_compared_with_its_base(compare, repository):
    event = repository.enqueue(repository.open_pull({"a": ""}), repository.open_pull({"b": ""}))
    assert compare(event["merge_group"]["head_sha"], "merge_group", event) == repository.tip


def test_a_push_is_compared_with_the_old_tip_or_else_its_parent(compare, repository):
    root = repository.tip
    assert compare(root, "push", repository.push_event("0" * 40)) == root
    *_, parent, tip = (repository.git.commit({name: ""}) for name in "abc")
    assert compare(tip, "push", repository.push_event(root)) == root
    assert compare(tip, "push", repository.push_event("1" * 40)) == parent
    assert compare(tip, "workflow_dispatch", {}) == parent


def test_the_action_saves_no_cache_for_a_merge_group(repository, tmp_path, monkeypatch):
    event = repository.enqueue(repository.open_pull({"a": ""}))
    head = event["merge_group"]["head_sha"]
    repository.git.git("checkout", "-q", head)
    publisher = Publisher(repository, tmp_path)
    for name, value in publisher.env("merge_group", event).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository.git.path)
    runpy.run_path(ROOT / "action/main.py")["prepare"]()
    assert publisher.outputs == {"cache": ANY, "base": repository.tip, "head": head}
