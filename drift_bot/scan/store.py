"""What a scan covers, and the files that carry it from stage to stage and from scan to scan."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from drift_bot.block.encoding import compact, sha256
from drift_bot.core import files
from drift_bot.core.config.model import Config
from drift_bot.report.codec import REPORT_BYTES, dump_report, parse_versioned
from drift_bot.scan.model import Skipped, Snapshot

T = TypeVar("T")
MOST_SHARDS = 256  # GitHub's limit on the jobs of one matrix
REPOSITORY_SECONDS = 1800
_REPOSITORIES_PER_SHARD = 10  # all of them can time out within a job's six hours


class RepositoryAddress(msgspec.Struct, frozen=True, kw_only=True):
    """Where one repository is."""

    kind: Literal["github", "url", "path"]
    name: str
    """As reports show it: `owner/name`, a URL without credentials, or a path as it was given."""
    location: str

    @property
    def key(self) -> str:
        """A file name that is the same however the repository was spelled."""
        identity = self.location if self.kind == "path" else self.name.casefold()
        readable = re.sub(r"[^a-z0-9]+", "-", identity.lower())[-40:].strip("-")
        return f"{readable}-{sha256(compact(identity))[:12]}"


class ScanSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How every repository is measured."""

    time_limit: float = REPOSITORY_SECONDS
    latest: bool = False
    blame: bool = True
    cache: bool = True
    names: tuple[str, ...] = ()
    keys: dict[str, Any] = {}


class PlannedRepository(msgspec.Struct, frozen=True, kw_only=True):
    source: RepositoryAddress
    config: Config | None = None
    """For use if the repository is not set up."""


class ScanPlan(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1]
    id: str
    """Results carry it, so that those of another run are never taken for this one's."""
    entries: Annotated[tuple[PlannedRepository, ...], msgspec.Meta(min_length=1)]
    settings: ScanSettings
    shards: Annotated[int, msgspec.Meta(ge=1, le=MOST_SHARDS)] = 1
    skipped: tuple[Skipped, ...] = ()

    def shard(self, index: int | None) -> tuple[PlannedRepository, ...]:
        return self.entries if index is None else self.entries[index :: self.shards]


class ScanJob(msgspec.Struct, frozen=True, kw_only=True):
    """All that a measuring process is told. It holds no address and no credential."""

    format: Literal[1]
    plan: str
    name: str
    settings: ScanSettings
    config: Config | None = None
    previous: Snapshot | None = None
    fetch_error: str | None = None
    fetch_output: str = ""


def without_login(location: str) -> str:
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", location)


def shard_count(repositories: int, wanted: int | None) -> int:
    usual = math.ceil(repositories / _REPOSITORIES_PER_SHARD)
    return min(wanted or usual, repositories, MOST_SHARDS)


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
    files.write_whole(path, dump_report(document).encode())
