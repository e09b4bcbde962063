"""Reading launchers' command lines, and finding them in a target's commands and files."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.core.mcp_config import ServerEntry, fill_in, read_servers
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.documents import facts
from drift_bot.ecosystems.python.requirements import canonicalize_name
from drift_bot.git.revision import Revision, join

_TABLES = facts("launchers/options.toml")
LAUNCHERS = _TABLES["launchers"]
_FOREIGN = _TABLES["foreign"]

_CONTAINER_SWITCH = r"-[dit]+|--(rm|init|interactive|tty|read-only|privileged)|-.*=.*"

ARCHIVES = (".whl", ".zip", ".tgz", ".tar.gz")
_NODE_PACKAGE = r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]*))?"
_PYTHON_PACKAGE = r"(\w[\w.-]*)(\[[^\]]*\])?\s*(?:@(latest|\d[\w.!+-]*)|([<>=!~].*))?"
# A comma separates requirements, unless it is among extras or between two bounds.
_SEPARATOR = r",\s*(?=[A-Za-z][^\[\]]*(?:\[|$))"
_SOURCE_FILE = re.compile(r".*\.(py|[cm]?[jt]sx?)(:\w+)?")
_STRING = r"""'([^'\\\n]*)'|"([^"\\\n]*)\""""
# The arguments are read as far as they are plain strings.
_SERVER_IN_CODE = (
    r"""command["']?\s*[:=]\s*["'](\w+)["'][^\[\]]{0,200}?args["']?\s*[:=]\s*\["""
    rf"((?:\s*(?:(?:#|//).*\n\s*)*(?:{_STRING})\s*(?:,|(?=\])))*)"
)
_DEEPEST_QUOTING = 3


class LaunchedPackage(Struct, frozen=True):
    """A package, as a launcher's command line names it."""

    word: str
    """As it is written."""
    after: str
    """The word before it, by which a bare name can be found again in a file."""
    name: str | None = None
    """None for a URL or an archive, whose name is known only once it is installed."""
    spec: str = ""
    """Empty for the newest release."""
    version: str | None = None
    """Set if `spec` allows just one."""
    prefix: str = ""
    """What to write before a version in order to pin it, such as `pkg@` or `pkg[cli]==`."""

    @property
    def is_path(self) -> bool:
        return self.word.startswith((".", "/", "~", "file:"))

    @property
    def is_folder(self) -> bool:
        return self.is_path and not self.word.endswith(ARCHIVES)


class Launch(Struct, frozen=True):
    """One command that fetches packages in order to run them."""

    kind: str
    """What it fetches:

    - "node" or "python": packages, into a place of their own.
    - "overlay": Python packages, on top of the project's own, as `uv run --with` does.
    - "script": whatever the header of a script asks for, if it has one.
    - "foreign": something that we leave to the launcher itself, such as a container's image.
    """
    words: tuple[str, ...]
    """The launcher and its arguments, up to those that are meant for the program."""
    packages: tuple[LaunchedPackage, ...] = ()
    command: tuple[str, ...] = ()
    """What runs in place of `words`. If empty, the first package's own program."""
    settings: tuple[tuple[str, str], ...] = ()
    """The launcher's options and variables, as variables that its installer reads."""
    lists: tuple[str, ...] = ()
    """Files that name further packages: requirements files, or a script with a header."""
    runs_script: bool = False
    """It runs the project's own code, as in `npx tsx server.ts`."""
    folder: str = "."
    """Where in the repository its paths start."""

    @property
    def is_complete(self) -> bool:
        """Whether it can be fetched as it is written, before any shell or build has run."""
        is_expanded = self.words[0] in _FOREIGN or not re.search(r"[$`]", "".join(self.words))
        return is_expanded and not any(package.is_folder for package in self.packages)


def read_package(kind: str, word: str, after: str = "") -> LaunchedPackage:
    """Read a package's name and version, as a launch of this kind takes them."""
    match = re.fullmatch(_NODE_PACKAGE if kind == "node" else _PYTHON_PACKAGE, word)
    if not match or word.endswith(ARCHIVES):
        return LaunchedPackage(word, after)
    if kind == "node":
        name, spec = match.groups(default="")
        spec = spec.replace("latest", "")
        prefix = f"{name}@"
        exact = re.fullmatch(r"[=v]?(\d+\.\d+\.\d+[\w.+-]*)", spec)
    else:
        # uvx takes `name@1.0` as well as `name==1.0`.
        written, extras, tag, spec = match.groups(default="")
        if tag not in ("", "latest"):
            spec = f"=={tag}"
        name = canonicalize_name(written)
        prefix = written + extras + ("@" if tag else "==")
        exact = re.fullmatch(r"===?\s*([\w.!+-]+)", spec)
    return LaunchedPackage(word, after, name, spec, exact[1] if exact else None, prefix)


# Reading one command


class _Option(NamedTuple):
    meaning: str
    """A key in options.toml, or "unknown"."""
    value: str
    words: Sequence[str]


def launch_in(words: Sequence[str], env: Mapping[str, str], folder: str) -> Launch | None:
    """Read the launch that a command makes, if it runs with these variables in this folder."""
    program = posixpath.basename(words[0])
    launch = None
    if program in _FOREIGN and "run" in words[1:2]:
        launch = _foreign(words, program)
    for start, launcher in LAUNCHERS.items():
        name, *verbs = start.split()
        if name == program and (options := _options(words, verbs, launcher["options"])):
            if all(option.meaning != "unknown" for option in options):
                launch = _launch(words, options, launcher["kind"])
            elif _may_fetch(words, launcher["kind"]):
                launch = Launch("foreign", tuple(words))
    if launch is None:
        return None
    inherited = [item for item in env.items() if re.match(r"(?i)(UV|PIP|NPM_CONFIG)_", item[0])]
    folder = _moved(folder, *shell.Command(launch.words, {}, ".").values_of("--directory"))
    return replace(launch, settings=(*inherited, *launch.settings), folder=folder)


def _options(words: Sequence[str], verbs: list[str], tables: list[str]) -> list[_Option]:
    """Read all that comes before the first argument. Return nothing if the verbs are not there.

    Options may come before the verb too, as in `pnpm --silent dlx`.
    """
    meanings: dict[str, str] = {}
    for table in tables:
        for key, names in _TABLES["options"][table].items():
            meanings |= dict.fromkeys(names, key)
    found = [_Option("ignored", "", words[:1])]
    remaining = iter(words[1:])
    for word in remaining:
        name, equals, value = word.partition("=")
        if verbs and word == verbs[0]:
            found.append(_Option("ignored", "", [verbs.pop(0)]))
        elif not word.startswith("-") or found[-1].words == ["--"]:
            break
        elif f"{name}=" not in meanings:
            found.append(_Option(meanings.get(name, "unknown"), "true", [word]))
        elif equals:
            found.append(_Option(meanings[f"{name}="], value, [word]))
        else:
            value = next(remaining, "")
            found.append(_Option(meanings[f"{name}="], value, [word, value]))
    return [] if verbs else found


def _may_fetch(words: Sequence[str], kind: str) -> bool:
    """Guess whether a command fetches anything, where we do not know all its options."""
    if "--no-install" in words or "--no" in words:
        return False
    return kind != "overlay" or any(word.startswith("--with") for word in words)


def _launch(words: Sequence[str], options: list[_Option], kind: str) -> Launch | None:
    """Work out what a command fetches and runs, from options that are all known."""
    end = sum(len(option.words) for option in options)
    if end >= len(words):
        return None
    argument = words[end]
    provided = list(_packages(options, "package", kind))
    added = list(_packages(options, "with", kind))
    lists = tuple(option.value for option in options if option.meaning == "list")
    others = [option for option in options if option.meaning not in ("package", "with", "list")]
    settings = tuple((meaning, value) for meaning, value, _ in others if meaning != "ignored")

    if kind == "overlay":
        # `uv run` still starts the program, but without the options that add packages.
        command = tuple(chain.from_iterable(option.words for option in others))
        if not (added or lists):
            # It fetches only for a script with a header, which gets an environment of its own.
            kept = [word for word in command if word not in ("-s", "--script")]
            command = (*kept, "--no-project", "python", argument)
            return Launch("script", (*words[:end], argument), (), command, settings, (argument,))
    elif provided or argument == "python":
        command = (argument,)
        end += 1
    else:
        provided = [read_package(kind, argument, words[end - 1])]
        # uv runs the program that is named like the package. npm asks the package.
        command = (re.split(r"[^\w.-]", argument)[0],) if kind == "python" else ()
        end += 1
    # `npm exec pkg -- --flag` drops the separator, where `npx` passes it on.
    if words[0] == "npm" and "--" in words[end : end + 1]:
        end += 1

    packages = (*provided, *added)
    # A launcher that is called by its path would not find our copy.
    is_ours = "/" not in words[0] and all(_is_installable(package, kind) for package in packages)
    if not is_ours or not (packages or lists):
        kind = "foreign"
    runs_script = any(map(_SOURCE_FILE.fullmatch, words[end:]))
    runs_script |= any(package.name in ("tsx", "ts-node") for package in provided)
    return Launch(kind, tuple(words[:end]), packages, command, settings, lists, runs_script)


def _packages(options: list[_Option], meaning: str, kind: str) -> Iterator[LaunchedPackage]:
    """Read the packages that the options with this meaning name."""
    for option in options:
        if option.meaning == meaning:
            pieces = re.split(_SEPARATOR, option.value) if meaning == "with" else [option.value]
            for before, piece in pairwise([option.words[0].partition("=")[0], *pieces]):
                yield read_package(kind, piece, before)


def _is_installable(package: LaunchedPackage, kind: str) -> bool:
    """Rule out a word that the shell has yet to expand, and a folder, which npx runs in place."""
    return not (re.search(r"^-|^$|[$`]", package.word) or (kind == "node" and package.is_folder))


def _foreign(words: Sequence[str], program: str) -> Launch | None:
    """Read the name and version in a command such as `docker run`."""
    is_container = program in ("docker", "podman")
    remaining = iter(words[2:])
    match = None
    for word in remaining:
        if not word.startswith("-"):
            match = re.fullmatch(_FOREIGN[program], word)
            break
        if is_container and not re.fullmatch(_CONTAINER_SWITCH, word):
            next(remaining, None)  # most of a container's options take a value
    if not match and not is_container:
        return None  # it runs the project's own code, as in `go run ./cmd/server`
    if not match or not match["version"]:
        return Launch("foreign", tuple(words))
    version = match["version"]
    word = match[0][: match.end("version")]
    pinned = version if re.match(r"v?\d|.*@sha256", version) else None
    package = LaunchedPackage(word, "", match["name"], version, pinned, word.removesuffix(version))
    return Launch("foreign", tuple(words), (package,))


def _moved(folder: str, *steps: str) -> str:
    """Change folder. A place outside the repository has none of its files, so we stay put."""
    moved = join(folder, *steps)
    return folder if moved.startswith(("/", "..")) else moved


# Finding the launches of a target


def launches(target: Target) -> bool:
    """Tell whether one of the target's commands may fetch a package."""
    return any(_in_commands(target))


def runs_fetched_program(target: Target) -> bool:
    """Tell whether the target's tools come from a fetched package, and not from its own code."""
    for launch in _in_line("\n".join(target.start_commands), target.env, target.folder):
        is_local = any(package.word.startswith(".") for package in launch.packages)
        if launch.kind != "overlay" and not launch.runs_script and not is_local:
            return True
    return target.source[0] == "mcp-config"


def launches_of(revision: Revision, target: Target) -> tuple[Launch, ...]:
    """List each launch once. Two that differ only in the script that they run fetch the same."""
    found = chain(_in_commands(target), *by_file(revision, target).values())
    return tuple(dict.fromkeys(replace(launch, runs_script=False) for launch in found))


def by_file(revision: Revision, target: Target) -> dict[str, list[Launch]]:
    """Find the launches in the target's MCP config file, and in the files that `inputs` names."""
    found: dict[str, list[Launch]] = {}
    for file in _named_files(revision, target):
        lines = []
        if _SOURCE_FILE.fullmatch(file):
            lines = [(shlex.join(words), target.env, ".") for words in in_code(revision.text(file))]
        for server in _servers(revision, target, file):
            env = {name: fill_in(text, target.env) for name, text in server.env.items()}
            # The command is not quoted, since some hosts take a whole line for it.
            line = f"{server.command} {shlex.join(server.args)}"
            lines.append((line, target.env | env, server.cwd or "."))
        for line, env, cwd in lines:
            for launch in _in_line(line, env, _moved(target.folder, cwd)):
                found.setdefault(file, []).append(launch)
    return found


def server_files(revision: Revision, target: Target) -> list[str]:
    """List the MCP config files that give the version of something that the target runs."""
    return [file for file in by_file(revision, target) if not _SOURCE_FILE.fullmatch(file)]


def server_commands(revision: Revision, target: Target) -> Iterator[str]:
    """Yield each server in the target's MCP config files as a line of shell, with its variables."""
    for file in _named_files(revision, target):
        for server in _servers(revision, target, file):
            arguments = shlex.join([*server.args, *server.env.values()])
            yield f"cd {shlex.quote(server.cwd or '.')} && {server.command} {arguments}"


def in_code(text: str) -> Iterator[list[str]]:
    """Find the launchers that code starts in the usual way: `command="npx", args=["pkg@1"]`."""
    for match in re.finditer(_SERVER_IN_CODE, text):
        listed = re.sub(r"(?m)(^|\s)(#|//).*", "", match[2])
        words = [match[1], *(single or double for single, double in re.findall(_STRING, listed))]
        launch = launch_in(words, {}, ".")
        if launch and launch.kind not in ("foreign", "script"):
            yield words


def _in_commands(target: Target) -> Iterator[Launch]:
    key, value = target.source
    lines = [target.serve, target.build]
    if key not in ("import", "mcp-config") and not target.url:
        lines.insert(0, value)
    for line in filter(None, lines):
        yield from _in_line(line, target.env, target.folder)


def _named_files(revision: Revision, target: Target) -> list[str]:
    """List the target's MCP config file, and the JSON and source files that `inputs` names."""
    key, value = target.source
    files = [join(target.folder, value)] if key == "mcp-config" else []
    for pattern in target.inputs:
        if pattern.endswith((".json", ".jsonc")) or _SOURCE_FILE.fullmatch(pattern):
            files += paths.matching(revision, join(target.folder, pattern))
    return list(dict.fromkeys(paths.real(revision, file) for file in files))


def _servers(revision: Revision, target: Target, file: str) -> list[ServerEntry]:
    """List the servers that the target starts from a file, if it is an MCP config file."""
    try:
        servers = read_servers(revision.read(file) or b"", file)
    except InputError:
        # An input may be any other file, and the `mcp-config` source reports on its own.
        return []
    chosen = target.servers or servers
    return [server for name, server in servers.items() if name in chosen and server.command]


def _in_line(line: str, env: Mapping[str, str], folder: str, depth: int = 0) -> Iterator[Launch]:
    """Find the launches in a line of shell, and in `supergateway --stdio "npx server@1"` too."""
    for command in shell.commands(line):
        words = [fill_in(word, env) for word in command.words]
        own_env = {**env, **command.env}
        own_folder = _moved(folder, command.folder)
        for index, word in enumerate(words):
            found = []
            if launch := launch_in(words[index:], own_env, own_folder):
                found = [launch]
            elif " " in word and depth < _DEEPEST_QUOTING:
                found = list(_in_line(word, own_env, own_folder, depth + 1))
            for launch in found:
                if launch.kind != "script" and (index == 0 or _is_explicit(launch)):
                    yield launch


def _is_explicit(launch: Launch) -> bool:
    """Past a command's first word, only a version or -y tells a launch from a prompt's prose."""
    has_version = any(package.name not in (None, package.word) for package in launch.packages)
    return has_version or "-y" in launch.words
