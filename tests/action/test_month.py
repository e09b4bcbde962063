"""A month of updates on the set-up that docs/github.md gives, with the real workflows under act.

It is Dependabot's month. DRIFT_BOT_TEST_RENOVATE=1 adds the same with Renovate.
"""

import json
import os

import pytest
import yaml

from tests.support.act import WORKFLOWS
from tests.support.github_flow import Dependabot, Flow, Renovate
from tests.support.github_manual import REQUIRED_CHECKS, example
from tests.support.github_project import CONFIG
from tests.support.wheels import offline, wheel

pytestmark = [pytest.mark.act, pytest.mark.registry]

BOTS = [Dependabot, Renovate] if os.environ.get("DRIFT_BOT_TEST_RENOVATE") else [Dependabot]
CHECK, BATCH = WORKFLOWS / "check-short.yml", WORKFLOWS / "batch.yml"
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


class Month:
    def __init__(self, hub, actions, bot, folder):
        self.actions = actions
        self.day = 1
        self.merged_on = {}
        self.installs = []
        """The action of each event whose run measured, re-runs aside."""
        for package, schemas in RELEASES.items():
            for version, schema in enumerate(schemas, 1):
                wheel(folder, package, str(version), f"SCHEMA = {schema!r}")
        # The first two are on adjacent lines, so that merging one makes the other conflict.
        pins = offline(folder) + "alpha==1\nbeta==1\n\ndelta==1\n\ngamma==1\n\nvault==1\n"
        files = {"drift-bot.toml": CONFIG, "tools.py": TOOLS}
        self.repository = hub.add_repository("acme/agent", files | {"requirements.txt": pins})
        workflows = [CHECK]
        if bot is Dependabot:
            workflows.append(WORKFLOWS / "dependabot-auto-merge.yml")
            [update] = yaml.safe_load(example("package-ecosystem"))["updates"]
            limit = update["open-pull-requests-limit"]
        else:
            limit = json.loads(example("platformAutomerge"))["prConcurrentLimit"]
        self.flow = Flow(self.repository, workflows, REQUIRED_CHECKS, self._execute)
        self.bot = bot(self.repository, self._updated, limit)
        self.flow.bots.append(self.bot)

    @property
    def pins(self):
        return (self.repository.git.path / "requirements.txt").read_text()

    def _updated(self, package, version):
        return {"requirements.txt": self.pins.replace(f"{package}==1", f"{package}=={version}")}

    def _execute(self, started):
        run = self.actions.run(
            started.workflow,
            started.name,
            started.event,
            self.repository,
            sha=started.sha,
            run_id=started.record.get("id"),
            attempt=started.attempt,
        )
        if run.jobs.get("measure") == "success" and started.attempt == 1:
            self.installs.append(started.event.get("action", "push"))
        [caller] = self.flow.workflows[started.workflow]["jobs"]
        return {f"{caller} / {job}": result for job, result in run.jobs.items()}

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

    def run_batch(self):
        run = self.actions.run(BATCH, "schedule", {"schedule": "17 9 * * *"}, self.repository)
        assert run.jobs == {"measure": "success", "release": "success"}
        self.settle()
        return run


@pytest.mark.parametrize("bot", BOTS)
def test_a_month_of_updates(bot, hub, actions, tmp_path):
    month = Month(hub, actions, bot, tmp_path / "wheels")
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
    release = month.run_batch()
    assert json.loads(release.outputs["released"]) == [pull.number for pull in cosmetic]
    assert "1 cold window against 2" in release.log and "saves about $" in release.log
    assert '["alpha", "beta"]' in release.log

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
