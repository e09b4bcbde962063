"""The files that carry a scan from one stage to the next, and from one scan to the next."""

import tempfile
from pathlib import Path
from typing import TypeVar

import msgspec

from drift_bot.core import files
from drift_bot.report.codec import REPORT_BYTES, dump_report, parse_versioned
from drift_bot.scan.plan import RepositoryAddress

T = TypeVar("T")


class Workspace:
    """A staged scan's folder. A workflow moves its parts between jobs as artifacts."""

    def __init__(self, folder: Path) -> None:
        self.plan = folder / "plan.json"
        self.report = folder / "report" / "fleet.json"
        self._folder = folder

    def job(self, source: RepositoryAddress) -> Path:
        return self._folder / "fetched" / f"{source.key}.json"

    def archive(self, source: RepositoryAddress) -> Path:
        return self._folder / "fetched" / f"{source.key}.tar"

    def result(self, source: RepositoryAddress) -> Path:
        return self._folder / "results" / f"{source.key}.json"


def snapshot_file(state: Path, source: RepositoryAddress) -> Path:
    return state / f"{source.key}.json"


def read(path: Path, kind: type[T]) -> T:
    data = files.read_bytes(path, REPORT_BYTES)
    return parse_versioned(data, str(path), kind, "`drift-bot scan`")


def write(path: Path, document: msgspec.Struct) -> None:
    """By rename, so that a run that is killed leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, path.name)
        partial.write_text(dump_report(document))
        partial.replace(path)
