"""The figures that a report gives for one target."""

import msgspec


class Impact(msgspec.Struct, frozen=True, kw_only=True):
    per_miss_usd: float | None = None
    one_off_usd: float | None = None
    retirement_days: int | None = None
