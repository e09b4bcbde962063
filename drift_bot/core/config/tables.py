"""The config's tables other than targets: costs, logs, and what happens on a pull request."""

from typing import Annotated, Literal

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
Text = Annotated[str, msgspec.Meta(min_length=1)]
AtLeastOne = Annotated[int, msgspec.Meta(ge=1, le=10**12)]
Days = Annotated[int, msgspec.Meta(ge=0, le=36_500)]

PrefixPart = Literal["tools", "system", "output-schema"]
Survives = Literal["nothing", "breakpoints", "blocks"]
Breakpoints = Literal["required", "optional"]
DeferredTools = Literal["outside", "names", "inside"]
Thinking = Literal["unbound", "rejected", "rejected-or-dropped", "dropped", "unknown"]
FieldNames = Text | tuple[Text, ...]
LabelName = Annotated[str, msgspec.Meta(min_length=1, max_length=50)]  # GitHub's limit
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Table(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """A TOML table. Raise ValueError in `__post_init__` for a rule that types cannot state."""


class Traffic(Table, frozen=True):
    requests_per_minute: Amount | None = None
    seconds_to_first_token: Amount | None = None
    prefixes: AtLeastOne | None = None
    prefix_tokens: Count | None = None
    open_conversations: Count | None = None
    history_tokens: Count | None = None
    rollout_minutes: Amount | None = None
    tokens_per_turn: Count | None = None
    pause_share: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class Retention(Table, frozen=True):
    session_days: Days | None = None
    retry_days: Days | None = None
    transcript_days: Days | None = None


class Prices(Table, frozen=True):
    """`[prices."MODEL"]`, in dollars per million tokens."""

    input: Amount
    cache_read: Amount
    cache_write: Amount | None = None

    def __post_init__(self) -> None:
        if self.cache_read > min(self.input, self.write):
            raise ValueError("cache-read cannot be more than input or cache-write")

    @property
    def write(self) -> float:
        return self.input if self.cache_write is None else self.cache_write


class CacheRules(Table, frozen=True):
    """`[cache-rules."MODEL"]`: overrides of the bundled provider rules."""

    order: tuple[PrefixPart, ...] | None = None
    survives: Survives | None = None
    block_tokens: AtLeastOne | None = None
    minimum_tokens: Count | None = None
    ttl_seconds: AtLeastOne | None = None
    retention_seconds: dict[str, AtLeastOne] | None = None
    hour_write_factor: Annotated[float, msgspec.Meta(ge=1, le=1000)] | None = None
    breakpoints: Breakpoints | None = None
    deferred_tools: DeferredTools | None = None
    requests_per_minute_per_cache: Count | None = None
    bytes_per_token: Annotated[float, msgspec.Meta(ge=0.1, le=1000)] | None = None
    thinking: Thinking | None = None

    def __post_init__(self) -> None:
        order = self.order
        if order is not None and ("tools" not in order or len(set(order)) < len(order)):
            raise ValueError('order must include "tools", and name each part once')


class Sources(Table, frozen=True):
    """`[history.sources]`: the values that mean each source. `[]` says that there is none."""

    live: tuple[Text, ...] = ("live",)
    retry: tuple[Text, ...] = ("retry",)
    replay: tuple[Text, ...] = ("replay",)

    def __post_init__(self) -> None:
        values = [value.lower() for value in self.live + self.retry + self.replay]
        if not values or len(set(values)) < len(values):
            raise ValueError("give at least one value, and each to one source only")


class History(Table, frozen=True):
    """`[history]`: how to read stored transcripts. The first four are dotted paths."""

    time: Text | None = None
    conversation: Text | None = None
    source: Text | None = None
    started: Text | None = None
    quiet_days: Annotated[int, msgspec.Meta(ge=1, le=3650)] = 7
    sources: Sources = Sources()
    replacements: dict[str, FieldNames | dict[str, FieldNames]] = {}
    """From a field to its replacements, or from a tool to such a table."""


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
