"""The two commits that a workflow run compares, fetched where the checkout lacks them."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.repository import git, try_git
from drift_bot.github.client import GitHubError
from drift_bot.github.event import MergeGroup, Push, RunContext
from drift_bot.github.model import Pull

_BASE_REF = "refs/drift-bot/base"


def commits_to_compare(run: RunContext, checkout: Path) -> tuple[str, str]:
    """Base and head."""
    tip = try_git(checkout, "rev-parse", "--verify", "HEAD")
    if tip.code:
        problem = "git finds no checkout here. Run actions/checkout before this step."
        raise InputError(problem, tip.output)
    head, event, parents = tip.text, run.event, _parents(checkout)
    if isinstance(event, Pull):
        if head != run.sha and parents[1:] != [event.head.sha]:
            raise InputError(
                "The checkout is not GitHub's test merge of this pull request. "
                "Give actions/checkout no `ref`."
            )
        if _is_stale_merge(run, event, parents):
            return _merge_afresh(run, event, checkout)
        # Not the event's `base.sha`, which can be older than the base of GitHub's test merge.
        base = parents[0]
    elif isinstance(event, MergeGroup):
        base = event.base_sha
    else:
        base = parents[0] if parents else head
        if isinstance(event, Push) and event.previous:
            # After a forced push, the old tip may be gone.
            with contextlib.suppress(Undetermined):
                _fetch_if_missing(run, checkout, event.previous, event.previous, depth=1)
                base = event.previous
    if parents:
        _fetch_if_missing(run, checkout, "HEAD^1", head, depth=2)
    _fetch_if_missing(run, checkout, base, base, depth=1)
    return base, head


def _is_stale_merge(run: RunContext, pull: Pull, parents: Sequence[str]) -> bool:
    """GitHub makes its test merge in the background, so it can lag a push or a change of base.

    See https://github.com/actions/checkout/issues/237. A re-run gets the same stale commit.
    """
    if list(parents[1:]) != [pull.head.sha]:
        return True
    try:
        return not run.is_on(pull.base.ref, parents[0])
    except GitHubError:  # measuring can do without the API, and publishing checks the base again
        return False


def _merge_afresh(run: RunContext, pull: Pull, checkout: Path) -> tuple[str, str]:
    """Leave the checkout at our own merge of the pull request into its base branch."""
    history = ["--unshallow"] if _is_shallow(checkout) else []
    refs = [f"+refs/heads/{pull.base.ref}:{_BASE_REF}", pull.head.sha]
    run.server.fetch(run.repository, ["--no-tags", *history, *refs], into=checkout)
    git(checkout, "checkout", "--quiet", "--detach", _BASE_REF)
    merged = try_git(checkout, "merge", "--quiet", "--no-edit", "--no-ff", pull.head.sha)
    if merged.code:
        problem = f"The pull request does not merge into {pull.base.ref}. Update its branch."
        raise InputError(problem, merged.output)
    base, head = git(checkout, "rev-parse", _BASE_REF, "HEAD").decode().split()
    return base, head


def _is_shallow(checkout: Path) -> bool:
    return try_git(checkout, "rev-parse", "--is-shallow-repository").text == "true"


def _parents(checkout: Path) -> list[str]:
    """From the commit itself, since a shallow clone hides them from `git log`."""
    header = try_git(checkout, "cat-file", "commit", "HEAD").text.partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _fetch_if_missing(
    run: RunContext, checkout: Path, needed: str, commit: str, depth: int
) -> None:
    if try_git(checkout, "rev-parse", "--verify", f"{needed}^{{commit}}").code:
        limit = [f"--depth={depth}"] if _is_shallow(checkout) else []
        run.server.fetch(run.repository, ["--no-tags", *limit, commit], into=checkout)
