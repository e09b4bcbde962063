"""Editing Python requirements in place: the specifier of one, and the pins of a whole file.

To lock a file again, uv resolves the project before and after the edits, and only the difference
is written. So its comments, order and options stay.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from packaging.requirements import Requirement

from drift_bot.ecosystems.failures import Unresolvable
from drift_bot.ecosystems.protocol import InstallContext, InstallPlan
from drift_bot.ecosystems.python import manifest, pip, requirements
from drift_bot.ecosystems.python.requirements import accepts
from drift_bot.editors.edit import Edit, edit_file

_CLAUSE = r"(?:[<>=!~]=|===|[<>])=?[ \t]*[\w.*+!-]+"
_SPECIFIER = rf"(?P<specifier>{_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*)"
# Poetry writes its specifiers in brackets: `requests (>=2.32,<3.0)`.
_REQUIREMENT = re.compile(
    rf"\s*[\w.-]+(?:[ \t]*\[[^\]]*\])?(?P<written>[ \t]*\(?[ \t]*{_SPECIFIER}(?:[ \t]*\))?)?"
)
# A line, those that its backslashes join to it, and the indented comments below, such as `# via`.
_ENTRY = re.compile(r"(?m)^(?:[^#\n]*\\\r?\n)*.*\n?(?:[ \t]+#.*\n?)*")
_HASHES = re.compile(r"((?:\s|\\\r?\n)+)--hash[= ]\S+(?:(?:\s|\\\r?\n)+--hash[= ]\S+)*")


class Rewriter(Struct, frozen=True):
    """Gives requirements the specifiers that some edits call for."""

    edits: Mapping[str, Edit]
    """By name."""
    python: str
    """The version that the target runs on. A requirement for another Python is left alone."""
    unbind_others: bool = False
    used: set[str] = set()
    """The names of the edits that it has found a requirement for."""

    def line(self, line: str | Requirement) -> str:
        """Rewrite a requirement's specifier. Any other text comes back as it is."""
        text = str(line)
        found = _requirement_in(text)
        match = _REQUIREMENT.match(text)
        if not (found and match) or found.url or not requirements.applies(found, self.python):
            return text
        old = match["specifier"] or ""
        if (new := self.specifier(found.name, old)) == old:
            return text
        if not old:
            return text[: match.end()] + new + text[match.end() :]
        start, end = match.span("specifier" if new else "written")
        return text[:start] + new + text[end:]

    def specifier(self, name: str, old: str) -> str:
        """Return the specifier that replaces `old`. An empty one allows any version."""
        edit = self.edits.get(name)
        if edit is None or edit.version is None:
            return "" if self.unbind_others else old
        self.used.add(name)
        if edit.this_python_only:
            return ""  # a new requirement, with a marker, gives the version
        clauses = [clause.strip() for clause in old.split(",") if clause.strip()]
        # A clause in one of Poetry's own forms is never kept.
        kept = [clause for clause in clauses if accepts(clause, edit.version, if_invalid=False)]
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
            series = requirements.series(self.python)
            return f"{edit.name}=={edit.version}; python_version >= '{series}'"
        return edit.name + self.specifier(edit.name, "")


def _requirement_in(entry: str) -> Requirement | None:
    return requirements.parse("".join(requirements.lines(entry)[:1]).removesuffix("\\"))


def appended(text: str, lines: Sequence[str]) -> str:
    if text and not text.endswith("\n"):
        text += "\n"
    return text + "".join(f"{line}\n" for line in lines)


class _Pin(NamedTuple):
    requirement: Requirement
    version: str
    hash_options: list[str]


def is_lock(plan: InstallPlan) -> bool:
    """Tell whether the target's requirements file is a lock. One with ranges is a manifest."""
    if lists := requirements.compiled_by(plan).lists:
        return plan.lock_name not in lists
    return requirements.in_lock(plan).all_pinned


def relock(context: InstallContext, rewriter: Rewriter, *, keep_others: bool) -> None:
    """Rewrite the pins that the edits move, drop those no longer needed, and add new ones."""
    listed = requirements.in_lock(context)
    before = after = _resolve(context, rewriter, keep_others)
    # After a merge, the sources may be at odds with each other until they are edited.
    with contextlib.suppress(Unresolvable):
        before = _resolve(context, Rewriter({}, rewriter.python), keep_others=True)
    repinner = Rewriter({name: Edit(name, after[name].version) for name in after}, rewriter.python)

    def updated(entry: re.Match[str]) -> str:
        old = _requirement_in(entry[0])
        if not (old and requirements.pinned_version(old)):
            return entry[0]
        if not (new := after.get(old.name)):
            return "" if old.name in before else entry[0]
        if new.version in old.specifier or not requirements.applies(old, rewriter.python):
            return entry[0]
        text = repinner.line(entry[0])
        # The new hashes are laid out as the old ones were.
        return _HASHES.sub(lambda hashes: hashes[1].join(["", *new.hash_options]), text)

    for file in listed.files:
        edit_file(context.checkout, file, lambda text: _ENTRY.sub(updated, text))

    # Some lists pin only what the project itself imports, and should stay that short.
    is_complete = requirements.compiled_by(context).lists or before.keys() <= listed.pins.keys()
    for name in sorted(after.keys() - listed.pins):
        if is_complete or (name in rewriter.edits and not rewriter.edits[name].follows):
            edit_file(context.checkout, listed.files[0], partial(_with_pin, after[name]))


def _with_pin(pin: _Pin, text: str) -> str:
    """Insert an entry before the first package that sorts after it."""
    new = " \\\n    ".join([str(pin.requirement), *pin.hash_options])
    for entry in _ENTRY.finditer(text):
        other = _requirement_in(entry[0])
        if other and other.name > pin.requirement.name:
            return f"{text[: entry.start()]}{new}\n{text[entry.start() :]}"
    return appended(text, [new])


def _resolve(context: InstallContext, rewriter: Rewriter, keep_others: bool) -> dict[str, _Pin]:
    """Have uv work out the pins that the edited project would get."""
    listed = requirements.in_lock(context)
    command = requirements.compiled_by(context)
    rows = pip.index_options(context, *command.lists)
    if command.lists:
        source = requirements.read(context.revision, *command.lists)
        rows += dict.fromkeys(source.index_options)  # uv refuses an index that is named twice
        rows += map(rewriter.line, source.requirements)
        limits = list(map(rewriter.line, source.constraints))
    else:
        # With no `.in` file, the pins say what is wanted, but not in which version.
        source = listed
        unbinding = replace(rewriter, unbind_others=True)
        dropped = {edit.name for edit in rewriter.edits.values() if edit.version is None}
        rows += [unbinding.line(need) for need in listed.requirements if need.name not in dropped]
        limits = list(map(unbinding.line, listed.constraints))
    # What any of the project's manifests asks of a pinned package, and gets, must go on holding.
    files = manifest.sources(context) + manifest.further_sources(context)
    for need in manifest.asked_in(context, files):
        pinned = listed.pins.get(need.name)
        if pinned and not need.url and accepts(need.specifier, pinned):
            limits.append(rewriter.line(need))
    for edit in rewriter.edits.values():
        if edit.version and edit.follows:
            limits.append(f"{edit.name}=={edit.version}")
        elif edit.version:
            rows.append(f"{edit.name}=={edit.version}")

    # uv prefers the versions that it finds in its output file.
    preferred = [f"{name}=={version}" for name, version in listed.pins.items() if keep_others]
    output = pip.scratch_list(context, "resolved.txt", preferred)
    wanted = pip.scratch_list(context, "wanted.in", rows + source.references)
    options = [f"--constraint={pip.scratch_list(context, 'limits.txt', limits)}"]
    if "--universal" in command.options:
        options.append("--universal")
    if any("--hash" in context.revision.text(file) for file in listed.files):
        options.append("--generate-hashes")
    pip.uv_pip(context, "compile", wanted, "--output-file", output, *options)
    return _pins_in(output.read_text(), rewriter.python)


def _pins_in(compiled: str, python: str) -> dict[str, _Pin]:
    pins = {}
    for line in requirements.lines(compiled):
        pin = requirements.parse(line)
        version = requirements.pinned_version(pin) if pin else None
        # A universal lock may have one pin for each Python.
        if pin and version and (pin.name not in pins or requirements.applies(pin, python)):
            pins[pin.name] = _Pin(pin, version, re.findall(r"--hash=\S+", line))
    return pins
