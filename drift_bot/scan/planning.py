"""A scan's first stage: which repositories, with what config, in how many shards."""

import math
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import msgspec

from drift_bot.core import files, limits, parse
from drift_bot.core.config.load import CONFIG_FILE, convert, parse_toml
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.core.sdks import MCP_SDK, MODEL_SDK, OTHER_SDK
from drift_bot.github.client import Client, GitHubError, NotFound
from drift_bot.github.model import RepositoryInfo
from drift_bot.github.repository import OWNER_AND_NAME, RepositoryClient
from drift_bot.scan import model
from drift_bot.scan.model import PlannedRepository, RepositoryAddress, ScanPlan, Skipped

_MOST_REPOSITORIES = 10_000
_REPOSITORIES_PER_SHARD = 10  # all of them can time out within a job's six hours
_MANIFEST = (
    r"(^|/)((pyproject|Cargo)\.toml|Pipfile|setup\.(py|cfg)|package\.json|go\.mod)$"
    r"|requirements[^/]*(/[^/]*)?\.txt$"  # also requirements/base.txt
)
_MOST_MANIFESTS = 10  # each takes a request


class ScanScope(msgspec.Struct, frozen=True):
    """What the user asked to scan."""

    repositories: tuple[str, ...] = ()
    lists: tuple[Path, ...] = ()
    organisations: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    config_file: Path | None = None
    shards: int | None = None


class _ScanConfig(Config, frozen=True):
    repositories: dict[str, Config] = {}


def make_plan(
    scope: ScanScope, settings: model.ScanSettings, env: Mapping[str, str], progress: Progress
) -> ScanPlan:
    server = Client(env).url
    shared = None
    configured: dict[str, PlannedRepository] = {}
    if scope.config_file:
        shared, configured = _read_config(scope.config_file, server)
    sources = [parse_address(text, Path.cwd(), server) for text in scope.repositories]
    for file in scope.lists:
        sources += read_list(file, server)
    if not (sources or scope.lists or scope.organisations):
        sources = [entry.source for entry in configured.values()]
        sources = sources or [parse_address(".", Path.cwd(), server)]
    # By key, so that a repository is scanned once however it was spelled.
    entries = {source.key: PlannedRepository(source, shared) for source in sources}
    skipped = []
    for organisation in scope.organisations:
        with progress.step(f"Listing {organisation}"):
            for listed in _repositories_of(organisation, scope.topics, env):
                source = RepositoryAddress("github", listed.full_name, listed.full_name)
                if source.key in entries:
                    continue
                if listed.archived:
                    skipped.append(Skipped(source.name, "archived"))
                elif source.key in configured or _may_have_targets(listed, env):
                    entries[source.key] = PlannedRepository(source, shared, named=False)
                else:
                    skipped.append(Skipped(source.name, "no config, and no model or MCP SDK"))
    if not entries:
        why = f" {len(skipped):,} are archived or have no agent." if skipped else ""
        raise InputError(f"there is no repository to scan.{why} Check --list, --org and --topic.")
    if len(entries) > _MOST_REPOSITORIES:
        raise InputError(f"one scan takes at most {_MOST_REPOSITORIES:,} repositories. Split it.")
    for key in entries.keys() & configured.keys():
        entries[key] = PlannedRepository(entries[key].source, configured[key].config)
    shards = scope.shards or math.ceil(len(entries) / _REPOSITORIES_PER_SHARD)
    return ScanPlan(
        format=1,
        id=secrets.token_hex(8),
        entries=tuple(entries.values()),
        settings=settings,
        shards=min(shards, len(entries), model.MOST_SHARDS),
        skipped=tuple(skipped),
    )


def _read_config(path: Path, server: str) -> tuple[Config, dict[str, PlannedRepository]]:
    """Read the scan's own config: its top level, and by key the repositories that it names."""
    origin = str(path)
    shared = parse_toml(files.read_bytes(path, limits.CONFIG_BYTES), origin)
    convert(shared, _ScanConfig, origin)  # so that a mistake is reported where it was written
    named = {}
    for name, table in shared.pop("repositories", {}).items():
        source = parse_address(name, path.parent, server)
        named[source.key] = PlannedRepository(source, convert(shared | table, Config, origin))
    return convert(shared, Config, origin), named


def _repositories_of(
    organisation: str, topics: tuple[str, ...], env: Mapping[str, str]
) -> list[RepositoryInfo]:
    """List an organisation's repositories. With `topics`, each must have one of them."""
    path = f"/orgs/{quote(organisation, safe='')}/repos"
    try:
        # By name: in the default order, a repository made meanwhile would shift every page.
        everything = list(Client(env).pages(path, RepositoryInfo, sort="full_name"))
    except NotFound as error:
        raise InputError(f"GitHub shows no organisation {organisation!r} to this token.") from error
    asked = set(map(str.lower, topics))
    wanted = [listed for listed in everything if not asked or asked.intersection(listed.topics)]
    home = env.get("GITHUB_REPOSITORY")
    runs_in_public = any(listed.full_name == home and not listed.private for listed in everything)
    if runs_in_public and any(listed.private for listed in wanted):
        raise InputError(
            f"{home} is public, so its logs and artifacts would publish the private "
            f"repositories of {organisation}. Run the scan from a private repository."
        )
    return wanted


def _may_have_targets(listed: RepositoryInfo, env: Mapping[str, str]) -> bool:
    """Whether it has a config or depends on an SDK, told without cloning it. In doubt, it may."""
    repository = RepositoryClient(env, listed.full_name)
    branch = listed.default_branch
    try:
        tree = repository.get(f"/git/trees/{quote(branch, safe='')}", dict, recursive=1)
        paths = [entry["path"] for entry in tree["tree"] if "node_modules/" not in entry["path"]]
        manifests = [path for path in paths if re.search(_MANIFEST, path)]
        if CONFIG_FILE in paths or tree["truncated"] or len(manifests) > _MOST_MANIFESTS:
            return True
        return any(_names_an_sdk(repository.read(path, branch) or b"") for path in manifests)
    except InputError:  # a manifest that is too large to read
        return True
    except GitHubError as error:
        if error.status is None:  # out of retries, as every later request would be
            raise
        # GitHub answers 409 for a repository with no commit, and 404 for a commit with no file:
        # https://github.com/orgs/community/discussions/131150
        return error.status not in (404, 409)


def _names_an_sdk(manifest: bytes) -> bool:
    """Look at its words alone. A false match costs a clone, and no install."""
    # PowerShell's `pip freeze > requirements.txt` writes UTF-16, with a zero beside each letter.
    text = manifest.replace(b"\0", b"").decode(errors="replace").lower()
    for word in re.findall(r"[@\w./-]{2,100}", text):
        # The patterns match what is imported, as in pydantic_ai and google.adk.
        module = word.replace("google-", "google.").replace("-", "_")
        for sdk in (MODEL_SDK, MCP_SDK, OTHER_SDK):
            if sdk.fullmatch(word) or sdk.fullmatch(module):
                return True
    return b"drift-bot" in manifest  # pyproject.toml can hold the config


def parse_address(text: str, folder: Path, server_url: str) -> RepositoryAddress:
    """A relative path starts at `folder`. A folder that exists wins over `owner/name`."""
    public = without_login(text)
    hosted = re.fullmatch(rf"({OWNER_AND_NAME})(?:\.git)?/?", public.removeprefix(f"{server_url}/"))
    is_url = re.match(r"(?i)[a-z][a-z+]*://|[\w.-]+@[\w.-]+:", text)
    path = folder / (Path.home() / text[2:] if text.startswith("~/") else text)
    # A URL with a login is cloned with that login, and not with our token.
    if hosted and public == text and (is_url or not path.is_dir()):
        return RepositoryAddress("github", hosted[1], hosted[1])
    if is_url:
        name = hosted[1] if hosted else public.rstrip("/").removesuffix(".git")
        return RepositoryAddress("url", name, text)
    path = path.resolve()
    return RepositoryAddress("path", path.name if text == "." else text, str(path))


def without_login(location: str) -> str:
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", location)


def read_list(path: Path, server_url: str) -> list[RepositoryAddress]:
    """Read a file with one repository a line. Blank lines and `#` comments are ignored."""
    with parse.as_input_error(str(path)):
        text = parse.text(files.read_bytes(path, limits.CONFIG_BYTES))
    sources = []
    for number, line in enumerate(text.splitlines(), 1):
        entry = re.sub(r"(^|\s)#.*", "", line).strip()
        if not entry:
            continue
        if not entry.isprintable() or len(entry) > 1000:
            raise InputError(f"{path}, line {number}: not a repository. Save the list as UTF-8.")
        source = parse_address(entry, path.parent, server_url)
        is_absent = source.kind == "path" and not Path(source.location).is_dir()
        if is_absent and re.search(r"[\s,;\"']", entry):
            raise InputError(
                f"{path}, line {number}: {entry!r} is not a repository. Write one owner/name, "
                "git URL or path on each line, without quotes."
            )
        sources.append(source)
    return sources
