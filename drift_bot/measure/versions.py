"""Versions that a file or a command names, whatever tool reads it.

A match is only a suspicion. It costs one mix, with the old version put back, which shows whether
it matters. So the patterns must leave out only what does reach a model in ordinary work:
bounds and defaults in a schema, model names, and prose.
"""

import posixpath
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from drift_bot.core import limits, parse
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.documents import array, table
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.python import requirements
from drift_bot.ecosystems.python.requirements import canonicalize_name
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

# The limits on repeats keep a very long line quick to search.
_NAME = r"(?<![\w./@-])(?P<name>[\w@./-]{0,100}[A-Za-z][\w.-]{0,40}(?:\[[\w,-]{1,80}\])?)"
# Eight digits are a date, as in a model's name on Vertex.
_VERSION = r"(?P<version>[\^~v]?(?!\d{8}\b)\d[\w.+!*-]{0,80}|[0-9a-f]{12,64}\b)"
_IS_SET = rf"""["']?\s{{0,9}}[:=?]{{1,2}}\s{{0,9}}["']?{_VERSION}"""
_PINS = (
    # kit==2 and kit@2
    rf"{_NAME}(?:===?|~=|@|@sha256:){_VERSION}",
    # With spaces or a range it reads like a condition, unless it is the whole line or string.
    rf"^{_NAME} ?(?:==|~=|>=|<=|<|>) ?{_VERSION}(?=[,;]|\s*(?:#|$))",
    rf"""["']{_NAME}(?: == | ~= |>=|<=)(?=\d+\.\d){_VERSION}(?=["',;])""",
    # A container image, as in acme/kit:2.0
    r"(?<![\w./-])(?P<name>[\w.-]+/[\w./-]+):(?P<version>v?\d+\.\d+(?![a-z])[\w.-]*)",
)
# KIT_VERSION=2
_SETTING = rf"(?i)(?<!\w)(?P<name>\w{{1,60}}[a-z][_-]?(?:version|_ver|_tag|_rev|_sha)){_IS_SET}"
# version: 2
_OWN_VERSION = rf"(?i)(?<![\w.-])(?P<name>_{{0,2}}version_{{0,2}}){_IS_SET}"
# With a type, or as a tuple: `__version__: str = "1.2"` and `VERSION = (1, 2)`.
_OWN_VERSION_IN_CODE = (
    r"(?i)(?<![\w.-])_{0,2}version(?:_info)?_{0,2}(?::[^=\n]{1,40})? ?= ?[\"'(\[](?P<version>\d.*)"
)
# These have no name beside them: 1.2.3, a commit's id, "^2", and a number alone on its line.
_UNNAMED = (
    r"(?<![\w.])v?\d+\.\d+\.\d+[\w.+-]*"
    r"|\b(?=[0-9]{0,63}[a-f])[0-9a-f]{12,64}\b"
    r"|(?<=\")[\^~]\d[\d.]*(?=\")"
    r"|^v?\d[\d.]*(?=\s*$)"
)
_VARIABLE_SET = r"""(?m)^(?:ARG |ENV |export )?(\w+) ?[:?]?= ?["']?(\d[\w.]*)"""
_LONGEST_LINE = 2000  # a longer one is minified, and counting its quotes would take too long


class Mention(NamedTuple):
    version: str
    start: int
    """Of the version, in the whole text."""


class Move(NamedTuple):
    """The places in two texts that give one name different versions."""

    name: str
    old: list[Mention]
    new: list[Mention]


class AskedVersion(NamedTuple):
    """What a file asks for, of one package."""

    version: str
    operator: str
    """As in a Python requirement. Empty for npm's `name@range`."""
    needs: tuple[str, ...] = ()

    def accepts(self, versions: Iterable[str]) -> bool:
        """Whether any of them is what it asks for."""
        accepts = requirements.accepts if self.operator else node_packages.accepts
        return any(accepts(self.operator + self.version, version) for version in versions)


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def is_version_file(path: str) -> bool:
    return posixpath.basename(path).lower() in ("version", "version.txt", ".version")


def package_name(written: str) -> str:
    """Normalise a package's name, and drop any extras."""
    return canonicalize_name(written.partition("[")[0])


def searchable(revision: Revision, path: str) -> str | None:
    """Read a file's text. None if it is too large to search, or is only for people."""
    try:
        text = None if path.endswith(_FOR_PEOPLE) else revision.text(path)
    except Undetermined:  # past the limit on a child's output
        return None
    return None if text and len(text) > limits.MEGABYTE else text


# What moved between two texts


def moves(path: str, old: str, new: str) -> list[Move]:
    """Find the names that both texts give a version, and not the same one."""
    if path.endswith(_FOR_PEOPLE):
        return []
    shared = set(old.splitlines()) & set(new.splitlines())
    before, after = (_by_name(path, text, shared) for text in (old, new))
    found = [Move(name, before[name], after[name]) for name in before if name in after]
    return [move for move in found if _versions(move.old) != _versions(move.new)]


def moves_in_field(base: Target, head: Target, field: str) -> list[Move]:
    return moves(field, _as_text(getattr(base, field)), _as_text(getattr(head, field)))


def changes_number(path: str, old: str | None, new: str | None) -> bool:
    """Whether a line with a number changed in a data file. If it is too large, one may have."""
    if path.endswith(_CODE + _FOR_PEOPLE):
        return False
    if old is None or new is None:
        return True
    return any(re.search(r"\d", line) for line in set(old.splitlines()) ^ set(new.splitlines()))


def with_versions_of(path: str, text: str, other: str) -> str:
    """Give `text` the versions that `other` names. If they cannot be paired, return `other`."""
    wanted: dict[Mention, Mention] = {}
    for move in moves(path, text, other):
        if len(_versions(move.new)) == 1:
            wanted |= dict.fromkeys(move.old, move.new[0])
        elif len(move.old) == len(move.new):
            wanted |= zip(move.old, move.new, strict=True)
        else:
            return other
    pieces, done = [], 0
    for mention in sorted(wanted, key=lambda mention: mention.start):
        pieces += [text[done : mention.start], wanted[mention].version]
        done = mention.start + len(mention.version)
    return "".join(pieces) + text[done:]


def without_versions(text: str, moved: Iterable[Move]) -> str:
    """Blank out the old and the new versions of these moves."""
    named = set[str]().union(*(_versions(move.old + move.new) for move in moved))
    for version in sorted(named, key=len, reverse=True):
        text = text.replace(version, "\0")
    return text


# What one text names


def declared_version(path: str, text: str) -> str | None:
    """Find what a manifest or a package's first module gives as its own version."""
    if is_version_file(path):
        return text.strip()
    found = re.search(_OWN_VERSION, text) or re.search(_OWN_VERSION_IN_CODE, text)
    return found["version"] if found else None


def named_in_target(target: Target) -> set[tuple[str, str]]:
    """Find each name and version in a target's commands and variables."""
    text = _as_text((*target.start_commands, target.install, target.build, _as_text(target.env)))
    found: set[tuple[str, str]] = set()
    for name, mentions in _by_name("", text).items():
        found.update((name, mention.version) for mention in mentions)
    return found


def pins(path: str, text: str) -> dict[str, AskedVersion]:
    """Read what a lock, a manifest, or the install commands in any other file ask for."""
    if "\n[[package" in f"\n{text}":  # the locks of uv, Poetry, PDM and Cargo, and pylock.toml
        return _locked(text)
    if is_container_file(path) or not names_dependencies(path):
        # A script's own variables are filled in, as in `ARG V=2` and `pip install kit==$V`.
        values = dict(re.findall(_VARIABLE_SET, text))
        script = re.sub(r"\$[{(]?(\w+)[})]?", lambda use: values.get(use[1], use[0]), text)
        lines = re.sub(r"\\\r?\n", " ", script).splitlines()
        text = "\n".join(line for line in lines if re.match(r"[^#]*\b(install|add)\b", line))
    found = {}
    for name, (*_, last) in _by_name(path, text).items():
        before = re.search(r"[=~<>]+ ?$", text[max(0, last.start - 4) : last.start])
        found[package_name(name)] = AskedVersion(last.version, before[0].strip() if before else "")
    return found


def _locked(text: str) -> dict[str, AskedVersion]:
    try:
        lock = parse.toml(text)
    except parse.Malformed:
        return {}
    found = {}
    for entry in map(table, [*array(lock, "package"), *array(lock, "packages")]):
        # Poetry has a table of names, PDM a list of requirements, and uv a list of tables.
        listed = [*array(entry, "dependencies"), *table(entry, "dependencies")]
        needs = [str(table(one).get("name", one)) for one in listed]
        names = tuple(package_name(re.split(r"[^\w.-]", need)[0]) for need in needs)
        version = str(entry.get("version"))
        found[package_name(str(entry.get("name")))] = AskedVersion(version, "==", names)
    return found


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}={setting}" for name, setting in value.items())
    return "\n".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _versions(mentions: list[Mention]) -> set[str]:
    return {mention.version for mention in mentions}


def _by_name(path: str, text: str, skipped_lines: Container[str] = ()) -> dict[str, list[Mention]]:
    """Find every version in a text, under the name that it stands beside."""
    found: dict[str, list[Mention]] = {}
    offset = 0
    for line, whole in zip(text.splitlines(), text.splitlines(keepends=True), strict=True):
        taken: set[int] = set()
        for name, (start, end) in () if line in skipped_lines else _in_line(path, line):
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                found.setdefault(name, []).append(Mention(line[start:end], offset + start))
        offset += len(whole)
    return found


def _in_line(path: str, line: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield each name with the place of its version. The most telling come first."""
    for pattern in _PINS:
        for match in re.finditer(pattern, line):
            # In code, `count==1` is a condition unless it is in a string or a comment.
            if is_code(path) and len(line) <= _LONGEST_LINE:
                before = line[: match.start("name")]
                is_quoted = any(before.count(quote) % 2 for quote in "\"'`")
                if not (is_quoted or re.search(r"(?:^|\s)(?:#|//)", before)):
                    continue
            yield match["name"], match.span("version")
    if names_dependencies(path):
        return  # its ecosystem has read it, and any other version is a linter's or its own
    for pattern in [_SETTING] if is_code(path) else [_SETTING, _OWN_VERSION]:
        yield from ((match["name"], match.span("version")) for match in re.finditer(pattern, line))
    if not is_code(path):
        name = re.sub(_UNNAMED, "", line).strip()  # the rest of the line tells one from another
        for match in re.finditer(_UNNAMED, line):
            words_before = line[max(0, match.start() - 40) : match.start()]
            if not re.search(r"[A-Za-z] [A-Za-z]+ $", words_before):  # or it is in a sentence
                yield name, match.span()
