"""The ways in which a Python project is started."""

import ast
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from drift_bot.ecosystems.documents import table
from drift_bot.init.candidate import is_chore, is_chore_file, is_entry_name
from drift_bot.init.python.code import (
    Code,
    Function,
    Module,
    Symbol,
    is_main_guard,
    last_name,
    literal_text,
    source_of,
    walk,
)

# What a script with no `__main__` guard calls in order to start.
_STARTS = re.compile(r"main|a?invoke|a?stream|run(_\w+)?|create|generate_content|converse")


@dataclass(frozen=True)
class Program:
    command: str
    env: dict[str, str]
    reached: list[Symbol]
    """All that its entry point refers to."""

    @cached_property
    def text(self) -> str:
        """The source that it may run."""
        return "\n".join(
            f"{symbol.name} = {source_of(part)}"
            for symbol in self.reached
            for _, part in symbol.parts
        )


def programs(code: Code, manifest: dict[str, Any], wanted: Collection[Symbol]) -> Iterator[Program]:
    """The entry points that lead to one of `wanted`. A script that merely uses one is no such."""
    scripts = table(manifest, "project", "scripts") | table(manifest, "tool", "poetry", "scripts")
    started: set[Symbol] = set()
    for script, reference in scripts.items():
        module_name, _, attribute = str(reference).replace(" ", "").partition(":")
        module = code.module(module_name)
        entry = module and code.find(module, attribute.split("."))
        if not entry or (is_chore(script) and script != _project_name(manifest)):
            continue
        is_main = len(scripts) == 1 or is_entry_name(script) or script == _project_name(manifest)
        if is_main or _defines(entry.module, wanted):
            found = list(_if_it_reaches(code, entry, wanted, shlex.quote(script), {}))
            # It may pick its server in a way that no reading of names can follow.
            modules = code.loaded_by(entry.module)
            loaded = [symbol for symbol in wanted if symbol.module in modules]
            if is_main and loaded and not found and not list(_subcommands(entry)):
                found = [Program(shlex.quote(script), {}, [*code.reach(entry), *loaded])]
            started.add(entry)
            yield from found
    for module in code.modules:
        entry = module.symbols["__main__"]
        is_main = is_entry_name(posixpath.basename(module.file)) and "scripts/" not in module.file
        if is_chore_file(module.file) or not (is_main or _defines(module, wanted)):
            continue
        if is_program(module) and started.isdisjoint(code.reach(entry)):
            yield from _if_it_reaches(code, entry, wanted, *_module_command(code, module, manifest))


def is_program(module: Module) -> bool:
    has_guard = any(map(is_main_guard, module.tree.body))
    return has_guard or module.file.endswith("__main__.py") or runs_on_import(module)


def runs_on_import(module: Module) -> bool:
    statements = (
        statement
        for statement in module.tree.body
        if not isinstance(statement, Function | ast.ClassDef) and not is_main_guard(statement)
    )
    return any(
        isinstance(node, ast.Call) and _STARTS.fullmatch(last_name(node))
        for statement in statements
        for node in ast.walk(statement)
    )


def import_path(module: Module, manifest: dict[str, Any]) -> dict[str, str]:
    """The `env` with which a module is found by its name."""
    is_installed = module.root == "src" and "build-system" in manifest
    return {"PYTHONPATH": module.root} if module.root and not is_installed else {}


def _project_name(manifest: dict[str, Any]) -> object:
    return table(manifest, "project").get("name")


def _defines(module: Module, wanted: Collection[Symbol]) -> bool:
    return any(symbol.module is module for symbol in wanted)


def _if_it_reaches(
    code: Code, entry: Symbol, wanted: Collection[Symbol], command: str, env: dict[str, str]
) -> Iterator[Program]:
    reached = code.reach(entry)
    if entry.name == "__main__" and runs_on_import(entry.module):
        reached = list(dict.fromkeys([*reached, *entry.module.symbols.values()]))
    subcommands = [command for symbol in reached for command in _subcommands(symbol)]
    if len(subcommands) > 1:
        for name, function in subcommands:
            if not is_chore(name):
                yield from _if_it_reaches(code, function, wanted, f"{command} {name}", env)
    elif any(symbol in wanted for symbol in reached):
        yield Program(command, env, reached)


def _subcommands(group: Symbol) -> Iterator[tuple[str, Symbol]]:
    """Those of a click group or a Typer app."""
    for module, part in group.additions:
        if isinstance(part, Function) and not _mentions(part, group.name):
            for decorator in part.decorator_list:
                if last_name(decorator) == "command":
                    given = decorator.args[:1] if isinstance(decorator, ast.Call) else []
                    name = literal_text(given[0]) if given else None
                    yield (
                        shlex.quote(name or part.name.replace("_", "-")),
                        module.symbols[part.name],
                    )


def _mentions(function: Function, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in walk(function))


def _module_command(
    code: Code, module: Module, manifest: dict[str, Any]
) -> tuple[str, dict[str, str]]:
    package = module.name.rpartition(".")[0]
    imports_its_package = package and module.uses(package.partition(".")[0])
    if not package or not (imports_its_package or code.module(package)):
        return f"python {shlex.quote(module.file)}", {}
    name = shlex.quote(module.name.removesuffix(".__main__"))
    return f"python -m {name}", import_path(module, manifest)
