"""Each bot through a month, on the set-up that docs/github.md gives.

`recall`, `publish` and `batch` are real, and the reports are made to order. `pytest -s` prints what
the busy hours cost in jobs and API requests.
"""

import collections
import json

import pytest
import yaml

from drift_bot.batch.summary import show
from drift_bot.core.config.model import Config
from drift_bot.impact.model import Impact
from drift_bot.report.codec import dump_report
from tests.support import github_pins
from tests.support.act import WORKFLOWS
from tests.support.github import ACTIONS_BOT
from tests.support.github_batch import measure_batch, release
from tests.support.github_flow import Dependabot, Flow, Renovate
from tests.support.github_manual import REQUIRED_CHECKS, example
from tests.support.github_reports import Publisher, change, target

CHECK, AUTO_MERGE = WORKFLOWS / "check-short.yml", WORKFLOWS / "dependabot-auto-merge.yml"
DEPENDABOT, RENOVATE = example("package-ecosystem"), example("prConcurrentLimit")
TOKEN_LIMIT = 1000

Cost = collections.namedtuple("Cost", "jobs measurements requests")


class Month:
    def __init__(self, hub, folder, bot, pins, judge, workflows):
        settings = {".github/dependabot.yml": DEPENDABOT}
        limit = yaml.safe_load(DEPENDABOT)["updates"][0]["open-pull-requests-limit"]
        if bot is Renovate:
            settings, limit = {"renovate.json": RENOVATE}, json.loads(RENOVATE)["prConcurrentLimit"]
        files = {"drift-bot.toml": github_pins.CONFIG, **pins, **settings}
        self.repository = hub.add_repository("acme/agent", files)
        self.publisher = Publisher(self.repository, folder, CHECK.name)
        self.judge = judge
        self.flow = Flow(self.repository, workflows, REQUIRED_CHECKS, self._execute)
        self.bot = bot(self.repository, self._updated, limit)
        self.flow.bots.append(self.bot)
        self.day, self.merged_on = 1, {}
        self.costs = collections.defaultdict(list)
        """For each kind of event, the cost of each run. Re-runs are of the kind "again"."""

    @property
    def pins(self):
        return (self.repository.git.path / "pins.txt").read_text()

    def _updated(self, package, version):
        return {"pins.txt": self.pins.replace(f"{package}==1", f"{package}=={version}")}

    def _execute(self, started):
        """What the workflow's jobs do."""
        hub, pull, run_id = self.repository.hub, started.pull, started.record.get("id")
        if started.workflow == AUTO_MERGE:
            pull.auto_merge_by = ACTIONS_BOT
            self.costs["auto-merge"].append(Cost(1, 0, 1))  # `gh pr merge` has GraphQL's own limit
            return {"enable": "success"}
        kind = started.event.get("action", "push") if started.attempt == 1 else "again"
        before, jobs, recalled = len(hub.requests), 1, None
        if kind in ("labeled", "unlabeled", "edited"):
            recalled, jobs = self.publisher.recall(started.event, run_id), 2
        measured = recalled or self._measure(started.sha, started.record.get("head_sha"))
        self.publisher.upload(run_id, dump_report(measured))
        failed = self.publisher.run(started.name, started.event, measured).code
        measurements = int(recalled is None)
        self.costs[kind].append(Cost(jobs + measurements, measurements, len(hub.requests) - before))
        return {"drift-bot / gate": "failure" if failed else "success"}

    def _measure(self, commit, pr_head):
        git = self.repository.git
        base = git.git("rev-parse", f"{commit}^1")
        return github_pins.measure(git.path, base, commit, self.judge, pr_head=pr_head)

    def go_to(self, day):
        self.flow.settle()
        for pull in self.repository.pulls.values():
            assert len(pull.comments) <= 1
            if pull.merged_at:
                self.merged_on.setdefault(pull.number, self.day)
        self.repository.pass_days(day - self.day)
        self.day = day

    def hour(self, name):
        """Let all that follows from the latest events happen, and give its cost."""
        self.costs.clear()
        self.flow.settle()
        runs = [run for runs in self.costs.values() for run in runs]
        total = Cost(*map(sum, zip(*runs, strict=True)))
        print(f"{name}: { {kind: len(runs) for kind, runs in self.costs.items()} }, {total}")
        assert total.requests < TOKEN_LIMIT / 4
        return total


def with_one_breaking_release(updates):
    """Gamma's updates change nothing, and delta 2 breaks calls."""
    drifting = [name for name in updates if name != "gamma"]
    findings = [
        change(name, "breaking" if (name, updates[name]) == ("delta", "2") else "cosmetic")
        for name in drifting
    ]
    return [target(*findings, culprits=tuple(drifting), impact=Impact(one_off_usd=3.0))]


@pytest.mark.parametrize("bot", [Dependabot, Renovate])
def test_a_month_of_updates(bot, hub, tmp_path, monkeypatch):
    pins = github_pins.pins(["alpha", "beta", "delta", "gamma", "vault"])
    workflows = [CHECK, AUTO_MERGE] if bot is Dependabot else [CHECK]
    month = Month(hub, tmp_path, bot, pins, with_one_breaking_release, workflows)
    github_pins.judge_batches_by(with_one_breaking_release, monkeypatch)
    propose = month.bot.propose
    harmless = propose("gamma", 2)
    propose("alpha", 2, labels=["dependencies"])
    month.go_to(3)
    breaking = propose("delta", 2)
    month.go_to(5)
    cosmetic = [propose("alpha", 3), propose("beta", 2)]
    month.go_to(6)
    security = propose("vault", 2, security=True)
    month.go_to(8)
    assert [pull.labels[-1] for pull in cosmetic] == ["prefix:batch"] * 2
    assert (breaking.labels, security.labels) == (["prefix:hold"], ["prefix:ship-alone"])

    # A week since alpha's first pull request, though the two that are open are three days old.
    (tmp_path / "batch.json").write_text(dump_report(measure_batch(month.repository)))
    batch = release(month.repository, tmp_path / "batch.json", max_wait_days=7)
    assert batch.release.released == [pull.number for pull in cosmetic]
    printed = show(batch, "text", Config())
    assert "1 cold window against 2" in printed and "saves about $3.00" in printed
    assert batch.grouping.packages == ("alpha", "beta")
    month.bot.rebase("beta")

    month.go_to(24)
    assert breaking.state == "open"
    mended = propose("delta", 3)
    month.go_to(25)
    mended.label("prefix:accepted")
    month.go_to(31)

    assert month.merged_on == {
        harmless.number: 1,
        security.number: 6,
        **{pull.number: 8 for pull in cosmetic},
        mended.number: 25,
    }
    assert (month.flow.open_pulls, harmless.comments) == ([], [])
    assert month.pins.split() == ["alpha==3", "beta==2", "delta==3", "gamma==2", "vault==2"]
    measuring = {kind for kind, runs in month.costs.items() if any(run[1] for run in runs)}
    assert measuring - {"push"} == {"opened", "synchronize", "again"}
    assert ("push" in measuring) == (bot is Renovate)


@pytest.mark.slow
@pytest.mark.parametrize("bot", [Dependabot, Renovate])
def test_the_busiest_hour_takes_under_a_quarter_of_the_tokens_limit(bot, hub, tmp_path):
    packages = [f"p{number:02}" for number in range(20)]
    drifting = packages[::3]

    def judge(updates):
        return [target(*(change(name) for name in updates if name in drifting))]

    # On adjacent lines, so that each merge makes the bot rebase its neighbours.
    pins = github_pins.pins(packages, gap="")
    month = Month(hub, tmp_path, bot, pins, judge, [CHECK, AUTO_MERGE])
    month.bot.platform_automerge = False
    assert json.loads(RENOVATE)["rebaseWhen"] == "conflicted"

    for package in packages:
        month.bot.propose(package, 2, labels=yaml.safe_load(DEPENDABOT)["updates"][0]["labels"])
    month.hour("20 updates open at once")
    held = month.flow.open_pulls
    assert len(held) == len(drifting)

    for pull in held:
        pull.label("needs review")
        pull.retitle(f"chore: {pull.title}")
    assert month.hour("a label and a new title for each that is held").measurements == 0

    for pull in held:
        pull.label("prefix:accepted")
    month.hour("all are accepted")
    assert month.flow.open_pulls == []
