"""`drift-bot pin`."""

from typing import TYPE_CHECKING

import click

from drift_bot.cli import options

if TYPE_CHECKING:
    from drift_bot.core.config.selection import Selection
    from drift_bot.pin import PinStatus

_NAMED_CHANGES = 10


@click.command("pin")
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 if anything pinned has changed."
)
@options.output_format
@options.no_cache
@options.targets
def command(check: bool, output_format: str, no_cache: bool, selection: "Selection") -> None:
    """Write the working tree's fingerprints to drift-bot.lock, or verify them."""
    import json
    from pathlib import Path

    import msgspec

    from drift_bot.cli import output
    from drift_bot.core.pins import PIN_FILE
    from drift_bot.core.text import inert
    from drift_bot.measure.rendered import render_targets
    from drift_bot.pin import check_pins, update_pins

    with output.progress() as progress:
        rendered = render_targets(Path.cwd(), selection, progress=progress, cache=not no_cache)
    act = check_pins if check else update_pins
    statuses = act(rendered, every_target=not selection.names and not selection.keys)
    fails = check and any(status.changes for status in statuses)
    if output_format == "json":
        result = {"format": 1, "passes": not fails, "targets": msgspec.to_builtins(statuses)}
        output.write(json.dumps(result, indent=2))
    else:
        lines = [_line(status, check) for status in statuses]
        if fails:
            lines.append(f"If this is intended, run `drift-bot pin` and commit {PIN_FILE}.")
        elif not check:
            lines.append(f"Wrote {PIN_FILE}.")
        indent = "    " if output_format == "markdown" else ""  # a code block, so names stay text
        output.write("\n".join(indent + line for line in inert("\n".join(lines)).split("\n")))
    raise SystemExit(int(fails))


def _line(status: "PinStatus", check: bool) -> str:
    changes = list(status.changes[:_NAMED_CHANGES]) or ["matches its pin"]
    if (more := len(status.changes) - _NAMED_CHANGES) > 0:
        changes.append(f"and {more:,} more")
    if status.tools_only and check:
        changes = changes if status.changes else ["nothing pinned has changed"]
        changes.append("the pin covers only the first request's tools (run `drift-bot pin`)")
    if status.first_request_only and check:
        changes = changes if status.changes else ["nothing pinned has changed"]
        changes.append("its later requests were pinned under another script (run `drift-bot pin`)")
    if not status.stable:
        changes.append("differs from itself between processes (see `drift-bot render`)")
    return f"{status.name}: {'; '.join(changes)}"
