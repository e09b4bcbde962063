"""Which units to try first. The order saves renders; it never decides the answer."""

from collections.abc import Collection

from drift_bot.blame.inventory import INTERPRETER
from drift_bot.blame.units import Update

# Most often first. A name stands for its family too: `langchain` for `langchain-core`.
_SCHEMA_MAKERS = (
    *("pydantic", "zod", INTERPRETER, "fastmcp", "mcp", "@modelcontextprotocol", "langchain"),
    *("@langchain", "ai", "@ai-sdk", "openai", "anthropic", "google-genai", "litellm", "griffe"),
    *("docstring-parser", "strands", "smolagents", "llama-index", "crewai", "msgspec", "valibot"),
)


def likeliest_first(update: Update, loaded: Collection[str]) -> list[str]:
    """`loaded` names the packages that the render imported."""

    def rank(name: str) -> tuple[bool, int, str]:
        unit = update.units[name]
        used = any(p in loaded or p == INTERPRETER for p in unit.members | unit.followers)
        return not used, min(map(_reputation, unit.members)), name

    return sorted(update.units, key=rank)


def _reputation(package: str) -> int:
    for place, family in enumerate(_SCHEMA_MAKERS):
        if package == family:
            return 2 * place
        if package.startswith((f"{family}-", f"{family}/")):
            return 2 * place + 1
    return 2 * len(_SCHEMA_MAKERS)
