"""Rewriting the version specifier of a Python requirement, and leaving the rest as it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_name

from drift_bot.ecosystems.python import packages
from drift_bot.ecosystems.python.requirements_file import parse
from drift_bot.editors.edit import Edit

_CLAUSE = r"(?:[<>=!~]=|===|[<>])=?[ \t]*[\w.*+!-]+"
_SPECIFIER = rf"(?P<specifier>{_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*)"
# Poetry writes its specifiers in brackets: `requests (>=2.32,<3.0)`.
_REQUIREMENT = re.compile(
    rf"\s*[\w.-]+(?:[ \t]*\[[^\]]*\])?(?P<written>[ \t]*\(?[ \t]*{_SPECIFIER}(?:[ \t]*\))?)?"
)


@dataclass(frozen=True)
class Rewriter:
    edits: Mapping[str, Edit]
    """By name."""
    python: str
    """The version that the target runs on. A requirement for another Python is left alone."""
    unbind_others: bool = False
    used: set[str] = field(default_factory=set)
    """The names of the edits that it has found a requirement for."""

    def line(self, line: str) -> str:
        """A requirement as it should read. Any other text comes back as it is."""
        requirement, match = parse(_without_comment(line)), _REQUIREMENT.match(line)
        if requirement is None or requirement.url or match is None:
            return line
        if not packages.applies(requirement, self.python):
            return line
        old = match["specifier"] or ""
        new = self.specifier(canonicalize_name(requirement.name), old)
        if new == old:
            return line
        if not old:
            return line[: match.end()] + new + line[match.end() :]
        start, end = match.span("specifier" if new else "written")
        return line[:start] + new + line[end:]

    def specifier(self, name: str, old: str) -> str:
        """What replaces `old`. Empty for any version."""
        edit = self.edits.get(name)
        if edit is None or edit.version is None:
            return "" if self.unbind_others else old
        self.used.add(name)
        if edit.this_python_only:
            return ""
        clauses = [clause.strip() for clause in old.split(",") if clause.strip()]
        kept = [clause for clause in clauses if _accepts(clause, edit.version)]
        if edit.follows and kept == clauses:
            return old
        # A project that pins exactly goes on doing so.
        if pin := re.fullmatch(r"(===?\s*)[^*,]+", old):
            return pin[1] + edit.version
        if not (edit.bound or edit.follows):
            return f"=={edit.version}"
        if kept != clauses:
            kept.insert(0, f">={edit.version}")
        if edit.bound:
            kept = [clause for clause in kept if not clause.startswith("<")] + [edit.bound]
        return ",".join(kept)

    def new_requirement(self, edit: Edit) -> str:
        if edit.this_python_only:
            series = ".".join(self.python.split(".")[:2])
            return f"{edit.name}=={edit.version}; python_version >= '{series}'"
        return edit.name + self.specifier(edit.name, "")


def _accepts(clause: str, version: str) -> bool:
    try:
        return Specifier(clause).contains(version, prereleases=True)
    except InvalidSpecifier:
        return False


def _without_comment(line: str) -> str:
    return re.sub(r"(^|\s)#.*|\\\s*$", "", line).strip()
