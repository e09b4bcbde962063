"""The calls that a request may be answered with.

Where a run can reach nothing, any tool may be called. Elsewhere a tool is called only if
`run-tools` names it, or if its framework made it to lead to another agent.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from drift_bot.block import Block, Tool, value_at
from drift_bot.block.scripted import UNKNOWN_TOOL
from drift_bot.dialects import Call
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
# Claude Code brings some twenty tools, which start sessions and tasks in the background. Only
# those with these names are called.
_CALLED_IN_CLAUDE_CODE = ("mcp__", "ToolSearch", "StructuredOutput")

# These only save runs. A tool that leads away under any other name is found by trying it.
_LOOKS_LIKE_HANDOFF = r"(?i)^(transfer|hand_?off|delegate)[_-]?(to|work)|^hand_?off$|agent$|^task$"
_LOOKS_LIKE_SEARCH = r"(?i)^(tool_?search|(search|retrieve|find|discover|load)_?tools?)"
_NAMES_AGENT = r"(?i)agent|worker|destination|route|specialist|department|team|^(next|to|target)$"
_MOST_BRANCHES = 12


class Note(msgspec.Struct, frozen=True):
    """A line from `probe/frameworks.py`, which says what each kind means."""

    kind: str
    name: str
    description: str | None = None
    agent: str | None = None


class FrameworkNotes:
    """What the probes have said so far of the program's frameworks."""

    def __init__(self, read_notes: Callable[[str], list[str]]) -> None:
        self.loaded = set(read_notes(notes.LOADED))
        self._notes: list[Note] = []
        for line in read_notes(notes.FRAMEWORK):
            with contextlib.suppress(msgspec.DecodeError):
                self._notes.append(msgspec.json.decode(line, type=Note))

    def of_kind(self, *kinds: str) -> list[Note]:
        return [note for note in self._notes if note.kind in kinds]

    def about(self, tool: Tool, kind: str) -> Note | None:
        """Gives the note of this kind on a tool, if there is one."""
        for note in self.of_kind(kind):
            # Another agent may have a tool of the user's under the same name.
            fits = note.description is None or note.description.strip() == _description(tool)
            if note.name == tool.name and fits:
                return note
        return None

    def agent_with(self, system_prompt: str) -> str | None:
        """Gives the name of the agent that last used this system prompt."""
        return {note.description: note.agent for note in self.of_kind("prompt")}.get(system_prompt)


@dataclass(frozen=True)
class Step:
    """One call of the script. It is the same step in every request and run that offers it."""

    tool: str
    kind: Kind
    branch: str | None
    """The agent that it should lead to, or the value that tells it from the tool's other calls."""
    call: Call = field(compare=False)
    made_by_framework: bool = field(default=False, compare=False)
    """Its framework made it, and `branch` is the name of an agent."""

    @property
    def has_own_turn(self) -> bool:
        return self.kind not in ("plain", "invalid")


class PossibleCalls(msgspec.Struct):
    """Works out the calls with which one request may be answered."""

    block: Block
    client: str
    """Its User-Agent."""
    notes: FrameworkNotes
    reaches_nothing: bool
    run_tools: Collection[str] | None

    @property
    def tools(self) -> list[Tool]:
        """The tools that can be called, sorted so that their order changes nothing."""
        listed = (*self.block.loaded_tools, *self.block.tools)
        by_name = {tool.name: tool for tool in listed if not tool.builtin}
        counts = Counter(tool.name for tool in self.block.tools)
        return [by_name[name] for name in sorted(by_name) if counts[name] <= 1]

    def allows(self, tool: Tool) -> bool:
        return self.reaches_nothing if self.run_tools is None else tool.name in self.run_tools

    def is_claude_codes(self, tool: Tool) -> bool:
        is_claude_code = self.client.startswith("claude-cli/")
        return is_claude_code and not tool.name.startswith(_CALLED_IN_CLAUDE_CODE)

    def valid(self, tool: Tool, *, must_call: bool) -> list[Step]:
        """Gives a tool's valid calls. `must_call` says that the model may not answer in words."""
        arguments = valid_arguments(tool)
        if arguments is None:
            return []
        name = tool.name
        call = Call(tool.name, arguments)
        if self.notes.about(tool, "output"):
            return [Step(name, "answer", None, call, made_by_framework=True)]
        if note := self.notes.about(tool, "sub-agent"):
            return [Step(name, "sub-agent", note.agent, call, made_by_framework=True)]
        if handoffs := self._known_handoffs(tool, call):
            return [Step(name, "handoff", *pair, made_by_framework=True) for pair in handoffs]
        if not self.allows(tool):
            return []
        if must_call and name.startswith(("final_answer", "final_result")):
            return [Step(name, "answer", None, call)]
        if re.search(_LOOKS_LIKE_SEARCH, name):
            return list(self._searches(call))
        if _looks_like_handoff(tool):
            branches = list(self._branches(tool, call, "handoff"))
            return branches or [Step(name, "handoff", None, call)]
        variants = [step for step in self._branches(tool, call, "variant") if step.call != call]
        return [Step(name, "plain", None, call), *variants]

    def invalid(self) -> Call | None:
        """Gives a call that makes a framework report an error to the model, and run nothing."""
        if not self.client.startswith("Agents/"):
            registered = {note.name for note in self.notes.of_kind("registered", "output")}
            looks_tools_up = (
                self.notes.loaded & _NODE_FRAMEWORKS
                or re.search(_FRAMEWORK_CLIENT, self.client)
                or any(tool.name in registered for tool in self.block.tools)
            )
            # A hand-written loop may run a tool whatever the call's name.
            is_safe = self.reaches_nothing or looks_tools_up
            return Call(UNKNOWN_TOOL, _INVALID_ARGUMENTS) if is_safe else None

        # openai-agents gives up on a name that it does not know, but reports bad arguments.
        tools = [tool for tool in self.tools if not _looks_like_handoff(tool)]
        tools = [tool for tool in tools if not self.notes.about(tool, "handoff")]
        for tool in tools:
            if self.notes.about(tool, "validated"):
                return Call(tool.name, _INVALID_ARGUMENTS)
        # Its JavaScript version parses the arguments of every function tool before it runs one.
        if tools and (self.reaches_nothing or self.client.startswith("Agents/JavaScript")):
            return Call(tools[0].name, _INVALID_ARGUMENTS, truncated=True)
        return None

    def _known_handoffs(self, tool: Tool, call: Call) -> list[tuple[str | None, Call]]:
        """Gives each agent that a framework made the tool lead to, with the call that does so."""
        if note := self.notes.about(tool, "handoff"):
            return [(note.agent, call)]
        is_node_adk = tool.name == "transfer_to_agent" and "@google/adk" in self.notes.loaded
        if is_node_adk or self.notes.about(tool, "transfer"):
            if not re.match(r"Transfer the (question|query) to another agent", _description(tool)):
                return []
            parameter = "agentName" if is_node_adk else "agent_name"
            # ADK lists the targets in the system prompt wherever it adds this tool itself.
            targets = set(re.findall(r"(?m)^Agent name: (\S+)$", system_text(self.block)))
            return [(name, Call(tool.name, {parameter: name})) for name in sorted(targets)]
        for package, wording in _NODE_HANDOFFS.items():
            if package in self.notes.loaded and tool.name.startswith("transfer_to_"):
                found = re.match(wording, str(tool.declaration.get("description")))
                if found:
                    return [(found[1] or tool.name.removeprefix("transfer_to_"), call)]
        return []

    def _branches(self, tool: Tool, call: Call, kind: Kind) -> Iterator[Step]:
        """Gives a call for each agent that the tool may lead to, where an argument chooses it."""
        for name, value in call.arguments.items():
            schema = value_at(tool.schema, "properties", name)
            if reference := value_at(schema, "$ref"):
                schema = value_at(tool.schema, *str(reference).split("/")[1:])
            choices = value_at(schema, "enum")
            names_agent = re.search(_NAMES_AGENT, name)
            if not isinstance(choices, list):
                if not (kind == "handoff" and names_agent and isinstance(value, str)):
                    continue
                described = f"{_description(tool)}\n{value_at(schema, 'description')}"
                choices = self._agents_named(described)
            # A router's first choice may lead nowhere, though the others do. So all are tried.
            branch_kind = "sub-agent" if kind == "variant" and names_agent else kind
            choices = sorted({choice for choice in choices if isinstance(choice, str)})
            for choice in choices[:_MOST_BRANCHES]:
                chosen = Call(tool.name, call.arguments | {name: choice})
                yield Step(tool.name, branch_kind, choice, chosen)

    def _agents_named(self, described: str) -> list[str]:
        """Guesses the agents' names from a description. A wrong guess costs only a call."""
        names = [note.name for note in self.notes.of_kind("made") if note.name]
        prompt = "\n".join(str(part.content.get("text", "")) for part in self.block.prompt)
        names += re.findall(r"Agent name: ([\w-]+)", prompt)
        # A list with a line for each agent, or "one of: a, b or c".
        names += re.findall(r"(?m)^\s*[-*] [\"'`]?([\w-]+)[\"'`]?:", described)
        for listed in re.findall(r"(?i)\b(?:one of|either)\b(?:[^:.\n]*:)?([^.\n]+)", described):
            names += [name.strip(" \"'`") for name in re.split(r",? or |,", listed)]
        return names or re.findall(r"[\"'`]([\w-]+)[\"'`]", described)

    def _searches(self, call: Call) -> Iterator[Step]:
        """Gives calls to the program's own tool search: one for each tool that it holds back."""
        registered = {note.name for note in self.notes.of_kind("registered")}
        shown = {tool.name for tool in self.block.tools if not tool.deferred}
        held_back = registered.union(tool.name for tool in self.block.tools) - shown
        # A step is known by its key here, since a prompt may differ in every request.
        queries = {name: name for name in sorted(held_back)}
        texts = [part.content["text"] for part in self.block.prompt if part.kind == "text"]
        if call.name == "ToolSearch":
            # Claude Code lists them in a reminder, and loads those that are selected by name.
            names = sorted(set(re.findall(r"\bmcp__[\w-]+", "\n".join(texts))))
            queries = {"by name": f"select:{','.join(names)}"} if names else {}
        elif not registered:  # then the prompt is the best guess at their names
            queries |= {f"text {number}": text[:200] for number, text in enumerate(texts[:2])}
        for key, query in (queries or {"": ""}).items():
            arguments = dict(call.arguments)
            for name, value in arguments.items():
                if query and value in ("example", ["example"]):
                    arguments[name] = query if value == "example" else [query]
            yield Step(call.name, "plain", key, Call(call.name, arguments))


def _looks_like_handoff(tool: Tool) -> bool:
    return bool(re.search(_LOOKS_LIKE_HANDOFF, tool.name)) or "Handoff to" in _description(tool)


def _description(tool: Tool) -> str:
    return str(tool.declaration.get("description") or "").strip()
