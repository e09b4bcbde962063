"""One pull request as drift-bot sees it: our comment, our labels, and what has been accepted."""

from dataclasses import dataclass
from functools import cached_property

from drift_bot.core.config.model import Config
from drift_bot.github import marker
from drift_bot.github.client import ACTIONS_BOT, Forbidden
from drift_bot.github.marker import Marker, Purpose
from drift_bot.github.model import IssueComment, IssueEvent, Pull
from drift_bot.github.repository import HostedRepository
from drift_bot.github.update_bots import is_marked_as_security


@dataclass(frozen=True)
class Acceptance:
    digests: tuple[str, ...] = ()
    by: str | None = None
    in_batch: bool = False
    label_event: int | None = None
    refusal: str | None = None
    """Why the label accepts nothing."""


class Thread:
    """Reads each thing from GitHub once, when it is first needed."""

    def __init__(
        self, repository: HostedRepository, pull: Pull, config: Config, purpose: Purpose = "check"
    ) -> None:
        self.repository = repository
        self.pull = pull
        self._config = config
        self._purpose: Purpose = purpose

    @cached_property
    def comment(self) -> IssueComment | None:
        return self._find_comment()

    @cached_property
    def marker(self) -> Marker:
        return (self.comment and marker.parse(self.comment.body, self._purpose)) or marker.EMPTY

    @cached_property
    def acceptance(self) -> Acceptance:
        """From the pull request's history, and not from the run's own event, since the run that a
        label starts can be cancelled by the next push."""
        label = self._config.labels.accepted
        if not self.pull.has_label(label):
            return Acceptance()
        added, stored = self._added(label), self.marker
        if added is None or added.actor is None:
            return Acceptance(refusal="GitHub does not say who added it")
        login = added.actor.login
        released = stored.in_batch and stored.label_event is None and stored.accepted_by == login
        if stored.accepted and (released or stored.label_event == added.id):
            return Acceptance(stored.accepted, stored.accepted_by, stored.in_batch, added.id)
        if not self.repository.can_write(login):
            refusal = f"{login}, who added it, does not have write access"
            return Acceptance(label_event=added.id, refusal=refusal)
        # GitHub's times are whole seconds, so in a tie the label may have come first.
        too_early = self.comment is None or added.created_at <= self.comment.updated_at
        if too_early or stored.label_event == added.id or not stored.published:
            refusal = "it was added before this change was published in a comment"
            return Acceptance(label_event=added.id, refusal=refusal)
        return Acceptance(stored.published, login, label_event=added.id)

    @cached_property
    def is_security_update(self) -> bool:
        security = self._config.security
        if not self.pull.same_repository:
            return False
        labels = filter(self.pull.has_label, security.labels)
        return is_marked_as_security(self.pull, security) or any(
            map(self._added_with_authority, labels)
        )

    @property
    def is_fit_for_batch(self) -> bool:
        """By its own check. The batch label proves nothing, since triage can add it."""
        return self.marker.batchable and self.marker.head == self.pull.head.sha

    def cleared(self) -> set[str]:
        """The digests that this pull request may bring into a merge queue or a branch."""
        digests = set(self.acceptance.digests)
        if self._passed:
            digests.update(self.marker.published)
        return digests

    def cleared_steps(self) -> tuple[str, ...]:
        """The same, as `marker.step`s from one whole block to another."""
        return self.marker.steps if self._passed else ()

    @property
    def _passed(self) -> bool:
        withdrawn = self.marker.accepted and not self.acceptance.digests
        return self.marker.passes and self.marker.head == self.pull.head.sha and not withdrawn

    def write(self, body: str) -> str:
        """Make our one comment say this, and return its address."""
        comment = self.comment or self._add_comment(body)
        if comment.body != body:
            self.repository.edit_comment(comment, body)
        return comment.html_url

    def set_label(self, wanted: str | None) -> None:
        """Make it the only one of our labels for a verdict."""
        labels = self._config.labels
        for stale in (labels.hold, labels.batch, labels.ship_alone):
            if stale != wanted and self.pull.has_label(stale):
                self.repository.remove_label(self.pull.number, stale)
        if wanted and not self.pull.has_label(wanted):
            self.add_label(wanted)

    def add_label(self, name: str) -> None:
        labels, repository = self._config.labels, self.repository
        looks = {
            labels.hold: (
                "b60205",
                "Breaks requests or calls, or makes the cache keep missing",
            ),
            labels.batch: ("fbca04", "Changes what the model is sent: ship it with the next batch"),
            labels.ship_alone: ("1d76db", "Changes what the model is sent, and should not wait"),
            labels.accepted: ("0e8a16", "Accepts the change that drift-bot reported"),
        }
        cannot_define = None
        try:
            if repository.define_label(name, *looks[name]):
                # Whoever reads the comment must be able to pick this one from the list.
                repository.define_label(labels.accepted, *looks[labels.accepted])
        except Forbidden as error:  # adding an unknown label also creates it, where the token may
            cannot_define = error
        try:
            repository.add_label(self.pull.number, name)
        except Forbidden:
            if cannot_define is None:
                raise
            raise Forbidden(
                f"{cannot_define.message} Or create the label {name} by hand."
            ) from None

    def _add_comment(self, body: str) -> IssueComment:
        """Two runs can both find no comment and both add one. The first stays."""
        added = self.repository.add_comment(self.pull.number, body, self._find_comment)
        first = self._find_comment()
        if first is None or first.id == added.id:
            return added
        self.repository.delete_comment(added)
        return first

    def _find_comment(self) -> IssueComment | None:
        for comment in self.repository.comments(self.pull.number):
            marked = marker.parse(comment.body, self._purpose) is not None
            if marked and comment.user and self._is_us(comment.user.login):
                return comment
        return None

    def _is_us(self, login: str) -> bool:
        known = map(str.casefold, (ACTIONS_BOT, *self._config.comment.authors))
        if login.casefold() in known:
            return True
        return login.casefold() == self.repository.client.login.casefold()

    @cached_property
    def _events(self) -> list[IssueEvent]:
        return self.repository.events(self.pull.number)

    def _added(self, label: str) -> IssueEvent | None:
        named = [e for e in self._events if e.label and e.label.name.casefold() == label.casefold()]
        latest = max(named, key=lambda event: (event.created_at, event.id), default=None)
        return latest if latest and latest.event == "labeled" else None

    def _added_with_authority(self, label: str) -> bool:
        """Triage can label too. An App can only if someone with admin rights installed it."""
        added = self._added(label)
        if added is None or added.actor is None:
            return False
        bots = (*self._config.security.dependabot, *self._config.security.renovate)
        login = added.actor.login
        return added.actor.type == "Bot" or login in bots or self.repository.can_write(login)
