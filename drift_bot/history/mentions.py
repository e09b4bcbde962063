"""Signs that a record holds a call which we did not recognise. One of them may be a legacy call."""

import re
from collections.abc import Iterable, Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.request import SYSTEM_KEYS
from drift_bot.block.schema.document import Document, reachable
from drift_bot.history import dialects, spans

# As in "mcp__logs__search", "logs__search", "default_api.search" and the AI SDK's "tool-search".
_HOST_PREFIX = re.compile(r"tool-|(?:mcp__)?.+?(?:__|[.:/])")
_LONGEST_NAME = 256
_WORD = re.compile(r"""([\w-]+(?:\.[\w-]+)*)(\(|\s*\{|\\*["'>]|\s+Action Input)?""")
"""With what follows it, if that makes it look like a call and not like prose."""
_UNLIKE_A_WORD = re.compile(r"[_.\d-]|[a-z][A-Z]")

# These name tools for other reasons, and the model wrote none of them.
_OTHER_KEYS = dialects.RESULT_KEYS | {
    *SYSTEM_KEYS,
    *("system_instructions", "system_prompt", "systemPrompt"),
    *("tool_choice", "toolChoice", "toolConfig", "tool_config"),
}
_OFFERED = re.compile(r"(allowed|active|available|enabled)?_?tool(s|_?names)", re.IGNORECASE)
_OTHER_SPEAKERS = ("user", "human", "system", "developer", "tool", "function")
_MODEL_SPEAKERS = ("assistant", "model", "ai")
_PROMPT_PARTS = ("user-prompt", "system-prompt")
_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters", "parameters_json_schema")


class ToolNames:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools: dict[str, list[Tool]] = {}
        for tool in tools:
            self._tools.setdefault(tool.name, []).append(tool)
        self.all = frozenset(self._tools)
        self._parameters: dict[str, set[str]] = {}

    def resolve(self, name: str) -> str | None:
        """The tool that a name means, whatever a host put before it."""
        if name in self.all:
            return name
        prefix = _HOST_PREFIX.match(name) if len(name) <= _LONGEST_NAME else None
        return bare if prefix and (bare := name[prefix.end() :]) in self.all else None

    def could_take(self, tool: str, value: Json) -> bool:
        """Whether it is an object with one of the tool's parameters, old or new."""
        if tool not in self._parameters:
            roots = (Document(each).root for each in self._tools[tool])
            schemas = reachable(roots, ("allOf", "anyOf", "oneOf"))
            self._parameters[tool] = {key for each in schemas for key in each.get("properties", ())}
        return isinstance(value, dict) and not self._parameters[tool].isdisjoint(value)

    def beside_arguments(self, node: dict[str, Json]) -> Iterator[tuple[str, Json]]:
        """Each tool that an object names, with a member of it that could be the arguments."""
        if _is_definition(node):
            return
        named = [each for each in (*node, *node.values()) if type(each) is str and each in self.all]
        for value in map(dialects.decoded, node.values()):
            yield from ((tool, value) for tool in named if self.could_take(tool, value))

    def mentioned(self, value: Json, *, in_prose: bool = False) -> Iterator[str]:
        """The tools that it names, other than in definitions, prompts and results."""
        if isinstance(value, list):
            for item in value:
                yield from self.mentioned(item, in_prose=in_prose)
        elif isinstance(value, dict):
            yield from self._in_object(value, in_prose)
        elif isinstance(value, str):
            inner = dialects.decoded(value) if value.startswith(("{", "[")) else value
            if inner is value:
                yield from self._in_text(value, in_prose)
            else:
                yield from self.mentioned(inner, in_prose=in_prose)

    def _in_object(self, node: dict[str, Json], in_prose: bool) -> Iterator[str]:
        if spans.is_flattened(node):
            node = spans.unflattened(node)
        speaker = node.get("role") or (node.get("type") if "content" in node else None)
        is_prompt = speaker in _OTHER_SPEAKERS or node.get("part_kind") in _PROMPT_PARTS
        if is_prompt or dialects.is_not_a_call(node) or _is_definition(node):
            return
        for key, child in node.items():
            if key in self.all and isinstance(child, dict) and not _is_definition(child):
                yield key
            if key not in _OTHER_KEYS and not _offers_tools(key, child):
                yield from self.mentioned(child, in_prose=in_prose or speaker in _MODEL_SPEAKERS)

    def _in_text(self, text: str, in_prose: bool) -> Iterator[str]:
        if tool := self.resolve(text):
            yield tool
        for word, as_call in _WORD.findall(text):
            tool = self.resolve(word)
            # A model may say which tool it used, and a tool may be named after a common word.
            if tool and (as_call or (not in_prose and _UNLIKE_A_WORD.search(tool))):
                yield tool


def _is_definition(node: dict[str, Json]) -> bool:
    schemas = (dialects.decoded(node[key]) for key in _SCHEMA_KEYS if key in node)
    if any(isinstance(each, dict) and each.keys() & {"properties", "json"} for each in schemas):
        return True
    # That of a tool with no parameters.
    members = (each for each in node.values() if isinstance(each, dict))
    is_bare = all(each.keys() <= {"type", "additionalProperties"} for each in members)
    return "name" in node and is_bare and not node.keys().isdisjoint(("description", *_SCHEMA_KEYS))


def _offers_tools(key: str, value: Json) -> bool:
    """Such as `"allowed_tools": ["search"]`. A list of the tools that were called is not one."""
    is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return is_names and bool(_OFFERED.fullmatch(key))
