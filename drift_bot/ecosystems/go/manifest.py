"""What go.mod and go.work declare. https://go.dev/ref/mod#go-mod-file"""

from collections.abc import Iterator
from typing import NamedTuple

from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, ancestors, join, parent

FILES = ("go.mod",)


class Directive(NamedTuple):
    verb: str
    words: list[str]
    comment: str


class Module(NamedTuple):
    version: str
    direct: bool
    replacement: str = ""
    """A folder, or `module@version`."""

    @property
    def is_local(self) -> bool:
        return self.replacement.startswith((".", "/"))


def directives(text: str) -> Iterator[Directive]:
    """One for each line, whether it stands alone or in a block."""
    block: list[str] = []
    for line in text.splitlines():
        code, _, comment = line.partition("//")
        words = [word.strip('"`') for word in code.replace("(", " ( ").split()]
        if words[1:] == ["("]:
            block = words[:1]
        elif words == [")"]:
            block = []
        elif words:
            verb, *rest = block + words
            yield Directive(verb, rest, comment.strip())


def modules(revision: Revision, folder: str) -> dict[str, Module]:
    """Since Go 1.17, go.mod lists every module that the build uses, at the version that it uses."""
    work = workspace_file(revision, folder)
    others = [one for one in _used(revision, work) if one != folder] if work else []
    found: dict[str, Module] = {}
    for member in (folder, *others):
        for verb, words, comment in directives(revision.text(join(member, "go.mod"))):
            if verb == "require" and len(words) == 2:
                path, version = words
                known = found.get(path, Module(version, False))
                direct = member == folder and not comment.startswith("indirect")
                # A workspace builds with the highest version that any of its modules asks for.
                newest = max(known.version, version, key=_precedence)
                found[path] = Module(newest, known.direct or direct)
    for file in filter(None, (*(join(member, "go.mod") for member in (*others, folder)), work)):
        for old, new in _replacements(revision, file):
            if old[0] in found and old[1:] in ([], [found[old[0]].version]):
                found[old[0]] = found[old[0]]._replace(replacement="@".join(new))
    own = {name(revision, member) for member in others}
    return {path: module for path, module in found.items() if path not in own}


def _precedence(version: str) -> tuple[list[int], bool, str]:
    release, _, prerelease = version.removeprefix("v").partition("+")[0].partition("-")
    return (
        [int(part) for part in release.split(".") if part.isdecimal()],
        not prerelease,
        prerelease,
    )


def _replacements(revision: Revision, file: str) -> Iterator[tuple[list[str], list[str]]]:
    for verb, words, _ in directives(revision.text(file)):
        if verb == "replace" and "=>" in words[1:-1]:
            arrow = words.index("=>", 1)
            yield words[:arrow], words[arrow + 1 :]


def workspace_file(revision: Revision, folder: str) -> str | None:
    files = (join(place, "go.work") for place in ancestors(folder))
    return next((file for file in files if file in revision.files), None)


def _used(revision: Revision, work: str) -> list[str]:
    uses = (words for verb, words, _ in directives(revision.text(work)) if verb == "use")
    return [join(parent(work), words[0]) for words in uses if words]


def is_project(revision: Revision, file: str) -> bool:
    return file in revision.files


def needs_packages(revision: Revision, file: str) -> bool:
    return any(directive.verb == "require" for directive in directives(revision.text(file)))


def members(revision: Revision, root: str) -> tuple[str, ...]:
    return ()  # the modules of a Go workspace share no lock


def name(revision: Revision, folder: str) -> str:
    declared = directives(revision.text(join(folder, "go.mod")))
    return next((words[0] for verb, words, _ in declared if verb == "module" and words), "")


def mentioned_names(revision: Revision, folder: str) -> set[str]:
    return set(modules(revision, folder))


def follow(walk: InputWalk, file: str) -> None:
    replacements = (new[0] for _, new in _replacements(walk.revision, file))
    walk.add_paths(join(parent(file), path) for path in replacements if path.startswith("."))
    if file.endswith("go.work"):
        walk.add_paths(_used(walk.revision, file))
    else:
        walk.files.add(join(parent(file), "go.sum"))
