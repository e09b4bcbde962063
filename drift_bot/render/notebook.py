"""drift-bot's side of the notes that `probe/notes.py` describes."""

from dataclasses import dataclass
from pathlib import Path

from drift_bot.core import limits


@dataclass(frozen=True)
class Notebook:
    folder: Path

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def read(self, name: str) -> list[str]:
        try:
            with (self.folder / name).open(encoding="utf-8", errors="replace") as file:
                return file.read(limits.JSON_FILE_BYTES).split("\n")[:-1]
        except FileNotFoundError:
            return []

    def write(self, name: str, text: str = "") -> None:
        (self.folder / name).write_text(text, encoding="utf-8", errors="replace")

    def erase(self, *names: str) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
