"""Pieces of the shell commands that hold a package back. They are pasted at a repository's root."""

import re
import shlex
from collections.abc import Sequence

_SPECIAL_IN_PATTERN = re.compile(r"[^\w=<>,: -]")
_SPECIAL_IN_REPLACEMENT = re.compile(r"[\\/$@]")


def in_folder(folder: str, command: str) -> str:
    if folder == ".":
        return command
    # "./" keeps `cd` from reading the name as an option, or looking for it in CDPATH.
    return f"(cd {shlex.quote(f'./{folder}')} && {command})"


def argument(path: str) -> str:
    """A path that no program takes for an option."""
    return f"./{path}" if path.startswith("-") else path


def replace_text(file: str, old: str, new: str) -> str:
    return edit(file, [substitution(old, new)])


def substitution(old: str, new: str) -> str:
    """Replace `old` wherever it is not part of a longer name or version."""
    return rf"s/(?<![\w.-]){_as_pattern(old)}(?![\w.])/{_as_replacement(new)}/g"


def line_substitution(start: str, new: str) -> str:
    """Replace the first word of each line that begins with `start`."""
    return rf"s/^{_as_pattern(start)}\S+/{_as_replacement(new)}/"


def edit(file: str, substitutions: Sequence[str]) -> str:
    """With Perl, since it comes with git, and `sed -i` differs between Linux and macOS."""
    name = shlex.quote(argument(file))
    if len(substitutions) == 1:
        return f"perl -pi -e {shlex.quote(substitutions[0])} {name}"
    options = [f"-e {shlex.quote(f'{one};')}" for one in substitutions]
    return " \\\n  ".join(["perl -pi", *options, name])


def _as_pattern(text: str) -> str:
    return _SPECIAL_IN_PATTERN.sub(r"\\\g<0>", text)


def _as_replacement(text: str) -> str:
    return _SPECIAL_IN_REPLACEMENT.sub(r"\\\g<0>", text)
