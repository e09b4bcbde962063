"""A month of updates from each bot, on the set-up that docs/github.md gives."""

import json

import pytest
import yaml

from drift_bot.batch.summary import show
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.report.codec import dump_report
from tests.support.act import WORKFLOWS, Actions
from tests.support.github_batch import measure_batch, release
from tests.support.github_flow import Dependabot, Flow, Renovate
from tests.support.github_manual import REQUIRED_CHECKS, example
from tests.support.github_reports import Publisher
from tests.support.wheels import offline, wheel

CHECK, BATCH = WORKFLOWS / "check-short.yml", WORKFLOWS / "batch.yml"
AUTO_MERGE = WORKFLOWS / "dependabot-auto-merge.yml"
CONFIG = """\
model = "anthropic:claude-sonnet-4-6"
prices."anthropic:*" = { input = 3, cache-read = 0.3, cache-write = 3.75 }
targets.agent.import = "tools:TOOLS"
traffic = { requests-per-minute = 600, seconds-to-first-token = 3, prefix-tokens = 20000 }
"""
TOOLS = """\
import alpha, beta, delta, gamma, vault

TOOLS = [
    {"name": package.__name__, "input_schema": {"type": "object", **package.SCHEMA}}
    for package in (alpha, beta, delta, gamma, vault)
]
"""
SAME, BREAKING = {}, {"required": ["key"]}
RELEASES = {
    "alpha": [SAME, {"title": "Two"}, {"title": "Three"}],
    "beta": [SAME, {"title": "Two"}],
    "delta": [SAME, BREAKING, {"title": "Three"}],
    "gamma": [SAME, SAME],
    "vault": [SAME, {"title": "Two"}],
}


class UnderAct:
    """Runs the real workflows."""

    def __init__(self, repository, folder):
        self.repository = repository
        self.actions = Actions(repository.hub, folder / "actions")

    def jobs_of(self, started):
        about = {"sha": started.sha, "run_id": started.record.get("id"), "attempt": started.attempt}
        return self.actions.run(
            started.workflow, started.name, started.event, self.repository, **about
        ).jobs

    def batch(self):
        """The released pull requests, and what was printed."""
        run = self.actions.run(BATCH, "schedule", {"schedule": "17 9 * * *"}, self.repository)
        assert run.jobs == {"measure": "success", "release": "success"}
        return json.loads(run.outputs["released"]), run.log


class InProcess:
    """Calls what the workflows' jobs call, in a fraction of the time."""

    def __init__(self, repository, folder):
        self.repository = repository
        self.folder = folder
        self.publisher = Publisher(repository, folder, CHECK.name)

    def jobs_of(self, started):
        if started.workflow == AUTO_MERGE:
            started.pull.auto_merge_by = "github-actions[bot]"
            return {"enable": "success"}
        jobs, report = {}, None
        if started.event.get("action") in ("labeled", "edited") and started.attempt == 1:
            report = self.publisher.recall(started.event, started.record["id"])
        if report is None:
            options = CheckOptions(base=f"{started.sha}^1", head=started.sha)
            report = check(self.repository.git.path, Selection(), options, Progress())
            jobs["measure"] = "success"
        self.publisher.upload(started.record.get("id"), dump_report(report))
        failed = self.publisher.run(started.name, started.event, report).code
        return jobs | {"gate": "failure" if failed else "success"}

    def batch(self):
        file = self.folder / "batch.json"
        file.write_text(dump_report(measure_batch(self.repository, blame=True)))
        batch = release(self.repository, file, max_wait_days=7)
        return batch.release.released, show(batch, "text", Config())


class Month:
    def __init__(self, hub, bot, runner, folder):
        self.day = 1
        self.merged_on = {}
        self.installs = []
        """The action of each event whose run measured, re-runs aside."""
        for package, schemas in RELEASES.items():
            for version, schema in enumerate(schemas, 1):
                wheel(folder / "wheels", package, str(version), f"SCHEMA = {schema!r}")
        # The first two are on adjacent lines, so that merging one makes the other conflict.
        pins = offline(folder / "wheels")
        pins += "alpha==1\nbeta==1\n\ndelta==1\n\ngamma==1\n\nvault==1\n"
        files = {"drift-bot.toml": CONFIG, "tools.py": TOOLS}
        self.repository = hub.add_repository("acme/agent", files | {"requirements.txt": pins})
        self.runner = runner(self.repository, folder)
        workflows = [CHECK]
        if bot is Dependabot:
            workflows.append(AUTO_MERGE)
            [update] = yaml.safe_load(example("package-ecosystem"))["updates"]
            limit = update["open-pull-requests-limit"]
        else:
            limit = json.loads(example("prConcurrentLimit"))["prConcurrentLimit"]
        self.flow = Flow(self.repository, workflows, REQUIRED_CHECKS, self._execute)
        self.bot = bot(self.repository, self._updated, limit)
        self.flow.bots.append(self.bot)

    @property
    def pins(self):
        return (self.repository.git.path / "requirements.txt").read_text()

    def _updated(self, package, version):
        return {"requirements.txt": self.pins.replace(f"{package}==1", f"{package}=={version}")}

    def _execute(self, started):
        jobs = self.runner.jobs_of(started)
        if jobs.get("measure") == "success" and started.attempt == 1:
            self.installs.append(started.event.get("action", "push"))
        [caller] = self.flow.workflows[started.workflow]["jobs"]
        return {f"{caller} / {job}": result for job, result in jobs.items()}

    def go_to(self, day):
        self.settle()
        self.repository.pass_days(day - self.day)
        self.day = day

    def settle(self):
        self.flow.settle()
        assert "delta==2" not in self.pins
        for pull in self.repository.pulls.values():
            assert len(pull.comments) <= 1
            if pull.merged_at:
                self.merged_on.setdefault(pull.number, self.day)


@pytest.mark.act
@pytest.mark.registry
def test_the_real_workflows_take_an_update_from_a_red_check_to_a_merge(hub, tmp_path):
    month = Month(hub, Dependabot, UnderAct, tmp_path)
    pull = month.bot.propose("alpha", 2, labels=["dependencies"])
    month.go_to(9)
    assert (pull.labels[-1], month.merged_on) == ("prefix:batch", {})
    assert month.runner.batch()[0] == [pull.number]
    month.settle()
    assert (month.merged_on, month.installs) == ({pull.number: 9}, ["opened"])


@pytest.mark.slow
@pytest.mark.parametrize("bot", [Dependabot, Renovate])
def test_a_month_of_updates(bot, hub, tmp_path):
    month = Month(hub, bot, InProcess, tmp_path)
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
    released, printed = month.runner.batch()
    assert released == [pull.number for pull in cosmetic]
    assert "1 cold window against 2" in printed and "saves about $" in printed
    assert '["alpha", "beta"]' in printed

    month.go_to(24)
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
    assert "alpha==3\nbeta==2\n" in month.pins
    assert {"opened", "synchronize"} <= set(month.installs) <= {"opened", "synchronize", "push"}
    assert ("push" in month.installs) == (bot is Renovate)
