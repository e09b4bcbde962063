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
from collections.abc import Callable
from typing import Any

from . import notes

_noted: dict[str, str] = {}


def _note(kind: str, name: object, description: object = None, agent: object = None) -> None:
    line = json.dumps({"kind": kind, "name": name, "description": description, "agent": agent})
    # Two agents may have one prompt. Then the last to use it is the one that speaks.
    key = f"prompt {description}" if kind == "prompt" else line
    if _noted.get(key) != line:
        _noted[key] = line
        notes.write(notes.FRAMEWORK, line)


def _after(owner: Any, name: str, look: Callable[..., None]) -> None:
    """Have `look(result, *args, **kwargs)` called after each call of a function or method."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        # Another release may be built differently. The handoff is then named as not followed.
        with contextlib.suppress(Exception):
            look(result, *args, **kwargs)
        return result

    setattr(owner, name, watched)


def _on_creation(cls: Any, look: Callable[[Any], None]) -> None:
    _after(cls, "__init__", lambda _, self, /, *args, **kwargs: look(self))


def _note_agent(_: object, /, *args: Any, **kwargs: Any) -> None:
    """An agent that only a tool of the user's calls would otherwise go unmentioned."""
    instructions = kwargs.get("instructions") or kwargs.get("system_prompt")
    if isinstance(instructions, str):
        _note("made", kwargs.get("name") or "", instructions)


def _registers(class_name: str) -> Callable[[Any], None]:
    """For a class whose instances are tools that the framework looks up by their `name`."""
    return lambda module: _on_creation(
        getattr(module, class_name), lambda tool: _note("registered", tool.name)
    )


def _langgraph_tools(module: Any) -> None:
    def look(node: Any) -> None:
        for name in node.tools_by_name:
            _note("registered", name)

    _on_creation(module.ToolNode, look)


def _strands_tools(module: Any) -> None:
    def look(_: None, registry: Any, tool: Any) -> None:
        _note("registered", tool.tool_name)

    _after(module.ToolRegistry, "register_tool", look)


def _openai_agents_handoffs(module: Any) -> None:
    _on_creation(
        module.Handoff,
        lambda made: _note("handoff", made.tool_name, made.tool_description, made.agent_name),
    )


def _openai_agents_functions(module: Any) -> None:
    def look(schema: Any) -> None:
        # The schema on the wire cannot tell: strict mode lists parameters with defaults too.
        if any(field.is_required() for field in schema.params_pydantic_model.model_fields.values()):
            _note("validated", schema.name, schema.description)

    _on_creation(module.FuncSchema, look)


def _openai_agents_agent(module: Any) -> None:
    def look(tool: Any, agent: Any, /, *args: Any, **kwargs: Any) -> None:
        _note("sub-agent", tool.name, tool.description, agent.name)

    _after(module.Agent, "as_tool", look)
    _after(module.Agent, "__init__", _note_agent)
    get_prompt = module.Agent.get_system_prompt

    @functools.wraps(get_prompt)
    async def noted(self: Any, *args: Any, **kwargs: Any) -> Any:
        prompt = await get_prompt(self, *args, **kwargs)
        if isinstance(prompt, str):
            _note("prompt", "", prompt, str(self.name))
        return prompt

    module.Agent.get_system_prompt = noted


def _adk_agent_tool(module: Any) -> None:
    def look(tool: Any) -> None:
        # A user's subclass may do anything.
        if type(tool).__module__.startswith("google.adk."):
            _note("sub-agent", tool.name, tool.description, tool.agent.name)

    _on_creation(module.AgentTool, look)


def _adk_output(class_name: str) -> Callable[[Any], None]:
    return lambda module: _on_creation(
        getattr(module, class_name), lambda tool: _note("output", tool.name)
    )


def _langgraph_handoffs(module: Any) -> None:
    def look(tool: Any, /, *, agent_name: str, **kwargs: Any) -> None:
        _note("handoff", tool.name, tool.description, agent_name)

    _after(module, "create_handoff_tool", look)


def _langchain_output(module: Any) -> None:
    _on_creation(
        module.OutputToolBinding,
        lambda binding: _note("output", binding.tool.name, binding.tool.description),
    )


def _pydantic_ai_output(module: Any) -> None:
    def look(toolset: Any) -> None:
        for tool in toolset._tool_defs:
            processor = toolset.processors[tool.name]
            # An output function, or a choice among functions, is the user's code.
            if not (processor._function_schema or getattr(processor, "_choice_values", None)):
                _note("output", tool.name, tool.description)

    _on_creation(module.OutputToolset, look)


def _strands_agent_tool(module: Any) -> None:
    _on_creation(
        module._AgentAsTool,
        lambda tool: _note("sub-agent", tool.tool_name, tool._description, tool.tool_name),
    )


def _strands_output(module: Any) -> None:
    _on_creation(module.StructuredOutputTool, lambda tool: _note("output", tool.tool_name))


PATCHES: dict[str, Callable[[Any], None]] = {
    "agents.handoffs": _openai_agents_handoffs,
    "agents.function_schema": _openai_agents_functions,
    "agents.agent": _openai_agents_agent,
    "google.adk.tools.base_tool": _registers("BaseTool"),
    "google.adk.tools.agent_tool": _adk_agent_tool,
    "google.adk.tools.transfer_to_agent_tool": lambda _: _note("transfer", "transfer_to_agent"),
    "google.adk.tools.set_model_response_tool": _adk_output("SetModelResponseTool"),
    "google.adk.agents.llm.task._finish_task_tool": _adk_output("FinishTaskTool"),
    "langgraph.prebuilt.tool_node": _langgraph_tools,
    "langgraph_supervisor.handoff": _langgraph_handoffs,
    "langgraph_swarm.handoff": _langgraph_handoffs,
    "langchain.agents.factory": lambda module: _after(module, "create_agent", _note_agent),
    "langchain.agents.structured_output": _langchain_output,
    "pydantic_ai.agent": lambda module: _after(module.Agent, "__init__", _note_agent),
    "pydantic_ai.tools": _registers("ToolDefinition"),
    "pydantic_ai._output": _pydantic_ai_output,
    "strands.agent.agent": lambda module: _after(module.Agent, "__init__", _note_agent),
    "strands.tools.registry": _strands_tools,
    "strands.agent._agent_as_tool": _strands_agent_tool,
    "strands.tools.structured_output.structured_output_tool": _strands_output,
    "strands.tools.structured_output._structured_output_tool": _strands_output,
}
