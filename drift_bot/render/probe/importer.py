"""The `import` source: load MODULE:NAME and write its tools to the file $DRIFT_BOT_OUT.

Standard output carries one line for the parent, which says what happened. What the user's code
prints goes to standard error, and what it reads is empty.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from . import native

WRITTEN = "drift-bot:written"
SERVING = "drift-bot:serving"
UNSUPPORTED = "drift-bot:unsupported "


def _enter_project(preloaded: set[str]) -> None:
    """Make the project importable, and give it the names that only this probe had taken."""
    folders = [str(folder) for folder in (Path.cwd(), Path.cwd() / "src") if folder.is_dir()]
    sys.path[:0] = folders
    for name in set(sys.modules) - preloaded:
        spec = PathFinder.find_spec(name.partition(".")[0], folders)
        if spec and spec.origin:
            del sys.modules[name]


@functools.cache
def _event_loop() -> Any:
    """One loop for a factory and for the server that it builds. asyncio is slow to import."""
    path = sys.path[:]
    sys.path[:] = [
        folder for folder in path if folder not in (str(Path.cwd()), f"{Path.cwd()}/src")
    ]
    try:
        import asyncio
    finally:
        sys.path[:] = path
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


async def _collect(items: Any) -> list[Any]:
    return [item async for item in items]


def _load(reference: str) -> Any:
    module, _, attributes = reference.partition(":")
    value = functools.reduce(getattr, attributes.split("."), importlib.import_module(module))
    if callable(value) and not native.is_tool(value) and not native.is_server(value):
        try:
            inspect.signature(value).bind()
        except TypeError:
            raise native.UnsupportedToolObject(value) from None
        except ValueError:
            pass  # a built-in with no signature
        value = value()
    if inspect.isasyncgen(value):
        value = _collect(value)
    return _event_loop().run_until_complete(value) if inspect.isawaitable(value) else value


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"the tools hold a {type(value).__name__}, which is not JSON")


def _print_failure(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(
        (str(Path(__file__).parent), "<frozen", str(Path(importlib.__file__).parent))
    ):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames, file=sys.__stderr__)


def _render(reference: str, out: Path, requests: int, replies: int) -> str:
    value = _load(reference)
    if native.is_server(value):
        sys.stdout.flush()
        os.dup2(requests, 0)
        os.dup2(replies, 1)
        os.write(replies, f"\n{SERVING}\n".encode())
        _event_loop().run_until_complete(native.serve(value))
    else:
        out.write_text(json.dumps(native.document(value), default=_plain), encoding="ascii")
    return WRITTEN


def main(preloaded: set[str]) -> None:
    reference = sys.argv.pop()
    sys.argv[0] = reference.partition(":")[0]
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    out = Path(os.environ["DRIFT_BOT_OUT"])
    _enter_project(preloaded)
    try:
        outcome = _render(reference, out, requests, replies)
    except native.UnsupportedToolObject as error:
        outcome = f"{UNSUPPORTED}{error}"
    except BaseException as error:
        _print_failure(error)
        os._exit(1)  # the user's threads and exit handlers must not keep us waiting
    os.write(replies, f"\n{outcome}\n".encode())
    os._exit(0)
