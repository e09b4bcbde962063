"""Each launcher's command line. An option that is not listed leaves the launch to the launcher.

Guessing instead could take an option's value for a package, and install a stranger's.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from packaging.utils import canonicalize_name

from drift_bot.core import shell
from drift_bot.git.revision import join

Kind = Literal["node", "python", "overlay", "script", "foreign"]
"""An overlay adds to the project's own Python packages. A foreign launch is one that we leave to
the launcher itself, such as a container's."""

_NODE_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]*))?")
_PYTHON_PACKAGE = re.compile(r"(\w[\w.-]*)(\[[^\]]*\])?\s*(?:@(latest|\d[\w.!+-]*)|([<>=!~].*))?")
_ARCHIVE = re.compile(r".*\.(whl|zip|tgz|tar\.gz)")
_NODE_VERSION = re.compile(r"[=v]?(\d+\.\d+\.\d+[\w.+-]*)")
_PYTHON_VERSION = re.compile(r"===?\s*([\w.!+-]+)")
PYTHON_SETTING = "UV_PYTHON"
NO_INDEX_SETTING = "UV_NO_INDEX"
BUN_SETTING = "RUN_WITH_BUN"

_SOURCE_FILE = re.compile(r".*\.(py|[cm]?[jt]sx?)(:\w+)?")
_INSTALLER_SETTING = re.compile(r"(?i)(UV|PIP|NPM_CONFIG)_\w+")
_SCRIPT_RUNNERS = ("tsx", "ts-node")
# A comma separates requirements, unless it is among extras or between two bounds.
_REQUIREMENT_SEPARATOR = re.compile(r",\s*(?=[A-Za-z][^\[\]]*(?:\[|$))")


@dataclass(frozen=True)
class LaunchedPackage:
    word: str
    """As it is written."""
    after: str
    """The word before it, by which a bare name can be found again in a file."""
    requirement: str
    """As an installer takes it."""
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
        return self.is_path and not _ARCHIVE.fullmatch(self.word)


@dataclass(frozen=True)
class Launch:
    kind: Kind
    words: tuple[str, ...]
    """The launcher and its arguments, up to those that are meant for the program."""
    packages: tuple[LaunchedPackage, ...] = ()
    command: tuple[str, ...] = ()
    """What runs in place of `words`. If empty, the first package's own program."""
    settings: tuple[tuple[str, str], ...] = ()
    """The launcher's options and variables, as variables that its installer reads."""
    folder: str = "."
    """Where in the repository its paths start."""
    runs_script: bool = False
    """It runs the project's own code, as in `npx tsx server.ts`."""
    lists: tuple[str, ...] = ()
    """Files that name further packages: requirements files, or a script with a header."""

    @property
    def is_complete(self) -> bool:
        """Whether it can be fetched as it is written, before any shell or build has run."""
        if any(package.is_folder for package in self.packages):
            return False
        return (
            not any(re.search(r"[$`]", word) for word in self.words) or self.words[0] in _NEVER_OURS
        )


def node_package(word: str, after: str) -> LaunchedPackage:
    match = _NODE_PACKAGE.fullmatch(word)
    if not match or _ARCHIVE.fullmatch(word):
        return LaunchedPackage(word, after, word)
    name, spec = match[1], match[2] or ""
    exact = _NODE_VERSION.fullmatch(spec)
    version = exact[1] if exact else None
    return LaunchedPackage(word, after, word, name, spec.replace("latest", ""), version, f"{name}@")


def python_package(word: str, after: str) -> LaunchedPackage:
    match = _PYTHON_PACKAGE.fullmatch(word)
    if not match or _ARCHIVE.fullmatch(word):
        return LaunchedPackage(word, after, word)
    name, extras, tag, spec = match.groups(default="")
    if tag not in ("", "latest"):
        spec = f"=={tag}"
    exact = _PYTHON_VERSION.fullmatch(spec)
    version = exact[1] if exact else None
    prefix = f"{name}{extras}{'@' if tag else '=='}"
    return LaunchedPackage(
        word, after, name + extras + spec, canonicalize_name(name), spec, version, prefix
    )


@dataclass(frozen=True)
class Syntax:
    kind: Kind
    provides: Sequence[str] = ()
    """Options that name the package, so that the first argument is a program in it."""
    adds: Sequence[str] = ()
    """Options that name further packages."""
    lists: Sequence[str] = ()
    """Options that name a file of further packages."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Options with a value, and the variable that means the same; "" if it changes no version."""
    switches: Mapping[str, str] = field(default_factory=dict)
    """Likewise, for options with no value."""

    def package(self, word: str, after: str) -> LaunchedPackage:
        return (node_package if self.kind == "node" else python_package)(word, after)


def _ignored(options: str) -> dict[str, str]:
    return dict.fromkeys(options.split(), "")


_NPX = Syntax(
    "node",
    provides=("-p", "--package"),
    settings={
        "--registry": "npm_config_registry",
        **_ignored("--loglevel --allow-build --cache --reporter"),
    },
    switches={
        "--bun": BUN_SETTING,
        "--legacy-peer-deps": "npm_config_legacy_peer_deps",
        **_ignored("-y --yes -q --quiet -s --silent --prefer-offline --prefer-online"),
        **_ignored("--ignore-scripts --no-update-notifier --no-audit --no-fund --verbose --force"),
    },
)
_UVX = Syntax(
    "python",
    provides=("--from",),
    adds=("-w", "--with", "--with-editable"),
    lists=("--with-requirements",),
    settings={
        **dict.fromkeys(("-p", "--python"), PYTHON_SETTING),
        **dict.fromkeys(("-i", "--index-url", "--default-index"), "UV_DEFAULT_INDEX"),
        **dict.fromkeys(("--index", "--extra-index-url"), "UV_INDEX"),
        **dict.fromkeys(("-f", "--find-links"), "UV_FIND_LINKS"),
        **dict.fromkeys(("-c", "--constraint", "--constraints"), "UV_CONSTRAINT"),
        **dict.fromkeys(("--override", "--overrides"), "UV_OVERRIDE"),
        "--index-strategy": "UV_INDEX_STRATEGY",
        "--prerelease": "UV_PRERELEASE",
        "--resolution": "UV_RESOLUTION",
        "--allow-insecure-host": "UV_INSECURE_HOST",
        "--exclude-newer": "UV_EXCLUDE_NEWER",
        **_ignored(
            "--refresh-package --reinstall-package -P --upgrade-package --color --cache-dir"
        ),
        **_ignored("--link-mode --python-preference --keyring-provider --env-file"),
    },
    switches={
        "--no-index": NO_INDEX_SETTING,
        "--offline": "UV_OFFLINE",
        "--native-tls": "UV_NATIVE_TLS",
        **_ignored("-q --quiet -v --verbose -n --no-cache --refresh --isolated --no-progress"),
        **_ignored("-qq -U --upgrade --reinstall --compile-bytecode --no-config --no-env-file"),
        **_ignored("--no-python-downloads --managed-python --no-managed-python --system-certs"),
    },
)
_UV_RUN = replace(
    _UVX,
    kind="overlay",
    provides=(),
    settings={**_UVX.settings, **_ignored("--directory --project --package --extra --group")},
    switches={**_UVX.switches, **_ignored("--frozen --locked --no-sync --no-project --no-dev")}
    | _ignored("--active --all-extras -m --module -s --script"),
)
_PIPX = replace(_UVX, provides=("--spec",))

SYNTAXES: dict[tuple[str, ...], Syntax] = {
    **dict.fromkeys((("npx",), ("npm", "exec"), ("npm", "x"), ("yarn", "dlx")), _NPX),
    **dict.fromkeys((("pnpx",), ("pnx",), ("pnpm", "dlx"), ("bunx",), ("bun", "x")), _NPX),
    **dict.fromkeys((("uvx",), ("uv", "tool", "run")), _UVX),
    ("uv", "run"): _UV_RUN,
    ("pipx", "run"): _PIPX,
}

# Launchers that we cannot install for. Each pattern finds a name and a version in an argument.
_IMAGE = re.compile(r"(?P<name>\w[\w./:-]*?):(?P<version>[\w.-]+(?:@sha256:\w+)?)")
_FOREIGN: dict[tuple[str, ...], re.Pattern[str]] = {
    ("docker", "run"): _IMAGE,
    ("podman", "run"): _IMAGE,
    ("go", "run"): re.compile(r"(?P<name>\w[\w./~-]*)@(?P<version>[\w.+-]+)"),
    ("deno", "run"): re.compile(
        r"(?P<name>(?:npm|jsr):@?[^@]+)(?:@(?P<version>[\w.+^~-]+))?(?:/.*)?"
    ),
}
_CONTAINER_SWITCH = re.compile(r"-[dit]+|--(rm|init|interactive|tty|read-only|privileged)|-.*=.*")
_NEVER_OURS = frozenset(words[0] for words in _FOREIGN)
PROGRAMS = frozenset(words[0] for words in (*SYNTAXES, *_FOREIGN))


def parse(words: Sequence[str]) -> Launch | None:
    """The launch that a command makes, if it begins with a launcher."""
    named = (posixpath.basename(words[0]), *words[1:])
    for start, pattern in _FOREIGN.items():
        if named[: len(start)] == start:
            return _foreign(words, len(start), pattern)
    for start, syntax in SYNTAXES.items():
        # As in `uv --directory server run` and `pnpm --silent dlx`.
        verb = _after_options(words, syntax) if len(start) > 1 else 1
        if (named[0], *words[verb : verb + len(start) - 1]) == start:
            return _launch(words, range(verb, verb + len(start) - 1), syntax)
    return None


def parse_in(words: Sequence[str], env: Mapping[str, str], folder: str) -> Launch | None:
    """The same, for a command that runs with these variables in this folder of the repository."""
    launch = parse(words)
    if launch is None:
        return None
    inherited = [item for item in env.items() if _INSTALLER_SETTING.fullmatch(item[0])]
    moved = join(folder, *shell.Command(launch.words, {}, ".").values_of("--directory"))
    if not moved.startswith(("/", "..")):
        folder = moved
    return replace(launch, settings=(*inherited, *launch.settings), folder=folder)


def _after_options(words: Sequence[str], syntax: Syntax) -> int:
    index = 1
    while index < len(words) and words[index].startswith("-"):
        index += 2 if words[index] in (*syntax.settings, *syntax.provides) else 1
    return index


@dataclass
class _Options:
    kept: list[str]
    """The words so far, but for those that add packages."""
    end: int = 1
    provided: list[LaunchedPackage] = field(default_factory=list)
    added: list[LaunchedPackage] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)
    settings: list[tuple[str, str]] = field(default_factory=list)


def _read_options(words: Sequence[str], verb: range, syntax: Syntax) -> _Options | None:
    """None if one is unknown."""
    found = _Options([words[0]])
    while found.end < len(words) and (found.end in verb or words[found.end].startswith("-")):
        start = found.end
        option, equals, value = words[start].partition("=")
        found.end += 1
        has_value = option in (*syntax.provides, *syntax.adds, *syntax.lists, *syntax.settings)
        if has_value and not equals:
            value = words[found.end] if found.end < len(words) else ""
            found.end += 1
        if option in syntax.adds:
            pieces = _REQUIREMENT_SEPARATOR.split(value)
            found.added += map(syntax.package, pieces, [option, *pieces])
            continue
        if option in syntax.lists:
            found.lists.append(value)
            continue
        found.kept += words[start : found.end]
        if option in syntax.provides:
            found.provided.append(syntax.package(value, option))
        elif option in syntax.settings:
            found.settings.append((syntax.settings[option], value))
        elif option in syntax.switches:
            found.settings.append((syntax.switches[option], "true"))
        elif option == "--":
            break
        elif start not in verb:
            return None
    return found


def _launch(words: Sequence[str], verb: range, syntax: Syntax) -> Launch | None:
    options = _read_options(words, verb, syntax)
    if options is None:
        return _not_understood(words, syntax)
    index, provided, added = options.end, options.provided, options.added
    if index >= len(words):
        return None
    settings = tuple(setting for setting in options.settings if setting[0])
    if syntax.kind == "overlay" and not (added or options.lists):
        # It fetches only if that is a script with a header, which gets an environment of its own.
        kept = [word for word in options.kept if word not in ("-s", "--script")]
        return Launch(
            kind="script",
            words=tuple(words[: index + 1]),
            command=(*kept, "--no-project", "python", words[index]),
            settings=settings,
            lists=(words[index],),
        )

    command: tuple[str, ...]
    if syntax.kind == "overlay":
        command = tuple(options.kept)
    elif provided or words[index] == "python":
        command = (words[index],)
        index += 1
    else:
        provided.append(syntax.package(words[index], words[index - 1]))
        # uv runs the program that is named like the package. npm asks the package.
        command = (re.split(r"[^\w.-]", words[index])[0],) if syntax.kind == "python" else ()
        index += 1
    # `npm exec pkg -- --flag` drops the separator, where `npx` passes it on.
    if words[0] == "npm" and "--" in words[index : index + 1]:
        index += 1
    packages = (*provided, *added)
    # A launcher that is called by its path would not find our copy.
    is_ours = "/" not in words[0] and all(_is_installable(one, syntax) for one in packages)
    return Launch(
        kind=syntax.kind if is_ours and (packages or options.lists) else "foreign",
        words=tuple(words[:index]),
        packages=packages,
        command=command,
        settings=settings,
        lists=tuple(options.lists),
        runs_script=any(map(_SOURCE_FILE.fullmatch, words[index:]))
        or any(package.name in _SCRIPT_RUNNERS for package in provided),
    )


def _is_installable(package: LaunchedPackage, syntax: Syntax) -> bool:
    """Not a word that the shell has yet to expand, nor a folder, which npx runs where it is."""
    if not package.word or package.word.startswith("-") or re.search(r"[$`]", package.word):
        return False
    return syntax.kind != "node" or not package.is_folder


def _not_understood(words: Sequence[str], syntax: Syntax) -> Launch | None:
    if "--no-install" in words or "--no" in words:
        return None
    if syntax.kind == "overlay" and not any(word.startswith("--with") for word in words):
        return None
    return Launch("foreign", tuple(words))


def _foreign(words: Sequence[str], start: int, pattern: re.Pattern[str]) -> Launch | None:
    arguments = list(_arguments(words[start:], is_container=pattern is _IMAGE))
    match = pattern.fullmatch(arguments[0]) if arguments else None
    if not match or not match["version"]:
        return Launch("foreign", tuple(words)) if match or pattern is _IMAGE else None
    name, version = match["name"], match["version"]
    word = match[0][: match.end("version")]
    pinned = version if re.match(r"v?\d|.*@sha256", version) else None
    package = LaunchedPackage(word, "", word, name, version, pinned, word.removesuffix(version))
    return Launch("foreign", tuple(words), (package,))


def _arguments(words: Sequence[str], *, is_container: bool) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("-"):
            yield word
        elif is_container and not _CONTAINER_SWITCH.fullmatch(word):
            next(remaining, None)  # most of a container's options take a value
