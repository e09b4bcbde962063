"""What stored calls say about a block. Counts and names only, never an argument's value."""

import msgspec


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    """Calls to one tool that share one problem."""

    tool: str
    reason: str
    """A plain sentence fragment, made from the schemas alone."""
    calls: int


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """Stored calls tried on head's tools."""

    calls: int
    """Each counted once, however many turns re-sent it."""
    rejected: int
    """Calls that base accepted and head does not."""
    legacy: int = 0
    """Calls that use a removed or deprecated field or tool, whether or not head accepts them."""
    hybrid: int = 0
    """Calls that carry a legacy field and its replacement. They can be silently wrong."""
    already_rejected: int = 0
    """Calls that neither side accepts, calls to unknown tools included."""
    unchecked: int = 0
    """Calls that could not be judged. Any of them may be rejected."""
    bad_records: int = 0
    """Lines or records that could not be read."""
    rejections: tuple[Tally, ...] = ()
    """The commonest reasons behind `rejected`."""
