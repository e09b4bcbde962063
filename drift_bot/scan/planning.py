"""A scan's first stage: which repositories, with what config, in how many shards."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.github import listing
from drift_bot.github.server import Server
from drift_bot.scan.config import ScanConfig
from drift_bot.scan.model import Skipped
from drift_bot.scan.plan import Entry, Plan, Settings, Source, shard_count
from drift_bot.scan.sources import parse_source, read_list

MOST_REPOSITORIES = 10_000


@dataclass(frozen=True)
class Scope:
    """What the user asked to scan."""

    repositories: tuple[str, ...] = ()
    lists: tuple[Path, ...] = ()
    organisations: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    config_file: Path | None = None
    shards: int | None = None
    home: str | None = None
    """The repository whose workflow this runs in."""


def make_plan(scope: Scope, settings: Settings, server: Server, progress: Progress) -> Plan:
    config = ScanConfig.read(scope.config_file, server.url) if scope.config_file else ScanConfig()
    named = scope.repositories
    sources: list[Source] = []
    if not (named or scope.lists or scope.organisations):
        sources = [source for source, _ in config.repositories.values()]
        named = () if sources else (".",)
    sources += [parse_source(text, Path.cwd(), server.url) for text in named]
    sources += [source for file in scope.lists for source in read_list(file, server.url)]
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
    return Plan(
        format=1,
        id=secrets.token_hex(8),
        entries=tuple(Entry(source=each, config=config.config_for(each)) for each in unique),
        settings=settings,
        shards=shard_count(len(unique), scope.shards),
        skipped=tuple(each for each in skipped if each.name not in names),
    )


def _list(
    organisation: str, scope: Scope, config: ScanConfig, server: Server
) -> list[tuple[Source, str | None]]:
    """The repositories that have one of the topics, each with the reason to skip it, if any."""
    client = server.client()
    topics = {topic.lower() for topic in scope.topics}
    everything = list(listing.repositories_of(client, organisation))
    wanted = [listed for listed in everything if not topics or topics.intersection(listed.topics)]
    in_public = any(listed.full_name == scope.home and not listed.private for listed in everything)
    if in_public and any(listed.private for listed in wanted):
        raise InputError(
            f"{scope.home} is public, so its logs and artifacts would publish the private "
            f"repositories of {organisation}. Run the scan from a private repository."
        )
    found: list[tuple[Source, str | None]] = []
    for listed in wanted:
        source = Source(kind="github", name=listed.full_name, location=listed.full_name)
        if listed.archived:
            found.append((source, "archived"))
        elif source.key in config.repositories or listing.is_set_up(client, listed):
            found.append((source, None))
        else:
            found.append((source, "no config"))
    return found
