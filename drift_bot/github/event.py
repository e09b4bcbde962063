"""What started this workflow run, from the runner's standard variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from drift_bot.core import files
from drift_bot.core.errors import InputError
from drift_bot.github.model import Pull, WorkflowRun
from drift_bot.github.repository import HostedRepository
from drift_bot.github.server import Server

_Sha = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")]


class MergeGroup(msgspec.Struct, frozen=True):
    base_sha: _Sha
    base_ref: str
    head_sha: _Sha
    head_ref: str

    @property
    def branch(self) -> str:
        return self.base_ref.removeprefix("refs/heads/")


class Push(msgspec.Struct, frozen=True):
    after: _Sha
    before: _Sha | None = None
    ref: str = ""

    @property
    def branch(self) -> str:
        return self.ref.removeprefix("refs/heads/")

    @property
    def previous(self) -> str | None:
        """The branch's old tip. GitHub sends zeros for a new branch."""
        return self.before if self.before and self.before.strip("0") else None


Event = Pull | MergeGroup | Push | WorkflowRun
_SECTIONS: dict[str, tuple[str, type[Event]]] = {
    "pull_request": ("pull_request", Pull),
    "pull_request_target": ("pull_request", Pull),
    "merge_group": ("merge_group", MergeGroup),
    "workflow_run": ("workflow_run", WorkflowRun),
}


@dataclass(frozen=True)
class RunContext:
    server: Server
    repository: str
    event: Event
    workflow: str | None
    """The file of the workflow that holds the gate."""
    url: str | None
    sha: str | None
    """The commit that GitHub started the run on: for a pull request, its test merge."""
    base_changed: bool = False
    """The event is that a pull request now goes into another branch."""

    def hosted_repository(self) -> HostedRepository:
        return HostedRepository(self.server.client(), self.repository)

    def is_on(self, branch: str, commit: str) -> bool:
        """It is usually the tip, and asking git counts against none of the API's limits."""
        if commit == self.server.tip(self.repository, branch, cwd=Path.cwd()):
            return True
        return self.hosted_repository().is_on(branch, commit)


def read_run(env: Mapping[str, str]) -> RunContext:
    server = Server.from_environment(env)
    repository = _required(env, "GITHUB_REPOSITORY")
    name, path = _required(env, "GITHUB_EVENT_NAME"), Path(_required(env, "GITHUB_EVENT_PATH"))
    try:
        payload = msgspec.convert(files.read_json(path), dict)
        event = _event_in(payload, name, env)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: is not the payload of a {name} event: {error}.") from error
    # Such as "owner/name/.github/workflows/drift-bot.yml@refs/pull/1/merge".
    workflow = env.get("GITHUB_WORKFLOW_REF", "").removeprefix(f"{repository}/")
    if isinstance(event, WorkflowRun):
        workflow = event.path
    run_id = env.get("GITHUB_RUN_ID")
    return RunContext(
        server=server,
        repository=repository,
        event=event,
        workflow=workflow.partition("@")[0] or None,
        url=f"{server.url}/{repository}/actions/runs/{run_id}" if run_id else None,
        sha=env.get("GITHUB_SHA"),
        base_changed="base" in (payload.get("changes") or {}),
    )


def _event_in(payload: dict[str, object], name: str, env: Mapping[str, str]) -> Event:
    if name in _SECTIONS:
        section, kind = _SECTIONS[name]
        return msgspec.convert(payload.get(section), kind)
    if name == "push":
        return msgspec.convert(payload, Push)
    # A scheduled or manual run is about its own commit, as a push is.
    return msgspec.convert({"after": env.get("GITHUB_SHA"), "ref": env.get("GITHUB_REF", "")}, Push)


def _required(env: Mapping[str, str], variable: str) -> str:
    if not env.get(variable):
        raise InputError(
            f"{variable} is not set. This command runs in a GitHub Actions job, which sets it."
        )
    return env[variable]
