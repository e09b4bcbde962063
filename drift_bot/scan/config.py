"""The scan's own config: targets for repositories that are not set up."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from drift_bot.core import files, limits
from drift_bot.core.config.load import convert, parse_toml
from drift_bot.core.config.model import Config
from drift_bot.scan.plan import Source
from drift_bot.scan.sources import parse_source


class _File(Config, frozen=True):
    repositories: dict[str, Config] = {}


@dataclass(frozen=True)
class ScanConfig:
    shared: Config | None = None
    repositories: dict[str, tuple[Source, Config]] = field(default_factory=dict)
    """By `Source.key`. Each config is the file's top level under the repository's table."""

    @classmethod
    def read(cls, path: Path, server_url: str) -> Self:
        origin = str(path)
        shared = parse_toml(files.read_bytes(path, limits.CONFIG_BYTES), origin)
        convert(shared, _File, origin)
        repositories = {}
        for name, table in shared.pop("repositories", {}).items():
            source = parse_source(name, path.parent, server_url)
            repositories[source.key] = source, convert(shared | table, Config, origin)
        return cls(convert(shared, Config, origin), repositories)

    def config_for(self, source: Source) -> Config | None:
        named = self.repositories.get(source.key)
        return named[1] if named else self.shared
