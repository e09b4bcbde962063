"""Fills in what a document from release 1.0 lacks, so that it reads like one written today."""

from typing import Any

from drift_bot.report.phrases import place


def migrate(document: Any) -> None:
    """In place. Reports, batch files and scan state all keep findings under `findings`."""
    if isinstance(document, list):
        for item in document:
            migrate(item)
    elif isinstance(document, dict):
        for key, value in document.items():
            if key == "findings" and isinstance(value, list):
                for finding in value:
                    _add_parameter(finding)
            else:
                migrate(value)


def _add_parameter(finding: Any) -> None:
    """Release 1.0 named the parameter only at the start of the message."""
    match finding:
        case {"message": str(message), "pointer": str(pointer)} if "parameter" not in finding:
            parameter, colon, _ = message.partition(": ")
            last_name = parameter.rpartition(".")[2].removesuffix("[]")
            if colon and last_name in place(pointer).split("."):
                finding["parameter"] = parameter
