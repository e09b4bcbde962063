"""What the loopback GitHub remembers, and what people and bots do to it."""

import subprocess
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, cached_property

from tests.support.repos import Repo

ACTIONS_BOT = "github-actions[bot]"


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class FakeRepository:
    def __init__(self, hub, name, private=True, archived=False, topics=()):
        self.hub = hub
        self.name = name
        self.private = private
        self.archived = archived
        self.topics = list(topics)
        self.roles = {"maintainer": "maintain", "triager": "triage"}
        self.labels = {}
        self.pulls = {}
        self.issues = {}
        self.statuses = []
        self.required_checks = []
        self.runs = []
        """By a run's id."""
        self.reruns = []
        self.merged_tree = cache(self._merge_trees)
        self.triggers = []
        """The events that will start workflows, as (name, payload, pull request or None)."""

    @cached_property
    def git(self):
        return Repo(self.hub.folder / self.name)

    @property
    def tip(self):
        return (self.git.path / ".git/refs/heads/main").read_text().strip()

    def json(self, name=None):
        owner, short = (name or self.name).split("/")
        return {
            "name": short,
            "full_name": f"{owner}/{short}",
            "owner": user(owner),
            "private": self.private,
            "archived": self.archived,
            "topics": self.topics,
            "default_branch": "main",
            "html_url": f"{self.hub.url}/{owner}/{short}",
            "clone_url": f"{self.hub.url}/{owner}/{short}.git",
        }

    def trigger(self, name, event, by, pull=None):
        """What GITHUB_TOKEN does starts no workflow, nor does an auto-merge that it turned on."""
        if by != ACTIONS_BOT:
            self.triggers.append((name, event, pull))

    def pass_days(self, days):
        """Move the pull requests' dates back, since the code under test reads the real clock."""
        for pull in self.pulls.values():
            for name in ("created_at", "closed_at", "merged_at"):
                if stamp := getattr(pull, name):
                    earlier = datetime.fromisoformat(stamp) - timedelta(days=days)
                    setattr(pull, name, f"{earlier:%Y-%m-%dT%H:%M:%SZ}")

    def next_number(self):
        return len(self.pulls) + len(self.issues) + 1

    def open_pull(self, files, *, days_ago=0, **settings):
        number = self.next_number()
        pull = self.pulls[number] = FakePull(self, number, self.hub.now(days_ago), **settings)
        pull.rebase(files, action="opened")
        return pull

    def commit_on_main(self, ref, files):
        """Point `ref` at a new child of main. One git command, where a checkout would take six."""

        def data(content):
            content = content if isinstance(content, bytes) else content.encode()
            return b"data %d\n%s\n" % (len(content), content)

        script = f"commit {ref}\nmark :1\ncommitter test <test@example.invalid> now\n".encode()
        script += data(f"Update {next(self.hub.ids)}") + f"from {self.tip}\n".encode()
        for name, content in files.items():
            if content is None:
                script += f"D {name}\n".encode()
            else:
                script += f"M 644 inline {name}\n".encode() + data(content)
        command = ["git", "fast-import", "--quiet", "--force", "--date-format=now"]
        made = subprocess.check_output(command, input=script + b"get-mark :1\n", cwd=self.git.path)
        return made.decode().strip()

    def _merge_trees(self, base, head):
        """None if they conflict."""
        try:
            return self.git.git("merge-tree", "--write-tree", base, head)
        except subprocess.CalledProcessError:
            return None

    def merge_commit(self, base, head):
        tree = self.merged_tree(base, head)
        return self.git.git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge")

    def enqueue(self, *pulls):
        """Build the merge queue's branches, and return the event for the whole group."""
        base = head = self.tip
        for pull in pulls:
            ref = f"refs/heads/gh-readonly-queue/main/pr-{pull.number}-{head}"
            head = self.merge_commit(head, pull.head)
            self.git.git("update-ref", ref, head)
        group = {"base_sha": base, "base_ref": "refs/heads/main", "head_sha": head, "head_ref": ref}
        return {"action": "checks_requested", "merge_group": group, "repository": self.json()}

    def push_event(self, before):
        pushed = {"ref": "refs/heads/main", "before": before, "after": self.tip}
        return {**pushed, "repository": self.json()}


@dataclass
class FakePull:
    repository: FakeRepository
    number: int
    created_at: str
    author: str = "dependabot[bot]"
    title: str = "Update dependencies"
    body: str | None = None
    fork: str | None = None
    """The owner of the fork that it comes from."""
    draft: bool = False
    state: str = "open"
    head: str = ""
    base: str = ""
    branch: str = ""
    auto_merge_by: str | None = None
    """Who turned GitHub's auto-merge on."""
    closed_at: str | None = None
    merged_at: str | None = None
    merged_as: str | None = None
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)

    def __post_init__(self):
        self.branch = self.branch or f"update-{self.number}"

    @property
    def head_repository(self):
        name = self.repository.name
        return self.repository.json(f"{self.fork}/{name.split('/')[1]}" if self.fork else name)

    def rebase(self, files, action="synchronize"):
        """Force-push one commit on top of main, as the update bots do."""
        self.base = self.repository.tip
        self.head = self.repository.commit_on_main(f"refs/pull/{self.number}/head", files)
        self._trigger(action, self.author)

    @property
    def conflicts(self):
        return self.repository.merged_tree(self.repository.tip, self.head) is None

    def test_merge(self):
        merged = self.repository.merge_commit(self.repository.tip, self.head)
        self.repository.git.git("update-ref", f"refs/pull/{self.number}/merge", merged)
        return merged

    def merge(self, by="maintainer"):
        """Squash it into main, and return the push event."""
        before = self.repository.tip
        self.repository.git.git("merge", "-q", "--squash", self.head)
        self.merged_as = self.repository.git.commit()
        self.close()
        self.merged_at = self.closed_at
        event = self.repository.push_event(before)
        self.repository.trigger("push", event, by)
        return event

    def close(self):
        self.state, self.closed_at = "closed", self.repository.hub.now()

    def retitle(self, title, by="maintainer"):
        self.title = title
        self._trigger("edited", by)

    def label(self, name, by="maintainer"):
        if name not in self.labels:
            self.labels.append(name)
            self._record("labeled", name, by)

    def unlabel(self, name, by="maintainer"):
        self.labels.remove(name)
        self._record("unlabeled", name, by)

    def _record(self, event, name, by):
        hub = self.repository.hub
        what = {"event": event, "actor": user(by), "label": {"name": name}}
        self.events.append({"id": next(hub.ids), "created_at": hub.now(), **what})
        self._trigger(event, by)

    def _trigger(self, action, by):
        self.repository.trigger("pull_request", self.event(action), by, self)

    def comment(self, body, by):
        hub = self.repository.hub
        number, now = next(hub.ids), hub.now()
        url = f"{hub.url}/{self.repository.name}/pull/{self.number}#issuecomment-{number}"
        times = {"created_at": now, "updated_at": now}
        self.comments.append(
            {"id": number, "body": body, "user": user(by), "html_url": url} | times
        )
        return self.comments[-1]

    def json(self):
        return {
            "number": self.number,
            "state": self.state,
            "title": self.title,
            "body": self.body,
            "user": user(self.author),
            "draft": self.draft,
            "labels": [{"name": name} for name in self.labels],
            "created_at": self.created_at,
            "closed_at": self.closed_at,
            "merged_at": self.merged_at,
            "auto_merge": self.auto_merge_by and {"enabled_by": user(self.auto_merge_by)},
            "html_url": f"{self.repository.hub.url}/{self.repository.name}/pull/{self.number}",
            "head": {"sha": self.head, "ref": self.branch, "repo": self.head_repository},
            "base": {"sha": self.base, "ref": "main", "repo": self.repository.json()},
        }

    def event(self, action="synchronize"):
        about = {"number": self.number, "pull_request": self.json()}
        return {"action": action, **about, "repository": self.repository.json()}

    def add_run(self, path, status="completed", conclusion="failure"):
        """Record a run of a `pull_request` workflow on the current head."""
        run = {
            "id": next(self.repository.hub.ids),
            "path": path,
            "event": "pull_request",
            "status": status,
            "conclusion": conclusion,
            "head_sha": self.head,
            "head_branch": self.branch,
            "head_repository": self.head_repository,
        }
        self.repository.runs.append(run)
        return run
