"""Notes which agents a program builds, and which is about to send a request.

In its scratch checkout, `init` turns `Agent(...)` into `drift_bot_mark(Agent, 7, True)(...)`. This
file defines that function as each process starts. The notes are read by drift_bot/init/evidence.py.
"""

from __future__ import annotations

import builtins
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

# An agent object is about to speak when its framework calls one of these methods.
_SPEAKS = """get_system_prompt iter invoke ainvoke stream astream run arun run_stream run_async
stream_async execute_task kickoff on_messages_stream take_step chat achat query aquery stream_chat
generate_reply forward aforward get_response invoke_stream""".split()  # noqa: SIM905
_COPIES = ("compile", "with_config", "clone", "copy", "model_copy")
_PROMPTS = """instructions instruction system_prompt system_message system prompt backstory goal
_instructions _system_prompts""".split()  # noqa: SIM905
# LangChain gives these the same methods as a model.
_NO_MODELS = {"Pregel", "AgentExecutor", "BaseTool", "BaseRetriever", "BasePromptTemplate"}

_built: dict[int, tuple[Any, dict[str, Any]]] = {}
"""By the object's id. Keeping the object keeps another from getting that id."""
_watched: set[type] = set()


def _note(event: str, agent: dict[str, Any]) -> None:
    if out := os.environ.get("DRIFT_BOT_OUT"):
        with Path(out).with_name("marks").open("a") as file:
            file.write(json.dumps({"event": event, **agent}) + "\n")


def _mark(function: Any, number: int, builds: bool, owner: object = None) -> Callable[..., Any]:
    """`owner` is the object in whose method the call stands."""

    def marked(*args: Any, **kwargs: Any) -> Any:
        if builds:
            return _register(function(*args, **kwargs), number, kwargs)
        receiver = type(getattr(function, "__self__", None))
        # The project's own `invoke` has the real call inside it, with a mark of its own.
        is_own = "invoke" in getattr(function, "__name__", "") and not _is_from_library(function)
        if is_own or _NO_MODELS.intersection(kind.__name__ for kind in receiver.__mro__):
            _note("no-agent", {"mark": number})
        elif id(owner) in _built:
            _note("speaks", {**_built[id(owner)][1], "prompt": ""})
        elif type(function).__name__ != "Anything":
            _note("speaks", {"mark": number, "owner": type(owner).__name__})
        return function(*args, **kwargs)

    return marked


def _register(agent: Any, number: int, kwargs: dict[str, Any]) -> Any:
    fields = {**getattr(agent, "__dict__", {}), **kwargs}
    names = [fields.get(key) for key in ("name", "_name", "role")]
    name = next((one for one in names if isinstance(one, str)), "")
    prompt = "\n".join(_texts([fields.get(key) for key in _PROMPTS]))
    description = {"mark": number, "name": name, "prompt": prompt}
    _built[id(agent)] = agent, description
    # The Claude Agent SDK's options have no methods. They are made in order to be used.
    _note("speaks" if type(agent).__name__.endswith("Options") else "built", description)
    _watch(type(agent))
    return agent


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _texts(item)


def _watch(kind: type) -> None:
    for name in () if kind in _watched else (*_SPEAKS, *_COPIES):
        method = getattr(kind, name, None)
        # The project's own methods have marks instead.
        if isinstance(method, FunctionType) and _is_from_library(method):
            setattr(kind, name, _watching(method, name))
    _watched.add(kind)


def _is_from_library(function: Any) -> bool:
    module = sys.modules.get(getattr(function, "__module__", ""))
    return "-packages" in str(getattr(module, "__file__", ""))


def _watching(method: Any, name: str) -> Any:
    @functools.wraps(method)
    def watched(agent: Any, *args: Any, **kwargs: Any) -> Any:
        description = _built.get(id(agent), (None, None))[1]
        if description and name in _SPEAKS:
            _note("speaks", description)
        result = method(agent, *args, **kwargs)
        if description and name in _COPIES:
            _built.setdefault(id(result), (result, description))
            _watch(type(result))
        return result

    return watched


vars(builtins)["drift_bot_mark"] = _mark
