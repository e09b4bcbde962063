"""Which units to try first. The order saves renders; measurements decide the answer."""

from collections.abc import Collection

from drift_bot.blame.inventory import INTERPRETER, WITHIN, numbers
from drift_bot.blame.units import Unit, Update

# Most often first. A name stands for its family too: `langchain` for `langchain-core`.
_SCHEMA_MAKERS = (
    *("pydantic", "zod", INTERPRETER, "fastmcp", "mcp", "@modelcontextprotocol", "langchain"),
    *("@langchain", "ai", "@ai-sdk", "openai", "anthropic", "google-genai", "litellm", "griffe"),
    *("docstring-parser", "strands", "smolagents", "llama-index", "crewai", "msgspec", "valibot"),
    *("google-adk", "langgraph", "@anthropic-ai", "@openai", "@google", "@mastra"),
)


def likeliest_first(update: Update, loaded: Collection[str]) -> list[str]:
    """`loaded` names the packages that the render imported."""

    def rank(name: str) -> tuple[object, ...]:
        unit = update.units[name]
        best = min(_rank(update, member) for member in unit.members)
        return not is_loaded(unit, loaded), best, name

    return sorted(update.units, key=rank)


def likeliest_leads(update: Update, unit: Unit, loaded: Collection[str]) -> list[str]:
    return sorted(unit.leads, key=lambda lead: (lead not in loaded, _rank(update, lead), lead))


def is_loaded(unit: Unit, loaded: Collection[str]) -> bool:
    return any(name in loaded or name == INTERPRETER for name in unit.members | unit.followers)


def _rank(update: Update, package: str) -> tuple[int, bool, int]:
    """Known schema makers, then what the project itself asks for, then the larger step."""
    reputation = _reputation(package.rpartition(WITHIN)[2])
    old, new = (numbers(side.label(package) or "") for side in (update.base, update.head))
    same = [before == after for before, after in zip(old, new, strict=False)]
    return reputation, package not in update.head.direct, [*same, False].index(False)


def _reputation(package: str) -> int:
    for place, family in enumerate(_SCHEMA_MAKERS):
        if package == family:
            return 2 * place
        if package.startswith((f"{family}-", f"{family}/")):
            return 2 * place + 1
    return 2 * len(_SCHEMA_MAKERS)
