"""Every provider's embeddings. Their model and dimension are compared, and their texts are not."""

import base64
import hashlib
import math
import re
import struct
from collections.abc import Iterable
from dataclasses import replace

from drift_bot.block import Block, Form, Json, JsonObject, Request, compact, value_at
from drift_bot.block.encoding import first, objects, without
from drift_bot.dialects.dialect import Answer, Dialect, Refusal, Refusals, Reply
from drift_bot.dialects.hosts import MODELS, Destination
from drift_bot.dialects.read_settings import values_of

_TEXT_KEYS = (
    *("input", "inputs", "texts", "inputText", "prompt", "values"),
    *("content", "requests", "instances"),
)
_LARGEST_DIMENSION = 8192


def distinct_embeddings(requests: Iterable[Request]) -> list[Request]:
    """Keep one request for each model and each way of asking it, without its texts."""
    distinct: dict[bytes, Request] = {}
    for request in requests:
        body: JsonObject = _settings(request.body) | {"input": []}
        key = compact([request.host, request.path, body], sort_keys=True)
        distinct[key] = replace(request, body=body)
    return [distinct[key] for key in sorted(distinct)]


def _settings(body: JsonObject) -> JsonObject:
    # Google repeats the settings beside each text.
    for item in objects(body.get("requests") or body.get("instances"))[:1]:
        body = without(item, "title") | body
    return without(body, *_TEXT_KEYS)


def _dimension(form: Form) -> int:
    """Give the size that the request asks for, or else the model's real one."""
    for asked in values_of(form.body, "embedding_size", any_case=True):
        if isinstance(asked, int) and 0 < asked <= _LARGEST_DIMENSION:
            return asked
    model = (form.model or "").lower()
    sizes = MODELS["embedding_sizes"]
    return next(int(size) for pattern, size in sizes if re.search(pattern, model))


def _vector(text: Json, dimension: int) -> list[float]:
    """Make a unit vector from the text alone, so that both sides retrieve the same documents."""
    noise = hashlib.shake_128(compact(text)).digest(dimension)
    length = math.hypot(*(byte + 1 for byte in noise))
    return [round((byte + 1) / length, 6) for byte in noise]


def _texts(body: JsonObject) -> list[Json]:
    texts = first(body[key] for key in _TEXT_KEYS if key in body)
    if not isinstance(texts, list) or not texts or isinstance(texts[0], int):
        return [texts]  # It is one text, perhaps as tokens.
    return [value_at(text, "content") or text for text in texts]


def _reply(form: Form, answer: Answer) -> Reply:
    body = form.request.body
    path = form.path
    dimension = _dimension(form)
    vectors = [_vector(text, dimension) for text in _texts(body)]
    # Ollama's older path and Amazon's Titan both take one text.
    if path.endswith("/api/embeddings") or "inputText" in body:
        return Reply.json({"embedding": vectors[0], "inputTextTokenCount": 1})
    if path.endswith(":embedContent"):
        return Reply.json({"embedding": {"values": vectors[0]}})
    if path.endswith(":batchEmbedContents"):
        return Reply.json({"embeddings": [{"values": vector} for vector in vectors]})
    if path.endswith(":predict"):
        counts = {"token_count": 1, "truncated": False}
        found = [{"embeddings": {"values": vector, "statistics": counts}} for vector in vectors]
        return Reply.json({"predictions": found})
    if path.endswith("/embeddings"):
        return Reply.json(_as_openai(form, vectors))
    # The rest are Cohere's two forms. Other APIs' clients find their vectors in the second.
    if path.endswith("/v2/embed") or body.get("embedding_types"):
        by_type = dict.fromkeys(map(str, body.get("embedding_types") or ["float"]), vectors)
        return Reply.json({"id": "1", "response_type": "embeddings_by_type", "embeddings": by_type})
    return Reply.json({"id": "1", "response_type": "embeddings_floats", "embeddings": vectors})


def _as_openai(form: Form, vectors: list[list[float]]) -> JsonObject:
    data = []
    for index, vector in enumerate(vectors):
        encoded: Json = vector
        if form.request.body.get("encoding_format") == "base64":
            encoded = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": encoded})
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    return {"id": "1", "object": "list", "model": form.model, "data": data, "usage": usage}


def _refusals(block: Block, form: Form, to: Destination) -> Refusals:
    """The encoding does not change a vector, but not every copy of OpenAI's API takes each one."""
    encoding = form.request.body.get("encoding_format", "float")
    if encoding != "float" and not re.search(r"openai\.(azure\.)?com$", form.request.host or ""):
        problem = f"encoding_format as {compact(encoding).decode()}"
        yield Refusal("new-form", problem, encoding, uncertain=True)


EMBEDDINGS = Dialect(
    name="embeddings",
    paths=r"/embeddings$|/(api|v1|v2)/embed$|/embedding-model$|:(embedContent|batchEmbedContents)$"
    r"|/models/.*embed.*:predict$|/model/.*embed.*/invoke$",
    needs=_TEXT_KEYS,
    respell=lambda body: without(_settings(body), "encoding_format"),
    refusals=_refusals,
    reply=_reply,
)
