"""The `import` source: load MODULE:NAME and write its tools to the file $DRIFT_BOT_OUT.

Standard output carries one line for the parent, which says what happened. What the user's code
prints goes to standard error, and what it reads is empty.

An SDK's objects are told by their classes' names, so that we import nothing that the user did not.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from . import notes

_SCALARS = (str, int, float, type(None))
_PROJECT = [str(folder) for folder in (Path.cwd(), Path.cwd() / "src") if folder.is_dir()]


class _Unsupported(Exception):
    """What is sent for this object cannot be known without sending a request."""


def main(preloaded: set[str]) -> None:
    """`preloaded` has the modules that were loaded before this one."""
    sys.argv[0], _, attributes = sys.argv.pop().partition(":")
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    out = Path(os.environ["DRIFT_BOT_OUT"])
    # The project gets the module names that only this probe had taken.
    sys.path[:0] = _PROJECT
    for name in set(sys.modules) - preloaded:
        if (spec := PathFinder.find_spec(name.partition(".")[0], _PROJECT)) and spec.origin:
            del sys.modules[name]

    outcome = notes.WRITTEN
    try:
        value = _load(sys.argv[0], attributes)
        if _is_server(value):
            sys.stdout.flush()
            os.dup2(requests, 0)
            os.dup2(replies, 1)
            os.write(replies, f"\n{notes.SERVING}\n".encode())
            _event_loop().run_until_complete(_serve(value))
        else:
            out.write_text(json.dumps(_document(value), default=_as_dict), encoding="ascii")
    except _Unsupported as error:
        kind = error.args[0] if isinstance(error.args[0], type) else type(error.args[0])
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        outcome = f"{notes.UNSUPPORTED} {name}"
    except BaseException as error:
        # The trace begins in the user's code.
        frames = error.__traceback__
        ours = (__file__, "<frozen", importlib.__path__[0])
        while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames, file=sys.__stderr__)
        os._exit(1)
    os.write(replies, f"\n{outcome}\n".encode())
    os._exit(0)  # the user's threads and exit handlers must not keep us waiting


def _load(module: str, attributes: str) -> Any:
    """Imports the object. A function is called for it, and a coroutine awaited."""
    value = functools.reduce(getattr, attributes.split("."), importlib.import_module(module))
    if callable(value) and not (_sdk_of(value) or _is_server(value)):
        try:
            inspect.signature(value).bind()
        except TypeError:
            raise _Unsupported(value) from None
        except ValueError:
            pass  # a built-in with no signature
        value = value()
    if inspect.isasyncgen(value):
        value = _collect(value)
    return _event_loop().run_until_complete(value) if inspect.isawaitable(value) else value


async def _collect(items: Any) -> list[Any]:
    return [item async for item in items]


@functools.cache
def _event_loop() -> Any:
    """One loop for a factory and for the server that it builds. asyncio is slow to import."""
    # The project may have a module with the name of one that asyncio needs.
    path = sys.path[:]
    sys.path[:] = [folder for folder in sys.path if folder not in _PROJECT]
    import asyncio

    sys.path[:] = path
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def _is(kind: type, package: str, *endings: str) -> bool:
    """Whether a class descends from one of the package's whose name has one of these endings."""
    bases = [base for base in kind.__mro__ if str(base.__module__).partition(".")[0] == package]
    return any(base.__name__.endswith(endings) for base in bases)


def _is_server(value: object) -> bool:
    return _is(type(value), "mcp", "FastMCP", "Server") or _is(type(value), "fastmcp", "FastMCP")


async def _serve(server: Any) -> None:
    """Run a server on stdio. Its lifespan, middleware and serialiser all shape the listing."""
    if hasattr(server, "run_stdio_async"):
        await server.run_stdio_async()
    else:
        async with importlib.import_module("mcp.server.stdio").stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())


def _sdk_of(value: object) -> str | None:
    """Gives the package that this is a tool of, if it is one."""
    if isinstance(value, type):
        return "pydantic" if _is(value, "pydantic", "BaseModel") else None
    classes = {"anthropic": "FunctionTool", "langchain_core": "BaseTool", "agents": "Tool"}
    return next((name for name in classes if _is(type(value), name, classes[name])), None)


def _document(value: Any) -> Any:
    """Turns an object into a tool list or a request body. The parent judges plain data."""
    if _sdk_of(value):
        return _tools([value])
    if isinstance(value, Mapping):
        if isinstance(value.get("tools"), (list, tuple)):
            return {**value, "tools": _tools(list(value["tools"]))}
        if isinstance(value.get("name", value.get("type")), str):
            return [value]
        return _tools(list(value.values())) if all(map(_may_be_tool, value.values())) else value
    if isinstance(value, _SCALARS):
        return value
    # A pydantic instance can be iterated too, and yields its fields.
    if isinstance(value, Iterable) and not _is(type(value), "pydantic", "BaseModel"):
        return _tools(list(value))
    raise _Unsupported(value)


def _may_be_tool(value: object) -> bool:
    if isinstance(value, Mapping):
        return bool(value.keys() & {"name", "type", "toolSpec"})
    return not isinstance(value, _SCALARS)


def _tools(tools: list[Any]) -> Any:
    """Converts tools as their own SDK would for a request."""
    sdks = set(map(_sdk_of, tools))
    if sdks == {"agents"}:
        # An agent leaves out what is disabled, and a callable decides that anew for each run.
        for tool in tools:
            if callable(getattr(tool, "is_enabled", True)):
                raise _Unsupported(tool)
        enabled = [tool for tool in tools if getattr(tool, "is_enabled", True)]
        converter = importlib.import_module("agents.models.openai_responses").Converter
        return converter.convert_tools(enabled, []).tools
    if "langchain_core" in sdks:
        # Beside its own tools, it takes models, functions and dicts, and converts them its way.
        module = importlib.import_module("langchain_core.utils.function_calling")
        return [module.convert_to_openai_tool(tool) for tool in tools]
    return [_tool(tool) for tool in tools]


def _tool(tool: Any) -> Any:
    if _sdk_of(tool) == "anthropic":
        return tool.to_dict()
    if _sdk_of(tool) == "pydantic":
        # inspect.getdoc would fall back on BaseModel's docstring, which changes with pydantic.
        description = inspect.cleandoc(tool.__doc__ or "")
        schema = (getattr(tool, "model_json_schema", None) or tool.schema)()
        return {"name": tool.__name__, "description": description, "input_schema": schema}
    if isinstance(tool, (Mapping, list, *_SCALARS)):
        return tool
    raise _Unsupported(tool)


def _as_dict(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"the tools hold a {type(value).__name__}, which is not JSON")
