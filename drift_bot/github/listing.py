"""An organisation's repositories."""

from collections.abc import Iterator
from urllib.parse import quote

import msgspec

from drift_bot.core.config.load import find_config
from drift_bot.core.errors import InputError
from drift_bot.github.client import Client, GitHubError, NotFound
from drift_bot.github.repository import HostedRepository


class Listed(msgspec.Struct, frozen=True):
    full_name: str
    default_branch: str = "main"
    archived: bool = False
    private: bool = False
    topics: tuple[str, ...] = ()


def repositories_of(client: Client, organisation: str) -> Iterator[Listed]:
    path = f"/orgs/{quote(organisation, safe='')}/repos"
    try:
        # By name: in the default order, a repository made meanwhile would shift every page.
        yield from client.pages(path, Listed, needs="metadata: read", sort="full_name")
    except NotFound as error:
        raise InputError(f"GitHub shows no organisation {organisation!r} to this token.") from error


def is_set_up(client: Client, listed: Listed) -> bool:
    """When it cannot be told, true: the scan of the repository will say what is wrong."""
    repository = HostedRepository(client, listed.full_name)
    try:
        return find_config(lambda file: repository.read(file, listed.default_branch)) is not None
    except InputError:
        return True
    except GitHubError as error:
        if error.status is None:  # out of retries, as every later request would be
            raise
        return True
