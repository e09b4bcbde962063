"""One guess, tried: what it rendered, or why it did not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from drift_bot.block.model import Block
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, InputError, Undetermined
from drift_bot.ecosystems.environment import redact
from drift_bot.ecosystems.failures import outside_cause
from drift_bot.render.rendering import Failed, Renderings
from drift_bot.report.phrases import clipped

# An exception's own line. Notes, stack frames and a server's farewell may all follow it.
_ERROR_LINE = re.compile(r"(?m)^[ |]*([\w.]*(?:Error|Exception|Exit)\b(?: \[\w+\])?:.*)")
# What tsc, Go, Rust and their programs say. The first such line is the cause of the others.
_COMPILER_LINE = re.compile(
    r"(?m)^(?:.*\berror(?: TS\d+|\[\w+\])|error|panic|\S+\.go:\d+:\d+):.*"
    r"|^thread .* panicked .*\n.*"
)
_CURL_STATUS = re.compile(r"curl: \(22\).*")
_LONGEST_CAUSE = 300
_LONGEST_COMMAND = 80


@dataclass(frozen=True)
class Trial:
    keys: dict[str, Any]
    """What the config must say."""
    target: Target
    """`keys`, over the config's defaults."""
    result: Renderings | DriftBotError
    dummies: Mapping[str, str] = field(default_factory=dict)
    """The part of `env` that we made up."""

    @property
    def outcome(self) -> Renderings:
        """A failure of the whole render stands under the target's own label."""
        if isinstance(self.result, Renderings):
            return self.result
        failed = Failed(self.result.message, self.result.output, isinstance(self.result, Broken))
        return Renderings(blocks={}, failures={"": failed})

    @property
    def blocks(self) -> dict[str, Block]:
        return {label: rendering.block for label, rendering in self.outcome.blocks.items()}

    @property
    def tool_names(self) -> set[str]:
        return {tool.name for block in self.blocks.values() for tool in block.tools}

    @property
    def gaps(self) -> list[str]:
        gaps = (gap for rendering in self.outcome.blocks.values() for gap in rendering.gaps)
        return list(map(redact, dict.fromkeys(gaps)))

    @property
    def failures(self) -> list["FailedGuess"]:
        is_usage = isinstance(self.result, InputError)
        return [
            FailedGuess(label or describe(self.target), self.target, failed, is_usage)
            for label, failed in self.outcome.failures.items()
        ]


@dataclass(frozen=True)
class FailedGuess:
    subject: str
    target: Target
    failed: Failed
    is_usage_error: bool

    @property
    def kind(self) -> type[DriftBotError]:
        if self.is_usage_error:
            return InputError
        return Broken if self.failed.broken else Undetermined

    @property
    def message(self) -> str:
        return redact(self.failed.message.removeprefix(f"`{self.target.source[1]}` "))

    @property
    def cause(self) -> str:
        output = redact(self.failed.output).strip()
        lines = _ERROR_LINE.findall(output) or _COMPILER_LINE.findall(output)[:1]
        return (
            (lines or output.splitlines() or [""])[-1].strip().replace("\n", " ")[:_LONGEST_CAUSE]
        )

    @property
    def wanted_network(self) -> bool:
        output = self.failed.output
        if self.target.serve:
            output = _CURL_STATUS.sub("", output)  # that answer came from the project's own server
        return outside_cause(output) == "the network"


def describe(target: Target) -> str:
    key, value = target.source
    value = clipped(value, _LONGEST_COMMAND)
    served = f", after `{target.serve}`" if target.serve else ""
    place = "" if target.folder == "." else f" in {target.folder}"
    return f"{key} `{value}`{served}{place}"
