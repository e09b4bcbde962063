"""Results go to stdout and progress to stderr: live on a terminal, plain lines elsewhere."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import click

from drift_bot.core.progress import Advance, Progress
from drift_bot.core.text import inert

if TYPE_CHECKING:
    import rich.progress

    from drift_bot.core.config.model import Config
    from drift_bot.report.model import Report


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def write(result: str) -> None:
    """Write a finished view. It is UTF-8 whatever the locale, since files and CI expect that."""
    click.echo(result.rstrip("\n").encode(errors="backslashreplace"))


def finish(report: "Report", config: "Config", output_format: str) -> NoReturn:
    """Write a report, and exit by its gate."""
    from drift_bot.report.policy import exit_code
    from drift_bot.report.views import show

    write(show(report, output_format, config=config, colour=wants_colour()))
    sys.exit(exit_code(report))


class _Lines(Progress):
    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Advance]:
        started = time.monotonic()
        self.note(f"{description} ...")
        yield lambda amount=1: None
        self.note(f"{description}: {time.monotonic() - started:.1f} s")

    def note(self, message: str) -> None:
        click.echo(inert(message), err=True)


class _Live(Progress):
    def __init__(self, display: "rich.progress.Progress") -> None:
        self._display = display

    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Advance]:
        task = self._display.add_task(inert(description), total=total)
        try:
            yield lambda amount=1: self._display.advance(task, amount)
        finally:
            self._display.remove_task(task)

    def note(self, message: str) -> None:
        self._display.console.print(inert(message), markup=False, highlight=False, emoji=False)


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI"):
        yield _Lines()
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        yield _Live(display)
