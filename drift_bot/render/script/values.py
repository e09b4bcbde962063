"""Made-up values that a request's schemas accept."""

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.request import Request, value_at
from drift_bot.dialects import answer_schema, read

_STEPS = 200_000


def valid_value(tool: Tool, booleans: bool = True) -> Json:
    """A value that the tool's schema accepts, or None if none was found."""
    # Imported here, since most conversations need no value.
    from drift_bot.block.schema.document import Document
    from drift_bot.block.schema.examples import Examples
    from drift_bot.block.schema.shape import Shapes
    from drift_bot.block.schema.values import Budget, CannotTell

    shapes, term = Shapes(Budget(_STEPS)), (Document(tool).root,)
    try:
        for value in Examples(shapes).of(term, 1):
            preferred = _with_booleans(value, booleans)
            return preferred if shapes.accepts(term, preferred) else value
    except (CannotTell, RecursionError):
        pass
    return None


def valid_arguments(tool: Tool, booleans: bool = True) -> dict[str, Json] | None:
    if not value_at(tool.schema, "properties") and not value_at(tool.schema, "$ref"):
        return {}
    value = valid_value(tool, booleans)
    return value if isinstance(value, dict) else None


def structured_answer(request: Request, booleans: bool) -> Json:
    schema = answer_schema(read(request))
    return (schema and valid_value(schema, booleans)) or {}


def _with_booleans(value: Json, booleans: bool) -> Json:
    """Also sorts keys, so that the order of a schema's properties does not show in the value."""
    if isinstance(value, dict):
        return {key: _with_booleans(value[key], booleans) for key in sorted(value)}
    if isinstance(value, list):
        return [_with_booleans(item, booleans) for item in value]
    return booleans if isinstance(value, bool) else value
