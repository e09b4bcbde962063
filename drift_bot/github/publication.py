"""A judged report, with the notices and warnings that go with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from drift_bot.github import marker
from drift_bot.github.base_policy import BasePolicy
from drift_bot.github.client import GitHubError
from drift_bot.report import views
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.model import Report


@dataclass
class Publication:
    report: Report
    """Decided by the base side's policy."""
    policy: BasePolicy
    preface: str = ""
    """Our own Markdown, to go above the report."""
    notices: list[str] = field(default_factory=list)
    """For whoever reads the report."""
    warnings: list[str] = field(default_factory=list)
    """For whoever looks after the workflow."""
    outdated: bool = False
    comment_url: str = ""
    update_bot: UpdateBot | None = None
    """The one that opened the pull request."""

    @contextmanager
    def attempt(self, action: str) -> Iterator[None]:
        """A write that fails leaves the gate as it is."""
        try:
            yield
        except GitHubError as error:
            self.warnings.append(f"Could not {action}. {error.message}")

    def markdown(self, limit: int, *, with_warnings: bool = False) -> str:
        notices = [*self.notices, *self.policy.notices]
        if with_warnings:
            notices += self.warnings
        return self.preface + views.markdown(
            self.report,
            config=self.policy.config,
            template=self.policy.template,
            notices=notices,
            update_bot=self.update_bot,
            limit=limit - len(self.preface.encode()),
        )

    def comment(self, remembered: marker.Marker, purpose: marker.Purpose = "check") -> str:
        text = self.markdown(views.COMMENT_BYTES - marker.RESERVED_BYTES)
        return marker.line(remembered, purpose) + text
