"""All that a Python project shows, in the order in which to try it."""

from dataclasses import replace
from typing import Any

from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.git.revision import join
from drift_bot.init.candidate import Survey
from drift_bot.init.project import Project
from drift_bot.init.python import agents, servers, tools
from drift_bot.init.python.code import SDK, Code, Symbol


def survey(project: Project) -> Survey:
    code = Code({file: project.text(file) for file in project.files})
    manifest = document(project.revision, project.path("pyproject.toml"))
    own_servers = servers.outer_servers(code)
    own_agents = agents.find_agents(code)
    found = list(servers.candidates(code, manifest, own_servers))
    found += agents.candidates(code, manifest, own_agents, _declared_graphs(project, code))
    # In a server, a list of tools holds what the server registers, not what it sends.
    if not own_servers:
        found += tools.list_candidates(code)
    return Survey(
        [replace(one, keys=one.keys | _extras(manifest)) for one in found],
        list(
            dict.fromkeys([*own_servers.values(), *own_agents.values(), *tools.defined_tools(code)])
        ),
    )


def _declared_graphs(project: Project, code: Code) -> list[Symbol]:
    by_file = {module.file: module for module in code.modules}
    found = []
    for place, name in project.graphs():
        module = by_file.get(join(".", place)) or code.module(place)
        if module and (symbol := code.find(module, [name])) and symbol.module.is_importable:
            found.append(symbol)
    return found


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
