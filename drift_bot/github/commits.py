"""The two commits that a workflow run compares, fetched where the checkout lacks them."""

import contextlib
from pathlib import Path

from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.repository import try_git
from drift_bot.github.event import MergeGroup, Push, RunContext
from drift_bot.github.model import Pull


def commits_to_compare(run: RunContext, checkout: Path) -> tuple[str, str]:
    """Base and head."""
    tip = try_git(checkout, "rev-parse", "--verify", "HEAD")
    if tip.code:
        problem = "git finds no checkout here. Run actions/checkout before this step."
        raise InputError(problem, tip.output)
    head, event, parents = tip.text, run.event, _parents(checkout)
    if isinstance(event, Pull):
        # Not the event's `base.sha`, which can be older than the base of GitHub's test merge.
        if parents[1:] != [event.head.sha]:
            raise InputError(
                "The checkout is not GitHub's test merge of this pull request. "
                "Give actions/checkout no `ref`."
            )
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


def _parents(checkout: Path) -> list[str]:
    """From the commit itself, since a shallow clone hides them from `git log`."""
    header = try_git(checkout, "cat-file", "commit", "HEAD").text.partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _fetch_if_missing(
    run: RunContext, checkout: Path, needed: str, commit: str, depth: int
) -> None:
    if try_git(checkout, "rev-parse", "--verify", f"{needed}^{{commit}}").code:
        shallow = try_git(checkout, "rev-parse", "--is-shallow-repository").text == "true"
        limit = [f"--depth={depth}"] if shallow else []
        run.server.fetch(run.repository, ["--no-tags", *limit, commit], into=checkout)
