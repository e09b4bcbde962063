"""Revisions held in memory, for logic that only reads files."""

from drift_bot.core.config.model import Target
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, TreeEntry


class Link(str):
    """The content of a symbolic link."""


def revision(files):
    """A value is a file's text, a Link, or None for a submodule."""

    def entry(content):
        mode = {type(None): SUBMODULE, Link: SYMLINK}.get(type(content), "100644")
        return TreeEntry(mode, str(content))

    return Revision("0" * 40, {path: entry(text) for path, text in files.items()}, str.encode)


def target(**keys):
    return Target(command="run", **keys)
