"""A package's top-level statements, and which of them a piece of code leads to.

Nothing is parsed: formatters start a top-level statement, and nothing else, in the first column.
"""

import re
from bisect import bisect_right
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from drift_bot.init.node.package import Package

_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|(["'])(?:\\.|(?!\1)[^\\\n])*+\1?|`(?:\\.|[^`\\])*+`?""", re.DOTALL
)
_STATEMENT_START = re.compile(r"(?m)^[A-Za-z_$]")
_DECLARATION = re.compile(
    r"(?:export (?:default )?)?(?:async )?(?:const |let |var |class |function\*? |exports\.)?"
    r"(?!import\b)([\w$]+)(?!\s*=\s*require\()(?=\s*[=:(<{]| extends| implements)"
)
# A name, and the member of it that is used.
_NAME = re.compile(r"(?<![\w$])(?<![^.]\.)([A-Za-z_$][\w$]*)(?:\.([\w$]+))?")


class Span(NamedTuple):
    file: str
    start: int
    end: int


class Statements:
    def __init__(self, package: Package) -> None:
        self.package = package
        self._code = cache(self._read_code)
        self._starts = cache(self._find_starts)
        self._declared = cache(self._find_declarations)
        self._defining = cache(self._find_definition)

    def text_of(self, spans: list[Span]) -> str:
        return "\n".join(self.package.texts[file][start:end] for file, start, end in spans)

    def rest_of_statement(self, file: str, start: int) -> Span:
        starts = self._starts(file)
        return Span(file, start, starts[bisect_right(starts, start)])

    def reach(self, first: Span) -> list[Span]:
        """`first`, and the statements that define the names in it, and so on."""
        reached = [first]
        for file, start, end in reached:
            for name, member in dict.fromkeys(_NAME.findall(self._code(file), start, end)):
                found = self._defining(file, name, member)
                reached += [span for span in found if span not in reached]
        return reached

    def _find_definition(self, file: str, name: str, member: str) -> list[Span]:
        if own := self._declared(file).get(name):
            return own
        origin = self.package.origin_of(file, name)
        if origin is None:
            return []
        # An index file only passes names on. A default export, or an alias, has another name there.
        files = self.package.loaded_by(origin)
        found = (self._declared(other).get(word) for word in (name, member) for other in files)
        return next(filter(None, found), [Span(origin, 0, len(self.package.texts[origin]))])

    def _read_code(self, file: str) -> str:
        """With blanks for its comments and strings."""
        return _COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), self.package.texts[file])

    def _find_starts(self, file: str) -> list[int]:
        code = self._code(file)
        return [*(found.start() for found in _STATEMENT_START.finditer(code)), len(code)]

    def _find_declarations(self, file: str) -> dict[str, list[Span]]:
        declared: dict[str, list[Span]] = {}
        for start, end in pairwise(self._starts(file)):
            if found := _DECLARATION.match(self._code(file), start, end):
                declared.setdefault(found[1], []).append(Span(file, start, end))
        return declared
