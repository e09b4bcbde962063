"""Talking to the Actions runner: the step's summary, outputs and annotations."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from drift_bot.core.text import inert

# The runner drops a summary of more than 1 MiB altogether.
SUMMARY_BYTES = 900_000
_ANNOTATION_CHARS = 2000


def write_summary(env: Mapping[str, str], markdown: str) -> None:
    _append(env.get("GITHUB_STEP_SUMMARY"), f"{markdown}\n")


def write_outputs(env: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    for name, value in outputs.items():
        if value.isprintable():
            _append(env.get("GITHUB_OUTPUT"), f"{name}={value}\n")
        else:
            end = secrets.token_hex(16)
            _append(env.get("GITHUB_OUTPUT"), f"{name}<<{end}\n{value}\n{end}\n")


def annotation(env: Mapping[str, str], level: Literal["warning", "error"], message: str) -> str:
    """A log line, which on a runner also shows on the run's page."""
    text = inert(message[:_ANNOTATION_CHARS])
    if not env.get("GITHUB_ACTIONS"):
        return f"{level}: {text}"
    return f"::{level} title=drift-bot::" + text.replace("%", "%25").replace("\n", "%0A")


def _append(file: str | None, text: str) -> None:
    if file:
        with Path(file).open("a", encoding="utf-8", errors="backslashreplace") as opened:
            opened.write(text)
