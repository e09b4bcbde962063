"""`drift-bot schema`."""

import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a report."""
    import json

    from drift_bot.cli import output
    from drift_bot.report.codec import report_schema

    output.write(json.dumps(report_schema(), indent=2))
