"""Finding the launches in a target's commands, and in the files that it names."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.core.mcp_config import ServerEntry, fill_in, read_servers
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.launchers import syntax
from drift_bot.ecosystems.launchers.syntax import Launch
from drift_bot.git.revision import Revision, join

# Words after which a command begins.
_DEEPEST_QUOTING = 3
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_STRING = re.compile(r"""'([^'\\\n]*)'|"([^"\\\n]*)\"""")
# The arguments are read as far as they are plain strings.
_SERVER_IN_CODE = re.compile(
    r"""command["']?\s*[:=]\s*["'](\w+)["'][^\[\]]{0,200}?args["']?\s*[:=]\s*\["""
    rf"((?:\s*(?:(?:#|//).*\n\s*)*(?:{_STRING.pattern})\s*(?:,|(?=\])))*)"
)


def launches(target: Target) -> bool:
    """Whether one of its commands may fetch a package."""
    return any(_in_commands(target))


def runs_fetched_program(target: Target) -> bool:
    """Whether its tools are those of someone else's package, and not of the repository's code."""
    if target.source[0] == "mcp-config":
        return True
    for launch in _in_line("\n".join(target.start_commands), target.env, target.folder):
        is_local = any(package.word.startswith(".") for package in launch.packages)
        if launch.kind != "overlay" and not launch.runs_script and not is_local:
            return True
    return False


def launches_of(revision: Revision, target: Target) -> tuple[Launch, ...]:
    found = list(_in_commands(target))
    for file in _named_files(revision, target):
        found += _in_file(revision, target, file)
    return tuple(dict.fromkeys(replace(launch, runs_script=False) for launch in found))


def server_files(revision: Revision, target: Target) -> list[str]:
    """The MCP config files that give the version of something that the target runs."""
    return [file for file in files_with_launches(revision, target) if not _CODE.search(file)]


def server_commands(revision: Revision, target: Target) -> list[str]:
    """The command lines and variables of the servers in its MCP config files."""
    files = [file for file in _named_files(revision, target) if not _CODE.search(file)]
    found = []
    for server in chain.from_iterable(_servers(revision, target, file) for file in files):
        words = [server.command or "", *map(shlex.quote, [*server.args, *server.env.values()])]
        found.append(f"cd {shlex.quote(server.cwd or '.')} && {' '.join(words)}")
    return found


def files_with_launches(revision: Revision, target: Target) -> list[str]:
    files = _named_files(revision, target)
    return [file for file in files if any(_in_file(revision, target, file))]


def in_code(text: str) -> Iterator[list[str]]:
    """The launchers that a program starts in the usual way: `command="npx", args=["pkg@1"]`."""
    for match in _SERVER_IN_CODE.finditer(text):
        listed = re.sub(r"(?m)(^|\s)(#|//).*", "", match[2])
        words = [match[1], *(single or double for single, double in _STRING.findall(listed))]
        launch = syntax.parse(words)
        if launch and launch.kind not in ("foreign", "script"):
            yield words


def _command_lines(target: Target) -> list[str]:
    key, value = target.source
    is_command = key not in ("import", "mcp-config") and not target.url
    return [line for line in (is_command and value, target.serve, target.build) if line]


def _in_commands(target: Target) -> Iterator[Launch]:
    for line in _command_lines(target):
        yield from _in_line(line, target.env, target.folder)


def _named_files(revision: Revision, target: Target) -> list[str]:
    key, value = target.source
    files = [join(target.folder, value)] if key == "mcp-config" else []
    for pattern in target.inputs:
        if pattern.endswith((".json", ".jsonc")) or _CODE.search(pattern):
            files += paths.matching(revision, join(target.folder, pattern))
    return list(dict.fromkeys(paths.resolve(revision, file).path for file in files))


def _in_file(revision: Revision, target: Target, file: str) -> Iterator[Launch]:
    if _CODE.search(file):
        for words in in_code(revision.text(file)):
            yield from _in_line(shlex.join(words), target.env, target.folder)
        return
    for server in _servers(revision, target, file):
        env = {**target.env, **{key: fill_in(text, target.env) for key, text in server.env.items()}}
        # Some hosts take a whole command line as the command.
        line = f"{server.command} {shlex.join(server.args)}"
        yield from _in_line(line, env, _moved(target.folder, server.cwd or "."))


def _servers(revision: Revision, target: Target, file: str) -> list[ServerEntry]:
    """Those in an MCP config file that the target starts."""
    try:
        servers = read_servers(revision.read(file) or b"", file)
    except InputError:
        # An input may be any other JSON, and the `mcp-config` source reports on its own file.
        return []
    names = [name for name in servers if name in (target.servers or servers)]
    return [servers[name] for name in names if servers[name].command]


def _in_line(line: str, env: Mapping[str, str], folder: str, depth: int = 0) -> Iterator[Launch]:
    """One program may start another, as in `supergateway --stdio "npx server@1"`."""
    for command in shell.commands(line):
        words = [fill_in(word, env) for word in command.words]
        own_env, own_folder = {**env, **command.env}, _moved(folder, command.folder)
        for index, word in enumerate(words):
            found: list[Launch] = []
            if posixpath.basename(word) in syntax.PROGRAMS:
                launch = syntax.parse_in(words[index:], own_env, own_folder)
                found = [launch] if launch and launch.kind != "script" else []
            elif " " in word and depth < _DEEPEST_QUOTING:
                found = list(_in_line(word, own_env, own_folder, depth + 1))
            # Elsewhere it may be prose, as in a prompt. Then only a version makes it a launch.
            yield from (launch for launch in found if index == 0 or _is_explicit(launch))


def _moved(folder: str, step: str) -> str:
    """A place outside the repository has none of its files, and any of ours serves for it."""
    moved = join(folder, step)
    return folder if moved.startswith(("/", "..")) else moved


def _is_explicit(launch: Launch) -> bool:
    versioned = any(package.word != package.name and package.name for package in launch.packages)
    return versioned or "-y" in launch.words
