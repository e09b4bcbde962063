"""One change of version, and the files that an editor makes it in."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.context import InstallContext

Others = Literal["stay", "newest", "latest"]
"""What becomes of the packages that no edit names: they move only if they must, or to the newest
that the manifest allows, or to the newest of all."""


@dataclass(frozen=True)
class Edit:
    name: str
    version: str | None
    """What is to be installed. None for a package that is no longer wanted."""
    bound: str | None = None
    """Such as "<2.12". The manifest then asks for a range, and only the lock gives `version`."""
    follows: bool = False
    """Another edit brings it along, so a manifest is changed only where it would object."""
    this_python_only: bool = False
    """A lock may give older Pythons an older release, so that this one can be tried."""
    every_copy: bool = False
    """For Node: also move the private copies that other packages have."""
    users: tuple[str, ...] = ()
    """For Node: the packages whose copies move, where others are on another line of releases."""


class Editor(Protocol):
    def apply(self, context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
        """Edit the manifests in the checkout, and bring the lock up to date."""

    def releases(self, context: InstallContext, name: str, spec: str) -> Iterator[str]:
        """Those that `spec` accepts, newest first. A comma in it means "and"."""


@dataclass
class EditedFiles:
    """Changes text files, keeping their encoding and line endings, and can change them back."""

    checkout: Path
    _originals: dict[Path, bytes | None] = field(default_factory=dict)

    def edit(self, name: str, change: Callable[[str], str]) -> None:
        path = (self.checkout / name).resolve()
        if not path.is_relative_to(self.checkout.resolve()):
            raise Undetermined(f"{name} is outside the repository, so it cannot be edited")
        original = path.read_bytes() if path.exists() else None
        encoding = json.detect_encoding(original or b"")
        text = (original or b"").decode(encoding, "surrogateescape")
        # A file that mixes its line endings is edited as it is.
        endings = set(re.findall(r"\r\n|\r|\n", text))
        ending = endings.pop() if len(endings) == 1 else "\n"
        edited = change(text.replace(ending, "\n")).replace("\n", ending)
        if edited != text:
            self._originals.setdefault(path, original)
            path.write_bytes(edited.encode(encoding, "surrogateescape"))

    def restore(self) -> None:
        for path, original in self._originals.items():
            if original is None:
                path.unlink()
            else:
                path.write_bytes(original)
        self._originals.clear()
