"""The calls that a request may be answered with.

Where a run can reach nothing, any tool may be called. Elsewhere a tool is called only if
`run-tools` names it, or if its framework made it to lead to another agent.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.block.scripted import UNKNOWN_TOOL
from drift_bot.dialects import Call
from drift_bot.render.notebook import Notebook
from drift_bot.render.probe import notes
from drift_bot.render.script.identity import system_text
from drift_bot.render.script.values import valid_arguments

Kind = Literal["plain", "invalid", "sub-agent", "handoff", "variant", "again", "answer"]
"""`plain` and `invalid` calls share a turn, and each of the others has its own. A `sub-agent` comes
back, and a `handoff` may not. A `variant` is a plain call with another choice for an argument, and
is made only if the tool has led to an agent. `again` repeats a plain call, and `answer` is the
call that ends a conversation."""

# No function takes this, so `function(**arguments)` fails before it starts.
_INVALID_ARGUMENTS = {"drift_bot": "ignore this call"}

# Frameworks that look tools up by name: as they appear in a User-Agent, and as npm packages.
_FRAMEWORK_CLIENT = r"^Agents/|(^| )ai/\d"
_NODE_FRAMEWORKS = {"@google/adk", "@langchain/langgraph", "@mastra/core", "@strands-agents/sdk"}
# Node's modules cannot be patched, so there a framework's own wording must vouch for a handoff.
_NODE_HANDOFFS = {
    "@openai/agents-core": r"Handoff to the (.+?) agent to handle the request\. ",
    "@langchain/langgraph-supervisor": r"Ask (?:another agent|agent '(.+)') for help",
    "@langchain/langgraph-swarm": r"Ask agent '(.+)' for help",
}
_ADK_DESCRIPTION = r"\s*Transfer the (question|query) to another agent"
_ADK_TARGET = r"(?m)^Agent name: (\S+)$"

# These only save runs. A tool that leads away under any other name is found by trying it.
_LOOKS_LIKE_HANDOFF = r"(?i)^(transfer|hand_?off|delegate)[_-]?(to|work)|^hand_?off$|agent$|^task$"
_LOOKS_LIKE_ANSWER = r"^final_(answer|result)"
_LOOKS_LIKE_SEARCH = r"(?i)^(tool_?search|(search|retrieve|find|discover|load)_?tools?)"
_NAMES_AN_AGENT = (
    r"(?i)agent|worker|destination|route|specialist|department|team|^(next|to|target)$"
)
_MOST_BRANCHES = 12


class Note(msgspec.Struct, frozen=True):
    """A line from `probe/frameworks.py`, which says what each kind means."""

    kind: str
    name: str
    description: str | None = None
    agent: str | None = None


class Evidence:
    """What the probes have said so far."""

    def __init__(self, notebook: Notebook) -> None:
        self.notes: list[Note] = []
        for line in notebook.read(notes.FRAMEWORK):
            with contextlib.suppress(msgspec.DecodeError):
                self.notes.append(msgspec.json.decode(line, type=Note))
        self.loaded = set(notebook.read(notes.LOADED))

    def of_kind(self, kind: str) -> list[Note]:
        return [note for note in self.notes if note.kind == kind]

    def about(self, tool: Tool, kind: str) -> Note | None:
        for note in self.of_kind(kind):
            # Another agent may have a tool of the user's under the same name.
            fits = note.description is None or note.description.strip() == _description(tool)
            if note.name == tool.name and fits:
                return note
        return None

    def agent_with(self, system_prompt: str) -> str | None:
        prompts = reversed(self.of_kind("prompt"))
        return next((note.agent for note in prompts if note.description == system_prompt), None)


@dataclass(frozen=True)
class ScriptStep:
    """One call of the script. It is the same step in every request and run that offers it."""

    tool: str
    kind: Kind
    branch: str | None = None
    """The agent that it should lead to, or the value that tells it from the tool's other calls."""
    call: Call = field(default=Call("", {}), compare=False)
    made_by_framework: bool = field(default=False, compare=False)
    """Its framework made it, and `branch` is the name of an agent."""

    @property
    def has_own_turn(self) -> bool:
        return self.kind not in ("plain", "invalid")


@dataclass(frozen=True)
class Permission:
    """What may be called."""

    reaches_nothing: bool
    """The run is contained and has no network, so that nothing it does can matter."""
    named: Collection[str] | None
    """The target's `run-tools`."""

    @property
    def allows_all(self) -> bool:
        return self.reaches_nothing and self.named is None

    def allows(self, tool: Tool) -> bool:
        return self.allows_all or tool.name in (self.named or ())


def callable_tools(block: Block) -> list[Tool]:
    """By name, so that the script does not depend on their order."""
    listed = {tool.name: tool for tool in (*block.loaded_tools, *block.tools) if not tool.builtin}
    counts = Counter(tool.name for tool in block.tools)
    return [listed[name] for name in sorted(listed) if counts[name] <= 1]


def is_the_clients_own(tool: str, client: str) -> bool:
    """Claude Code brings some twenty tools, which start sessions and tasks in the background."""
    return client.startswith("claude-cli/") and not tool.startswith(
        ("mcp__", "ToolSearch", "StructuredOutput")
    )


def steps_offered(block: Block, evidence: Evidence, permission: Permission) -> Iterator[ScriptStep]:
    """The valid calls."""
    assert block.form
    must_call = block.form.tool_choice != "auto"
    for tool in callable_tools(block):
        arguments = valid_arguments(tool)
        if arguments is None:
            continue
        call = Call(tool.name, arguments)
        if evidence.about(tool, "output"):
            yield ScriptStep(tool.name, "answer", None, call, made_by_framework=True)
        elif note := evidence.about(tool, "sub-agent"):
            yield ScriptStep(tool.name, "sub-agent", note.agent, call, made_by_framework=True)
        elif handoffs := list(_known_handoffs(tool, call, block, evidence)):
            yield from handoffs
        elif not permission.allows(tool):
            continue
        elif must_call and re.search(_LOOKS_LIKE_ANSWER, tool.name):
            yield ScriptStep(tool.name, "answer", None, call)
        elif re.search(_LOOKS_LIKE_SEARCH, tool.name):
            yield from _searches(call, block, evidence)
        elif looks_like_handoff(tool):
            branches = list(_branches(tool, call, block, evidence, "handoff"))
            yield from branches or [ScriptStep(tool.name, "handoff", None, call)]
        else:
            yield ScriptStep(tool.name, "plain", None, call)
            others = _branches(tool, call, block, evidence, "variant")
            yield from (step for step in others if step.call != call)


def looks_like_handoff(tool: Tool) -> bool:
    return bool(re.search(_LOOKS_LIKE_HANDOFF, tool.name)) or "Handoff to" in _description(tool)


def invalid_step(
    block: Block, evidence: Evidence, client: str, reaches_nothing: bool
) -> ScriptStep | None:
    """A call that makes a framework report an error to the model, and run nothing."""
    # A hand-written loop may run a tool whatever the call's name.
    if not reaches_nothing and not _looks_tools_up(block, evidence, client):
        return None
    if not client.startswith("Agents/"):
        return ScriptStep(UNKNOWN_TOOL, "invalid", None, Call(UNKNOWN_TOOL, _INVALID_ARGUMENTS))
    # openai-agents gives up on a name that it does not know, but reports bad arguments.
    tools = [tool for tool in callable_tools(block) if not looks_like_handoff(tool)]
    tools = [tool for tool in tools if not evidence.about(tool, "handoff")]
    for tool in tools:
        if evidence.about(tool, "validated"):
            return ScriptStep(tool.name, "invalid", None, Call(tool.name, _INVALID_ARGUMENTS))
    # Its JavaScript version parses the arguments of every function tool before it runs one.
    if tools and (reaches_nothing or client.startswith("Agents/JavaScript")):
        call = Call(tools[0].name, _INVALID_ARGUMENTS, truncated=True)
        return ScriptStep(call.name, "invalid", None, call)
    return None


def _looks_tools_up(block: Block, evidence: Evidence, client: str) -> bool:
    if evidence.loaded & _NODE_FRAMEWORKS or re.search(_FRAMEWORK_CLIENT, client):
        return True
    registered = {note.name for note in evidence.notes if note.kind in ("registered", "output")}
    return any(tool.name in registered for tool in block.tools)


def _known_handoffs(
    tool: Tool, call: Call, block: Block, evidence: Evidence
) -> Iterator[ScriptStep]:
    from_node_adk = tool.name == "transfer_to_agent" and "@google/adk" in evidence.loaded
    if note := evidence.about(tool, "handoff"):
        yield ScriptStep(tool.name, "handoff", note.agent, call, made_by_framework=True)
    elif evidence.about(tool, "transfer") or from_node_adk:
        if not re.match(_ADK_DESCRIPTION, _description(tool)):
            return
        parameter = "agentName" if from_node_adk else "agent_name"
        # ADK lists the targets in the system prompt wherever it adds this tool itself.
        for target in sorted(set(re.findall(_ADK_TARGET, system_text(block)))):
            call = Call(tool.name, {parameter: target})
            yield ScriptStep(tool.name, "handoff", target, call, made_by_framework=True)
    elif tool.name.startswith("transfer_to_"):
        description = str(tool.declaration.get("description"))
        for package, wording in _NODE_HANDOFFS.items():
            if package in evidence.loaded and (found := re.match(wording, description)):
                target = found[1] or tool.name.removeprefix("transfer_to_")
                yield ScriptStep(tool.name, "handoff", target, call, made_by_framework=True)
                return


def _branches(
    tool: Tool, call: Call, block: Block, evidence: Evidence, kind: Kind
) -> Iterator[ScriptStep]:
    """A call for each agent that the tool may lead to, where an argument chooses among them."""
    for name in call.arguments:
        schema = value_at(tool.schema, "properties", name)
        if reference := value_at(schema, "$ref"):
            schema = value_at(tool.schema, *str(reference).split("/")[1:])
        choices = value_at(schema, "enum")
        if not isinstance(choices, list):
            choices = []
            is_name = re.search(_NAMES_AN_AGENT, name) and isinstance(call.arguments[name], str)
            if is_name and kind == "handoff":
                described = f"{_description(tool)}\n{value_at(schema, 'description')}"
                choices = _agents_named(described, block, evidence)
        names = sorted({choice for choice in choices if isinstance(choice, str)})
        for choice in names[:_MOST_BRANCHES]:
            chosen = Call(tool.name, call.arguments | {name: choice})
            # Its first choice may lead nowhere, though the others do.
            is_routing = kind == "variant" and re.search(_NAMES_AN_AGENT, name)
            yield ScriptStep(tool.name, "sub-agent" if is_routing else kind, choice, chosen)


def _agents_named(described: str, block: Block, evidence: Evidence) -> list[str]:
    """A wrong guess costs only a call that fails."""
    names = [note.name for note in evidence.of_kind("made") if note.name]
    prompt = "\n".join(str(part.content.get("text", "")) for part in block.prompt)
    names += re.findall(r"Agent name: ([\w-]+)", prompt)
    names += re.findall(r"(?m)^\s*[-*] [\"'`]?([\w-]+)[\"'`]?:", described)
    for listed in re.findall(r"(?i)\b(?:one of|either)\b(?:[^:.\n]*:)?([^.\n]+)", described):
        names += [name.strip(" \"'`") for name in re.split(r",? or |,", listed)]
    return names or re.findall(r"[\"'`]([\w-]+)[\"'`]", described)


def _searches(call: Call, block: Block, evidence: Evidence) -> Iterator[ScriptStep]:
    """For a tool search that the program runs itself: a query for each tool that it holds back."""
    shown = {tool.name for tool in block.tools if not tool.deferred}
    known = {note.name for note in evidence.of_kind("registered")}
    known.update(tool.name for tool in block.tools)
    queries = {name: name for name in sorted(known - shown)}
    texts = [part.content["text"] for part in block.prompt if part.kind == "text"]
    if call.name == "ToolSearch":
        # Claude Code lists them in a reminder, and loads those that are selected by name.
        names = sorted(set(re.findall(r"\bmcp__[\w-]+", "\n".join(texts))))
        queries = {"by name": f"select:{','.join(names)}"} if names else {}
    elif not evidence.of_kind("registered"):  # then the prompt is the best guess at their names
        queries |= {f"text {number}": text[:200] for number, text in enumerate(texts[:2])}
    # A step is known by its key, since a prompt may differ in every request.
    for key, query in (queries or {"": ""}).items():
        arguments = dict(call.arguments)
        for name, value in arguments.items():
            if query and value == "example":
                arguments[name] = query
            elif query and value == ["example"]:
                arguments[name] = [query]
        yield ScriptStep(call.name, "plain", key, Call(call.name, arguments))


def _description(tool: Tool) -> str:
    return str(tool.declaration.get("description") or "").strip()
