"""Every provider's embeddings. Their model and dimension are compared, and their texts are not."""

import base64
import hashlib
import math
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace

from drift_bot.block.encoding import Json, compact
from drift_bot.block.form import Form
from drift_bot.block.model import Block
from drift_bot.block.request import Request, value_at
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.parts import camel_value_at, objects, without
from drift_bot.dialects.refusal import Refusal, refusal_of

_TEXT_KEYS = (
    *("input", "inputs", "texts", "inputText", "prompt", "values"),
    *("content", "requests", "instances"),
)
_DIMENSION_PATHS = (
    ("dimensions",),
    ("outputDimension",),
    ("outputDimensionality",),
    ("parameters", "outputDimensionality"),
    ("embedContentConfig", "outputDimensionality"),
)
# A program may have made its vector store for the size that the model really has.
_USUAL_DIMENSIONS = {
    r"3-large|gemini-embedding": 3072,
    r"3-small|ada-002|titan-embed-text-v1|embed-v4|codestral": 1536,
    r"nomic|text-(multilingual-)?embedding-00|embedding-?(001|gemma|-gecko)": 768,
    r"minilm|light": 384,
}
_OTHER_DIMENSION = 1024
_LARGEST_DIMENSION = 8192


def distinct_embeddings(requests: Iterable[Request]) -> list[Request]:
    """One request for each model and each way of asking it, with nothing to embed."""
    distinct: dict[bytes, Request] = {}
    for request in requests:
        body: Body = _settings(request.body) | {"input": []}
        key = compact([request.host, request.path, body], sort_keys=True)
        distinct[key] = replace(request, body=body)
    return [distinct[key] for key in sorted(distinct)]


def _settings(body: Body) -> Body:
    # Google repeats the settings beside each text.
    for item in objects(body.get("requests") or body.get("instances"))[:1]:
        body = without(item, "title") | body
    return without(body, *_TEXT_KEYS)


def _dimension(form: Form) -> int:
    for path in _DIMENSION_PATHS:
        asked = camel_value_at(form.body, *path)
        if isinstance(asked, int) and 0 < asked <= _LARGEST_DIMENSION:
            return asked
    for pattern, dimension in _USUAL_DIMENSIONS.items():
        if re.search(pattern, (form.model or "").lower()):
            return dimension
    return _OTHER_DIMENSION


def _vector(text: Json, dimension: int) -> list[float]:
    """Of length 1. It depends on the text alone, so both sides retrieve the same documents."""
    noise = hashlib.shake_128(compact(text)).digest(dimension)
    length = math.hypot(*(byte + 1 for byte in noise))
    return [round((byte + 1) / length, 6) for byte in noise]


def _texts(body: Body) -> list[Json]:
    texts = next(body[key] for key in _TEXT_KEYS if key in body)
    if not isinstance(texts, list) or not texts or isinstance(texts[0], int):
        return [texts]  # one text, perhaps as tokens
    return [value_at(text, "content") or text for text in texts]


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
    body, path = form.request.body, form.request.path or ""
    dimension = _dimension(form)
    vectors = [_vector(text, dimension) for text in _texts(body)]
    if path.endswith("/api/embeddings") or "inputText" in body:  # Ollama's older path, and Titan
        return wire.plain({"embedding": vectors[0], "inputTextTokenCount": 1})
    if path.endswith(":embedContent"):
        return wire.plain({"embedding": {"values": vectors[0]}})
    if path.endswith(":batchEmbedContents"):
        return wire.plain({"embeddings": [{"values": vector} for vector in vectors]})
    if path.endswith(":predict"):
        counts = {"token_count": 1, "truncated": False}
        found = [{"embeddings": {"values": vector, "statistics": counts}} for vector in vectors]
        return wire.plain({"predictions": found})
    if path.endswith("/embeddings"):
        return wire.plain(_as_openai(form, vectors))
    if path.endswith("/v2/embed") or body.get("embedding_types"):  # Cohere
        by_type = dict.fromkeys(map(str, body.get("embedding_types") or ["float"]), vectors)
        return wire.plain({"id": "1", "response_type": "embeddings_by_type", "embeddings": by_type})
    return wire.plain({"id": "1", "response_type": "embeddings_floats", "embeddings": vectors})


def _as_openai(form: Form, vectors: list[list[float]]) -> Body:
    data: list[Body] = []
    for index, vector in enumerate(vectors):
        data.append({"object": "embedding", "index": index, "embedding": vector})
        if form.request.body.get("encoding_format") == "base64":
            packed = struct.pack(f"<{len(vector)}f", *vector)
            data[-1]["embedding"] = base64.b64encode(packed).decode()
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    return {"id": "1", "object": "list", "model": form.model, "data": data, "usage": usage}


def _refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    """The encoding does not change a vector, but not every copy of OpenAI's API takes each one."""
    encoding = form.request.body.get("encoding_format", "float")
    if encoding != "float" and not re.search(r"openai\.(azure\.)?com$", form.request.host or ""):
        problem = f"encoding_format as {compact(encoding).decode()}"
        yield refusal_of("new-form", problem, encoding, uncertain=True)


EMBEDDINGS = Dialect(
    name="embeddings",
    paths=r"/embeddings$|/(api|v1|v2)/embed$|/embedding-model$|:(embedContent|batchEmbedContents)$"
    r"|/models/.*embed.*:predict$|/model/.*embed.*/invoke$",
    needs=_TEXT_KEYS,
    respell=lambda body: without(_settings(body), "encoding_format"),
    refusals=_refusals,
    reply=_reply,
)
