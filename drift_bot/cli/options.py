"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, path_type=Path)

output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    show_default=True,
    help="How to write the result.",
)
config_file = click.option(
    "--config", "config_file", type=FILE, help="Use this file, not the repository's config."
)
no_cache = click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
no_blame = click.option("--no-blame", is_flag=True, help="Do not search for the culprit packages.")
transcripts = click.option(
    "--transcripts",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="Stored conversations, to count the real calls that head would reject.",
)

_TARGET_KEYS: dict[str, dict[str, Any]] = {
    "import": {"metavar": "MODULE:NAME", "help": "Source: tools, or a callable that gives them."},
    "mcp": {"metavar": "COMMAND", "help": "Source: an MCP server on stdio."},
    "command": {"metavar": "COMMAND", "help": "Source: a command that writes the tools as JSON."},
    "capture": {"metavar": "COMMAND", "help": "Source: a program's first request with tools."},
    "path": {"metavar": "FOLDER", "help": "The project's folder, from the repository's root."},
    "python": {"metavar": "VERSION", "help": "The interpreter, for both sides."},
    "lock": {"metavar": "FILE", "help": "The lock file, where there are several."},
    "extras": {"metavar": "NAME", "multiple": True, "help": "An extra to install."},
    "groups": {"metavar": "NAME", "multiple": True, "help": "A dependency group to install."},
    "install": {"metavar": "COMMAND", "help": "Install with this, not from the lock file."},
    "build": {"metavar": "COMMAND", "help": "Run this after installing."},
    "env": {"metavar": "K=V", "multiple": True, "help": "A variable for the program."},
    "inputs": {"metavar": "PATH", "multiple": True, "help": "Another path that the target reads."},
    "timeout": {"metavar": "SECONDS", "type": float, "help": "Time limit of one render."},
    "install-timeout": {"metavar": "SECONDS", "type": float, "help": "Time limit of one install."},
    "model": {"metavar": "PROVIDER:MODEL", "help": "The model to price."},
}


def targets(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --config, --target and a flag per target key. The command gets them as `selection`."""

    @functools.wraps(command)
    def with_selection(config_file: Path | None, names: tuple[str, ...], **others: Any) -> Any:
        from drift_bot.core.config.selection import Selection

        given = {key: others.pop(key.replace("-", "_")) for key in _TARGET_KEYS}
        keys = {key: value for key, value in given.items() if value not in (None, ())}
        if "env" in keys:
            keys["env"] = dict(map(_assignment, keys["env"]))
        for key in keys.keys() & {"extras", "groups"}:
            keys[key] = [name.strip() for names in keys[key] for name in names.split(",")]
        return command(selection=Selection(config_file, names, keys), **others)

    decorated: Callable[..., Any] = with_selection
    for key, settings in reversed(_TARGET_KEYS.items()):
        decorated = click.option(f"--{key}", **settings)(decorated)
    only = click.option(
        "--target", "names", metavar="NAME", multiple=True, help="Only this target."
    )
    return config_file(only(decorated))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not NAME=VALUE.", param_hint="--env")
    return name, value
