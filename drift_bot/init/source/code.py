"""A project's modules together: what a name means, and what leads to what."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any

from drift_bot.blame.inventory import reachable_from
from drift_bot.core import parse
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.git.revision import ancestors, join, parent
from drift_bot.init.project import SourceProject
from drift_bot.init.source import javascript, python
from drift_bot.init.source.syntax import Node, SourceFile, Symbol

EXTENSION = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_MOST_REEXPORTS = 8
# So many objects have these that the name says nothing of whose method it is.
_COMMON_METHODS = {"get", "set", "add", "append", "update", "close", "load", "create", "__init__"}


class Codebase:
    def __init__(self, project: SourceProject) -> None:
        self.project = project
        self.is_python = project.language == "python"
        manifest = "pyproject.toml" if self.is_python else "package.json"
        self.manifest = document(project.revision, project.path(manifest))
        self.modules = {file: self._parse(file) for file in project.files}
        self.symbols: list[Symbol] = []
        self._by_stem: dict[str, SourceFile] = {}
        self.imported_names: set[str] = set()
        """The first step of every import in the project."""
        self._packages: set[str] = set()
        for file, module in self.modules.items():
            self.symbols += module.symbols.values()
            self._by_stem.setdefault(EXTENSION.sub("", file), module)
            self.imported_names.update(name.partition(".")[0] for name in module.loads)
            # A module that imports from its package shows a package, even with no __init__.py.
            if file.endswith("__init__.py") or any(name[0] == "." for name in module.loads):
                self._packages.add(parent(file))
        self.calls: list[tuple[Symbol, Node]] = []
        self._methods = defaultdict(list)
        for symbol in self.symbols:
            self.calls += [(symbol, call) for call in symbol.node.find("call")]
            if "." in symbol.name:
                self._methods[symbol.name.partition(".")[2]].append(symbol)
        self.module_at = cache(self._module_at)
        self.resolve = cache(self._resolve)
        self.uses = cache(self._uses)
        self._additions = self._find_additions()

    def _parse(self, file: str) -> SourceFile:
        text = re.sub(r"\r\n?", "\n", self.project.text(file))
        read = python.parse if self.is_python else javascript.parse
        try:
            return read(file, text)
        except (RecursionError, ValueError, MemoryError):  # generated code, or no text at all
            return SourceFile(file, text)

    # Imports

    def _module_at(self, importer: SourceFile, specifier: str) -> SourceFile | None:
        """The project's own module that an import names."""
        for path in self._possible_paths(parent(importer.file), specifier):
            if module := self.module_by_path(path):
                return None if module is importer and not specifier.startswith(".") else module
        return None

    def module_by_path(self, path: str) -> SourceFile | None:
        stem = EXTENSION.sub("", posixpath.normpath(path))
        index = "__init__" if self.is_python else "index"
        return self._by_stem.get(stem) or self._by_stem.get(join(stem, index))

    def _possible_paths(self, folder: str, specifier: str) -> Iterator[str]:
        if self.is_python:
            name = specifier.lstrip(".")
            level, path = len(specifier) - len(name), name.replace(".", "/")
            if level:
                yield join(folder, *[".."] * (level - 1), path)
                return
            # A script finds what lies beside it. A package's module does not.
            roots = [root for root in ancestors(folder) if not self.is_package(root)]
            yield from (join(root, path) for root in (".", "src", *roots))
        elif specifier.startswith("."):
            yield join(folder, specifier)
        else:
            for alias, place in self._aliases:
                if specifier.startswith(alias):
                    yield join(place, specifier.removeprefix(alias))

    def is_package(self, folder: str) -> bool:
        return folder != "." and folder in self._packages

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        """Each prefix of an import, and the folder that it stands for."""
        options = self.compiler_options(".")
        base = str(options.get("baseUrl", "."))
        found = []
        for alias, paths in (table(options, "paths") | table(self.manifest, "imports")).items():
            for _, path in strings(paths):
                found.append((alias.removesuffix("*"), join(base, path.partition("*")[0])))
        return [*found, ("@/", "src"), ("@/", "."), ("~/", "src"), ("~/", ".")]

    def compiler_options(self, folder: str) -> dict[str, Any]:
        try:
            config = parse.jsonc(self.project.text(join(folder, "tsconfig.json")))
        except parse.Malformed:
            return {}
        return table(config, "compilerOptions")

    def loaded_by(self, start: SourceFile) -> list[SourceFile]:
        """This module, and all of the project's own that it imports, however indirectly."""

        def imported(module: SourceFile) -> Iterator[SourceFile]:
            return filter(None, (self.module_at(module, name) for name in module.loads))

        return reachable_from([start], imported)

    def package_of(self, module: SourceFile, name: str) -> str:
        """The outside module from which a name comes. "" for one of the project's own."""
        origin, _ = module.imports.get(name.partition(".")[0], ("", ""))
        return "" if not origin or self.module_at(module, origin) else origin

    # Names

    def _resolve(self, module: SourceFile, name: str, depth: int = 0) -> Symbol | None:
        """The symbol that a dotted name starts with."""
        first, _, rest = name.partition(".")
        if first in module.symbols:
            method = f"{first}.{rest.partition('.')[0]}"
            return module.symbols.get(method) or module.symbols[first]
        if depth > _MOST_REEXPORTS or not first:
            return None
        for other, inner in self._imported(module, first, rest):
            if other and (found := self.resolve(other, inner.strip("."), depth + 1)):
                return found
        return None

    def _imported(
        self, module: SourceFile, first: str, rest: str
    ) -> Iterator[tuple[SourceFile | None, str]]:
        """The modules in which an imported name may be, each with its name there."""
        for origin in module.passes_on:
            yield self.module_at(module, origin), f"{first}.{rest}"
        if first not in module.imports:
            return
        origin, original = module.imports[first]
        if original == "default":  # CommonJS puts every export there
            yield self.module_at(module, origin), rest
        steps = f"{original}.{rest}".strip(".").split(".")
        # In Python, each step may be a further module.
        for count in range(len(steps) if self.is_python else 1):
            inner = ".".join([origin.removesuffix("."), *steps[:count]]) if count else origin
            yield self.module_at(module, inner), ".".join(steps[count:])

    def named_in(self, owner: Symbol, node: Node) -> list[Symbol]:
        """The symbols that a part of `owner` mentions."""
        found: list[Symbol] = []
        for name in dict.fromkeys(one.value for one in node.find("name")):
            first, _, rest = name.partition(".")
            own_class, is_method, _ = owner.name.partition(".")
            if first in ("self", "this", "cls") and is_method:
                found += self._members(owner.module, own_class, rest.partition(".")[0])
            elif first not in owner.node.parameters:
                found += filter(None, [self.resolve(owner.module, name)])
            method = name.rpartition(".")[2]
            if rest and method not in _COMMON_METHODS and not self.package_of(owner.module, name):
                # An object's own method is known. An inherited one is found by its name.
                is_own = first in ("self", "this") and f"{own_class}.{rest}" in owner.module.symbols
                found += [] if is_own else self._methods.get(method, [])
        return list(dict.fromkeys(found))

    def _members(self, module: SourceFile, own_class: str, name: str) -> list[Symbol]:
        """The method of that name, or else those that set the attribute."""
        if method := module.symbols.get(f"{own_class}.{name}"):
            return [method]
        sets_it = re.compile(rf"(self|this)\.{re.escape(name)}\b[^=\n(]*=[^=]")
        methods = [one for one in module.symbols.values() if one.name.startswith(f"{own_class}.")]
        setters = [method for method in methods if sets_it.search(method.text)]
        return setters or [one for one in methods if one.name.endswith(("__init__", "constructor"))]

    # What leads to what

    def _find_additions(self) -> dict[Symbol, list[tuple[Symbol, Node]]]:
        """What a variable is given after it is made, as by `graph.add_node(x)` or `@agent.tool`."""
        found = defaultdict(list)
        for symbol in self.symbols:
            parts = [(one.value, Node("name", symbol.name)) for one in symbol.decorators]
            if symbol.kind == "script":
                parts = [(one.variable or one.value, one) for one in symbol.node.children]
            elif "global " in symbol.text or not self.is_python:
                # A function that fills in a variable of its module, as at start-up.
                names = {node.variable for node in symbol.node.find("call")} - {""}
                for name in sorted(names):
                    declaration = rf"\b(global|let) [\w, ]*\b{re.escape(name)}\b"
                    if re.search(declaration, symbol.module.text):
                        parts.append((name, Node("name", symbol.name)))
            for name, part in parts:
                variable = self.resolve(symbol.module, name)
                if variable and variable.kind == "variable":
                    found[variable].append((symbol, part))
        return found

    def parts(self, symbol: Symbol) -> list[tuple[Symbol, Node]]:
        """Its definition and what is added to it, each with the symbol in whose text it stands."""
        return [(symbol, symbol.node), *self._additions.get(symbol, [])]

    def _uses(self, symbol: Symbol) -> list[Symbol]:
        found: list[Symbol] = []
        for owner, node in self.parts(symbol):
            found += self.named_in(owner, node)
        return list(dict.fromkeys(found))

    def reach(self, starts: Iterable[Symbol]) -> list[Symbol]:
        """These, and all that they may use."""
        return reachable_from(starts, self.uses)

    def distances_to(self, goal: Symbol) -> dict[Symbol, int]:
        """For each symbol that leads to `goal`, the fewest steps that it takes."""
        distances = {goal: 0}
        for symbol in reachable_from([goal], self.users.__getitem__):
            for user in self.users[symbol]:
                distances.setdefault(user, distances[symbol] + 1)
        return distances

    @cached_property
    def users(self) -> dict[Symbol, list[Symbol]]:
        found = defaultdict(list)
        for symbol in self.symbols:
            for used in self.uses(symbol):
                found[used].append(symbol)
        return found

    def constant(self, owner: Symbol, node: Node) -> str:
        """A string, or the first string in the variable that a name means."""
        if node.kind == "name" and (symbol := self.resolve(owner.module, node.value)):
            node = symbol.node
        return next((one.value for one in node.find("text")), "")
