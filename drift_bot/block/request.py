"""One model request, and where each API keeps the parts of it that are not tools."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from urllib.parse import unquote

from drift_bot.block.encoding import Json

MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
SYSTEM_ROLES = ("system", "developer")
OUTPUT_SCHEMA_PATHS = (
    ("output_config", "format"),
    ("output_format",),
    ("outputConfig", "textFormat"),
    ("response_format",),
    ("responseFormat",),
    ("text", "format"),
    *product(
        ("generationConfig", "generation_config"),
        ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema"),
    ),
)
GATEWAY_MODEL_HEADER = "ai-language-model-id"

_TURN_KEYS = ("messages", "input", "contents")
_STORED_HISTORY_KEYS = (
    *("previous_response_id", "conversation"),
    *("previous_interaction_id", "cachedContent", "cached_content"),
)
_PLAIN_TEXT = {"type": "text"}
# An allow-list, so that no credential is ever stored.
_KEPT_HEADER = re.compile(
    rf"[a-z-]+-beta|{GATEWAY_MODEL_HEADER}|x-vertex-ai-llm-[a-z-]*request-type"
    r"|x-amzn-bedrock-(guardrail[a-z]*|performanceconfig-latency|service-tier)"
)
_STREAMING_ENDPOINTS = {
    ":streamGenerateContent": ":generateContent",
    ":streamRawPredict": ":rawPredict",
    "/converse-stream": "/converse",
    "/invoke-with-response-stream": "/invoke",
}


@dataclass(frozen=True)
class ScriptedCall:
    """A tool call that the stand-in for the provider made up."""

    id: str | None
    name: str
    valid: bool
    """An invalid call runs no tool, and makes the framework write an error message."""


@dataclass(frozen=True)
class Request:
    body: dict[str, Json]
    path: str | None = None
    """The URL's path, when the request was captured."""
    host: str | None = None
    """None where it is unknown, or where the client was pointed at the stand-in."""
    headers: dict[str, str] = field(default_factory=dict)
    """From `kept_headers`."""
    calls: tuple[ScriptedCall, ...] = ()
    """The calls with which the stand-in answered this request."""
    earlier_calls: tuple[ScriptedCall, ...] = ()
    """Its calls to other agents earlier in the run, which a handoff passes on as history."""

    @property
    def model(self) -> str | None:
        """Bedrock, Vertex and Gemini name the model in the path, and the AI Gateway in a header."""
        if isinstance(model := self.body.get("model") or self.body.get("modelId"), str):
            return model.removeprefix("models/")
        if GATEWAY_MODEL_HEADER in self.headers:
            return self.headers[GATEWAY_MODEL_HEADER]
        path = unquote(self.path or "")
        if "/models/" in path:
            return path.rpartition("/models/")[2].partition(":")[0]
        return path.partition("/model/")[2].rpartition("/")[0] or None

    @property
    def endpoint(self) -> str | None:
        """The path, whatever the model and whether or not the reply is streamed."""
        if self.path is None:
            return None
        path = unquote(self.path)
        for streamed, plain in _STREAMING_ENDPOINTS.items():
            path = path.replace(streamed, plain)
        return path.replace(f"/{self.model}", "/{model}") if self.model else path

    @property
    def is_gateway(self) -> bool:
        """The Vercel AI Gateway takes the AI SDK's own call options, and not a provider's."""
        prompt = self.body.get("prompt")
        return isinstance(prompt, list) and all(isinstance(turn, dict) for turn in prompt)

    @property
    def turns_key(self) -> str | None:
        if self.is_gateway:
            return "prompt"
        return next((key for key in _TURN_KEYS if self.body.get(key) is not None), None)

    @property
    def turns(self) -> list[Json]:
        turns = self.body[self.turns_key] if self.turns_key else []
        return turns if isinstance(turns, list) else [turns]

    @property
    def has_stored_history(self) -> bool:
        """The provider holds the earlier turns, and the request has only the new ones."""
        thread = value_at(self.body, "thread", "previous_message_id")
        return bool(thread) or any(self.body.get(key) for key in _STORED_HISTORY_KEYS)

    @property
    def system(self) -> list[Json]:
        """The system prompt in all the places where it can be, without cache markers."""
        parts = [self.body[key] for key in SYSTEM_KEYS if self.body.get(key)]
        for turn in self.turns:
            if not isinstance(turn, dict) or turn.get("role") not in SYSTEM_ROLES:
                break
            parts.append(turn)
        return [_unmarked(part) for part in parts]

    @property
    def output_schema(self) -> Json:
        """A list of them, if the request gives one in several places."""
        formats = (value_at(self.body, *path) for path in OUTPUT_SCHEMA_PATHS)
        found = [each for each in formats if each not in (None, _PLAIN_TEXT)]
        return found if len(found) > 1 else next(iter(found), None)

    @property
    def markers(self) -> list[Json]:
        """The cache markers outside the tools: top-level, on the system prompt and on turns."""
        found = [self.body["cache_control"]] if self.body.get("cache_control") else []
        return found + list(_markers([*map(self.body.get, SYSTEM_KEYS), self.turns]))


def kept_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The headers that can change what a model does, by their lower-case names."""
    kept: dict[str, list[str]] = {}
    for name, value in headers:
        if _KEPT_HEADER.fullmatch(name.lower()):
            kept.setdefault(name.lower(), []).append(value)
    return {name: ",".join(kept[name]) for name in sorted(kept)}


def is_request(body: dict[str, Json]) -> bool:
    keys = ("model", "modelId", *SYSTEM_KEYS, *_TURN_KEYS)
    return any(key in body for key in keys) or Request(body).is_gateway


def value_at(node: Json, *path: str) -> Json:
    """None where there is no such path."""
    for step in path:
        node = node.get(step) if isinstance(node, dict) else None
    return node


def split_marker(node: dict[str, Json]) -> tuple[dict[str, Json], Json]:
    """`node` without its own cache marker, and that marker or None."""
    marker = next((node[key] for key in MARKER_KEYS if node.get(key)), None)
    bare = {key: value for key, value in node.items() if key not in MARKER_KEYS}
    # The AI SDK keeps a marker among the options of one provider.
    if isinstance(by_provider := node.get("providerOptions"), dict):
        others = {}
        for provider, options in by_provider.items():
            if isinstance(options, dict):
                options = dict(options)
                for key in ("cacheControl", *MARKER_KEYS):
                    marker = options.pop(key, None) or marker
            if options:
                others[provider] = options
        bare["providerOptions"] = others
        if not others:
            del bare["providerOptions"]
    return bare, marker


def _markers(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        if marker := split_marker(value)[1]:
            yield marker
        yield from _markers(value.get("content"))
    elif isinstance(value, list):
        for item in value:
            yield from _markers(item)


def _unmarked(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in split_marker(value)[0].items()}
    if isinstance(value, list):
        return [kept for item in value if (kept := _unmarked(item)) != {}]
    return value
