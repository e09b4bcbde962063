"""Which of an agent's tools may be called, and on what evidence."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.dialects import Call
from drift_bot.render.notebook import Notebook
from drift_bot.render.probe import notes
from drift_bot.render.script.identity import system_text
from drift_bot.render.script.values import valid_arguments

Kind = Literal["handoff", "transfer", "sub-agent", "output", "validated", "registered"]
"""A `transfer` takes the next agent's name. A `validated` tool refuses a call without arguments.
A `registered` one is run by a framework, which looks it up by name."""

# No function takes this, so `function(**arguments)` fails before it starts.
_INVALID_ARGUMENTS = {notes.INVALID_KEY: "ignore this call"}
_REFUSAL = re.compile(
    rf"(?i){notes.UNKNOWN_TOOL}|ignore this call"
    r"|(unknown|invalid|unrecogni[sz]ed|unsupported|unavailable|no such)[ _-]?(tool|function)"
    r"|(tool|function)\b.{0,60}\bnot (found|exist|available|registered)"
)
# Frameworks that look tools up by name: as they appear in a User-Agent, and as npm packages.
_FRAMEWORK_CLIENT = re.compile(r"^Agents/|(^| )ai/\d")
_NODE_FRAMEWORKS = {"@google/adk", "@langchain/langgraph", "@mastra/core", "@strands-agents/sdk"}

_LOOKS_LIKE_HANDOFF = re.compile(r"(?i)^(transfer|hand_?off|delegate)[_-]?(to|work)|agent$|^task$")
_ADK_DESCRIPTION = re.compile(r"\s*Transfer the (question|query) to another agent")
_ADK_TARGET = re.compile(r"^Agent name: (\S+)$", re.MULTILINE)
# Node's modules cannot be patched, so there a framework's own wording must do, under the guard.
_NODE_HANDOFFS = {
    "@openai/agents-core": re.compile(r"Handoff to the (.+?) agent to handle the request\. "),
    "@langchain/langgraph-supervisor": re.compile(r"Ask (?:another agent|agent '(.+)') for help"),
    "@langchain/langgraph-swarm": re.compile(r"Ask agent '(.+)' for help"),
}


class Note(msgspec.Struct, frozen=True):
    """A line from `probe/frameworks.py`."""

    kind: Kind | Literal["prompt", "made"]
    name: str
    description: str | None = None
    agent: str | None = None


@dataclass(frozen=True)
class Step:
    """A valid call that may lead to another agent."""

    tool: str
    target: str | None
    """The agent's name. None for a tool of the user's that `run-tools` names."""
    arguments: dict[str, Json] | None
    """None where no valid ones were found."""
    guarded: bool = False
    """The evidence that it is no tool of the user's is its wording alone."""

    @property
    def key(self) -> tuple[str, str | None]:
        return self.tool, self.target


class Evidence:
    """What the probes have said so far."""

    def __init__(self, notebook: Notebook) -> None:
        self._notes: list[Note] = []
        for line in notebook.read(notes.FRAMEWORK):
            with contextlib.suppress(msgspec.DecodeError):
                self._notes.append(msgspec.json.decode(line, type=Note))
        self.loaded = set(notebook.read(notes.LOADED))
        self.guarded = True
        self.unseen = ""

    def about(self, tool: Tool, kind: Kind) -> Note | None:
        for note in self._notes:
            if (note.kind, note.name) == (kind, tool.name) and _describes(note, tool):
                return note
        return None

    @property
    def agents_made(self) -> list[Note]:
        return [note for note in self._notes if note.kind == "made"]

    def agent_with(self, system_prompt: str) -> str | None:
        prompts = (note for note in reversed(self._notes) if note.kind == "prompt")
        return next((note.agent for note in prompts if note.description == system_prompt), None)


def _describes(note: Note, tool: Tool) -> bool:
    """Another agent may have a tool of the user's under the same name."""
    return note.description is None or note.description.strip() == _description(tool).strip()


def _description(tool: Tool) -> str:
    return str(tool.declaration.get("description") or "")


def callable_tools(block: Block) -> list[Tool]:
    """By name, so that the script does not depend on their order."""
    counts = Counter(tool.name for tool in block.tools)
    tools = (tool for tool in block.tools if not tool.builtin and counts[tool.name] == 1)
    return sorted(tools, key=lambda tool: tool.name)


def steps_offered(block: Block, evidence: Evidence, run_tools: Collection[str]) -> list[Step]:
    """Calls that come back to the agent go first, since a handoff does not."""
    returning: list[Step] = []
    leaving: list[Step] = []
    for tool in callable_tools(block):
        if note := evidence.about(tool, "sub-agent"):
            returning.append(Step(tool.name, note.agent, valid_arguments(tool)))
        elif handoffs := list(_handoffs(tool, block, evidence)):
            leaving += handoffs
        elif tool.name in run_tools:
            group = leaving if looks_like_handoff(tool, evidence) else returning
            group.append(Step(tool.name, None, valid_arguments(tool)))
    return returning + leaving


def _handoffs(tool: Tool, block: Block, evidence: Evidence) -> Iterator[Step]:
    from_node_adk = tool.name == "transfer_to_agent" and "@google/adk" in evidence.loaded
    if note := evidence.about(tool, "handoff"):
        yield Step(tool.name, note.agent, valid_arguments(tool))
    elif evidence.about(tool, "transfer") or from_node_adk:
        if not _ADK_DESCRIPTION.match(_description(tool)):
            return
        parameter = "agentName" if from_node_adk else "agent_name"
        # ADK lists the targets in the system prompt wherever it adds this tool itself.
        for target in sorted(set(_ADK_TARGET.findall(system_text(block)))):
            yield Step(tool.name, target, {parameter: target}, guarded=from_node_adk)
    elif evidence.guarded and tool.name.startswith("transfer_to_"):
        for package, wording in _NODE_HANDOFFS.items():
            if package in evidence.loaded and (found := wording.match(_description(tool))):
                target = found[1] or tool.name.removeprefix("transfer_to_")
                yield Step(tool.name, target, valid_arguments(tool), guarded=True)
                return


def looks_like_handoff(tool: Tool, evidence: Evidence) -> bool:
    # What `asTool` makes of an agent.
    parameters = value_at(tool.schema, "properties")
    takes_input = isinstance(parameters, dict) and parameters.keys() == {"input"}
    from_node_agents = takes_input and "@openai/agents-core" in evidence.loaded
    is_named_so = _LOOKS_LIKE_HANDOFF.search(tool.name) or _description(tool).startswith("Handoff")
    return bool(from_node_agents or is_named_so)


def is_hand_written(block: Block, evidence: Evidence, client: str) -> bool:
    """Nothing shows that whoever gets a call will look the tool up by its name."""
    kinds: tuple[Kind, ...] = ("registered", "output")
    registered = any(evidence.about(tool, kind) for tool in block.tools for kind in kinds)
    on_node = evidence.loaded & _NODE_FRAMEWORKS
    return not (registered or on_node or _FRAMEWORK_CLIENT.search(client))


def function_pattern(names: Collection[str]) -> str:
    """What a tool's function is likely to be called, in either case, for Python and JavaScript."""
    spelled = ("_?".join(re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)) for name in sorted(names))
    affix = "(?:tool|do|run|call|handler?|exec|execute|impl|fn|func|a?sync)?"
    return f"_*{affix}_?(?:{'|'.join(filter(None, spelled)) or '(?!)'})_?{affix}"


def is_refusal(text: str) -> bool:
    """Whether a program's words say that it knows no such tool as the invalid call names."""
    return bool(_REFUSAL.search(text))


def invalid_call(block: Block, evidence: Evidence, client: str) -> Call | None:
    """A call that makes the framework report an error to the model, and run nothing."""
    if not evidence.guarded or (evidence.unseen and is_hand_written(block, evidence, client)):
        return None
    # openai-agents gives up on a name that it does not know.
    if not client.startswith("Agents/"):
        return Call(notes.UNKNOWN_TOOL, _INVALID_ARGUMENTS)
    for tool in callable_tools(block):
        # Its JavaScript version parses the arguments of every function tool before it runs one.
        if client.startswith("Agents/JavaScript") and not looks_like_handoff(tool, evidence):
            return Call(tool.name, _INVALID_ARGUMENTS, truncated=True)
        if evidence.about(tool, "validated") and not evidence.about(tool, "handoff"):
            return Call(tool.name, _INVALID_ARGUMENTS)
    return None


def output_call(block: Block, evidence: Evidence, booleans: bool) -> Call | None:
    """The call by which the model gives its final answer, where a framework wants one."""
    for tool in callable_tools(block):
        if evidence.about(tool, "output"):
            arguments = valid_arguments(tool, booleans)
            return None if arguments is None else Call(tool.name, arguments)
    return None
