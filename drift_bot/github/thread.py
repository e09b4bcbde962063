"""One pull request as drift-bot sees it: our comment, and who added which label."""

from functools import cached_property

from drift_bot.core.config.model import Config
from drift_bot.github import marker
from drift_bot.github.acceptance import Acceptance, weigh_label
from drift_bot.github.client import ACTIONS_BOT
from drift_bot.github.marker import Marker, Purpose
from drift_bot.github.model import IssueComment, IssueEvent, Pull
from drift_bot.github.repository import HostedRepository
from drift_bot.github.security import marked_by_bot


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
        label = self._config.labels.accepted
        if not self.pull.has_label(label):
            return Acceptance()
        published_at = self.comment.updated_at if self.comment else None
        return weigh_label(self._added(label), self.marker, published_at, self.repository.can_write)

    @cached_property
    def is_security_update(self) -> bool:
        security = self._config.security
        if not self.pull.same_repository:
            return False
        labels = filter(self.pull.has_label, security.labels)
        return marked_by_bot(self.pull, security) or any(map(self._added_with_authority, labels))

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
