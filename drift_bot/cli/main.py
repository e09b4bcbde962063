"""The entry point: runs a command, and turns failures into messages and exit codes."""

import atexit
import gc
import signal
import sys
from typing import NoReturn

import click

from drift_bot import __version__
from drift_bot.cli.commands import cli
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.text import inert

_INTERRUPTED = 130


def main() -> NoReturn:
    # Python would look for garbage every 700 new objects while it imports, and for a tenth of a
    # second on its way out. It finds next to none.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, _stop)
    try:
        cli(prog_name="drift-bot")
    except DriftBotError as error:
        _fail(f"{error.message}\n{error.output}", 2 if isinstance(error, InputError) else 3)
    except OSError as error:
        _fail(str(error), 3)
    except Exception:
        # Python's own exit code for a crash is 1, which would read as a measured drift.
        import traceback

        _fail(f"this is a bug in drift-bot {__version__}.\n{traceback.format_exc()}", 3)
    sys.exit(0)


def _stop(*_: object) -> NoReturn:
    from drift_bot.core import process

    process.interrupt()
    sys.exit(_INTERRUPTED)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(inert(f"drift-bot: {message.strip()}"), err=True)
    sys.exit(code)
