"""A scan's first stage: which repositories, with what config, in how many shards."""

import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from drift_bot.core import files, limits
from drift_bot.core.config.load import convert, parse_toml
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.github.repository import is_set_up, repositories_of
from drift_bot.github.server import Server
from drift_bot.scan.model import Skipped
from drift_bot.scan.store import (
    PlannedRepository,
    RepositoryAddress,
    ScanPlan,
    ScanSettings,
    shard_count,
    without_login,
)

MOST_REPOSITORIES = 10_000
_OWNER_AND_NAME = re.compile(r"([\w-]+/(?!\.\.?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_URL = re.compile(r"[a-z][a-z+]*://|[\w.-]+@[\w.-]+:", re.IGNORECASE)


@dataclass(frozen=True)
class ScanScope:
    """What the user asked to scan."""

    repositories: tuple[str, ...] = ()
    lists: tuple[Path, ...] = ()
    organisations: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    config_file: Path | None = None
    shards: int | None = None
    home: str | None = None
    """The repository whose workflow this runs in."""


class _ScanConfigFile(Config, frozen=True):
    repositories: dict[str, Config] = {}


@dataclass(frozen=True)
class ScanConfig:
    """The scan's own config: targets for repositories that are not set up."""

    shared: Config | None = None
    repositories: dict[str, tuple[RepositoryAddress, Config]] = field(default_factory=dict)
    """By the address's key. A repository's own table overrides the file's top level."""

    @classmethod
    def read(cls, path: Path, server_url: str) -> Self:
        origin = str(path)
        shared = parse_toml(files.read_bytes(path, limits.CONFIG_BYTES), origin)
        convert(shared, _ScanConfigFile, origin)
        repositories = {}
        for name, table in shared.pop("repositories", {}).items():
            source = parse_address(name, path.parent, server_url)
            repositories[source.key] = source, convert(shared | table, Config, origin)
        return cls(convert(shared, Config, origin), repositories)

    def config_for(self, source: RepositoryAddress) -> Config | None:
        named = self.repositories.get(source.key)
        return named[1] if named else self.shared


def make_plan(
    scope: ScanScope, settings: ScanSettings, server: Server, progress: Progress
) -> ScanPlan:
    config = ScanConfig.read(scope.config_file, server.url) if scope.config_file else ScanConfig()
    named = scope.repositories
    sources: list[RepositoryAddress] = []
    if not (named or scope.lists or scope.organisations):
        sources = [source for source, _ in config.repositories.values()]
        named = () if sources else (".",)
    sources += [parse_address(text, Path.cwd(), server.url) for text in named]
    for file in scope.lists:
        sources += read_list(file, server.url)
    skipped: list[Skipped] = []
    for organisation in scope.organisations:
        with progress.step(f"Listing {organisation}"):
            for source, reason in _list(organisation, scope, config, server):
                if reason:
                    skipped.append(Skipped(source.name, reason))
                else:
                    sources.append(source)
    unique = list({source.key: source for source in sources}.values())
    if not unique:
        why = f" {len(skipped):,} are archived or have no config." if skipped else ""
        raise InputError(f"there is no repository to scan.{why} Check --list, --org and --topic.")
    if len(unique) > MOST_REPOSITORIES:
        raise InputError(f"one scan takes at most {MOST_REPOSITORIES:,} repositories. Split it.")
    names = {source.name for source in unique}
    return ScanPlan(
        format=1,
        id=secrets.token_hex(8),
        entries=tuple(
            PlannedRepository(source=each, config=config.config_for(each)) for each in unique
        ),
        settings=settings,
        shards=shard_count(len(unique), scope.shards),
        skipped=tuple(each for each in skipped if each.name not in names),
    )


def _list(
    organisation: str, scope: ScanScope, config: ScanConfig, server: Server
) -> list[tuple[RepositoryAddress, str | None]]:
    """The repositories that have one of the topics, each with the reason to skip it, if any."""
    client = server.client()
    topics = {topic.lower() for topic in scope.topics}
    everything = list(repositories_of(client, organisation))
    wanted = [listed for listed in everything if not topics or topics.intersection(listed.topics)]
    in_public = any(listed.full_name == scope.home and not listed.private for listed in everything)
    if in_public and any(listed.private for listed in wanted):
        raise InputError(
            f"{scope.home} is public, so its logs and artifacts would publish the private "
            f"repositories of {organisation}. Run the scan from a private repository."
        )
    found: list[tuple[RepositoryAddress, str | None]] = []
    for listed in wanted:
        source = RepositoryAddress(kind="github", name=listed.full_name, location=listed.full_name)
        if listed.archived:
            found.append((source, "archived"))
        elif source.key in config.repositories or is_set_up(client, listed):
            found.append((source, None))
        else:
            found.append((source, "no config"))
    return found


def parse_address(text: str, folder: Path, server_url: str) -> RepositoryAddress:
    """A relative path starts at `folder`. A folder that exists wins over `owner/name`."""
    if _URL.match(text):
        public = without_login(text)
        ours = _OWNER_AND_NAME.fullmatch(public.removeprefix(f"{server_url}/"))
        if ours and public == text:
            return RepositoryAddress(kind="github", name=ours[1], location=ours[1])
        name = ours[1] if ours else public.rstrip("/").removesuffix(".git")
        return RepositoryAddress(kind="url", name=name, location=text)
    path = folder / (Path.home() / text[2:] if text.startswith("~/") else text)
    if (named := _OWNER_AND_NAME.fullmatch(text)) and not path.is_dir():
        return RepositoryAddress(kind="github", name=named[1], location=named[1])
    path = path.resolve()
    return RepositoryAddress(
        kind="path", name=path.name if text == "." else text, location=str(path)
    )


def read_list(path: Path, server_url: str) -> list[RepositoryAddress]:
    """One repository a line. Blank lines and `#` comments are ignored."""
    try:
        text = files.read_bytes(path, limits.CONFIG_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8. Save it as UTF-8.") from error
    sources = []
    for number, line in enumerate(text.splitlines(), 1):
        entry = re.sub(r"(^|\s)#.*", "", line).strip()
        if not entry:
            continue
        if not entry.isprintable() or len(entry) > 1000:
            raise InputError(f"{path}, line {number}: not a repository. Save the list as UTF-8.")
        source = parse_address(entry, path.parent, server_url)
        found = Path(source.location).is_dir()
        if source.kind == "path" and re.search(r"[\s,;\"']", entry) and not found:
            raise InputError(
                f"{path}, line {number}: {entry!r} is not a repository. Write one owner/name, "
                "git URL or path on each line, without quotes."
            )
        sources.append(source)
    return sources
