"""One pull request as drift-bot sees it: our comment, our labels, and what has been accepted."""

from contextlib import suppress
from functools import cached_property
from urllib.parse import quote

import msgspec

from drift_bot.core.config.model import Config
from drift_bot.github import marker
from drift_bot.github.client import ACTIONS_BOT, Forbidden, GitHubError, NotFound
from drift_bot.github.marker import Marker, Purpose
from drift_bot.github.model import IssueComment, IssueEvent, Pull
from drift_bot.github.repository import RepositoryClient
from drift_bot.github.update_bots import is_marked_as_security

# Each label's colour and description, by its key in the config.
_LOOKS = {
    "hold": ("b60205", "Breaks requests or calls, or makes the cache keep missing"),
    "batch": ("fbca04", "Changes what the model is sent: ship it with the next batch"),
    "ship_alone": ("1d76db", "Changes what the model is sent, and should not wait"),
    "accepted": ("0e8a16", "Accepts the change that drift-bot reported"),
}


class Acceptance(msgspec.Struct, frozen=True):
    digests: tuple[str, ...] = ()
    by: str | None = None
    in_batch: bool = False
    label_event: int | None = None
    refusal: str | None = None
    """Why the label accepts nothing."""


class Thread:
    """Reads each thing from GitHub once, when it is first needed."""

    def __init__(
        self, repository: RepositoryClient, pull: Pull, config: Config, purpose: Purpose = "check"
    ) -> None:
        self.repository = repository
        self.pull = pull
        self._config = config
        self._purpose: Purpose = purpose
        self._path = f"/issues/{pull.number}"

    @cached_property
    def comment(self) -> IssueComment | None:
        return self._find_comment()

    @cached_property
    def marker(self) -> Marker:
        return marker.parse(self.comment.body if self.comment else None) or marker.EMPTY

    @cached_property
    def acceptance(self) -> Acceptance:
        # From the pull request's history, and not from the run's own event, since the run that a
        # label starts can be cancelled by the next push.
        if not self.pull.has_label(self._config.labels.accepted):
            return Acceptance()
        added = self._addition_of(self._config.labels.accepted)
        stored = self.marker
        if added is None or added.actor is None:
            return Acceptance(refusal="GitHub does not say who added it")
        login = added.actor.login
        # A batch writes the marker before it adds the label, so it cannot name that event.
        is_released = stored.in_batch and stored.label_event is None and stored.accepted_by == login
        # An acceptance that is on record stands, even once the comment shows something new.
        if stored.accepted and (is_released or stored.label_event == added.id):
            return Acceptance(stored.accepted, stored.accepted_by, stored.in_batch, added.id)
        # GitHub's times are whole seconds, so in a tie the label may have come first.
        is_too_early = self.comment is None or added.created_at <= self.comment.updated_at
        if not self._can_write(login):
            refusal = f"{login}, who added it, does not have write access"
        elif is_too_early or stored.label_event == added.id or not stored.published:
            refusal = "it was added before this change was published in a comment"
        else:
            return Acceptance(stored.published, login, label_event=added.id)
        return Acceptance(label_event=added.id, refusal=refusal)

    @cached_property
    def is_security_update(self) -> bool:
        security = self._config.security
        if not self.pull.same_repository:
            return False
        if is_marked_as_security(self.pull, security):
            return True
        for label in filter(self.pull.has_label, security.labels):
            # Triage can label too. An App can only if someone with admin rights installed it.
            if (added := self._addition_of(label)) and (actor := added.actor):
                is_update_bot = actor.login in (*security.dependabot, *security.renovate)
                if actor.type == "Bot" or is_update_bot or self._can_write(actor.login):
                    return True
        return False

    @property
    def is_fit_for_batch(self) -> bool:
        """Whether its own check said so. The label proves nothing, since triage can add it."""
        return self.marker.batchable and self.marker.head == self.pull.head_sha

    @property
    def has_passed(self) -> bool:
        # The marker is out of date if the label has been removed since it was written.
        is_withdrawn = self.marker.accepted and not self.acceptance.digests
        return self.marker.passes and self.marker.head == self.pull.head_sha and not is_withdrawn

    def cleared(self) -> set[str]:
        """Give the digests that this pull request may bring into a merge queue or a branch."""
        digests = set(self.acceptance.digests)
        if self.has_passed:
            digests.update(self.marker.published)
        return digests

    def write(self, body: str) -> str:
        """Make our one comment say this, and return its address."""
        comment = self.comment
        if comment is None:
            path = f"{self._path}/comments"
            added = self.repository.create(path, {"body": body}, IssueComment, self._find_comment)
            # Two runs can both find no comment and both add one. The first stays.
            comment = self._find_comment() or added
            if comment.id != added.id:
                self._delete(f"/issues/comments/{added.id}")
        if comment.body != body:
            self.repository.send("PATCH", f"/issues/comments/{comment.id}", {"body": body})
        return comment.html_url

    def set_label(self, wanted: str | None) -> None:
        """Make it the only one of our labels for a verdict."""
        labels = self._config.labels
        for stale in (labels.hold, labels.batch, labels.ship_alone):
            if stale != wanted and self.pull.has_label(stale):
                self.remove_label(stale)
        if wanted and not self.pull.has_label(wanted):
            self.add_label(wanted)

    def remove_label(self, name: str) -> None:
        self._delete(f"{self._path}/labels/{quote(name, safe='')}")

    def add_label(self, name: str) -> None:
        cannot_define = None
        try:
            if self._define_label(name):
                # Whoever reads the comment must be able to pick this one from the list.
                self._define_label(self._config.labels.accepted)
        except Forbidden as error:  # adding an unknown label also creates it, where the token may
            cannot_define = Forbidden(f"{error.message} Or create the label {name} by hand.")
        try:
            self.repository.send("POST", f"{self._path}/labels", {"labels": [name]})
        except Forbidden as error:
            raise cannot_define or error from None

    def _define_label(self, name: str) -> bool:
        """Create one of our labels. False if the repository has it already."""
        with suppress(NotFound):
            self.repository.get(f"/labels/{quote(name, safe='')}", dict)
            return False
        looks = {getattr(self._config.labels, key): look for key, look in _LOOKS.items()}
        colour, description = looks[name]
        label = {"name": name, "color": colour, "description": description}
        try:
            self.repository.send("POST", "/labels", label)
        except GitHubError as error:
            if error.status != 422:  # which means that another run made it first
                raise
        return True

    def _delete(self, path: str) -> None:
        with suppress(NotFound):  # it is gone already
            self.repository.send("DELETE", path)

    def _find_comment(self) -> IssueComment | None:
        known = [login.casefold() for login in (ACTIONS_BOT, *self._config.comment.authors)]
        for comment in self.repository.pages(f"{self._path}/comments", IssueComment):
            if comment.user and marker.parse(comment.body, self._purpose):
                # Asking who we are takes a request, so that comes last.
                author = comment.user.login.casefold()
                if author in known or author == self.repository.login.casefold():
                    return comment
        return None

    @cached_property
    def _events(self) -> list[IssueEvent]:
        return list(self.repository.pages(f"{self._path}/events", IssueEvent))

    def _addition_of(self, label: str) -> IssueEvent | None:
        """Find the event that added a label, unless a later one removed it."""
        named = [e for e in self._events if e.label and e.label.name.casefold() == label.casefold()]
        latest = max(named, key=lambda event: (event.created_at, event.id), default=None)
        return latest if latest and latest.event == "labeled" else None

    def _can_write(self, login: str) -> bool:
        try:
            found = self.repository.get(f"/collaborators/{quote(login)}/permission", dict)
        except NotFound:
            return False
        # GitHub reports maintain as write here, and triage as read.
        return found.get("permission") in ("admin", "write")
