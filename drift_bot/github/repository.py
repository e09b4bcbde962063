"""The requests that drift-bot makes of a repository, and of an organisation."""

import base64
import contextlib
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

import msgspec

from drift_bot.core.config.load import find_config
from drift_bot.core.errors import InputError
from drift_bot.github.client import Client, GitHubError, NotFound
from drift_bot.github.model import (
    Artifact,
    Commit,
    IssueComment,
    IssueEvent,
    Pull,
    Ref,
    RepositoryInfo,
    WorkflowRun,
)

_READ_CODE = "contents: read"
_READ_PULLS = "pull-requests: read"
_WRITE_PULLS = "pull-requests: write"
_READ_RUNS = "actions: read"
_STATUS_CHARS = 140


class _Contents(msgspec.Struct):
    type: str
    content: str = ""
    encoding: str = ""


class _Permission(msgspec.Struct):
    permission: str


def check_name(name: str) -> None:
    if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", name, re.ASCII):
        raise InputError(f"{name!r} is not a repository. Write it as owner/name.")


class HostedRepository:
    def __init__(self, client: Client, name: str) -> None:
        check_name(name)
        self.client = client
        self.name = name
        self.path = f"/repos/{name}"

    def default_branch(self) -> str:
        return self.client.get(self.path, RepositoryInfo, needs="metadata: read").default_branch

    def read(self, file: str, ref: str) -> bytes | None:
        """A file at a branch or commit; None where there is none."""
        try:
            found = self.client.get(
                f"{self.path}/contents/{quote(file)}", object, needs=_READ_CODE, ref=ref
            )
        except NotFound:
            return None
        entry = msgspec.convert(found, _Contents) if isinstance(found, dict) else _Contents("dir")
        if entry.type != "file" or entry.encoding != "base64":
            raise InputError(f"{file}: must be a file of at most 1 MB.")
        return base64.b64decode(entry.content)

    def commits_between(self, base: str, head: str) -> list[str]:
        path = f"{self.path}/compare/{quote(base, safe='')}...{quote(head, safe='')}"
        return [c.sha for c in self.client.pages(path, Commit, needs=_READ_CODE, key="commits")]

    def is_on(self, branch: str, commit: str) -> bool:
        try:
            return not self.commits_between(branch, commit)
        except NotFound:
            return False

    def branches_under(self, prefix: str) -> list[Ref]:
        path = f"{self.path}/git/matching-refs/heads/{quote(prefix)}"
        return self.client.get(path, list[Ref], needs=_READ_CODE)

    def can_write(self, login: str) -> bool:
        path = f"{self.path}/collaborators/{quote(login)}/permission"
        try:
            found = self.client.get(path, _Permission, needs="metadata: read")
        except NotFound:
            return False
        # GitHub reports maintain as write here, and triage as read.
        return found.permission in ("admin", "write")

    def pull(self, number: int) -> Pull:
        return self.client.get(f"{self.path}/pulls/{number}", Pull, needs=_READ_PULLS)

    def open_pulls(self, **filters: str) -> list[Pull]:
        path = f"{self.path}/pulls"
        return list(self.client.pages(path, Pull, needs=_READ_PULLS, state="open", **filters))

    def closed_pulls(self, base: str) -> Iterator[Pull]:
        """The most recently updated first."""
        query = {"state": "closed", "base": base, "sort": "updated", "direction": "desc"}
        return self.client.pages(f"{self.path}/pulls", Pull, needs=_READ_PULLS, **query)

    def pulls_with(self, commit: str) -> list[Pull]:
        path = f"{self.path}/commits/{quote(commit, safe='')}/pulls"
        return list(self.client.pages(path, Pull, needs=_READ_PULLS))

    def events(self, number: int) -> list[IssueEvent]:
        path = f"{self.path}/issues/{number}/events"
        return list(self.client.pages(path, IssueEvent, needs=_READ_PULLS))

    def comments(self, number: int) -> list[IssueComment]:
        path = f"{self.path}/issues/{number}/comments"
        return list(self.client.pages(path, IssueComment, needs=_READ_PULLS))

    def add_comment(
        self, number: int, body: str, find: Callable[[], IssueComment | None]
    ) -> IssueComment:
        path = f"{self.path}/issues/{number}/comments"
        return self.client.create(path, {"body": body}, IssueComment, needs=_WRITE_PULLS, find=find)

    def edit_comment(self, comment: IssueComment, body: str) -> None:
        path = f"{self.path}/issues/comments/{comment.id}"
        self.client.send("PATCH", path, {"body": body}, needs=_WRITE_PULLS)

    def delete_comment(self, comment: IssueComment) -> None:
        with contextlib.suppress(NotFound):
            path = f"{self.path}/issues/comments/{comment.id}"
            self.client.send("DELETE", path, needs=_WRITE_PULLS)

    def define_label(self, name: str, colour: str, description: str) -> bool:
        """Create a label. False if the repository has it already."""
        with contextlib.suppress(NotFound):
            self.client.get(f"{self.path}/labels/{quote(name, safe='')}", dict, needs=_READ_PULLS)
            return False
        label = {"name": name, "color": colour, "description": description}
        try:
            self.client.send("POST", f"{self.path}/labels", label, needs="issues: write")
        except GitHubError as error:
            if error.status != 422:  # another run made it first
                raise
        return True

    def add_label(self, number: int, name: str) -> None:
        path = f"{self.path}/issues/{number}/labels"
        self.client.send("POST", path, {"labels": [name]}, needs=_WRITE_PULLS)

    def remove_label(self, number: int, name: str) -> None:
        path = f"{self.path}/issues/{number}/labels/{quote(name, safe='')}"
        with contextlib.suppress(NotFound):
            self.client.send("DELETE", path, needs=_WRITE_PULLS)

    def set_status(
        self, commit: str, context: str, state: str, description: str, url: str | None
    ) -> None:
        status = {
            "context": context,
            "state": state,
            "description": description[:_STATUS_CHARS],
            "target_url": url,
        }
        self.client.send("POST", f"{self.path}/statuses/{commit}", status, needs="statuses: write")

    def runs(self, commit: str) -> list[WorkflowRun]:
        path = f"{self.path}/actions/runs"
        return list(
            self.client.pages(
                path, WorkflowRun, needs=_READ_RUNS, key="workflow_runs", head_sha=commit
            )
        )

    def artifacts(self, run: WorkflowRun, name: str) -> list[Artifact]:
        path = f"{self.path}/actions/runs/{run.id}/artifacts"
        return list(self.client.pages(path, Artifact, needs=_READ_RUNS, key="artifacts", name=name))

    def download(self, artifact: Artifact, limit: int) -> bytes:
        """Its zip file, cut off at `limit` bytes."""
        return self.client.download(f"{self.path}/actions/artifacts/{artifact.id}/zip", limit)

    def rerun(self, run: WorkflowRun) -> None:
        self.client.send("POST", f"{self.path}/actions/runs/{run.id}/rerun", needs="actions: write")


class Listed(msgspec.Struct, frozen=True):
    full_name: str
    default_branch: str = "main"
    archived: bool = False
    private: bool = False
    topics: tuple[str, ...] = ()


def repositories_of(client: Client, organisation: str) -> Iterator[Listed]:
    path = f"/orgs/{quote(organisation, safe='')}/repos"
    try:
        # By name: in the default order, a repository made meanwhile would shift every page.
        yield from client.pages(path, Listed, needs="metadata: read", sort="full_name")
    except NotFound as error:
        raise InputError(f"GitHub shows no organisation {organisation!r} to this token.") from error


def is_set_up(client: Client, listed: Listed) -> bool:
    """When it cannot be told, true: the scan of the repository will say what is wrong."""
    repository = HostedRepository(client, listed.full_name)
    try:
        return find_config(lambda file: repository.read(file, listed.default_branch)) is not None
    except InputError:
        return True
    except GitHubError as error:
        if error.status is None:  # out of retries, as every later request would be
            raise
        return True
