"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from drift_bot.core.config.keys import SETTINGS, SOURCES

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
config_on_base = click.option(
    "--config",
    "config_file",
    metavar="PATH",
    help="The config's path in the repository. It is read from the base branch.",
)
base = click.option(
    "--base", metavar="REF", help="Default: the merge base with the default branch."
)
ref = click.option("--ref", metavar="REF", help="Default: the working tree.")
# A command gets these two as `cache` and `blame`, which are true unless the flag is given.
_turns_off = functools.partial(click.option, is_flag=True, callback=lambda _, __, given: not given)
no_cache = _turns_off("--no-cache", "cache", help="Neither read nor write the cache.")
no_blame = _turns_off("--no-blame", "blame", help="Do not search for the culprit packages.")
_target = click.option("--target", "names", metavar="NAME", multiple=True, help="Only this target.")
transcripts = click.option(
    "--transcripts",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="Stored conversations, to count the real calls that head would reject.",
)


def targets(command: Callable[..., Any], without: str = "") -> Callable[..., Any]:
    """Add --config, --target and a flag for each target key. The command gets a `selection`.

    The key `without` gets no flag, for a command that has its own flag of that name.
    """
    settings = {key: setting for key, setting in SETTINGS.items() if key != without}

    @functools.wraps(command)
    def with_selection(config_file: Path | None, names: tuple[str, ...], **others: Any) -> Any:
        from drift_bot.core.config.selection import Selection

        keys = {}
        for key in (*SOURCES, *settings):
            flag = others.pop(key.replace("-", "_"))
            if flag not in (None, ()):
                keys[key] = _value(key, flag)
        return command(selection=Selection(config_file, names, keys), **others)

    # Backwards, since --help lists first the option that is applied last.
    decorated: Callable[..., Any] = with_selection
    for key, setting in reversed(settings.items()):
        decorated = click.option(
            f"--{key}",
            metavar=setting.metavar,
            help=setting.help,
            type={"number": float, "count": int, "switch": bool}.get(setting.form, str),
            is_flag=setting.form == "switch",
            default=None,
            multiple=setting.form in ("repeated", "names", "assignments"),
        )(decorated)
    for key, source in reversed(SOURCES.items()):
        option = click.option(f"--{key}", metavar=source.metavar, help=f"Source: {source.help}")
        decorated = option(decorated)
    return config_file(_target(decorated))


def _value(key: str, flag: Any) -> Any:
    """Give a flag's value as the config file would hold it."""
    form = SETTINGS[key].form if key in SETTINGS else "text"
    if form == "assignments":
        return dict(_assignment(key, text) for text in flag)
    if form == "names":
        return [name.strip() for name in ",".join(flag).split(",")]
    return flag


def _assignment(key: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not NAME=VALUE.", param_hint=f"--{key}")
    return name, value
