"""Made-up values that a request's schemas accept."""

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.request import Request, value_at
from drift_bot.render.replies.gemini import generation_settings

_STEPS = 200_000
_SCHEMA_PATHS = (("json_schema", "schema"), ("schema",), ("structure", "jsonSchema", "schema"))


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


def wants_json(request: Request) -> bool:
    mime_type = generation_settings(request).get("responseMimeType")
    return request.output_schema is not None or mime_type == "application/json"


def structured_answer(request: Request, booleans: bool) -> Json:
    settings = generation_settings(request)
    older = settings.get("responseSchema")  # in Gemini's own dialect
    candidates = (
        older,
        settings.get("responseJsonSchema"),
        *(value_at(request.output_schema, *path) for path in _SCHEMA_PATHS),
    )
    schema = next((found for found in candidates if isinstance(found, dict)), None)
    if schema is None:
        return {}
    holder = {"parameters": schema}
    tool = Tool("output", "gemini" if older else "anthropic", (), holder, holder, ("parameters",))
    return valid_value(tool, booleans) or {}


def _with_booleans(value: Json, booleans: bool) -> Json:
    """Also sorts keys, so that the order of a schema's properties does not show in the value."""
    if isinstance(value, dict):
        return {key: _with_booleans(value[key], booleans) for key in sorted(value)}
    if isinstance(value, list):
        return [_with_booleans(item, booleans) for item in value]
    return booleans if isinstance(value, bool) else value
