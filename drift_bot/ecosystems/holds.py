"""Pieces of the shell commands that hold a package back. They are pasted at a repository's root."""

import re
import shlex

_SPECIAL_IN_PATTERN = re.compile(r"[^\w=<>,: -]")
_SPECIAL_IN_REPLACEMENT = re.compile(r"[\\/$@]")


def in_folder(folder: str, command: str) -> str:
    if folder == ".":
        return command
    # "./" keeps `cd` from reading the name as an option, or looking for it in CDPATH.
    return f"(cd {shlex.quote(f'./{folder}')} && {command})"


def replace_text(file: str, old: str, new: str) -> str:
    """Replace `old` wherever it is not part of a longer name or version.

    Perl, since it comes with git, and `sed -i` differs between Linux and macOS.
    """
    pattern = _SPECIAL_IN_PATTERN.sub(r"\\\g<0>", old)
    replacement = _SPECIAL_IN_REPLACEMENT.sub(r"\\\g<0>", new)
    script = rf"s/(?<![\w.-]){pattern}(?![\w.])/{replacement}/g"
    return shlex.join(["perl", "-pi", "-e", script, f"./{file}"])
