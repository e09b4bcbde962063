"""The parts of GitHub's objects that drift-bot reads. Replies and event payloads share them."""

from datetime import datetime

import msgspec


class User(msgspec.Struct, frozen=True):
    login: str
    type: str = "User"


class Label(msgspec.Struct, frozen=True):
    name: str


class RepositoryInfo(msgspec.Struct, frozen=True):
    full_name: str
    default_branch: str = "main"


class Branch(msgspec.Struct, frozen=True):
    sha: str
    ref: str
    repo: RepositoryInfo | None = None
    """None once a fork has been deleted."""


class Pull(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    head: Branch
    base: Branch
    state: str = "open"
    title: str = ""
    body: str | None = None
    user: User | None = None
    labels: tuple[Label, ...] = ()
    draft: bool = False
    created_at: datetime | None = None
    updated_at: datetime | None = None
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    auto_merge: object = None
    """Set while GitHub's own auto-merge is on."""

    @property
    def same_repository(self) -> bool:
        head, base = self.head.repo, self.base.repo
        return head is not None and base is not None and head.full_name == base.full_name

    def has_label(self, name: str) -> bool:
        return any(label.name.casefold() == name.casefold() for label in self.labels)


class IssueComment(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    updated_at: datetime
    body: str = ""
    user: User | None = None
    html_url: str = ""


class IssueEvent(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class Commit(msgspec.Struct, frozen=True):
    sha: str


class Ref(msgspec.Struct, frozen=True):
    ref: str
    object: Commit


class WorkflowRun(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    event: str
    head_sha: str
    path: str = ""
    status: str | None = None
    head_branch: str | None = None
    head_repository: RepositoryInfo | None = None

    def is_check(self, workflow: str | None) -> bool:
        """Whether a pull request started it, from this workflow file."""
        return self.event == "pull_request" and self.path.partition("@")[0] == workflow

    def is_for(self, pull: Pull) -> bool:
        """A fork can push the same commit to a branch of the same name."""
        source, branch = self.head_repository, pull.head
        same_source = bool(source and branch.repo and source.full_name == branch.repo.full_name)
        return same_source and (self.head_branch, self.head_sha) == (branch.ref, branch.sha)


class Artifact(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    expired: bool
    created_at: datetime
