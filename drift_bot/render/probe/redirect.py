"""Sends model requests to the stand-in, also from clients whose base URL is written in code."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from typing import Any
from urllib.parse import urlsplit


def _redirected(url: object, body: object) -> str | None:
    """Where a model request goes instead; None for any other request."""
    path = urlsplit(str(url)).path
    if not re.search(os.environ["DRIFT_BOT_CAPTURE_PATHS"], path):
        return None
    try:
        document = json.loads(body) if isinstance(body, (str, bytes)) else body
    except ValueError:
        return None
    # Other services have a /messages too: MCP over SSE, for one.
    if isinstance(document, dict) and document.keys() & {"model", "messages", "contents"}:
        return os.environ["DRIFT_BOT_CAPTURE"] + path
    return None


def _patch_httpx(httpx: Any) -> None:
    def steer(request: Any) -> None:
        if url := _redirected(request.url, getattr(request, "_content", None)):
            request.url = httpx.URL(url)

    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @functools.wraps(send)
    def steered(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        steer(request)
        return send(self, request, *args, **kwargs)

    @functools.wraps(send_async)
    async def steered_async(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        steer(request)
        return await send_async(self, request, *args, **kwargs)

    httpx.Client.send, httpx.AsyncClient.send = steered, steered_async


def _patch_requests(requests: Any) -> None:
    send = requests.Session.send

    @functools.wraps(send)
    def steered(self: Any, request: Any, **kwargs: Any) -> Any:
        request.url = _redirected(request.url, request.body) or request.url
        return send(self, request, **kwargs)

    requests.Session.send = steered


def _patch_aiohttp(aiohttp: Any) -> None:
    send = aiohttp.ClientSession._request

    @functools.wraps(send)
    async def steered(self: Any, method: str, str_or_url: Any, **kwargs: Any) -> Any:
        url = _redirected(str_or_url, kwargs.get("json") or kwargs.get("data"))
        return await send(self, method, url or str_or_url, **kwargs)

    aiohttp.ClientSession._request = steered


_PATCHES = {
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "requests": _patch_requests,
    "aiohttp": _patch_aiohttp,
}


class _PatchOnImport:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in _PATCHES or name in self._finding:
            return None
        from importlib.machinery import SourceFileLoader
        from importlib.util import find_spec

        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                super().exec_module(module)
                try:  # noqa: SIM105
                    _PATCHES[name](module)
                except AttributeError:
                    pass  # the user's own module of that name

        spec.loader = Loader(name, spec.loader.path)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _PatchOnImport())
