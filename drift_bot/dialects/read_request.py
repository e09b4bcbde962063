"""From a request in any API to a `Form`, which says the same in common terms.

Adapters between the APIs mix their spellings, so one reader knows the names that all the large ones
use. An API with names of its own renames them first, in its `respell`.
"""

import re
from functools import partial
from itertools import takewhile
from urllib.parse import unquote

from drift_bot.block.encoding import JsonObject, as_list, camel_value_at, first, objects, value_at
from drift_bot.block.model import SYSTEM_KEYS, SYSTEM_ROLES, Form, Request, Tool, ToolChoice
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
from drift_bot.dialects.dialect import Dialect
from drift_bot.dialects.read_prompt import prompt_parts, without_markers
from drift_bot.dialects.read_settings import MODEL_HEADERS, values_of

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

_TURN_KEYS = ("messages", "input", "contents")
_CONVERSATION_IN_PATH = r"(?<=/conversations/)[^/]+"
_TOOL_CHOICES: dict[str, ToolChoice] = {"required": "any", "any": "any", "none": "none"}


def dialect_at_path(request: Request) -> Dialect | None:
    path = unquote(request.path or "").rstrip("/")
    for dialect in DIALECTS:
        if any(key in request.body for key in dialect.needs) and re.search(dialect.paths, path):
            return dialect
    return None


def is_request(body: JsonObject) -> bool:
    keys = ("model", "modelId", *SYSTEM_KEYS, *_TURN_KEYS)
    return any(key in body for key in keys) or gateway.is_gateway_body(body)


def read(request: Request) -> Form:
    # A saved body has no path. If it has no sure sign either, it is in the most copied API.
    by_body = (dialect for dialect in DIALECTS if dialect.recognises(request.body))
    dialect = dialect_at_path(request) or next(by_body, openai_chat.CHAT_COMPLETIONS)
    body = dialect.respell(request.body)
    path = unquote(request.path or "")
    model = _model(request, body, path)

    turns_key = first(key for key in _TURN_KEYS if body.get(key) is not None)
    if gateway.is_gateway_body(body):
        turns_key = "prompt"
    turns = as_list(body.get(turns_key))  # The Responses API takes one text in place of a list.
    system = [body[key] for key in SYSTEM_KEYS if body.get(key)]
    system += takewhile(lambda turn: value_at(turn, "role") in SYSTEM_ROLES, turns)

    schemas = [each for each in values_of(body, "output_schema") if each != {"type": "text"}]
    mime_type = camel_value_at(body, "generationConfig", "responseMimeType")
    is_stored = any(values_of(body, "stored_history")) or re.search(_CONVERSATION_IN_PATH, path)
    tool_choice, chosen_tool = _tool_choice(body)
    if path.endswith(("/cachedContents", "/compact")):
        tool_choice = "none"  # These take tools, but no model answers them.
    return Form(
        request=request,
        api=dialect.name,
        body=body,
        path=request.path or "",
        model=model,
        endpoint=None if request.path is None else _endpoint(path, model),
        turns_key=turns_key,
        turns=turns,
        read_parts=partial(prompt_parts, body, turns_key, turns),
        system=list(map(without_markers, system)),
        output_schema=schemas if len(schemas) > 1 else first(schemas),
        wants_json=bool(schemas) or mime_type == "application/json",
        has_stored_history=bool(is_stored),
        tool_choice=tool_choice,
        chosen_tool=chosen_tool,
        parallel_calls=_allows_parallel_calls(body),
    )


def answer_schema(form: Form) -> Tool | None:
    """Give the schema that the answer must fit, as a tool, so that values can be made for it."""
    typed = camel_value_at(form.body, "generationConfig", "responseSchema")
    plain = camel_value_at(form.body, "generationConfig", "responseJsonSchema")
    schema = first(objects([typed, plain, *values_of(form.output_schema, "inner_schema")]))
    if schema is None:
        return None
    value = {"schema": schema}
    return Tool("output", "anthropic", (), value, value, ("schema",), has_typed_schema=bool(typed))


def _model(request: Request, body: JsonObject, path: str) -> str | None:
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
    """Take out of a path all that is compared elsewhere, or that changes nothing for the model."""
    # Google and Bedrock have a second path for streaming.
    path = path.replace(":streamGenerate", ":generate").replace(":streamRawPredict", ":rawPredict")
    path = path.replace("/converse-stream", "/converse").replace("-with-response-stream", "")
    path = re.sub(_CONVERSATION_IN_PATH, "{conversation}", path)
    return path.replace(f"/{model}", "/{model}") if model else path


def _tool_choice(body: JsonObject) -> tuple[ToolChoice, str | None]:
    """Say whether the model must call a tool, and name the tool if it must be a certain one."""
    stated = first(filter(None, values_of(body, "tool_choice", any_case=True)))
    names = values_of(stated, "chosen_tool", any_case=True)
    allowed = camel_value_at(stated, "allowedFunctionNames")
    if isinstance(allowed, list) and len(allowed) == 1:
        names += allowed
    name = first(each for each in names if isinstance(each, str))
    if isinstance(stated, dict):
        # Bedrock's mode is the only key, as in {"any": {}}.
        stated = stated.get("mode") or stated.get("type") or first(stated)
    mode = str(stated or "auto").lower()
    if mode in ("function", "tool", "name", "custom") or (mode == "any" and name):
        return "one", name
    return _TOOL_CHOICES.get(mode, "auto"), None


def _allows_parallel_calls(body: JsonObject) -> bool:
    if body.get("functions") and not body.get("tools"):
        return False  # OpenAI's older form has room for one call.
    is_disabled = value_at(body, "tool_choice", "disable_parallel_tool_use")
    return body.get("parallel_tool_calls") is not False and not is_disabled
