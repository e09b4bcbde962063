"""Reusing another run's report on a label or title event."""

import pytest

from drift_bot import __version__
from drift_bot.github.event import read_run
from drift_bot.github.recall import Recall
from drift_bot.report.codec import dump_report
from tests.support.github_reports import GATE_WORKFLOW, change, report_on, target


def upload(run, pull, tool="search", text=None):
    folder = pull.repository.hub.store / f"artifacts/{run['id']}/drift-bot"
    folder.mkdir(parents=True)
    (folder / "report.json").write_text(text or dump_report(report_on(pull, target(change(tool)))))


@pytest.fixture
def recall(publisher, pull):
    """Gives the tool that the found report is about."""

    def find(sleep=pytest.fail, own=None, merge=None):
        own = own or pull.add_run(GATE_WORKFLOW, "in_progress", None)
        env = publisher.env("pull_request", pull.event("labeled"), publisher.hub.read_token)
        run = read_run(env | {"GITHUB_SHA": merge or pull.test_merge()})
        found = Recall(run, own["id"], "recall", sleep).find()
        own["status"] = "completed"
        return found and found.targets[0].findings[0].tool

    return find


def test_only_this_workflows_report_for_these_two_commits_is_reused(recall, repository, pull):
    upload(pull.add_run(".github/workflows/tests.yml"), pull, "of another workflow")
    forked = pull.add_run(GATE_WORKFLOW)
    forked["head_repository"] = repository.json("stranger/demo")
    upload(forked, pull, "of a fork")
    upload(pull.add_run(GATE_WORKFLOW), pull, text="not a report")
    older = dump_report(report_on(pull, target())).replace(f'"{__version__}"', '"1.0.0"')
    upload(pull.add_run(GATE_WORKFLOW), pull, text=older)
    assert recall() is None

    upload(pull.add_run(GATE_WORKFLOW), pull, "ours")
    assert recall() == "ours"

    repository.git.commit({"other.txt": ""})
    assert recall() is None


def test_a_stale_test_merge_gets_the_report_of_the_merge_that_replaced_it(recall, pull):
    stale = pull.test_merge()
    upload(pull.add_run(GATE_WORKFLOW), pull, "before the push")
    pull.rebase({"requirements.txt": "2"})
    assert recall(merge=stale) is None
    upload(pull.add_run(GATE_WORKFLOW), pull, "after")
    assert recall(merge=stale) == "after"


@pytest.mark.parametrize("label_came_first", [False, True])
def test_it_waits_for_the_run_that_measures(recall, repository, pull, label_came_first):
    runs = [pull.add_run(GATE_WORKFLOW, "in_progress", None) for _ in range(2)]
    measuring, own = runs[::-1] if label_came_first else runs
    repository.jobs[measuring["id"]] = [
        {"name": "drift-bot / recall", "status": "completed", "conclusion": "skipped"},
        {"name": "drift-bot / measure", "status": "in_progress"},
    ]
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        if sum(pauses) > 300:
            upload(measuring, pull, "awaited")
            measuring["status"] = "completed"

    assert recall(sleep, own) == "awaited"
    assert len(pauses) <= 10


def test_it_waits_neither_for_a_later_label_nor_long_for_a_run_with_no_runner(recall, pull):
    own, later = (pull.add_run(GATE_WORKFLOW, "in_progress", None) for _ in range(2))
    pull.repository.jobs[later["id"]] = [{"name": "recall", "status": "queued"}]
    assert recall(own=own) is None
    pauses = []
    assert recall(pauses.append) is None
    assert sum(pauses) == 120
