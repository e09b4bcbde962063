"""Reports made to order, and `publish` run on them as a workflow's job would."""

import json
from dataclasses import dataclass
from unittest import mock

from drift_bot import __version__
from drift_bot.block import Finding, sha256
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.github.publish import publish
from drift_bot.github.recall import recall
from drift_bot.github.repository import RepositoryClient
from drift_bot.github.run import CurrentRun
from drift_bot.report.codec import dump_report
from drift_bot.report.model import Commits, Report, Side, TargetReport
from tests.support.act import WORKFLOWS, granted

GATE_WORKFLOW = ".github/workflows/check.yml"


def change(tool, verdict="cosmetic"):
    return Finding(rule="wording", verdict=verdict, tool=tool, message="its wording changed")


def target(*findings, **fields):
    """A target that is clean, or that the dependencies changed by these findings."""
    sides = {
        "base": Side(fingerprint=sha256(b""), bytes=10),
        "head": Side(fingerprint=sha256(b"changed" if findings else b""), bytes=10),
    }
    usual = {"name": "agent", "verdict": "clean", "cause": "dependencies" if findings else None}
    return TargetReport(**usual | sides | fields, findings=findings)


def report(*targets, **commits):
    """It claims to be clean whatever it holds: the publisher must not believe that."""
    return Report(
        format=1, verdict="clean", commits=Commits(**commits), targets=targets, version=__version__
    )


def report_on(pull, *targets):
    return report(*targets, base=pull.base, pr_head=pull.head)


@dataclass
class Published:
    code: int
    outputs: dict
    summary: str
    warnings: str


class Publisher:
    def __init__(self, repository, folder, workflow="check.yml"):
        self.repository = repository
        self.workflow = f"{repository.name}/.github/workflows/{workflow}"
        self.hub = repository.hub
        self.token = self.hub.add_token(granted(WORKFLOWS / "check.yml", "drift-bot"))
        self.report_file = folder / "report.json"
        self.summary_file = folder / "summary.md"
        self.outputs_file = folder / "outputs"
        self._event_file = folder / "event.json"

    def env(self, name, event, token=None):
        self._event_file.write_text(json.dumps(event))
        self.summary_file.write_text("")
        self.outputs_file.write_text("")
        return self.hub.env(token or self.token) | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_REPOSITORY": self.repository.name,
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(self._event_file),
            "GITHUB_STEP_SUMMARY": str(self.summary_file),
            "GITHUB_OUTPUT": str(self.outputs_file),
            "GITHUB_RUN_ID": "42",
            "GITHUB_WORKFLOW_REF": f"{self.workflow}@refs/pull/1/merge",
        }

    @property
    def outputs(self):
        return dict(line.split("=", 1) for line in self.outputs_file.read_text().splitlines())

    def run(self, name, event, measured, token=None, **options):
        self.report_file.write_text(dump_report(measured))
        env = self.env(name, event, token)
        with self._tips_without_git():
            publication = publish(self.report_file, env, **options)
        summary, warnings = self.summary_file.read_text(), " ".join(publication.warnings)
        return Published(publication.exit_code, self.outputs, summary, warnings)

    def recall(self, event, run_id):
        """The previous run's report, as the workflow's first job would find it."""
        with self._tips_without_git():
            return recall(CurrentRun(self.env("pull_request", event, self.hub.read_token)), run_id)

    def _tips_without_git(self):
        """`git ls-remote` is five processes, and most of a run. test_client.py has the real one."""

        def is_tip(_, branch, commit):
            return (branch, commit) == ("main", self.repository.tip)

        return mock.patch.object(RepositoryClient, "is_tip", is_tip)

    def upload(self, run_id, text):
        folder = self.hub.store / f"artifacts/{run_id}/drift-bot"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "report.json").write_text(text)

    def pull(self, pull, *targets, **options):
        return self.run("pull_request", pull.event(), report_on(pull, *targets), **options)

    def measured(self, pull):
        """Both jobs of the check workflow, on the pull request's real files, with no blame."""
        merged, checkout = pull.test_merge(), self.repository.git.path
        options = CheckOptions(base=f"{merged}^1", head=merged, blame=False)
        pull.add_run(GATE_WORKFLOW)
        return self.run(
            "pull_request", pull.event(), check(checkout, Selection(), options, Progress())
        )

    def queue(self, pulls, *targets, **options):
        event = self.repository.enqueue(*pulls)
        group = event["merge_group"]
        measured = report(*targets, base=group["base_sha"], head=group["head_sha"])
        return self.run("merge_group", event, measured, **options)

    def push(self, event, *targets, **options):
        measured = report(*targets, base=event["before"], head=event["after"])
        return self.run("push", event, measured, **options)
