"""Finding the launches in a target's commands, and in the files that it names."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.core.mcp_config import ServerEntry, fill_in, read_servers
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.launchers import syntax
from drift_bot.ecosystems.launchers.launch import Launch
from drift_bot.git.revision import Revision, join

_OPERATOR = re.compile(r"[();<>|&]+")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# Words after which a command begins.
_WRAPPER = re.compile(r"env|exec|command|nice|nohup|time|timeout|then|else|do|\d+s?|cmd|/c|--")
_SHELL_OPTION = re.compile(r"-[a-z]*c")
_INSTALLER_SETTING = re.compile(r"(?i)(UV|PIP|NPM_CONFIG)_\w+")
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
    lines = (target.source[1], target.serve or "")
    found = (launch for line in lines for launch in _in_line(line, target.env, target.folder))
    return any(
        launch.kind != "overlay"
        and not launch.runs_script
        and not any(package.word.startswith(".") for package in launch.packages)
        for launch in found
    )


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
    for server in (one for file in files for one in _servers(revision, target, file)):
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
        if launch and launch.kind != "foreign":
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
            files += paths.glob(revision, join(target.folder, pattern))
    return list(dict.fromkeys(paths.resolve(revision, file).path for file in files))


def _in_file(revision: Revision, target: Target, file: str) -> Iterator[Launch]:
    if _CODE.search(file):
        for words in in_code(revision.text(file)):
            yield from _in_words(words, target.env, target.folder)
        return
    for server in _servers(revision, target, file):
        env = {**target.env, **{key: fill_in(text, target.env) for key, text in server.env.items()}}
        # Some hosts take a whole command line as the command.
        words = [*(_split(server.command or "") or [[]])[0], *server.args]
        folder = _moved(target.folder, server.cwd or ".")
        yield from _in_words([fill_in(word, env) for word in words], env, folder)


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
    for words in _split(line):
        if words[0] == "cd" and len(words) == 2:
            folder = _moved(folder, words[1])
        yield from _in_words([fill_in(word, env) for word in words], env, folder, depth)


def _in_words(
    words: Sequence[str], env: Mapping[str, str], folder: str, depth: int = 0
) -> Iterator[Launch]:
    """One program may start another, as in `supergateway --stdio "npx server@1"`."""
    env = dict(env)
    begins_command = True
    for index, word in enumerate(words):
        found: list[Launch] = []
        if begins_command and (assignment := _ASSIGNMENT.fullmatch(word)):
            env[assignment[1]] = assignment[2]
            continue
        if posixpath.basename(word) in syntax.PROGRAMS and (launch := syntax.parse(words[index:])):
            inherited = [item for item in env.items() if _INSTALLER_SETTING.fullmatch(item[0])]
            found = [replace(launch, settings=(*inherited, *launch.settings), folder=folder)]
        elif " " in word and depth < _DEEPEST_QUOTING:
            found = list(_in_line(word, env, folder, depth + 1))
        # Elsewhere the word may be prose, as in a prompt. Then only a version makes it a launch.
        yield from (launch for launch in found if begins_command or _is_explicit(launch))
        runs_shell = index > 0 and words[index - 1].endswith("sh") and _SHELL_OPTION.fullmatch(word)
        begins_command = bool(runs_shell or (begins_command and _WRAPPER.fullmatch(word)))


def _moved(folder: str, step: str) -> str:
    """A place outside the repository has none of its files, and any of ours serves for it."""
    moved = join(folder, step)
    return folder if moved.startswith(("/", "..")) else moved


def _is_explicit(launch: Launch) -> bool:
    versioned = any(package.word != package.name and package.name for package in launch.packages)
    return versioned or "-y" in launch.words


def _split(line: str) -> list[list[str]]:
    """A shell line's simple commands. One that the shell would refuse has none."""
    commands: list[list[str]] = [[]]
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""  # to the shell, a `#` inside a word, as in a git URL, is no comment
    try:
        for word in lexer:
            if _OPERATOR.fullmatch(word.replace("\n", ";")):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words and not words[0].startswith("#")]
