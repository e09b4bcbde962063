"""What happens on GitHub with nobody watching: runs start, auto-merge merges, and bots update."""

import itertools
from dataclasses import dataclass, field

import yaml

_DEFAULT_TYPES = ("opened", "synchronize", "reopened")


@dataclass
class Started:
    """A workflow run, with all that a re-run of it is given again."""

    workflow: object
    name: str
    event: dict
    pull: object = None
    sha: str | None = None
    record: dict = field(default_factory=dict)
    attempt: int = 1
    checks: dict = field(default_factory=dict)
    """Each check's name and result."""


class Flow:
    """`execute(started)` runs a workflow and gives its checks. `required` are the ruleset's."""

    def __init__(self, repository, workflows, required, execute):
        self.repository = repository
        self.workflows = {path: yaml.safe_load(path.read_text()) for path in workflows}
        self.required = repository.required_checks = required
        self.execute = execute
        self.bots = []
        self.started = []

    def settle(self):
        """Go on until nothing more happens by itself."""
        while self._start_runs() or self._run_again() or self._auto_merge() or self._let_bots_act():
            pass

    def passes(self, pull):
        """Of each workflow only the newest run counts, even if it was cancelled."""
        newest = {started.workflow: started for started in self.runs_on(pull)}
        checks = {name: result for run in newest.values() for name, result in run.checks.items()}
        return all(checks.get(name) in ("success", "skipped") for name in self.required)

    def runs_on(self, pull):
        return [started for started in self.started if started.record.get("head_sha") == pull.head]

    @property
    def open_pulls(self):
        return [pull for pull in self.repository.pulls.values() if pull.state == "open"]

    def _start_runs(self):
        triggers, self.repository.triggers = self.repository.triggers, []
        for _, together in itertools.groupby(triggers, key=lambda trigger: id(trigger[2])):
            together = list(together)
            for workflow, document in self.workflows.items():
                wanted = [each for each in together if _starts(document[True], *each)]
                # The workflow's concurrency group queues them.
                for started in [self._create(workflow, *each) for each in wanted]:
                    self._finish(started, self.execute(started))
        return bool(triggers)

    def _create(self, workflow, name, event, pull):
        started = Started(workflow, name, event, pull, event.get("after"))
        if pull:
            started.sha = pull.test_merge()
            started.record = pull.add_run(f".github/workflows/{workflow.name}", conclusion=None)
        self.started.append(started)
        return started

    def _finish(self, started, checks):
        started.checks = checks
        failed = "failure" in checks.values()
        started.record["conclusion"] = "failure" if failed else "success" if checks else "cancelled"

    def _run_again(self):
        reruns, self.repository.reruns = self.repository.reruns, []
        for started in [each for each in self.started if each.record in reruns]:
            started.attempt += 1
            self._finish(started, self.execute(started))
        return bool(reruns)

    def _auto_merge(self):
        for pull in self.open_pulls:
            if pull.auto_merge_by and self.passes(pull) and not pull.conflicts:
                pull.merge(by=pull.auto_merge_by)
                return True
        return False

    def _let_bots_act(self):
        return any(bot.act(self) for bot in self.bots)


def _starts(on, name, event, pull):
    on = {on: None} if isinstance(on, str) else on
    if name not in on:
        return False
    types = (on[name] or {}).get("types", _DEFAULT_TYPES)
    return pull is None or (event["action"] in types and not pull.conflicts)


class UpdateBot:
    """`files(package, version)` gives the files of main with that one update made."""

    def __init__(self, repository, files, limit):
        self.repository = repository
        self.files = files
        self.limit = limit
        self.latest = {}
        """By package, its newest pull request and the version that it proposes."""

    def propose(self, package, version, *, security=False, labels=()):
        """None when the bot's limit keeps it from opening one."""
        pulls = [pull for pull, _ in self.latest.values() if pull.state == "open"]
        earlier, _ = self.latest.get(package, (None, None))
        if earlier in pulls:
            pull = self.update(earlier, package, version)
        elif security or len(pulls) < self.limit:
            pull = self.open(package, version, security)
        else:
            return None
        for label in labels:
            pull.label(label, by=pull.author)
        self.latest[package] = pull, version
        return pull

    def rebase(self, package):
        pull, version = self.latest[package]
        pull.rebase(self.files(package, version))

    def act(self, flow):
        for package, (pull, _) in self.latest.items():
            if pull.state == "open" and pull.conflicts:
                self.rebase(package)
                return True
        return False


class Dependabot(UpdateBot):
    def open(self, package, version, security=False):
        return self.repository.open_pull(
            self.files(package, version),
            author="dependabot[bot]",
            branch=f"dependabot/pip/{package}-{version}",
            title=f"Bump {package} to {version}",
            body="**This update includes a security fix.**" if security else "",
        )

    def update(self, earlier, package, version):
        """A newer release gets a new pull request."""
        pull = self.open(package, version)
        earlier.close()
        return pull


class Renovate(UpdateBot):
    platform_automerge = True

    def open(self, package, version, security=False):
        return self.repository.open_pull(
            self.files(package, version),
            author="renovate[bot]",
            branch=f"renovate/{package}-1.x",
            title=f"Update dependency {package} to v{version}{' [SECURITY]' if security else ''}",
            body="🚦 **Automerge**: Enabled.",
            auto_merge_by="renovate[bot]" if self.platform_automerge else None,
        )

    def update(self, earlier, package, version):
        """A newer release is pushed to the same pull request, which gets a new title."""
        earlier.rebase(self.files(package, version))
        earlier.retitle(f"Update dependency {package} to v{version}", by=earlier.author)
        return earlier

    def act(self, flow):
        """When it merges by itself, it counts every run on the commit, and not just the newest."""
        for pull, _ in self.latest.values():
            results = {started.record["conclusion"] for started in flow.runs_on(pull)}
            if pull.state == "open" and results == {"success"} and not pull.conflicts:
                pull.merge(by=pull.author)
                return True
        return super().act(flow)
