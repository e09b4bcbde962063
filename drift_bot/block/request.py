"""The parts of a request body, other than the tools, that bear on the cached prefix."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from drift_bot.block.encoding import Json

_MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_TURN_KEYS = ("messages", "input", "contents")
_OUTPUT_SCHEMA_PATHS = (
    ("output_config", "format"),
    ("output_format",),
    ("outputConfig", "textFormat"),
    ("response_format",),
    ("text", "format"),
    *(
        ("generationConfig", key)
        for key in ("responseSchema", "responseJsonSchema", "response_json_schema")
    ),
)


@dataclass(frozen=True)
class Request:
    body: dict[str, Json]
    path: str | None = None
    """The URL's path, when the request was captured."""

    @property
    def model(self) -> str | None:
        """Bedrock, Vertex and Gemini name the model in the path, not in the body."""
        if isinstance(model := self.body.get("model") or self.body.get("modelId"), str):
            return model.removeprefix("models/")
        path = unquote(self.path or "")
        if "/models/" in path:
            return path.rpartition("/models/")[2].partition(":")[0]
        return path.partition("/model/")[2].rpartition("/")[0] or None

    @property
    def system(self) -> list[Json]:
        """The system prompt in all the places where it can be, without cache markers."""
        parts = [self.body[key] for key in _SYSTEM_KEYS if self.body.get(key)]
        for turn in self._turns():
            if not isinstance(turn, dict) or turn.get("role") not in ("system", "developer"):
                break
            parts.append(turn)
        return [_unmarked(part) for part in parts]

    @property
    def output_schema(self) -> Json:
        for path in _OUTPUT_SCHEMA_PATHS:
            node: Json = self.body
            for step in path:
                node = node.get(step) if isinstance(node, dict) else None
            if node is not None:
                return node
        return None

    @property
    def markers(self) -> list[Json]:
        """The cache markers outside the tools: top-level, on the system prompt and on turns."""
        found = [self.body["cache_control"]] if self.body.get("cache_control") else []
        return found + list(_markers([self.body.get(key) for key in _SYSTEM_KEYS + _TURN_KEYS]))

    def _turns(self) -> list[Json]:
        candidates = (self.body.get(key) for key in _TURN_KEYS)
        return next((turns for turns in candidates if isinstance(turns, list)), [])


def is_request(body: dict[str, Json]) -> bool:
    return any(key in body for key in ("model", "modelId", *_SYSTEM_KEYS, *_TURN_KEYS))


def _markers(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        yield from (value[key] for key in _MARKER_KEYS if value.get(key))
        yield from _markers(value.get("content"))
    elif isinstance(value, list):
        for item in value:
            yield from _markers(item)


def _unmarked(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key not in _MARKER_KEYS}
    if isinstance(value, list):
        return [kept for item in value if (kept := _unmarked(item)) != {}]
    return value
