"""`drift-bot vendor`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from drift_bot.block.vendoring import SourceForm

_FILE_NAME = "drift_bot_canonical.py"
_LANGUAGES: dict[str, "SourceForm"] = {
    ".mjs": "module",
    ".cjs": "commonjs",
    ".ts": "typescript",
    ".mts": "typescript",
    ".cts": "typescript",
}


@click.command("vendor")
@click.argument("path", type=click.Path(path_type=Path), default=_FILE_NAME)
@click.option("--force", is_flag=True, help="Replace a file that has other content.")
def command(path: Path, force: bool) -> None:
    """Write out the one file that holds canonicalise() and the pin assertion.

    PATH is a file or an existing folder; the default is drift_bot_canonical.py. A name that ends
    in .mjs, .js or .cjs gets JavaScript, and one that ends in .ts gets TypeScript.
    """
    from drift_bot.block.vendoring import canonical_source
    from drift_bot.cli import output
    from drift_bot.core.errors import InputError
    from drift_bot.core.text import inert

    if path.is_dir():
        path /= _FILE_NAME
    source = canonical_source(_language(path)).encode()
    try:
        if not force and path.exists() and path.read_bytes() != source:
            raise InputError(f"{path}: exists with other content. Pass --force to replace it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
    output.write(inert(f"Wrote {path}. Commit it, and send canonicalise(tools) to the model."))


def _language(path: Path) -> "SourceForm":
    from drift_bot.core.files import read_json

    if path.suffix != ".js":
        return _LANGUAGES.get(path.suffix, "python")
    # The nearest manifest decides: https://nodejs.org/api/packages.html#type
    manifests = (folder / "package.json" for folder in path.resolve().parents)
    nearest = next((read_json(each) for each in manifests if each.is_file()), None)
    is_module = isinstance(nearest, dict) and nearest.get("type") == "module"
    return "module" if is_module else "commonjs"
