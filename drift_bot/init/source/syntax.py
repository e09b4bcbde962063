"""The little that `init` needs of a syntax tree: calls, names, strings and definitions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

SCRIPT = "__main__"
"""The name of the symbol that holds what a file does when it is run."""
Place = tuple[int, int]
"""A row and a column in bytes, both counted from 0."""
Span = tuple[Place, Place]
SymbolKind = Literal["function", "class", "variable", "script"]


@dataclass(eq=False, slots=True)
class Node:
    kind: Literal["call", "name", "text", "object", "list", "function", "other"]
    value: str = ""
    """A text, or a dotted name. In `a.b(x).c()` the outer call is named `a.b.c`."""
    children: list["Node"] = field(default_factory=list)
    """A call's first child is what it calls. Its arguments follow."""
    key: str = ""
    """The keyword or property under which it is passed."""
    variable: str = ""
    """The variable to which it is assigned."""
    parameters: dict[str, str] = field(default_factory=dict)
    """The types of a function's required parameters, or the fields that are unpacked from this."""
    line: int = 0
    span: Span = ((0, 0), (0, 0))

    @property
    def last_name(self) -> str:
        return self.value.rpartition(".")[2]

    @property
    def arguments(self) -> list["Node"]:
        return self.children[1:]

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    def find(self, kind: str) -> list["Node"]:
        return [node for node in self.walk() if node.kind == kind]

    def options(self) -> dict[str, "Node"]:
        """An object's members, or a call's keywords and the members of the objects it is given."""
        found = {}
        for child in self.arguments if self.kind == "call" else self.children:
            if child.key:
                found[child.key] = child
            elif child.kind == "object":
                found.update(child.options())
        return found

    def text_of(self, *keys: str) -> str:
        """The first of these options that is a plain string."""
        given = filter(None, map(self.options().get, keys))
        return next((option.value for option in given if option.kind == "text"), "")

    @property
    def first_text(self) -> str:
        """A call's first argument, if that is a plain string."""
        first = next(iter(self.arguments), None)
        return first.value if first and first.kind == "text" and not first.key else ""


@dataclass(eq=False)
class Symbol:
    """Something that a file defines at its top level, or a method of one of its classes."""

    module: "SourceFile" = field(repr=False)
    name: str
    kind: SymbolKind
    node: Node
    text: str = ""
    decorators: list[Node] = field(default_factory=list)

    @property
    def file(self) -> str:
        return self.module.file


@dataclass(eq=False)
class SourceFile:
    file: str
    text: str = field(repr=False)
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each imported name, its module and its name there. That is "" for a whole module."""
    loads: list[str] = field(default_factory=list)
    """Every module that it imports."""
    passes_on: list[str] = field(default_factory=list)
    """The modules whose every name it takes, with `import *` or `export *`."""
    symbols: dict[str, Symbol] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.script = self.symbols[SCRIPT] = Symbol(self, SCRIPT, "script", Node("other"))

    def define(self, name: str, node: Node, text: str) -> Symbol:
        """A variable that is assigned twice holds both values."""
        if node.kind != "function" and name in self.symbols:
            symbol = self.symbols[name]
            symbol.node = Node("other", children=[symbol.node, node])
            symbol.text += f"\n{text}"
            return symbol
        kind: SymbolKind = "function" if node.kind == "function" else "variable"
        self.symbols[name] = Symbol(self, name, kind, node, text)
        return self.symbols[name]

    def define_class(self, name: str, body: Node, methods: list[Symbol], text: str) -> None:
        body.children += [Node("name", method.name) for method in methods]
        self.symbols[name] = Symbol(self, name, "class", body, text)

    def add_statement(self, node: Node, text: str) -> None:
        self.script.node.children.append(node)
        self.script.text += f"\n{text}"
