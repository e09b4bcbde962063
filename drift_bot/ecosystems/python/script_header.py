"""Scripts that declare their own dependencies.

https://packaging.python.org/en/latest/specifications/inline-script-metadata/
"""

import posixpath
import re
import tomllib
from pathlib import Path
from typing import Any

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import commands, paths
from drift_bot.git.revision import Revision

_OPENING = "# /// script"
_HEADER = re.compile(r"(?m)^# /// script[ \t]*\r?\n((?:#(?: [^\r\n]*)?\r?\n)+)# ///[ \t]*\r?$")
_RUNNER = re.compile(r"\b(?:uv|pipx|hatch|pdm)\s+(?:\S+\s+)*?run\b(.*)")
_SHELL_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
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
        return tomllib.loads(toml_in(header))
    except tomllib.TOMLDecodeError:
        return {"malformed": header[1]}


def script_of(revision: Revision, target: Target) -> str | None:
    """The first file with a header that the target runs or imports."""
    texts = commands.of_program(target)
    names = commands.words(texts)
    if target.source[0] == "import":
        names.append(names[0].replace(".", "/") + ".py")
    places = commands.folders(texts, target.folder)
    files = (paths.resolve(revision, f"{at}/{name}").path for name in names for at in places)
    return next((file for file in files if read(revision, file) is not None), None)


def is_obeyed(target: Target, script: str) -> bool:
    """Whether the header decides, even inside a project. `python script.py` ignores it."""
    if target.source[0] == "import":
        return False
    steps = [step for text in commands.of_program(target) for step in re.split(r"[;&|]+", text)]
    return any(_starts(step, posixpath.basename(script)) for step in steps)


def _starts(step: str, name: str) -> bool:
    """Whether a command is that script itself, or hands it straight to a runner such as uv."""
    if runner := _RUNNER.search(step):
        step = runner[1]
    follows_option = False
    for word in _SHELL_WORD.findall(step):
        program = posixpath.basename(word.strip("\"'"))
        if program == name:
            return True
        is_setting = word.startswith("-") or "=" in word
        if _INTERPRETER.fullmatch(program) or not (is_setting or follows_option):
            return False
        follows_option = word.startswith("-") and "=" not in word
    return False


def disable(script: Path) -> None:
    """So that `uv run` takes the tree as we installed it, and makes no environment of its own."""
    opening = _OPENING.encode()
    script.write_bytes(script.read_bytes().replace(opening, opening.replace(b"///", b"---")))
