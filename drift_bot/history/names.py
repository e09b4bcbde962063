"""The tools' names, as hosts prefix them and as text mentions them."""

import re
from collections.abc import Iterable, Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.model import Tool
from drift_bot.block.schema.document import Document, reachable

# As in "mcp__logs__search", "logs__search", "default_api.search" and the AI SDK's "tool-search".
_HOST_PREFIX = re.compile(r"tool-|(?:mcp__)?.+?(?:__|[.:/])")
_LONGEST_NAME = 256
_WORD = re.compile(r"""([\w-]+(?:\.[\w-]+)*)(\(|\s*\{|\\*["'>]|\s+Action Input)?""")
"""With what follows it, if that makes it look like a call and not like prose."""
_UNLIKE_A_WORD = re.compile(r"[_.\d-]|[a-z][A-Z]")


class ToolNames:
    def __init__(self, tools: Iterable[Tool], changed: Iterable[str]) -> None:
        self._tools: dict[str, list[Tool]] = {}
        for tool in tools:
            self._tools.setdefault(tool.name, []).append(tool)
        self.all = frozenset(self._tools)
        self.changed = sorted(changed, key=len, reverse=True)
        names = "|".join(map(re.escape, self.changed)) or "(?!)"
        self.may_name_changed = re.compile(names).search
        """Only a tool that changed can have an old shape. This is quick enough for every text."""
        self.changed_in = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])").findall
        """Those in a text, or in a longer name such as "logs_search"."""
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

    def mentioned(self, texts: list[str], in_prose: bool) -> Iterator[str]:
        yield from filter(None, map(self.resolve, texts))
        for word, as_call in dict.fromkeys(_WORD.findall("\0".join(texts))):
            tool = self.resolve(word) or next(filter(word.endswith, self.changed_in(word)), None)
            # A model may say which tool it used, and a tool may be named after a common word.
            if tool and (as_call or (not in_prose and _UNLIKE_A_WORD.search(tool))):
                yield tool
