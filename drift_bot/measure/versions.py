"""Versions that a file or a command names, whatever tool reads it.

A match is only a suspicion. It costs one mix, with the old version put back, which shows whether
it matters. So the patterns must leave out only what does reach a model in ordinary work:
bounds and defaults in a schema, model names, and prose.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from drift_bot.core import limits, parse
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.documents import array, table
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.python import requirements
from drift_bot.ecosystems.registry import names_dependencies
from drift_bot.ecosystems.runtimes import is_container_file
from drift_bot.git.revision import Revision

_FOR_PEOPLE = (
    *(".md", ".mdx", ".rst", ".adoc", ".html", ".css", ".pdf", ".woff", ".woff2", ".ttf"),
    *(".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".mp3", ".mp4"),
)
_CODE = (
    *(".py", ".pyi", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    *(".go", ".rs", ".rb", ".java", ".kt", ".cs", ".php", ".swift", ".c", ".cpp", ".h"),
)

_NAME = r"(?<![\w./@-])(?P<name>[\w@./-]{0,100}[A-Za-z][\w.-]{0,40}(?:\[[\w,-]{1,80}\])?)"
# Eight digits are a date, as in a model's name on Vertex.
_VERSION = r"(?P<version>[\^~v]?(?!\d{8}\b)\d[\w.+!*-]{0,80}|[0-9a-f]{12,64}\b)"
_ASSIGNED = r"""["']?\s{0,9}[:=?]{1,2}\s{0,9}["']?"""
_PINS = (
    re.compile(rf"{_NAME}(?:===?|~=|@|@sha256:){_VERSION}"),
    # With spaces or a range it reads like a condition, unless it is the whole line or string.
    re.compile(rf"^{_NAME} ?(?:==|~=|>=|<=|<|>) ?{_VERSION}(?=[,;]|\s*(?:#|$))"),
    re.compile(rf"""["']{_NAME}(?: == | ~= |>=|<=)(?=\d+\.\d){_VERSION}(?=["',;])"""),
    # A container image.
    re.compile(r"(?<![\w./-])(?P<name>[\w.-]+/[\w./-]+):(?P<version>v?\d+\.\d+(?![a-z])[\w.-]*)"),
)
_SETTING = re.compile(
    rf"(?i)(?<!\w)(?P<name>\w{{1,60}}[a-z][_-]?(?:version|_ver|_tag|_rev|_sha)){_ASSIGNED}{_VERSION}"
)
_OWN_VERSION = re.compile(rf"(?i)(?<![\w.-])(?P<name>_{{0,2}}version_{{0,2}}){_ASSIGNED}{_VERSION}")
# With a type, or as a tuple: `__version__: str = "1.2"` and `VERSION = (1, 2)`.
_OWN_VERSION_IN_CODE = re.compile(
    r"(?i)(?<![\w.-])_{0,2}version(?:_info)?_{0,2}(?::[^=\n]{1,40})? ?= ?[\"'(\[](?P<version>\d.*)"
)
# These have no name beside them. The rest of the line tells one from another.
_UNNAMED = re.compile(
    r"(?<![\w.])v?\d+\.\d+\.\d+[\w.+-]*"
    r"|\b(?=[0-9]{0,63}[a-f])[0-9a-f]{12,64}\b"
    r"|(?<=\")[\^~]\d[\d.]*(?=\")"
    r"|^v?\d[\d.]*(?=\s*$)"
)
_VARIABLE_SET = re.compile(r"""(?m)^(?:ARG |ENV |export )?(\w+) ?[:?]?= ?["']?(\d[\w.]*)""")
_VARIABLE_USED = re.compile(r"\$[{(]?(\w+)[})]?")
_SENTENCE = re.compile(r"[A-Za-z] [A-Za-z]+ $")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//)")
_LONGEST_LINE = 2000  # a longer one is minified, and counting its quotes would take too long


class Mention(NamedTuple):
    name: str
    version: str
    start: int
    """Of the version, in the whole text."""


class Move(NamedTuple):
    name: str
    old: tuple[Mention, ...]
    new: tuple[Mention, ...]


class AskedVersion(NamedTuple):
    version: str
    operator: str
    """As in a Python requirement. Empty for npm's `name@range`."""
    needs: tuple[str, ...] = ()

    def accepts(self, versions: Iterable[str]) -> bool:
        """Whether any of them is what it asks for."""
        if self.operator:
            spec = self.operator + self.version
            return any(requirements.accepts(spec, version) for version in versions)
        return any(node_packages.accepts(self.version, version) for version in versions)


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def is_version_file(path: str) -> bool:
    return posixpath.basename(path).lower() in ("version", "version.txt", ".version")


def is_for_people(path: str) -> bool:
    return path.endswith(_FOR_PEOPLE)


def searchable(revision: Revision, path: str) -> str | None:
    """A file's text; None if it is too large to search, or is only for people."""
    if is_for_people(path):
        return None
    try:
        text = revision.text(path)
    except Undetermined:  # past the limit on a child's output
        return None
    return text if len(text) <= limits.MEGABYTE else None


def moves(path: str, old: str, new: str) -> list[Move]:
    """The names that both texts give a version, and not the same one."""
    if is_for_people(path):
        return []
    shared = set(old.splitlines()) & set(new.splitlines())
    before, after = (_by_name(path, text, shared) for text in (old, new))
    return [
        Move(name, tuple(before[name]), tuple(after[name]))
        for name in before
        if name in after and _versions(before[name]) != _versions(after[name])
    ]


def moves_in_field(base: Target, head: Target, field: str) -> list[Move]:
    return moves(field, _as_text(getattr(base, field)), _as_text(getattr(head, field)))


def named_in_target(target: Target) -> set[tuple[str, str]]:
    """Each name and version in its commands and variables."""
    text = _as_text((*target.start_commands, target.install, target.build, _as_text(target.env)))
    mentions = chain.from_iterable(_by_name("", text, set()).values())
    return {(mention.name, mention.version) for mention in mentions}


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}={setting}" for name, setting in value.items())
    return "\n".join(map(str, value)) if isinstance(value, tuple) else str(value)


def changes_number(path: str, old: str | None, new: str | None) -> bool:
    """Of a data file. One that is too large to search may."""
    if is_code(path) or is_for_people(path):
        return False
    if old is None or new is None:
        return True
    changed = set(old.splitlines()) ^ set(new.splitlines())
    return any(re.search(r"\d", line) for line in changed)


def package_name(written: str) -> str:
    """One spelling for all, without any extras."""
    return canonicalize_name(written.partition("[")[0])


def pins(path: str, text: str) -> dict[str, AskedVersion]:
    """What a lock, a manifest or the install commands in any other file ask for, by name."""
    if "\n[[package" in f"\n{text}":  # the locks of uv, Poetry, PDM and Cargo, and pylock.toml
        try:
            lock = parse.toml(text)
        except parse.Malformed:
            return {}
        entries = map(table, [*array(lock, "package"), *array(lock, "packages")])
        return {package_name(str(entry.get("name"))): _locked(entry) for entry in entries}
    if is_container_file(path) or not names_dependencies(path):
        text = _install_commands(text)
    found = {}
    for name, mentions in _by_name(path, text, set()).items():
        last = mentions[-1]
        operator = re.search(r"[=~<>]+ ?$", text[max(0, last.start - 4) : last.start])
        found[package_name(name)] = AskedVersion(
            last.version, operator[0].strip() if operator else ""
        )
    return found


def _install_commands(script: str) -> str:
    """With the script's own variables filled in, as in `ARG V=2` and `pip install kit==$V`."""
    values = dict(_VARIABLE_SET.findall(script))
    script = _VARIABLE_USED.sub(lambda use: values.get(use[1], use[0]), script)
    lines = re.sub(r"\\\r?\n", " ", script).splitlines()
    return "\n".join(line for line in lines if re.match(r"[^#]*\b(install|add)\b", line))


def _locked(entry: dict[str, Any]) -> AskedVersion:
    listed = [*array(entry, "dependencies"), *table(entry, "dependencies")]
    # Poetry has a table of names, PDM a list of requirements, and uv a list of tables.
    needs = [str(table(one).get("name", one)) for one in listed]
    names = tuple(package_name(re.split(r"[^\w.-]", need)[0]) for need in needs)
    return AskedVersion(str(entry.get("version")), "==", names)


def with_versions_of(path: str, text: str, other: str) -> str:
    """`text`, with the versions that `other` names. All of `other` if they cannot be paired."""
    pairs: list[tuple[Mention, Mention]] = []
    for move in moves(path, text, other):
        if len(_versions(move.new)) == 1:
            pairs += [(mention, move.new[0]) for mention in move.old]
        elif len(move.old) == len(move.new):
            pairs += zip(move.old, move.new, strict=True)
        else:
            return other
    pieces, done = [], 0
    for mention, wanted in sorted(pairs, key=lambda pair: pair[0].start):
        pieces += [text[done : mention.start], wanted.version]
        done = mention.start + len(mention.version)
    return "".join(pieces) + text[done:]


def without_versions(text: str, moved: Iterable[Move]) -> str:
    """`text`, with the old and the new versions of these moves made alike."""
    named = set[str]().union(*(_versions(move.old + move.new) for move in moved))
    for version in sorted(named, key=len, reverse=True):
        text = text.replace(version, "\0")
    return text


def declared_version(path: str, text: str) -> str | None:
    """What a manifest or a package's first module gives as its own version."""
    if is_version_file(path):
        return text.strip()
    found = _OWN_VERSION.search(text) or _OWN_VERSION_IN_CODE.search(text)
    return found["version"] if found else None


def _versions(mentions: list[Mention] | tuple[Mention, ...]) -> set[str]:
    return {mention.version for mention in mentions}


def _by_name(path: str, text: str, skipped: set[str]) -> dict[str, list[Mention]]:
    found: dict[str, list[Mention]] = {}
    offset = 0
    for line, whole in zip(text.splitlines(), text.splitlines(keepends=True), strict=True):
        taken: set[int] = set()
        for name, version, start in () if line in skipped else _mentions(path, line):
            if taken.isdisjoint(span := range(start, start + len(version))):
                taken.update(span)
                found.setdefault(name, []).append(Mention(name, version, offset + start))
        offset += len(whole)
    return found


def _mentions(path: str, line: str) -> Iterator[Mention]:
    """The most telling first."""
    only_quoted = is_code(path) and len(line) <= _LONGEST_LINE
    for pattern in _PINS:
        for match in pattern.finditer(line):
            if not only_quoted or _is_quoted_or_comment(line[: match.start("name")]):
                yield _named(match)
    if names_dependencies(path):
        return  # its ecosystem has read it, and any other version is a linter's or its own
    yield from map(_named, _SETTING.finditer(line))
    if is_code(path):
        return
    yield from map(_named, _OWN_VERSION.finditer(line))
    rest = _UNNAMED.sub("", line).strip()
    for match in _UNNAMED.finditer(line):
        if not _SENTENCE.search(line[max(0, match.start() - 40) : match.start()]):
            yield Mention(rest, match[0], match.start())


def _named(match: re.Match[str]) -> Mention:
    return Mention(match["name"], match["version"], match.start("version"))


def _is_quoted_or_comment(before: str) -> bool:
    return any(before.count(quote) % 2 for quote in "\"'`") or bool(_COMMENT.search(before))
