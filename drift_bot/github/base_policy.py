"""The config and template that judge a change, read from the branch that it goes into."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from drift_bot.core.config.load import CONFIG_FILE, find_config
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.github.repository import HostedRepository


@dataclass(frozen=True)
class BasePolicy:
    config: Config
    template: str | None = None
    notices: tuple[str, ...] = ()


def read_config(read: Callable[[str], bytes | None], file: str | None = None) -> Config | None:
    """The config among a commit's files. `file` is its path, where it is not the usual one."""
    if file is None:
        return find_config(read)
    usual = "pyproject.toml" if posixpath.basename(file) == "pyproject.toml" else CONFIG_FILE
    data = read(_inside(file))
    return find_config(lambda name: data if name == usual else None)


def read_policy(repository: HostedRepository, ref: str, file: str | None = None) -> BasePolicy:
    """Falls back on the defaults, so that the pull request that mends a bad config can pass."""
    if file is not None:
        _inside(file)
    try:
        config = read_config(lambda name: repository.read(name, ref), file) or Config()
    except InputError as error:
        notice = f"The base side's config is not valid, so the defaults apply. {error.message}"
        return BasePolicy(Config(), notices=(notice,))
    if config.comment.template is None:
        return BasePolicy(config)
    try:
        if (data := repository.read(_inside(config.comment.template), ref)) is None:
            raise InputError(f"the base side has no {config.comment.template}.")
        return BasePolicy(config, data.decode("utf-8-sig"))
    except (InputError, UnicodeDecodeError) as error:
        return BasePolicy(config, notices=(f"The custom comment template was not used: {error}",))


def _inside(file: str) -> str:
    path = posixpath.normpath(file)
    if path.partition("/")[0] in ("", ".."):
        raise InputError(f"{file}: must be a path from the repository's root.")
    return path
