"""The entry point: runs a command, and turns failures into messages and exit codes."""

import atexit
import gc
import signal
import sys
from typing import NoReturn

import click

from drift_bot import __version__
from drift_bot.cli import commands, scan
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.text import inert

_INTERRUPTED = 130
_COMMANDS = (
    commands.check,
    commands.hold,
    commands.diff,
    commands.render,
    commands.publish,
    commands.init,
    commands.pin,
    commands.vendor,
    commands.history,
    commands.batch,
    commands.forecast,
    scan.scan,
    commands.cache,
    commands.schema,
)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # click would sort them, and bury `check`


@click.group(
    cls=_InOrder, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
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
