"""`drift-bot vendor`."""

from pathlib import Path

import click

_FILE_NAME = "drift_bot_canonical.py"


@click.command("vendor")
@click.argument("path", type=click.Path(path_type=Path), default=_FILE_NAME)
@click.option("--force", is_flag=True, help="Replace a file that has other content.")
def command(path: Path, force: bool) -> None:
    """Write out the one file that holds canonicalise() and assert_pinned().

    PATH is a file or an existing folder; the default is drift_bot_canonical.py.
    """
    from importlib.resources import files

    from drift_bot.cli import output
    from drift_bot.core.errors import InputError
    from drift_bot.core.text import inert

    source = files("drift_bot.block").joinpath("canonical.py").read_bytes()
    if path.is_dir():
        path /= _FILE_NAME
    try:
        if not force and path.exists() and path.read_bytes() != source:
            raise InputError(f"{path}: exists with other content. Pass --force to replace it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
    output.write(inert(f"Wrote {path}. Commit it, and send canonicalise(tools) to the model."))
