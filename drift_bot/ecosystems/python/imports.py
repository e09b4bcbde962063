"""A guess at which installed files a program will import, made without running any of it.

It only decides what is compiled ahead of time. Python compiles whatever the guess leaves out.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from drift_bot.core import shell
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import join, parent

# A statement at the margin, or an import that is one level in.
_STATEMENT = re.compile(
    rb"^(?:(?P<opening>def|class|async|if|try|else|elif|except|with|for)\b(?P<condition>.*)"
    rb"|(?P<indent> {4})?(?:import (?P<modules>[\w., ]+)"
    rb"|from (?P<package>[\w.]+) import (?P<names>\([^)]*\)|.*)))",
    re.MULTILINE,
)
_COMMENT = re.compile(rb"#.*")


class Import(NamedTuple):
    """`import module`, or `from module import name`."""

    module: str
    name: str = ""


def likely(context: InstallContext, venv: Venv, installed: Iterable[str]) -> Iterator[str]:
    """Yield those of the `installed` files that the target imports as it starts."""
    target, revision = context.target, context.revision
    words = shell.mentioned(target.start_commands)
    scripts = [join(target.folder, word) for word in words if word.endswith(".py")]
    roots = [*map(parent, scripts), target.folder, join(context.recipe.project, "src")]
    # The project's own modules come before installed ones of the same name.
    files = dict.fromkeys(installed, venv.site_packages)
    for root in reversed(roots):
        own = (path.removeprefix(f"{root}/") for path in revision.below(root))
        files |= dict.fromkeys(own, context.checkout / root)
    # A word may be a module, as after `-m`; a script; or a command that a package installed.
    start = [*map(Import, words), *(Import(f"{word}.__main__") for word in words)]
    programs = [context.checkout / script for script in scripts]
    programs += [venv.path / "bin" / word for word in words if not re.search("/|python", word)]
    for program in programs:
        start += _imports(_read(program), "")[0]
    for file in reachable(start, files):
        if files[file] is venv.site_packages:
            yield file


def reachable(start: Iterable[Import], files: Mapping[str, Path]) -> Iterator[str]:
    """Yield each file that these imports lead to.

    `files` maps each path that can be imported, such as "a/b.py", to the folder that it starts at.
    """
    pending = list(start)
    seen: set[Import] = set()
    origins: dict[str, dict[str, str]] = {}  # for each module, where its lazy names come from
    while pending:
        if (wanted := pending.pop()) in seen:
            continue
        seen.add(wanted)
        module, name = wanted
        if module not in origins:
            origins[module] = {}
            pending.append(Import(module.rpartition(".")[0]))
            if file := _file_of(module, files):
                yield file
                package = file.rpartition("/")[0].replace("/", ".")
                eager, lazy = _imports(_read(files[file] / file), package)
                pending += eager
                origins[module] = {one.name: one.module for one in lazy}
        if name and name in origins[module]:
            pending.append(Import(origins[module][name], name))
        elif name:
            pending.append(Import(f"{module}.{name}"))


def _file_of(module: str, files: Mapping[str, Path]) -> str | None:
    stem = module.replace(".", "/")
    return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in files), None)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return b""


def _imports(source: bytes, package: str) -> tuple[list[Import], list[Import]]:
    """List the imports that run when a file does, and those that run once their name is asked for.

    A module with a `__getattr__` usually lists the second kind under `if TYPE_CHECKING`.
    """
    eager: list[Import] = []
    lazy: list[Import] = []
    runs = for_typing = False
    for match in _STATEMENT.finditer(source):
        if match["opening"]:
            runs = match["opening"] in (b"try", b"else")
            for_typing = b"TYPE_CHECKING" in match["condition"]
        elif runs or not match["indent"]:
            eager += _listed(match, package)
        elif for_typing:
            lazy += _listed(match, package)
    return eager, lazy if b"__getattr__" in source else []


def _listed(statement: re.Match[bytes], package: str) -> Iterator[Import]:
    if statement["modules"]:
        yield from map(Import, _names(statement["modules"]))
        return
    module = statement["package"].decode()
    # A relative import starts from the file's own package, and each further dot goes one up.
    if dots := len(module) - len(module.lstrip(".")):
        module = f"{package.rsplit('.', dots - 1)[0]}.{module[dots:]}".strip(".")
    yield from (Import(module, name) for name in _names(statement["names"]))


def _names(listed: bytes) -> list[str]:
    items = _COMMENT.sub(b"", listed).strip(b"() \r").split(b",")
    return [words[0].decode(errors="replace") for item in items if (words := item.split())]
