"""What a measured batch saves, and releasing it."""

import json
import re
from datetime import UTC, datetime

import msgspec
import pytest

from drift_bot.batch.model import BatchReport, Queued
from drift_bot.batch.release import why_due
from drift_bot.batch.summary import add_figures, exit_code, show
from drift_bot.core.config.model import Config
from drift_bot.core.config.tables import Batch
from drift_bot.core.errors import InputError
from drift_bot.impact.model import Impact
from drift_bot.report.codec import dump_report
from drift_bot.report.model import Blame, Culprit, Side
from tests.support.act import WORKFLOWS, granted
from tests.support.cli import drift_bot
from tests.support.github_batch import release
from tests.support.github_manual import assert_fits_schema
from tests.support.github_reports import GATE_WORKFLOW, change, report, target

ACCEPTED = "prefix:accepted"
A, B, C, TOGETHER = map(change, ["a", "b", "c", "together"])
TUESDAY = datetime(2026, 12, 22, 23, 59, tzinfo=UTC)


def batch_of(alone, together, heads=None):
    pulls = tuple(
        Queued(number=number, title="Update", head=head, age_days=1, report=report(one))
        for number, (one, head) in enumerate(zip(alone, heads or "x" * len(alone), strict=True), 1)
    )
    combined = report(together)
    return BatchReport(
        format=1, repository="acme/demo", branch="main", pulls=pulls, combined=combined
    )


def with_figures(batch, config):
    add_figures(batch, config)
    return batch


def costing(usd, *findings):
    return target(*findings, impact=Impact(one_off_usd=usd, per_miss_usd=0.07))


def test_one_cold_window_against_n():
    alone = [costing(10, A), costing(4, B), target()]
    batch = with_figures(batch_of(alone, costing(10, A, B)), Config())
    assert (batch.separately.cold_windows, batch.together.cold_windows) == (2, 1)
    assert batch.saving_usd == 4
    assert not any(pull.cancelled_out for pull in batch.pulls)
    for view in ("text", "markdown"):
        shown = show(batch, view, Config())
        assert "1 cold window against 2" in shown and "saves about $4.00" in shown
        assert "only if the merges share one deploy" in shown


def test_no_saving_is_made_up_without_traffic():
    batch = with_figures(batch_of([costing(None, A), costing(4, B)], costing(None, A, B)), Config())
    assert batch.saving_usd is None
    assert "[traffic]" in show(batch, "text", Config())


@pytest.mark.parametrize(
    ("together", "cancelled", "windows"),
    [(target(), [True, True, True], 0), (target(C), [True, True, False], 1)],
)
def test_changes_that_cancel_out(together, cancelled, windows):
    batch = with_figures(batch_of([target(A), target(A), target(C)], together), Config())
    assert [pull.cancelled_out for pull in batch.pulls] == cancelled
    assert batch.together.cold_windows == windows
    assert "Changes cancel out" in show(batch, "text", Config())


@pytest.mark.parametrize(
    ("schedule", "ages", "due"),
    [
        (Batch(), [300], False),
        (Batch(days=("tuesday",)), [0], True),
        (Batch(days=("tuesday",)), [], False),
        (Batch(days=("monday", "wednesday")), [5], False),
        (Batch(max_wait_days=7), [1, 6.9], False),
        (Batch(days=("monday",), max_wait_days=7), [1, 7], True),
        (Batch(max_wait_days=0), [0], True),
    ],
)
def test_when_a_batch_is_due(schedule, ages, due):
    assert (why_due(ages, schedule, TUESDAY) is not None) is due


def test_the_grouping_settings_fit_both_bots_schemas(tmp_path):
    def drifted(lock, ecosystem, *culprits, **others):
        side = Side(fingerprint="1", bytes=1, lock=lock, package_ecosystem=ecosystem)
        return target(A, head=side, culprits=culprits, **others)

    pinned = Blame(culprits=(Culprit(name="pydantic", base="1", head="2", moves_with=("core",)),))
    alone = [
        drifted("api/uv.lock", "uv", "pydantic", "python", "*", '"\nx: y', blame=pinned),
        drifted("pnpm-lock.yaml", "npm", "@scope/zod"),
    ]
    config = Config(batch=Batch(days=("tuesday", "friday")))
    grouping = with_figures(batch_of(alone, target(A)), config).grouping
    assert grouping.packages == ("@scope/zod", "core", "pydantic")
    assert 'package-ecosystem: uv\n    directory: "/api"' in grouping.dependabot
    assert 'package-ecosystem: npm\n    directory: "/"' in grouping.dependabot
    for bot, file in (("dependabot", "dependabot.yml"), ("renovate", "renovate.json")):
        (tmp_path / file).write_text(getattr(grouping, bot))
        assert_fits_schema(bot, tmp_path / file)


class Waiting:
    """Three pull requests that their own checks have queued, and their measured batch."""

    def __init__(self, publisher, folder):
        self.hub, repository = publisher.hub, publisher.repository
        self.repository = repository
        repository.git.commit({"drift-bot.toml": "batch.max-wait-days = 7"})
        self.pulls = [repository.open_pull({str(age): ""}, days_ago=age) for age in (8, 2, 0)]
        for pull, finding in zip(self.pulls, (A, B, C), strict=True):
            publisher.pull(pull, target(finding))
            pull.add_run(GATE_WORKFLOW)
        self.token = self.hub.add_token(granted(WORKFLOWS / "batch.yml", "release"))
        self.file = folder / "batch.json"
        self.measure(target(A, B, C, TOGETHER))
        self.hub.writes.clear()

    def measure(self, together):
        heads = [pull.head for pull in self.pulls]
        self.file.write_text(dump_report(batch_of([*map(target, (A, B, C))], together, heads)))

    def release(self, token=None, **options):
        return release(self.repository, self.file, token or self.token, **options)


@pytest.fixture
def waiting(publisher, tmp_path):
    return Waiting(publisher, tmp_path)


def test_a_batch_is_released_and_merged_one_after_another(repository, publisher, waiting):
    first, second, third = waiting.pulls
    first.add_run(".github/workflows/other.yml")
    newest = third.add_run(GATE_WORKFLOW)
    assert waiting.release().release.released == [1, 2, 3]
    assert repository.reruns == [*repository.runs[:2], newest]

    for pull, findings in ((first, [A]), (second, [B]), (third, [C, TOGETHER])):
        pull.rebase({str(pull.number): "rebased"})
        assert publisher.pull(pull, target(*findings)).code == 0
        assert "Released with a batch" in pull.comments[0]["body"]
        assert publisher.push(pull.merge(), target(*findings)).code == 0


def test_a_release_covers_nothing_else_and_is_not_repeated(publisher, waiting):
    waiting.release()
    waiting.hub.writes.clear()
    assert waiting.release(at_once=True).release.released == [] == waiting.hub.writes
    assert publisher.pull(waiting.pulls[0], target(A, change("new"))).code == 1
    assert ACCEPTED not in waiting.pulls[0].labels


def test_an_apps_label_starts_the_check_by_itself(hub, repository, publisher, waiting):
    waiting.release(hub.add_token({"contents": "read", "pull-requests": "write"}, "app[bot]"))
    assert repository.reruns == []
    assert publisher.pull(waiting.pulls[0], target(A, TOGETHER)).code == 0


def test_nothing_is_written_early_or_in_a_dry_run(hub, waiting):
    early = waiting.release(max_wait_days=9)
    assert "It will be once a pull request is 9 days old." in show(early, "text", Config())
    assert waiting.release(at_once=True, dry_run=True).release.released == [1, 2, 3]
    waiting.pulls[0].repository.git.commit({"drift-bot.toml": ""})
    assert "never due by itself" in show(waiting.release(), "text", Config())
    assert hub.writes == []


def test_a_batch_that_breaks_calls_together_is_not_released(hub, waiting):
    waiting.measure(target(A, change("b", "breaking")))
    batch = waiting.release(at_once=True)
    assert (exit_code(batch), hub.writes) == (1, [])
    assert "cannot be released: the verdict is breaking" in show(batch, "text", Config())


def test_what_changed_since_or_was_only_labelled_by_hand_is_kept_back(publisher, waiting):
    first, second, third = waiting.pulls
    first.rebase({"new": ""})
    publisher.pull(second, target(change("b", "breaking")))
    second.label("prefix:batch", by="triager")
    third.add_run(GATE_WORKFLOW, "in_progress", None)
    release = waiting.release(at_once=True).release
    assert (release.released, list(release.kept_back)) == ([], [1, 2, 3])
    assert not any(ACCEPTED in pull.labels for pull in waiting.pulls)


@pytest.mark.parametrize(
    ("since", "released"),
    [
        (lambda pull: pull.close(), []),
        (lambda pull: pull.rebase({"new": ""}), []),
        (lambda pull: pull.add_run(GATE_WORKFLOW, "in_progress", None), []),
        (lambda pull: pull.merge(), [1, 2]),
        (lambda pull: pull.label(ACCEPTED), [1, 2]),
    ],
    ids=["closed", "pushed to", "running", "merged", "accepted"],
)
def test_part_of_a_batch_goes_only_if_the_rest_is_on_its_way(hub, waiting, since, released):
    """Two updates may be harmless only with the third."""
    since(waiting.pulls[2])
    release = waiting.release().release
    assert (release.released, bool(hub.writes)) == (released, bool(released))
    assert released or "measured together with #3" in release.kept_back[1]


def test_a_pull_request_merged_since_does_not_make_the_rest_due(waiting):
    waiting.pulls[0].merge()
    release = waiting.release().release
    assert (release.due, list(release.kept_back)) == (None, [1])


def test_the_command_names_a_missing_permission(hub, publisher, waiting):
    token = hub.add_token({"contents": "read", "pull-requests": "write", "actions": "read"})
    ran = drift_bot("batch", "--release", waiting.file, env=publisher.env("schedule", {}, token))
    assert ran.code == 3 and "`actions: write`" in ran.stdout
    assert json.loads(publisher.outputs["released"]) == [1, 2, 3]
    assert "Add any label to start it" in publisher.summary_file.read_text()


def test_the_release_command_loads_nothing_that_installs_or_runs_a_tree(publisher, waiting):
    env = publisher.env("schedule", {}, waiting.token) | {"PYTHONPROFILEIMPORTTIME": "1"}
    loaded = drift_bot("batch", "--release", waiting.file, env=env).stderr
    assert "drift_bot.batch.release" in loaded
    assert not re.search(r"drift_bot\.(ecosystems|render|measure)", loaded)


def test_a_batch_file_is_untrusted(hub, waiting):
    document = json.loads(waiting.file.read_text())
    for edit, problem in [
        ({"repository": "acme/other"}, "not a batch of acme/demo"),
        ({"combined": None}, "no measurement"),
        ({"pulls": document["pulls"] * 2}, "twice"),
        ({"pulls": [document["pulls"][0] | {"branch": "update"}]}, "local branches"),
        ({"format": 2}, "has format 2"),
    ]:
        waiting.file.write_text(json.dumps(document | edit))
        with pytest.raises(InputError, match=problem):
            waiting.release()
    assert hub.writes == []


def test_titles_stay_text():
    batch = batch_of([target(change("<img src=x>"))], target(change("<img src=x>")))
    hostile = msgspec.structs.replace(batch.pulls[0], title="<img src=x>|@octocat\n::error::##[x]")
    batch = with_figures(msgspec.structs.replace(batch, pulls=(hostile,)), Config())
    markdown, text = show(batch, "markdown", Config()), show(batch, "text", Config())
    assert "<img" not in markdown and "@octocat" not in markdown
    assert "\n::" not in text and "##[" not in text and "@octocat" in text


def test_the_first_format_stays_readable(waiting):
    side = {"fingerprint": "1", "bytes": 1}
    one = {
        "name": "agent",
        "verdict": "cosmetic",
        "base": side,
        "head": side | {"fingerprint": "2"},
    }
    measured = {"format": 1, "verdict": "cosmetic", "commits": {}, "targets": [one]}
    pull = {
        "number": 1,
        "title": "",
        "head": waiting.pulls[0].head,
        "age_days": 0,
        "report": measured,
    }
    where = {"format": 1, "repository": "acme/demo", "branch": "main"}
    waiting.file.write_text(json.dumps(where | {"pulls": [pull], "combined": measured}))
    assert waiting.release().release.released == [1]
