"""One module for each source in `core.config.keys.SOURCES`. Each has `read(run)`."""

from collections.abc import Callable
from importlib import import_module

from drift_bot.core.config.keys import SOURCES
from drift_bot.render.run import Result, Results, Run


def reader(key: str) -> Callable[[Run], Result | Results]:
    read: Callable[[Run], Result | Results] = import_module(
        f"{__name__}.{SOURCES[key].module}"
    ).read
    return read
