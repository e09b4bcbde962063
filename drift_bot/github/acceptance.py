"""What the acceptance label on a pull request accepts."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from drift_bot.github.marker import Marker
from drift_bot.github.model import IssueEvent
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.policy import judged, may_batch


@dataclass(frozen=True)
class Acceptance:
    digests: tuple[str, ...] = ()
    by: str | None = None
    in_batch: bool = False
    label_event: int | None = None
    refusal: str | None = None
    """Why the label accepts nothing."""


def is_batchable(report: Report) -> bool:
    """Whether a batch may accept this report with nobody looking."""
    return bool(report.targets) and all(map(_is_mild, report.targets))


def _is_mild(target: TargetReport) -> bool:
    # Nobody saw what the update does to a target that it removes.
    return judged(target).verdict in ("new", "clean") or (may_batch(target) and bool(target.head))


def weigh_label(
    added: IssueEvent | None,
    marker: Marker,
    published_at: datetime | None,
    can_write: Callable[[str], bool],
) -> Acceptance:
    """`added` is the label's latest addition, and `published_at` our comment's latest edit.

    This reads the pull request's history, not the run's own event, since the run that a label
    starts can be cancelled by the next push.
    """
    if added is None or added.actor is None:
        return Acceptance(refusal="GitHub does not say who added it")
    login = added.actor.login
    released = marker.in_batch and marker.label_event is None and marker.accepted_by == login
    if marker.accepted and (released or marker.label_event == added.id):
        return Acceptance(marker.accepted, marker.accepted_by, marker.in_batch, added.id)
    if not can_write(login):
        refusal = f"{login}, who added it, does not have write access"
        return Acceptance(label_event=added.id, refusal=refusal)
    # GitHub's times are whole seconds, so in a tie the label may have come first.
    too_early = published_at is None or added.created_at <= published_at
    if too_early or marker.label_event == added.id or not marker.published:
        refusal = "it was added before this change was published in a comment"
        return Acceptance(label_event=added.id, refusal=refusal)
    return Acceptance(marker.published, login, label_event=added.id)
