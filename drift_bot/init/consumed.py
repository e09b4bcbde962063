"""The MCP servers that a repository uses, and does not serve."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from drift_bot.core.errors import InputError
from drift_bot.core.mcp_config import ServerEntry, read_servers
from drift_bot.ecosystems.launchers.commands import in_code
from drift_bot.init.guess import Candidates, Guess
from drift_bot.init.inventory import Component
from drift_bot.init.project import SourceProject


def _servers(project: SourceProject, file: str) -> dict[str, ServerEntry]:
    try:
        return read_servers(project.revision.read(project.path(file)) or b"", file)
    except InputError:
        return {}  # trying the file says what is wrong with it


def commands(project: SourceProject, file: str, chosen: Sequence[str]) -> list[str]:
    return [
        shlex.join([server.command, *server.args])
        for name, server in _servers(project, file).items()
        if server.command and (name in chosen or not chosen)
    ]


def survey(project: SourceProject) -> Candidates:
    [file] = project.files
    servers = _servers(project, file)
    definitions = [Component("server", name, file) for name in servers]
    # A remote server or a container is outside the tree, where `init` cannot isolate it.
    local = [name for name, one in servers.items() if one.command not in (None, "docker", "podman")]
    if servers and not local:
        return Candidates([], definitions)
    keys = {"mcp-config": file, "servers": local if len(local) < len(servers) else []}
    reaches = frozenset(one for one in definitions if one.name in local)
    return Candidates([Guess("consumed", keys, reaches)], definitions)


def launch_files(project: SourceProject) -> list[str]:
    """The files that name the servers which an agent starts. Their versions are dependencies."""
    texts = {file: project.text(file) for file in project.files}
    files = [file for file, text in texts.items() if any(in_code(text))]
    named = set(re.findall(r"""(?<![\w.-])([\w.-]+\.json)["']""", "\n".join(texts.values())))
    for path in project.revision.below(project.folder):
        if posixpath.basename(path) in named and '"command"' in project.revision.text(path):
            files.append(project.relative(path))
    return files
