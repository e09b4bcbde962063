"""A guess at which installed files a program will import, made without running any of it.

It only decides what is compiled ahead of time. Python compiles whatever the guess leaves out.
"""

import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

# Imports outside any function or class: at the margin, or one level in, below `if` or `try`.
_STATEMENT = re.compile(
    rb"^(?:(?P<opening>def|class|async|if|try|else|elif|except|with|for)\b(?P<condition>.*)"
    rb"|(?P<indent> {4})?(?:import (?P<modules>[\w., ]+)"
    rb"|from (?P<package>[\w.]+) import (?P<names>\([^)]*\)|.*)))",
    re.MULTILINE,
)
_COMMENT = re.compile(rb"#.*")


def reachable(programs: Iterable[bytes], root: Path, files: Container[str]) -> list[str]:
    """Those of `files`, which are below `root`, that the `programs` import as they start."""
    pending = [wanted for source in programs for wanted in _statements(source, "", eager=True)]
    # By module: the names that it gives only to a type checker, and where each comes from.
    lazy: dict[str, dict[str, str]] = {}
    found, seen = [], set()
    while pending:
        module, name = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        if module not in lazy:
            stem = module.replace(".", "/")
            file = next(
                (one for one in (f"{stem}/__init__.py", f"{stem}.py") if one in files), None
            )
            source = _read(root / file) if file else b""
            package = module if file == f"{stem}/__init__.py" else module.rpartition(".")[0]
            found += [file] if source and file else []
            pending += [(module.rpartition(".")[0], ""), *_statements(source, package, eager=True)]
            # A package with a `__getattr__` imports such a name when somebody asks for it.
            deferred = _statements(source, package, eager=False) if b"__getattr__" in source else ()
            lazy[module] = {given: origin for origin, given in deferred}
        if name:
            origin = lazy[module].get(name)
            pending.append((origin, name) if origin else (f"{module}.{name}", ""))
    return found


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _statements(source: bytes, package: str, *, eager: bool) -> Iterator[tuple[str, str]]:
    """Each module with a name taken from it: those that run, or else those for a type checker."""
    block = b""
    for match in _STATEMENT.finditer(source):
        if match["opening"]:
            block = b"typing" if b"TYPE_CHECKING" in match["condition"] else match["opening"]
            continue
        within = block if match["indent"] else b"try"
        if within not in ((b"try", b"else") if eager else (b"typing",)):
            continue
        if match["modules"]:
            yield from ((module, "") for module in _names(match["modules"]))
        else:
            module = _absolute(match["package"].decode(), package)
            yield module, ""
            yield from ((module, name) for name in _names(match["names"]))


def _names(listed: bytes) -> list[str]:
    items = _COMMENT.sub(b"", listed).strip(b"() \r").split(b",")
    return [words[0].decode(errors="replace") for item in items if (words := item.split())]


def _absolute(module: str, package: str) -> str:
    relative = module.lstrip(".")
    if not (dots := len(module) - len(relative)):
        return module
    return f"{package.rsplit('.', dots - 1)[0]}.{relative}".strip(".")
