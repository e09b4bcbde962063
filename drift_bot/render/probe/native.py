"""From an SDK's own tool objects to what the SDK sends, where that does not depend on a model.

Kinds are told by class name, so that nothing is imported that the user did not import.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, Callable


class UnsupportedToolObject(Exception):
    """The object's wire form cannot be known without sending a request."""

    def __init__(self, value: object) -> None:
        kind = value if isinstance(value, type) else type(value)
        super().__init__(f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."))


def _is(kind: type, package: str, *endings: str) -> bool:
    return any(
        str(base.__module__).partition(".")[0] == package and base.__name__.endswith(endings)
        for base in kind.__mro__
    )


def _pydantic_model(model: Any) -> Any:
    return {
        "name": model.__name__,
        # inspect.getdoc would fall back on BaseModel's docstring, which changes with pydantic.
        "description": inspect.cleandoc(model.__doc__ or ""),
        "input_schema": (getattr(model, "model_json_schema", None) or model.schema)(),
    }


def _anthropic_tool(tool: Any) -> Any:
    return tool.to_dict()


def _langchain_tool(tool: Any) -> Any:
    return import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool)


def _agents_tools(tools: list[Any]) -> Any:
    # An agent leaves out what is disabled, and a callable decides that anew for each run.
    for tool in tools:
        if callable(getattr(tool, "is_enabled", True)):
            raise UnsupportedToolObject(tool)
    enabled = [tool for tool in tools if getattr(tool, "is_enabled", True)]
    converter = import_module("agents.models.openai_responses").Converter
    return converter.convert_tools(enabled, []).tools


def _is_agents_tool(value: object) -> bool:
    return _is(type(value), "agents", "Tool")


def _converter(value: object) -> Callable[[Any], Any] | None:
    if isinstance(value, type):
        return _pydantic_model if _is(value, "pydantic", "BaseModel") else None
    if _is(type(value), "anthropic", "FunctionTool"):
        return _anthropic_tool
    if _is(type(value), "langchain_core", "BaseTool"):
        return _langchain_tool
    return None


def is_tool(value: object) -> bool:
    return _converter(value) is not None or _is_agents_tool(value)


def is_server(value: object) -> bool:
    return _is(type(value), "mcp", "FastMCP", "Server") or _is(type(value), "fastmcp", "FastMCP")


async def serve(server: Any) -> None:
    """Run a server on stdio. Its lifespan, middleware and serialiser all shape the listing."""
    if hasattr(server, "run_stdio_async"):
        await server.run_stdio_async()
        return
    async with import_module("mcp.server.stdio").stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def document(value: Any) -> Any:
    """A tool list or request body in plain data. What is plain already is judged by the caller."""
    if is_tool(value):
        return _tools([value])
    if isinstance(value, Mapping):
        if isinstance(value.get("tools"), (list, tuple)):
            return {**value, "tools": _tools(list(value["tools"]))}
        if isinstance(value.get("name", value.get("type")), str):
            return [value]
        return _tools(list(value.values())) if _is_registry(value) else value
    if _is_plain(value):
        return value
    # A pydantic instance can be iterated too, and yields its fields.
    if isinstance(value, Iterable) and not _is(type(value), "pydantic", "BaseModel"):
        return _tools(list(value))
    raise UnsupportedToolObject(value)


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, (str, int, float))


def _is_registry(table: Mapping[Any, Any]) -> bool:
    for item in table.values():
        if isinstance(item, Mapping):
            if not item.keys() & {"name", "type", "toolSpec"}:
                return False
        elif _is_plain(item):
            return False
    return True


def _tools(tools: list[Any]) -> Any:
    if tools and all(map(_is_agents_tool, tools)):
        return _agents_tools(tools)
    # Beside its own tools, LangChain takes models, functions and dicts, and converts them its way.
    if any(_converter(tool) is _langchain_tool for tool in tools):
        return [_langchain_tool(tool) for tool in tools]
    return [_tool(tool) for tool in tools]


def _tool(tool: Any) -> Any:
    if convert := _converter(tool):
        return convert(tool)
    if isinstance(tool, (Mapping, list)) or _is_plain(tool):
        return tool
    raise UnsupportedToolObject(tool)
