"""The tables that price a change and date a retirement."""

from drift_bot.core.config.table import Amount, Count, Table


class Traffic(Table, frozen=True):
    requests_per_minute: Amount | None = None
    seconds_to_first_token: Amount | None = None
    prefixes: Count | None = None
    prefix_tokens: Count | None = None
    open_conversations: Count | None = None
    history_tokens: Count | None = None


class Retention(Table, frozen=True):
    session_days: Count | None = None
    retry_days: Count | None = None
    transcript_days: Count | None = None


class Prices(Table, frozen=True):
    """`[prices."MODEL"]`, in dollars per million tokens."""


class CacheRules(Table, frozen=True):
    """`[cache-rules."MODEL"]`: overrides of the bundled provider rules."""


class History(Table, frozen=True):
    """`[history]`: how to read stored transcripts."""
