"""This workflow run: what started it, and which two commits it compares."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from drift_bot.core import files
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.repository import git, try_git
from drift_bot.github.client import GitHubError
from drift_bot.github.model import MergeGroup, Pull, Push, WorkflowRun
from drift_bot.github.repository import RepositoryClient

Event = Pull | MergeGroup | Push | WorkflowRun
_BASE_REF = "refs/drift-bot/base"


class CurrentRun:
    """What the runner's standard variables say about this run."""

    def __init__(self, env: Mapping[str, str]) -> None:
        for variable in ("GITHUB_REPOSITORY", "GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH"):
            if not env.get(variable):
                where = "This command runs in a GitHub Actions job, which sets it."
                raise InputError(f"{variable} is not set. {where}")
        self.repository = repository = RepositoryClient(env, env["GITHUB_REPOSITORY"])
        name = env["GITHUB_EVENT_NAME"]
        path = Path(env["GITHUB_EVENT_PATH"])
        try:
            payload = msgspec.convert(files.read_json(path), dict)
            self.event = _event_in(payload, name, env)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: is not the payload of a {name} event: {error}.") from error
        # Whether the event is that a pull request now goes into another branch.
        self.base_changed = "base" in (payload.get("changes") or {})
        # The commit that GitHub started the run on: for a pull request, its test merge.
        self.sha = env.get("GITHUB_SHA")
        run_id = env.get("GITHUB_RUN_ID")
        self.url = f"{repository.url}/{repository.name}/actions/runs/{run_id}" if run_id else None
        # The file of the workflow that holds the gate. The variable reads like
        # "owner/name/.github/workflows/drift-bot.yml@refs/pull/1/merge".
        workflow = env.get("GITHUB_WORKFLOW_REF", "").removeprefix(f"{repository.name}/")
        if isinstance(self.event, WorkflowRun):
            workflow = self.event.path
        self.workflow = workflow.partition("@")[0] or None

    def commits_to_compare(self, checkout: Path) -> tuple[str, str]:
        """Give base and head, and fetch them where the checkout lacks them."""
        tip = try_git(checkout, "rev-parse", "--verify", "HEAD")
        if tip.code:
            problem = "git finds no checkout here. Run actions/checkout before this step."
            raise InputError(problem, tip.output)
        # From the commit itself, since a shallow clone hides its parents from `git log`.
        header = try_git(checkout, "cat-file", "commit", "HEAD").text.partition("\n\n")[0]
        parents = [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]
        head = tip.text
        event = self.event
        # Not a pull request's `base.sha`, which can be older than the base of its test merge.
        base = parents[0] if parents else head
        if isinstance(event, Pull):
            if head != self.sha and parents[1:] != [event.head_sha]:
                problem = "The checkout is not GitHub's test merge of this pull request."
                raise InputError(f"{problem} Give actions/checkout no `ref`.")
            if self._is_stale_merge(event, parents):
                return self._merge_afresh(event, checkout)
        elif isinstance(event, MergeGroup):
            base = event.base_sha
        elif isinstance(event, Push) and event.previous:
            with contextlib.suppress(Undetermined):  # after a forced push, the old tip may be gone
                self._fetch_if_missing(checkout, event.previous, event.previous, depth=1)
                base = event.previous
        if parents:
            self._fetch_if_missing(checkout, "HEAD^1", head, depth=2)
        self._fetch_if_missing(checkout, base, base, depth=1)
        return base, head

    def _is_stale_merge(self, pull: Pull, parents: list[str]) -> bool:
        # GitHub makes its test merge in the background, so it can lag a push or a change of base.
        # A re-run gets the same stale commit. See https://github.com/actions/checkout/issues/237.
        if parents[1:] != [pull.head_sha]:
            return True
        try:
            return not self.repository.is_on(pull.base.ref, parents[0])
        except GitHubError:  # measuring can do without the API, and publishing checks again
            return False

    def _merge_afresh(self, pull: Pull, checkout: Path) -> tuple[str, str]:
        """Leave the checkout at our own merge of the pull request into its base branch."""
        refs = f"+refs/heads/{pull.base.ref}:{_BASE_REF}", pull.head_sha
        self._fetch(checkout, "--unshallow", *refs)
        git(checkout, "checkout", "--quiet", "--detach", _BASE_REF)
        merged = try_git(checkout, "merge", "--quiet", "--no-edit", "--no-ff", pull.head_sha)
        if merged.code:
            problem = f"The pull request does not merge into {pull.base.ref}. Update its branch."
            raise InputError(problem, merged.output)
        base, head = git(checkout, "rev-parse", _BASE_REF, "HEAD").decode().split()
        return base, head

    def _fetch_if_missing(self, checkout: Path, needed: str, commit: str, depth: int) -> None:
        if try_git(checkout, "rev-parse", "--verify", f"{needed}^{{commit}}").code:
            self._fetch(checkout, f"--depth={depth}", commit)

    def _fetch(self, checkout: Path, depth_option: str, *refs: str) -> None:
        # On a full clone, git refuses --unshallow, and --depth would cut its history short.
        options = ["--no-tags"]
        if try_git(checkout, "rev-parse", "--is-shallow-repository").text == "true":
            options.append(depth_option)
        self.repository.fetch(checkout, *options, *refs)


def _event_in(payload: dict[str, Any], name: str, env: Mapping[str, str]) -> Event:
    if name in ("pull_request", "pull_request_target"):
        return msgspec.convert(payload.get("pull_request"), Pull)
    if name == "merge_group":
        return msgspec.convert(payload.get(name), MergeGroup)
    if name == "workflow_run":
        return msgspec.convert(payload.get(name), WorkflowRun)
    if name != "push":  # a scheduled or manual run is about its own commit, as a push is
        payload = {"after": env.get("GITHUB_SHA"), "ref": env.get("GITHUB_REF", "")}
    return msgspec.convert(payload, Push)
