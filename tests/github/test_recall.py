"""Reusing another run's report on a label or title event."""

import pytest

from drift_bot import __version__
from drift_bot.report.codec import dump_report
from tests.support.github_reports import GATE_WORKFLOW, change, report_on, target


def upload(run, pull, tool="search", text=None):
    folder = pull.repository.hub.store / f"artifacts/{run['id']}/drift-bot"
    folder.mkdir(parents=True)
    (folder / "report.json").write_text(text or dump_report(report_on(pull, target(change(tool)))))


@pytest.fixture
def recall(publisher, pull):
    """Gives the tool that the found report is about."""

    def find(**event):
        own = pull.add_run(GATE_WORKFLOW, "in_progress", None)
        found = publisher.recall(pull.event("labeled") | event, own["id"])
        pull.repository.runs.remove(own)
        return found and found.targets[0].findings[0].tool

    return find


def test_only_the_report_of_this_workflows_previous_run_is_reused(recall, repository, pull):
    upload(pull.add_run(GATE_WORKFLOW), pull, "ours")
    upload(pull.add_run(".github/workflows/tests.yml"), pull, "of another workflow")
    forked = pull.add_run(GATE_WORKFLOW)
    forked["head_repository"] = repository.json("stranger/demo")
    upload(forked, pull, "of a fork")
    assert recall() == "ours"
    assert recall(action="edited", changes={"base": {}}) is None

    older = dump_report(report_on(pull, target())).replace(f'"{__version__}"', '"1.0.0"')
    for text in ("not a report", older):
        upload(pull.add_run(GATE_WORKFLOW), pull, text=text)
        assert recall() is None
    upload(pull.add_run(GATE_WORKFLOW), pull, "before the push")
    pull.rebase({"requirements.txt": "2"})
    assert recall() is None


@pytest.mark.parametrize("label", ["ok", "security"])
def test_once_the_base_has_moved_only_what_could_pass_it_measures(recall, repository, pull, label):
    upload(pull.add_run(GATE_WORKFLOW), pull, "ours")
    pull.label(label)
    assert recall() == "ours"
    repository.git.commit({"drift-bot.toml": 'labels.accepted = "ok"'})
    assert recall() is None
    pull.unlabel(label)
    pull.label("needs review")
    assert recall() == "ours"


def test_a_run_that_has_not_measured_yet_has_nothing_to_reuse(recall, pull):
    pull.add_run(GATE_WORKFLOW, "in_progress", None)
    assert recall() is None
