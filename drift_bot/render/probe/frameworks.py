"""Notes which tools a framework made itself, since a request does not tell them from the user's.

A user's `transfer_to_savings` looks like a handoff. Where a run can reach anything, only a tool
noted here is called as one. The notes also give agents their names. The kinds of note are:

handoff, sub-agent   a tool that leads to the named agent, and does not or does come back
transfer             a handoff that takes the next agent's name as its argument
output               the tool by which the model gives its final answer
validated            a tool that refuses a call without its arguments
registered           a tool that a framework looks up by name
prompt               the system prompt that an agent is about to send
made                 the instructions that an agent is made with
"""

from __future__ import annotations

import contextlib
import functools
import json
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from . import notes

_noted: dict[str, str] = {}


class _Call(NamedTuple):
    """A call to one of a framework's functions, which has just returned."""

    result: Any
    """For `__init__`, the new object."""
    args: Any
    kwargs: Any


def _note(kind: str, name: object, description: object = None, agent: object = None) -> None:
    line = json.dumps({"kind": kind, "name": name, "description": description, "agent": agent})
    # Two agents may have one prompt. Then the last to use it is the one that speaks.
    key = f"prompt {description}" if kind == "prompt" else line
    if _noted.get(key) != line:
        _noted[key] = line
        notes.write(notes.FRAMEWORK, line)


def _notes(kind: str, *fields: str) -> Callable[[_Call], None]:
    """Takes the note's name, description and agent from these attributes of the result."""
    return lambda call: _note(kind, *(operator.attrgetter(field)(call.result) for field in fields))


def _agent(call: _Call) -> None:
    """An agent that only a tool of the user's calls would otherwise go unmentioned."""
    instructions = call.kwargs.get("instructions") or call.kwargs.get("system_prompt")
    if isinstance(instructions, str):
        _note("made", call.kwargs.get("name") or "", instructions)


def _agents_function(call: _Call) -> None:
    # The schema on the wire cannot tell: strict mode lists parameters with defaults too.
    fields = call.result.params_pydantic_model.model_fields.values()
    if any(field.is_required() for field in fields):
        _note("validated", call.result.name, call.result.description)


def _agents_sub_agent(call: _Call) -> None:
    _note("sub-agent", call.result.name, call.result.description, call.args[0].name)


def _agents_prompt(call: _Call) -> None:
    if isinstance(call.result, str):
        _note("prompt", "", call.result, str(call.args[0].name))


def _adk_sub_agent(call: _Call) -> None:
    if type(call.result).__module__.startswith("google.adk."):  # a user's subclass may do anything
        _note("sub-agent", call.result.name, call.result.description, call.result.agent.name)


def _langgraph_tools(call: _Call) -> None:
    for name in call.result.tools_by_name:
        _note("registered", name)


def _langgraph_handoff(call: _Call) -> None:
    _note("handoff", call.result.name, call.result.description, call.kwargs["agent_name"])


def _pydantic_ai_output(call: _Call) -> None:
    for tool in call.result._tool_defs:
        processor = call.result.processors[tool.name]
        # An output function, or a choice among functions, is the user's code.
        if not (processor._function_schema or getattr(processor, "_choice_values", None)):
            _note("output", tool.name, tool.description)


def _strands_tool(call: _Call) -> None:
    _note("registered", call.args[1].tool_name)


_AGENTS_HANDOFF = _notes("handoff", "tool_name", "tool_description", "agent_name")
_LANGCHAIN_OUTPUT = _notes("output", "tool.name", "tool.description")
_STRANDS_SUB_AGENT = _notes("sub-agent", "tool_name", "_description", "tool_name")
_STRANDS_OUTPUT = {"StructuredOutputTool.__init__": _notes("output", "tool_name")}
_ADK_OUTPUT = _notes("output", "name")
_ADK_TRANSFER = "google.adk.tools.transfer_to_agent_tool"

# By module and function: what to note after each call.
_WATCHED: dict[str, dict[str, Callable[[_Call], None]]] = {
    "agents.handoffs": {"Handoff.__init__": _AGENTS_HANDOFF},
    "agents.function_schema": {"FuncSchema.__init__": _agents_function},
    "agents.agent": {
        "Agent.as_tool": _agents_sub_agent,
        "Agent.__init__": _agent,
        "Agent.get_system_prompt": _agents_prompt,
    },
    "google.adk.tools.base_tool": {"BaseTool.__init__": _notes("registered", "name")},
    "google.adk.tools.agent_tool": {"AgentTool.__init__": _adk_sub_agent},
    "google.adk.tools.set_model_response_tool": {"SetModelResponseTool.__init__": _ADK_OUTPUT},
    "google.adk.agents.llm.task._finish_task_tool": {"FinishTaskTool.__init__": _ADK_OUTPUT},
    "langgraph.prebuilt.tool_node": {"ToolNode.__init__": _langgraph_tools},
    "langgraph_supervisor.handoff": {"create_handoff_tool": _langgraph_handoff},
    "langgraph_swarm.handoff": {"create_handoff_tool": _langgraph_handoff},
    "langchain.agents.factory": {"create_agent": _agent},
    "langchain.agents.structured_output": {"OutputToolBinding.__init__": _LANGCHAIN_OUTPUT},
    "pydantic_ai.agent": {"Agent.__init__": _agent},
    "pydantic_ai.tools": {"ToolDefinition.__init__": _notes("registered", "name")},
    "pydantic_ai._output": {"OutputToolset.__init__": _pydantic_ai_output},
    "strands.agent.agent": {"Agent.__init__": _agent},
    "strands.tools.registry": {"ToolRegistry.register_tool": _strands_tool},
    "strands.agent._agent_as_tool": {"_AgentAsTool.__init__": _STRANDS_SUB_AGENT},
    "strands.tools.structured_output.structured_output_tool": _STRANDS_OUTPUT,
    "strands.tools.structured_output._structured_output_tool": _STRANDS_OUTPUT,
}


def _watch(module: Any, path: str, look: Callable[[_Call], None]) -> None:
    """Wraps the module's function at `path`, so that `look` sees each call once it has returned."""
    import inspect  # slow to import, but every one of these frameworks has loaded it

    class_name, _, name = path.rpartition(".")
    owner = getattr(module, class_name) if class_name else module
    original = getattr(owner, name)

    def seen(result: Any, args: Any, kwargs: Any) -> Any:
        # Another release may be built differently. A handoff is then reported as not followed.
        with contextlib.suppress(Exception):
            look(_Call(args[0] if name == "__init__" else result, args, kwargs))
        return result

    def watched(*args: Any, **kwargs: Any) -> Any:
        return seen(original(*args, **kwargs), args, kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return seen(await original(*args, **kwargs), args, kwargs)

    is_async = inspect.iscoroutinefunction(original)
    setattr(owner, name, functools.wraps(original)(awaited if is_async else watched))


def _patch(name: str, module: Any) -> None:
    for path, look in _WATCHED[name].items():
        _watch(module, path, look)


PATCHES: dict[str, Any] = {name: functools.partial(_patch, name) for name in _WATCHED}
PATCHES[_ADK_TRANSFER] = lambda _: _note("transfer", "transfer_to_agent")
