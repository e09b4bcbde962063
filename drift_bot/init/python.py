"""Likely sources of tools in a Python project."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.init.candidate import Candidate, Project, prompted
from drift_bot.init.python_module import SDK, Module, read_modules

_ENTRY_NAMES = re.compile(r"(?i)main|serve|mcp|agent|app|bot|chat|assistant|run|cli")
_READS_INPUT = re.compile(r"\binput\(|sys\.stdin|Prompt\.ask\(")
_TAKES_ARGUMENT = re.compile(r"""sys\.argv\[1|add_argument\(\s*["']\w|\.argument\(""")
_MOST_PROGRAMS = 3


def candidates(project: Project) -> list[Candidate]:
    modules = read_modules({file: project.text(file) for file in project.files})
    manifest = document(project.revision, project.path("pyproject.toml"))
    found: list[Candidate] = []
    if any(module.is_about_mcp for module in modules):
        programs = _programs(modules, manifest)
        found += [
            replace(one, value=one.value + arguments)
            for one, text in programs
            if (arguments := _stdio_arguments(text)) is not None
        ]
        found += _server_objects(modules)
    if any(SDK.fullmatch(name) and "mcp" not in name for m in modules for name in m.imports):
        found += _agents(modules, manifest)
    found += [
        _imported(module, name)
        for module in filter(_is_importable, modules)
        for name in module.tool_lists
        # In a server, such a list holds what the server registers, not what it sends.
        if not module.is_about_mcp
    ]
    return [replace(one, keys=one.keys | _extras(manifest)) for one in found]


def _programs(modules: list[Module], manifest: dict[str, Any]) -> list[tuple[Candidate, str]]:
    """The ways to start the project, each with the text of the file that it starts in."""
    by_name = {module.name: module for module in modules}
    scripts = table(manifest, "project", "scripts") | table(manifest, "tool", "poetry", "scripts")
    found, started = [], set()
    for script, entry in scripts.items():
        module = by_name.get(str(entry).partition(":")[0].strip())
        if len(scripts) == 1 or _ENTRY_NAMES.search(script) or (module and module.servers):
            found.append((Candidate("mcp", shlex.quote(script)), module.text if module else ""))
            package = str(entry).partition(":")[0].partition(".")[0].strip()
            started |= {module.name if module else "", f"{package}.__main__"}
    for module in modules:
        stem = module.file.rpartition("/")[2]
        uses_tools = any(map(SDK.fullmatch, module.imports)) and "tool" in module.text
        is_stub = stem == "main.py" and "import" not in module.text  # as `uv init` leaves it
        named = _ENTRY_NAMES.search(stem) and not is_stub
        likely = uses_tools or module.servers or module.agent_calls or named
        if likely and (module.is_program or stem == "__main__.py") and module.name not in started:
            found.append((_run_module(module, by_name, manifest), module.text))
    return found[:_MOST_PROGRAMS]


def _run_module(module: Module, by_name: dict[str, Module], manifest: dict[str, Any]) -> Candidate:
    in_package = module.name.rpartition(".")[0] in by_name or module.file.endswith("__main__.py")
    if "." not in module.name or not in_package:
        return Candidate("mcp", f"python {shlex.quote(module.file)}")
    name = shlex.quote(module.name.removesuffix(".__main__"))
    return Candidate("mcp", f"python -m {name}", _import_path(module, manifest))


def _import_path(module: Module, manifest: dict[str, Any]) -> dict[str, Any]:
    installed = module.root == "src" and "build-system" in manifest
    return {"env": {"PYTHONPATH": module.root}} if module.root and not installed else {}


def _imported(module: Module, name: str) -> Candidate:
    """The `import` source looks in `src` by itself."""
    keys = {} if module.root == "src" else _import_path(module, {})
    return Candidate("import", f"{module.name}:{name}", keys)


def _stdio_arguments(text: str) -> str | None:
    """What makes a server's program use stdio; None where it only listens on a port."""
    if "--transport" in text and "stdio" in text:
        return " --transport stdio"
    listens = re.search(r"""uvicorn|["'](sse|http|streamable-http)["']""", text)
    return None if listens and "stdio" not in text else ""


def _server_objects(modules: list[Module]) -> Iterator[Candidate]:
    """A module that imports the server may add tools to it, so it is tried as well."""
    makers = [module for module in modules if module.servers and _is_importable(module)]
    names = {module.servers[0] for module in makers}
    for module in modules:
        if _is_importable(module) and _ENTRY_NAMES.search(module.name.rpartition(".")[2]):
            for name in sorted(names & module.imported_names):
                yield _imported(module, name)
    yield from (_imported(module, module.servers[0]) for module in makers)


def _agents(modules: list[Module], manifest: dict[str, Any]) -> Iterator[Candidate]:
    if not any(re.search(r"\btools\b|bind_tools|toolConfig|\.tool\b", m.text) for m in modules):
        return
    for program, text in _programs([m for m in modules if not m.servers], manifest):
        command = prompted(
            program.value,
            reads_input=bool(_READS_INPUT.search(text)),
            takes_argument=bool(_TAKES_ARGUMENT.search(text)),
        )
        if "uvicorn" not in text:
            yield Candidate("capture", command, program.keys)
    for module in filter(_is_importable, modules):
        # An agent is put together from its parts, so the last one is the whole.
        for name, call in list(module.agent_calls.items())[-1:]:
            code = f"from {module.name} import {name}; {call}"
            code = f"import asyncio; {code}" if "asyncio.run" in call else code
            yield Candidate("capture", f'python -c "{code}"', _import_path(module, manifest))


def _is_importable(module: Module) -> bool:
    steps = module.name.split(".")
    return all(map(str.isidentifier, steps)) and steps[-1] != "__main__"


def _extras(manifest: dict[str, Any]) -> dict[str, Any]:
    """The extra that brings the SDK, where the project itself does not."""

    def has_sdk(requirements: object) -> bool:
        return any(SDK.match(line.lower().replace("-", "_")) for _, line in strings(requirements))

    project = table(manifest, "project")
    optional = table(project, "optional-dependencies")
    extras = [name for name in optional if has_sdk(optional[name]) and name not in ("dev", "test")]
    if has_sdk(project.get("dependencies")) or not extras:
        return {}
    return {"extras": [min(extras, key=lambda name: len(optional[name]))]}
