"""The tables that shape what happens on a pull request."""

from drift_bot.core.config.table import Table, Text


class Labels(Table, frozen=True):
    hold: Text = "prefix:hold"
    batch: Text = "prefix:batch"
    ship_alone: Text = "prefix:ship-alone"
    accepted: Text = "prefix:accepted"


class Security(Table, frozen=True):
    """`[security]`: what marks a pull request as a security update."""


class Comment(Table, frozen=True):
    template: Text | None = None


class Batch(Table, frozen=True):
    """`[batch]`: when queued pull requests are released."""
