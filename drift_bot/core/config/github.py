"""The tables that shape what happens on a pull request."""

from typing import Annotated, Literal

import msgspec

from drift_bot.core.config.table import Amount, Table, Text

LabelName = Annotated[str, msgspec.Meta(min_length=1, max_length=50)]  # GitHub's limit
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Labels(Table, frozen=True):
    hold: LabelName = "prefix:hold"
    batch: LabelName = "prefix:batch"
    ship_alone: LabelName = "prefix:ship-alone"
    accepted: LabelName = "prefix:accepted"

    def __post_init__(self) -> None:
        names = msgspec.structs.astuple(self)
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("each label needs a name of its own")


class Security(Table, frozen=True):
    """`[security]`: what marks a pull request as a security update."""

    labels: tuple[LabelName, ...] = ("security",)
    dependabot: tuple[Text, ...] = ("dependabot[bot]",)
    """The logins that Dependabot runs as."""
    renovate: tuple[Text, ...] = ("renovate[bot]",)


class Comment(Table, frozen=True):
    template: Text | None = None
    """A Jinja file in the repository, read from the base branch."""
    authors: tuple[Text, ...] = ()
    """Logins whose drift-bot comments count, beside the token's own and github-actions[bot]."""


class Batch(Table, frozen=True):
    """`[batch]`: when queued pull requests are released."""

    days: tuple[Weekday, ...] = ()
    """In UTC."""
    max_wait_days: Amount | None = None
