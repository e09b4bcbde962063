"""Sends model requests to the stand-in, while each client believes that it calls its usual host.

Some clients build another request when their base URL is not the provider's own. So the base URL
variables are hidden from the SDKs, and requests are redirected below them.
"""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from typing import Any
from urllib.parse import urlsplit

from . import guard, notes
from .isolation import STAND_IN_PORT

_STAND_IN = os.environ["DRIFT_BOT_STAND_IN"]
_MODEL_PATHS = os.environ["DRIFT_BOT_CAPTURE_PATHS"]
_USUAL_URLS = json.loads(os.environ["DRIFT_BOT_USUAL_URLS"])
# Libraries that send through the clients patched below. Other code still reads the stand-in's URL.
_SDK_FILE = re.compile(
    r".*/(site|dist)-packages/"
    r"(openai|anthropic|google/(genai|adk)|litellm|agents|pydantic_ai|strands|crewai|llama_index"
    r"|langchain(_(core|openai|anthropic|google_genai|deepseek))?)/"
)
_FORWARDING_FILES = ("os", "_collections_abc")


def hide_stand_in() -> None:
    if notes.exists(notes.LOOPBACK_ONLY):
        return
    real_get = type(os.environ).get

    # Indexing and copying are left alone, so that child processes inherit the stand-in's URL.
    class Environment(type(os.environ)):  # type: ignore[misc]
        def get(self, key: str, default: Any = None) -> Any:
            value = real_get(self, key, default)
            if key in _USUAL_URLS and str(value).startswith(_STAND_IN) and _read_by_sdk():
                return _USUAL_URLS[key] or default
            return value

        def __contains__(self, key: str) -> bool:
            return self.get(key) is not None

    os.environ.__class__ = Environment


def _read_by_sdk() -> bool:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, *_FORWARDING_FILES):
        frame = frame.f_back
    return bool(_SDK_FILE.match(frame.f_code.co_filename))


def _redirected(url: object, body: object) -> str | None:
    """Where a provider's request goes instead; None for any other request."""
    parts = urlsplit(str(url))
    if not (
        str(url).startswith(_STAND_IN + "/")
        or parts.hostname in guard.PROVIDER_HOSTS
        or _is_model_request(parts.path, body)
    ):
        # An open connection would carry it past the guard.
        guard.stop_if_call_is_open("send a request")
        return None
    guard.announce()
    return _STAND_IN + parts.path


def _replied(reply: Any) -> Any:
    guard.on_reply()
    return reply


def _is_model_request(path: str, body: object) -> bool:
    if not re.search(_MODEL_PATHS, path):
        return False
    try:
        document = json.loads(body) if isinstance(body, (str, bytes)) else body
    except ValueError:
        return False
    # Other services have a /messages too: MCP over SSE, for one.
    keys = {"model", "messages", "contents", "prompt"}
    return isinstance(document, dict) and not keys.isdisjoint(document)


def _patch_httpx(httpx: Any) -> None:
    def steer(request: Any) -> None:
        # Its Host header is set already, and tells the stand-in whom the client meant.
        if url := _redirected(request.url, getattr(request, "_content", None)):
            request.url = httpx.URL(url)

    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @functools.wraps(send)
    def steered(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        steer(request)
        return _replied(send(self, request, *args, **kwargs))

    @functools.wraps(send_async)
    async def steered_async(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        steer(request)
        return _replied(await send_async(self, request, *args, **kwargs))

    httpx.Client.send, httpx.AsyncClient.send = steered, steered_async


def _patch_requests(requests: Any) -> None:
    send = requests.Session.send

    @functools.wraps(send)
    def steered(self: Any, request: Any, **kwargs: Any) -> Any:
        if url := _redirected(request.url, request.body):
            request.headers.setdefault("Host", urlsplit(request.url).hostname)
            request.url, kwargs["proxies"] = url, {}
        return send(self, request, **kwargs)

    requests.Session.send = steered


def _patch_aiohttp(aiohttp: Any) -> None:
    send = aiohttp.ClientSession._request

    @functools.wraps(send)
    async def steered(self: Any, method: str, str_or_url: Any, **kwargs: Any) -> Any:
        if url := _redirected(str_or_url, kwargs.get("json") or kwargs.get("data")):
            host = urlsplit(str(str_or_url)).hostname or "127.0.0.1"
            kwargs["headers"] = {"Host": host, **dict(kwargs.get("headers") or {})}
        return _replied(await send(self, method, url or str_or_url, **kwargs))

    aiohttp.ClientSession._request = steered


def _patch_http_client(client: Any) -> None:
    connect = client.HTTPSConnection.connect

    @functools.wraps(connect)
    def steered(self: Any) -> None:
        if self.host in guard.PROVIDER_HOSTS:
            self.sock = client.socket.create_connection(("127.0.0.1", STAND_IN_PORT), self.timeout)
        else:
            connect(self)

    client.HTTPSConnection.connect = steered


PATCHES = {
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "requests": _patch_requests,
    "aiohttp": _patch_aiohttp,
    "http.client": _patch_http_client,
}
