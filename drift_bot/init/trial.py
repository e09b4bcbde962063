"""What came of trying one guess."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from drift_bot.block import Block
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError
from drift_bot.core.secrets import redact
from drift_bot.init.evidence import Evidence
from drift_bot.init.inventory import Component
from drift_bot.init.preview import Preview
from drift_bot.render.rendering import Ending, RenderError, Renderings
from drift_bot.report.phrases import clipped

# An exception's own line. Notes, stack frames and a server's farewell may all follow it.
_ERROR_LINE = re.compile(r"(?m)^[ |]*([\w.]*(?:Error|Exception|Exit)\b(?: \[\w+\])?:.*)")
# What tsc, Go, Rust and their programs say. The first such line is the cause of the others.
_COMPILER_LINE = re.compile(
    r"(?m)^(?:.*\berror(?: TS\d+|\[\w+\])|error|panic|\S+\.go:\d+:\d+):.*"
    r"|^thread .* panicked .*\n.*"
)
_HTTP_STATUS = re.compile(r"curl: \(22\).*")
# Pydantic names the field on the lines after its error.
_INVALID_FIELD = re.compile(r"validation errors? for .*\n(.+)\n +([^[\n]+)")
_NOISE = re.compile(r"(?i)warn|deprecat|^\s*$|^\s+at |^Node\.js v|^npm (error|notice)")
# What `drift-bot-call` says of a variable that only looked as if it held an agent.
_NO_AGENT = "is neither an agent nor a function"
_LONGEST_CAUSE = 300
_LONGEST_COMMAND = 100


@dataclass(frozen=True)
class Trial:
    keys: dict[str, Any]
    """What the config must say."""
    target: Target
    """`keys`, over the config's defaults."""
    rendered: Renderings = field(default_factory=lambda: Renderings(blocks={}))
    error: DriftBotError | None = None
    dummies: Mapping[str, str] = field(default_factory=dict)
    """The part of `env` that we made up."""
    was_installed: bool = True
    evidence: Evidence = field(default_factory=Evidence)
    preview: Preview | None = None
    """Set if it was only a preview. Then nothing was rendered."""

    @property
    def senders(self) -> set[Component]:
        return self.evidence.senders(None if self.preview else self.blocks.values())

    @property
    def merit(self) -> tuple[int, ...]:
        has_sent = bool(self.blocks or (self.preview and self.evidence.requests))
        if not has_sent:
            return 0, not self.failed_to_load
        return 1, len(self.senders), len(self.blocks), len(self.tool_names), not self.error

    @property
    def blocks(self) -> dict[str, Block]:
        return {label: rendering.block for label, rendering in self.rendered.blocks.items()}

    @property
    def tool_names(self) -> set[str]:
        """With those that appear only in a later request, as after a tool search."""
        names: set[str] = set()
        for block in self.blocks.values():
            for request in (block, *block.later):
                names.update(tool.name for tool in (*request.tools, *request.loaded_tools))
        return names

    @property
    def gaps(self) -> list[str]:
        """Without those on silent agents and on an early end, of which `init` tells by itself."""
        gaps: list[str] = []
        for rendering in self.rendered.blocks.values():
            gaps += [redact(gap) for gap in rendering.gaps if "sent no request" not in gap]
        ending = self.early_ending.message.rstrip(".") if self.early_ending else None
        return [gap for gap in dict.fromkeys(gaps) if not (ending and gap.startswith(ending))]

    @property
    def early_ending(self) -> Ending | None:
        """What would make a check of this target an error, unless it is `partial`."""
        ending = self.rendered.ending
        return ending if ending and ending.kind != "own-limit" else None

    @property
    def has_crashed(self) -> bool:
        """After a refusal a crash is not laid at the project's door, but it is still a crash."""
        if _NO_AGENT in self.output:
            return False
        is_own_fault = isinstance(self.error, Broken) or bool(self.rendered.failures)
        return is_own_fault or bool(self.error and _ERROR_LINE.search(self.output))

    @property
    def has_raised(self) -> bool:
        """It failed for a cause that can be named, and did not merely send nothing."""
        return self.has_crashed and bool(_ERROR_LINE.search(self.output))

    @property
    def failed_to_load(self) -> str:
        """The module that `drift-bot-call` could not even import."""
        return "".join(re.findall(r"drift-bot-call could not load (\S+)", self.output)[:1])

    @property
    def refused(self) -> list[str]:
        source = self.error if isinstance(self.error, RenderError) else self.rendered
        return list(source.refused)

    @property
    def output(self) -> str:
        """What a failed program, or the failed servers of an `mcp-config` file, printed."""
        failures = [self.error, self.early_ending, *self.rendered.failures.values()]
        return redact("\n".join(failure.output for failure in failures if failure))

    @property
    def problem(self) -> str:
        """How it failed or ended early, and why."""
        failure = self.error or self.early_ending
        message = failure.message.replace(f"`{self.target.source[1]}`", "it") if failure else ""
        message = message.partition(". It had been refused")[0]  # the next step says so
        cause = cause_in(self.output)
        if cause and cause not in message:
            return redact(f"{message.rstrip('.')}: {cause}")
        return redact(message)


def cause_in(output: str) -> str:
    """The exception or the HTTP status, and not a warning that happens to come last."""
    lines = _ERROR_LINE.findall(output) or _COMPILER_LINE.findall(output)[:1]
    lines = lines or _HTTP_STATUS.findall(output)
    lines = lines or [line for line in output.splitlines() if not _NOISE.search(line)]
    cause = lines[-1] if lines else ""
    if "validation error" in cause and (invalid := _INVALID_FIELD.findall(output)):
        cause += f" ({': '.join(invalid[-1]).strip()})"
    return " ".join(cause.split())[:_LONGEST_CAUSE]


def describe(target: Target) -> str:
    key, value = target.source
    served = f", after `{target.serve}`" if target.serve else ""
    place = "" if target.folder == "." else f" in {target.folder}"
    return f"{key} `{clipped(value, _LONGEST_COMMAND)}`{served}{place}"
