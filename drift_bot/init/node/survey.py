"""All that a Node or Bun project shows, in the order in which to try it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from drift_bot.init.candidate import Candidate, Definition, Survey, is_chore_file, names_in
from drift_bot.init.node import agents, servers
from drift_bot.init.node.build import build_command
from drift_bot.init.node.package import Package
from drift_bot.init.node.statements import Statements
from drift_bot.init.project import Project

_TOOL_NAME = re.compile(
    r"""\.(?:tool|registerTool)\(\s*["']([\w.-]+)["']"""
    r"""|(?:addTool|\btool)\(\{\s*name:\s*["']([\w.-]+)["']"""
    r"""|\b(\w+): tool\(\{(?!\s*name)"""
    r"""|\bname:\s*["']([\w.-]+)["'],\s*description:\s*+.{0,500},\s*"""
    r"""(?:(?:input_?)?[sS]chema|parameters):"""
)
_TOOL_SET_EXPORT = re.compile(r"export const (\w*[tT]ools|TOOLS)(?::[^=]+)? = [{\[]")
_PRINTS_JSON = re.compile(r"(console\.log|stdout\.write)\(\s*JSON\.stringify|DRIFT_BOT_OUT")
_SCHEMA = re.compile(r"input_schema|inputSchema|toJSONSchema|zodToJsonSchema")


def survey(project: Project) -> Survey:
    package = Package(project)
    statements = Statements(package)
    tools = [
        Definition("tool", "".join(names), file)
        for file, text in package.texts.items()
        for names in _TOOL_NAME.findall(text)
    ]
    own_servers, own_agents = servers.find_servers(package, tools), agents.find_agents(package)
    found = [*servers.candidates(statements, own_servers)]
    found += agents.candidates(statements, own_agents)
    routes = sorted({one for candidate in found for one in candidate.shows})
    definitions = [*own_servers.values(), *own_agents.values(), *routes, *tools]
    found += _tool_candidates(package, own_agents, tools)
    # Next.js compiles a route when it is asked for, which takes less than its whole build.
    build, skipped = ("", []) if package.needs("next") else build_command(package)
    found = [replace(one, keys={**one.keys, "build": build}) for one in found]
    return Survey(found, list(dict.fromkeys(definitions)), skipped)


def _tool_candidates(
    package: Package, own_agents: dict[str, Definition], tools: list[Definition]
) -> Iterator[Candidate]:
    """Exported tool sets, for an agent that cannot be started; and scripts that print schemas."""
    for file, text in package.texts.items():
        if is_chore_file(file) or servers.SDK.search(text):
            continue
        shows = frozenset([Definition("tool", file, file, names_in(file, tools))])
        if (export := _TOOL_SET_EXPORT.search(text)) and agents.SDK.search(text):
            yield Candidate("tools", {"import": f"{file}:{export[1]}"}, shows)
        elif _PRINTS_JSON.search(text) and _SCHEMA.search(text) and file not in own_agents:
            yield Candidate("tools", {"command": package.command_for(file)}, shows)
