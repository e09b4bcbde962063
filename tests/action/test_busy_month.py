"""What 20 open updates cost in jobs and API requests. `pytest -s` prints the figures."""

import collections
import json

import pytest
import yaml

from drift_bot.report.codec import dump_report
from tests.support.act import WORKFLOWS
from tests.support.github_flow import Dependabot, Flow, Renovate
from tests.support.github_manual import REQUIRED_CHECKS, example
from tests.support.github_reports import Publisher, change, report, target

pytestmark = pytest.mark.slow

CHECK, AUTO_MERGE = WORKFLOWS / "check-short.yml", WORKFLOWS / "dependabot-auto-merge.yml"
PACKAGES = [f"p{number:02}" for number in range(20)]
DRIFTING = PACKAGES[::3]
TOKEN_LIMIT = 1000


class BusyMonth:
    """The real `recall` and `publish`, on reports that are made to order."""

    def __init__(self, hub, folder, bot, config):
        # On adjacent lines, so that each merge makes the bot rebase its neighbours.
        self.pins = "".join(f"{package}==1\n" for package in PACKAGES)
        self.repository = hub.add_repository("acme/agent", {"pins.txt": self.pins, **config})
        self.publisher = Publisher(self.repository, folder, CHECK.name)
        self.flow = Flow(self.repository, [CHECK, AUTO_MERGE], REQUIRED_CHECKS, self._execute)
        self.bot = bot(self.repository, self._updated, limit=20)
        self.bot.platform_automerge = False
        self.flow.bots.append(self.bot)
        self.costs = collections.defaultdict(list)
        """For each kind of event, each run's jobs, measurements and requests."""

    def _updated(self, package, version):
        pins = (self.repository.git.path / "pins.txt").read_text()
        return {"pins.txt": pins.replace(f"{package}==1", f"{package}=={version}")}

    def _execute(self, started):
        hub, pull, action = self.repository.hub, started.pull, started.event.get("action", "push")
        if started.workflow == AUTO_MERGE:
            pull.auto_merge_by = "github-actions[bot]"
            self.costs["auto-merge"].append((1, 0, 1))  # `gh pr merge` uses GraphQL's own limit
            return {"enable": "success"}
        before, jobs, found = len(hub.requests), 1, None
        if action in ("labeled", "unlabeled", "edited"):
            found = self.publisher.recall(started.event, started.record["id"])
            jobs += 1
        drifts = pull and any(package in pull.title for package in DRIFTING)
        entry = target(change(pull.title.split()[-3])) if drifts else target()
        commits = {"base": self.repository.tip, "head": started.sha, "pr_head": pull and pull.head}
        measured = found or report(entry, **commits)
        self.publisher.upload(started.record.get("id"), dump_report(measured))
        failed = self.publisher.run(started.name, started.event, measured).code
        self.costs[action].append((jobs + (not found), not found, len(hub.requests) - before))
        return {"drift-bot / gate": "failure" if failed else "success"}

    def hour(self, name):
        """Let all that follows from the latest events happen, and give its requests."""
        self.costs.clear()
        self.flow.settle()
        runs = [run for runs in self.costs.values() for run in runs]
        jobs, measurements, requests = map(sum, zip(*runs, strict=True))
        kinds = {kind: len(runs) for kind, runs in self.costs.items()}
        print(f"{name}: {kinds}, {jobs} jobs, {measurements} measurements, {requests} requests")
        assert requests < TOKEN_LIMIT / 4
        return measurements


@pytest.mark.parametrize("bot", [Dependabot, Renovate])
def test_the_busiest_hour_takes_under_a_quarter_of_the_tokens_limit(bot, hub, tmp_path):
    settings = {".github/dependabot.yml": example("package-ecosystem")}
    labels = yaml.safe_load(example("package-ecosystem"))["updates"][0]["labels"]
    if bot is Renovate:
        settings = {"renovate.json": example("prConcurrentLimit")}
        assert json.loads(settings["renovate.json"])["rebaseWhen"] == "conflicted"
    month = BusyMonth(hub, tmp_path, bot, {"drift-bot.toml": "", **settings})

    for package in PACKAGES:
        month.bot.propose(package, 2, labels=labels)
    month.hour("20 updates open at once")
    held = month.flow.open_pulls
    assert len(held) == len(DRIFTING)

    for pull in held:
        pull.label("needs review")
        pull.retitle(f"chore: {pull.title}")
    assert month.hour("a label and a new title for each that is held") == 0

    for pull in held:
        pull.label("prefix:accepted")
    month.hour("all are accepted")
    assert month.flow.open_pulls == []
