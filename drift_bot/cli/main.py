"""The entry point: finds the command, and turns failures into messages and exit codes."""

import atexit
import gc
import importlib
import signal
import sys
from typing import NoReturn

import click

from drift_bot import __version__
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.text import inert

# Each is a module of this package with a click command named `command`.
_COMMANDS = (
    "check",
    "hold",
    "diff",
    "render",
    "publish",
    "init",
    "pin",
    "vendor",
    "history",
    "batch",
    "forecast",
    "scan",
    "cache",
    "schema",
)
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"drift_bot.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="drift-bot", message="%(prog)s %(version)s")
def cli() -> None:
    """Find out what a dependency update does to what an LLM agent sends its model.

    Exit codes: 0 passes, 1 fails the gate, 2 bad usage or input, 3 could not tell.
    """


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
