"""What stored calls say about a block."""

import msgspec


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """Stored calls tried on head's tools. It holds counts and names, never an argument's value."""

    calls: int
    rejected: int
    """Calls that base accepted and head does not."""
