import click

from drift_bot.cli import output


@click.group()
def command() -> None:
    """Show or empty drift-bot's cache."""


@command.command()
def info() -> None:
    """Print the cache's folder and size."""
    from drift_bot.core.cache import Cache, default_folder
    from drift_bot.core.limits import CACHE_BYTES, MEGABYTE

    size = Cache(default_folder()).size()
    output.write(f"{default_folder()}: {size / MEGABYTE:.1f} of {CACHE_BYTES // MEGABYTE} MB")


@command.command()
def clean() -> None:
    """Empty the cache, and remove what killed runs left behind."""
    from drift_bot.core.cache import Cache, default_folder
    from drift_bot.core.scratch import remove_abandoned

    Cache(default_folder()).clean()
    remove_abandoned()
    output.write(f"Emptied {default_folder()}.")
