"""Scripts that declare their own dependencies.

https://packaging.python.org/en/latest/specifications/inline-script-metadata/
"""

import posixpath
import re
from itertools import product
from pathlib import Path
from typing import Any

from drift_bot.core import parse, shell
from drift_bot.core.config.model import Target
from drift_bot.ecosystems import paths
from drift_bot.git.revision import Revision

_OPENING = "# /// script"
_HEADER = re.compile(r"(?m)^# /// script[ \t]*\r?\n((?:#(?: [^\r\n]*)?\r?\n)+)# ///[ \t]*\r?$")
_INTERPRETER = re.compile(r"python[\d.]*")


def find(text: str) -> re.Match[str] | None:
    return _HEADER.search(text)


def toml_in(header: re.Match[str]) -> str:
    return "".join(line[2:] + "\n" for line in header[1].splitlines())


def with_toml(text: str, toml: str) -> str:
    header = find(text)
    assert header
    commented = "".join(f"# {line}".rstrip() + "\n" for line in toml.splitlines())
    return text[: header.start(1)] + commented + text[header.end(1) :]


def read(revision: Revision, file: str) -> dict[str, Any] | None:
    """None for a file with no header. One that is malformed is for uv to refuse."""
    if posixpath.splitext(file)[1] not in ("", ".py") or not (header := find(revision.text(file))):
        return None
    try:
        return parse.toml(toml_in(header))
    except parse.Malformed:
        return {"malformed": header[1]}


def script_of(revision: Revision, target: Target) -> str | None:
    """The first file with a header that the target runs or imports."""
    texts = target.start_commands
    names = shell.mentioned(texts)
    if target.source[0] == "import":
        names.append(names[0].replace(".", "/") + ".py")
    places = paths.folders_entered(texts, target.folder)
    files = (paths.resolve(revision, f"{at}/{name}").path for name, at in product(names, places))
    return next((file for file in files if read(revision, file) is not None), None)


def is_obeyed(target: Target, script: str) -> bool:
    """Whether the header decides, even inside a project. `python script.py` ignores it."""
    if target.source[0] == "import":
        return False
    commands = shell.commands("\n".join(target.start_commands))
    return any(_starts(command, posixpath.basename(script)) for command in commands)


def _starts(command: shell.Command, name: str) -> bool:
    """Whether a command is that script itself, or hands it straight to a runner such as uv."""
    words = command.words
    if command.program in ("uv", "pipx", "hatch", "pdm") and "run" in words:
        words = words[words.index("run") + 1 :]
    follows_option = False
    for word in words:
        if posixpath.basename(word) == name:
            return True
        if _INTERPRETER.fullmatch(posixpath.basename(word)):
            return False
        if not (word.startswith("-") or follows_option):
            return False
        follows_option = word.startswith("-") and "=" not in word
    return False


def disable(script: Path) -> None:
    """So that `uv run` takes the tree as we installed it, and makes no environment of its own."""
    opening = _OPENING.encode()
    script.write_bytes(script.read_bytes().replace(opening, opening.replace(b"///", b"---")))
