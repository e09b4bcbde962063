"""drift-bot's side of the notes that `probe/notes.py` describes."""

from dataclasses import dataclass
from pathlib import Path

from drift_bot.core import limits


@dataclass(frozen=True)
class Notebook:
    folder: Path

    def read(self, name: str) -> list[str]:
        try:
            with (self.folder / name).open(encoding="utf-8", errors="replace") as file:
                return file.read(limits.JSON_FILE_BYTES).split("\n")[:-1]
        except FileNotFoundError:
            return []
