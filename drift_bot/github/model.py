"""The parts of GitHub's objects that drift-bot reads. Replies and event payloads share them."""

from datetime import datetime
from typing import Annotated

import msgspec

# These are given to git, which must never take one for an option.
_Sha = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")]


class User(msgspec.Struct, frozen=True):
    login: str
    type: str = "User"


class Label(msgspec.Struct, frozen=True):
    name: str


class Commit(msgspec.Struct, frozen=True):
    sha: str


class RepositoryInfo(msgspec.Struct, frozen=True):
    full_name: str
    default_branch: str = "main"
    archived: bool = False
    private: bool = False
    topics: tuple[str, ...] = ()


class Branch(msgspec.Struct, frozen=True):
    sha: str
    ref: str
    repo: RepositoryInfo | None = None
    """None once a fork has been deleted."""

    def is_in(self, other: RepositoryInfo | None) -> bool:
        return bool(self.repo and other and self.repo.full_name == other.full_name)


class Pull(msgspec.Struct, frozen=True):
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
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    auto_merge: object = None
    """Set while GitHub's own auto-merge is on."""

    @property
    def head_sha(self) -> str:
        return self.head.sha

    @property
    def same_repository(self) -> bool:
        return self.head.is_in(self.base.repo)

    def has_label(self, name: str) -> bool:
        return any(label.name.casefold() == name.casefold() for label in self.labels)


class IssueComment(msgspec.Struct, frozen=True):
    id: int
    html_url: str
    updated_at: datetime
    body: str | None = None
    user: User | None = None


class Issue(msgspec.Struct, frozen=True):
    number: int
    state: str
    html_url: str
    body: str | None = None
    user: User | None = None
    pull_request: object = None
    """GitHub lists pull requests among the issues, and sets this for them."""


class IssueEvent(msgspec.Struct, frozen=True):
    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class MergeGroup(msgspec.Struct, frozen=True):
    base_sha: _Sha
    base_ref: str
    head_sha: _Sha
    head_ref: str


class Push(msgspec.Struct, frozen=True):
    head_sha: _Sha = msgspec.field(name="after")
    before: _Sha | None = None
    ref: str = ""

    @property
    def previous(self) -> str | None:
        """The branch's old tip. GitHub sends zeros for a new branch."""
        return self.before if self.before and self.before.strip("0") else None


class WorkflowRun(msgspec.Struct, frozen=True):
    id: int
    event: str
    head_sha: str
    path: str = ""
    status: str | None = None
    head_branch: str | None = None
    head_repository: RepositoryInfo | None = None

    def is_for(self, pull: Pull) -> bool:
        """A fork can push the same commit to a branch of the same name, so all three must match."""
        is_same_commit = (self.head_branch, self.head_sha) == (pull.head.ref, pull.head.sha)
        return is_same_commit and pull.head.is_in(self.head_repository)
