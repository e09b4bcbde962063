"""Find out what a dependency update does to what an LLM agent sends its model."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drift_bot.block.canonical import canonicalise

__all__ = ["__version__", "canonicalise"]
__version__ = "1.2.0"


def __getattr__(name: str) -> Any:
    if name != "canonicalise":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from drift_bot.block.canonical import canonicalise

    return canonicalise
