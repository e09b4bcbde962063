"""One module for each source in `core.config.keys.SOURCES`. Each has `read(run)`."""

from collections.abc import Callable
from importlib import import_module

from drift_bot.core.config.keys import SOURCES
from drift_bot.render.run import Result, Run


def reader(key: str) -> Callable[[Run], Result]:
    read: Callable[[Run], Result] = import_module(f"{__name__}.{SOURCES[key].module}").read
    return read
