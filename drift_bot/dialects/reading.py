"""From a request in any API to the common form.

Adapters between the APIs mix their spellings, so one reader knows the names that the large ones
use. An API with names of its own renames them first, in its `respell`.
"""

import re
from collections.abc import Iterable
from functools import partial
from itertools import product
from urllib.parse import unquote

from drift_bot.block.encoding import Json
from drift_bot.block.form import Form, ToolChoice
from drift_bot.block.model import Tool
from drift_bot.block.request import SYSTEM_KEYS, SYSTEM_ROLES, Request, value_at
from drift_bot.dialects import (
    anthropic,
    bedrock,
    cohere,
    embeddings,
    gateway,
    gemini,
    mistral,
    ollama,
    openai_chat,
    openai_responses,
)
from drift_bot.dialects.dialect import Body, Dialect
from drift_bot.dialects.parts import camel_value_at, prompt_parts, split_marker

# The first that fits a request reads it.
DIALECTS = (
    embeddings.EMBEDDINGS,
    gateway.LANGUAGE_MODEL,
    gemini.GENERATE_CONTENT,
    gemini.INTERACTIONS,
    openai_responses.RESPONSES,
    mistral.CONVERSATIONS,
    cohere.CHAT,
    cohere.CHAT_V1,
    ollama.CHAT,
    bedrock.CONVERSE,
    anthropic.MESSAGES,
    bedrock.INVOKE,
    openai_chat.CHAT_COMPLETIONS,
)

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
BETA_PATHS = (("anthropic_beta",), ("betas",), ("additionalModelRequestFields", "anthropic_beta"))
MODEL_HEADERS = ("ai-language-model-id", "ai-model-id")

_TURN_KEYS = ("messages", "input", "contents")
_STORED_HISTORY_PATHS = (
    ("previous_response_id",),
    ("conversation",),
    ("previous_interaction_id",),
    ("cachedContent",),
    ("cached_content",),
    ("conversation_id",),
    ("thread", "previous_message_id"),
)
# An allow-list, so that no credential is ever stored.
_KEPT_HEADER = re.compile(
    rf"[a-z-]+-beta|{'|'.join(MODEL_HEADERS)}|x-vertex-ai-llm-[a-z-]*request-type"
    r"|x-amzn-bedrock-(guardrail[a-z]*|performanceconfig-latency|service-tier)"
)
_STREAMING_ENDPOINTS = {
    ":streamGenerateContent": ":generateContent",
    ":streamRawPredict": ":rawPredict",
    "/converse-stream": "/converse",
    "/invoke-with-response-stream": "/invoke",
}
_CONVERSATION_IN_PATH = re.compile(r"(?<=/conversations/)[^/]+")


def kept_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The headers that can change what a model does, by their lower-case names."""
    kept: dict[str, list[str]] = {}
    for name, value in headers:
        if _KEPT_HEADER.fullmatch(name.lower()):
            kept.setdefault(name.lower(), []).append(value)
    return {name: ",".join(kept[name]) for name in sorted(kept)}


def dialect_at_path(request: Request) -> Dialect | None:
    path = unquote(request.path or "").rstrip("/")
    for dialect in DIALECTS:
        if re.search(dialect.paths, path) and any(key in request.body for key in dialect.needs):
            return dialect
    return None


def dialect_of(request: Request) -> Dialect:
    by_body = (dialect for dialect in DIALECTS if dialect.recognises(request.body))
    return dialect_at_path(request) or next(by_body, openai_chat.CHAT_COMPLETIONS)


def is_request(body: Body) -> bool:
    keys = ("model", "modelId", *SYSTEM_KEYS, *_TURN_KEYS)
    return any(key in body for key in keys) or gateway.is_gateway_body(body)


def turns_key_of(body: Body) -> str | None:
    if gateway.is_gateway_body(body):
        return "prompt"
    return next((key for key in _TURN_KEYS if body.get(key) is not None), None)


def read(request: Request) -> Form:
    dialect = dialect_of(request)
    body = dialect.respell(request.body)
    path = unquote(request.path or "")
    turns_key = turns_key_of(body)
    turns = body[turns_key] if turns_key else []
    if not isinstance(turns, list):
        turns = [turns]
    model = _model(request, body, path)
    output_schema = _output_schema(body)
    mime_type = camel_value_at(body, "generationConfig", "responseMimeType")
    tool_choice, chosen_tool = _tool_choice(body)
    if path.endswith(("/cachedContents", "/compact")):
        tool_choice = "none"  # these take tools, and no model answers them
    is_stored = any(value_at(body, *steps) for steps in _STORED_HISTORY_PATHS)
    return Form(
        request=request,
        api=dialect.name,
        body=body,
        model=model,
        endpoint=_endpoint(path, model) if request.path is not None else None,
        turns_key=turns_key,
        turns=turns,
        read_parts=partial(prompt_parts, body, turns_key, turns),
        system=_system(body, turns),
        output_schema=output_schema,
        wants_json=output_schema is not None or mime_type == "application/json",
        has_stored_history=is_stored or bool(_CONVERSATION_IN_PATH.search(path)),
        tool_choice=tool_choice,
        chosen_tool=chosen_tool,
        parallel_calls=_allows_parallel_calls(body),
        is_embedding=dialect is embeddings.EMBEDDINGS,
    )


def betas_of(form: Form) -> list[str]:
    """Bedrock and Vertex take in the body what Anthropic takes in a header."""
    given = [value for name, value in headers_of(form).items() if name.endswith("-beta")]
    for path in BETA_PATHS:
        value = value_at(form.body, *path)
        given += value if isinstance(value, list) else [value or ""]
    betas = {beta.strip() for beta in ",".join(map(str, given)).split(",")}
    return sorted(betas - {""})


def headers_of(form: Form) -> dict[str, str]:
    """The Vercel AI Gateway takes more of them in the body."""
    in_body = form.body.get("headers") if form.api == "ai-gateway" else None
    given = in_body.items() if isinstance(in_body, dict) else ()
    more = [(name, str(value)) for name, value in given if value]
    return kept_headers([*form.request.headers.items(), *more])


def answer_schema(form: Form) -> Tool | None:
    """The schema that the model's answer must fit, as a tool, since that is what we can judge."""
    typed = camel_value_at(form.body, "generationConfig", "responseSchema")
    candidates = (
        typed,
        camel_value_at(form.body, "generationConfig", "responseJsonSchema"),
        value_at(form.output_schema, "json_schema", "schema"),
        value_at(form.output_schema, "schema"),
        value_at(form.output_schema, "json_schema"),  # Cohere
    )
    schema = next((found for found in candidates if isinstance(found, dict)), None)
    if schema is None:
        return None
    holder = {"parameters": schema}
    path = ("parameters",)
    return Tool("output", "anthropic", (), holder, holder, path, has_typed_schema=bool(typed))


def _model(request: Request, body: Body, path: str) -> str | None:
    """Bedrock, Vertex and Gemini name the model in the path, and the AI Gateway in a header."""
    if isinstance(model := body.get("model") or body.get("modelId"), str):
        return model.removeprefix("models/")
    for header in MODEL_HEADERS:
        if header in request.headers:
            return request.headers[header]
    if "/models/" in path:
        return path.rpartition("/models/")[2].partition(":")[0]
    return path.partition("/model/")[2].rpartition("/")[0] or None


def _endpoint(path: str, model: str | None) -> str:
    for streamed, plain in _STREAMING_ENDPOINTS.items():
        path = path.replace(streamed, plain)
    path = _CONVERSATION_IN_PATH.sub("{conversation}", path)
    return path.replace(f"/{model}", "/{model}") if model else path


def _system(body: Body, turns: list[Json]) -> list[Json]:
    found = [body[key] for key in SYSTEM_KEYS if body.get(key)]
    for turn in turns:
        if value_at(turn, "role") not in SYSTEM_ROLES:
            break
        found.append(turn)
    return [_unmarked(each) for each in found]


def _unmarked(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in split_marker(value)[0].items()}
    if isinstance(value, list):
        return [kept for item in value if (kept := _unmarked(item)) != {}]
    return value


def _output_schema(body: Body) -> Json:
    formats = (value_at(body, *path) for path in OUTPUT_SCHEMA_PATHS)
    found = [each for each in formats if each not in (None, {"type": "text"})]
    if len(found) > 1:
        return found
    return found[0] if found else None


def _tool_choice(body: Body) -> tuple[ToolChoice, str | None]:
    stated = (
        camel_value_at(body, "toolChoice")
        or body.get("function_call")
        or camel_value_at(body, "toolConfig", "toolChoice")
        or camel_value_at(body, "toolConfig", "functionCallingConfig")
        or value_at(body, "generation_config", "tool_choice")
    )
    allowed = camel_value_at(stated, "allowedFunctionNames")
    names = (
        value_at(stated, "name"),
        value_at(stated, "toolName"),
        value_at(stated, "function", "name"),
        value_at(stated, "tool", "name"),
        allowed[0] if isinstance(allowed, list) and len(allowed) == 1 else None,
    )
    name = next((each for each in names if isinstance(each, str)), None)
    if isinstance(stated, dict):
        stated = stated.get("mode") or stated.get("type") or next(iter(stated))
    word = str(stated or "auto").lower()
    if word in ("function", "tool", "name", "custom") or (word == "any" and name):
        return "one", name
    if word in ("required", "any"):
        return "any", None
    return ("none" if word == "none" else "auto"), None


def _allows_parallel_calls(body: Body) -> bool:
    if body.get("functions") and not body.get("tools"):
        return False  # OpenAI's older form has room for one call
    is_disabled = value_at(body, "tool_choice", "disable_parallel_tool_use")
    return body.get("parallel_tool_calls") is not False and not is_disabled
