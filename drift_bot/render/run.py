"""What every source is given, and the ways of failing that they share."""

import re
import signal
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.core import limits, parse
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Child, Command, Finished
from drift_bot.core.tree import Tree
from drift_bot.render.notebook import Notebook
from drift_bot.render.rendering import Course
from drift_bot.render.stand_in import StandIn
from drift_bot.sandbox import Sandbox

_DISK_FULL = ("No space left on device", "ENOSPC", "Disk quota exceeded")
# What Node, pydantic, `json` and Python's exception groups print after the error itself.
_TRAILER = re.compile(
    r"Node\.js v[\d.]+|\s+(at|For further information) .*|when serializing .*|}|[\s+-]+"
)
_ERROR = re.compile(r"^[ |]*([\w.]*(?:Error|Exception)\b.*)", re.MULTILINE)


class Result(NamedTuple):
    """One block, as a source found it."""

    document: Json
    """Anything that `parse_block` takes."""
    output: str = ""
    """What the program said, in case the document turns out to be no tool list."""
    gaps: tuple[str, ...] = ()
    """What is known to be out of sight, in plain sentences."""
    remote: str | None = None
    """The URL of the server that listed the tools, if it is not part of the tree."""
    course: Course = Course()
    """For an agent: how the script went."""


Results = Mapping[str, Result | DriftBotError]
"""From a source with several blocks: each by its label, or the error that stopped it."""


@dataclass(frozen=True)
class Run:
    """One sandbox, with its own stand-in. A command sees what earlier commands of the run wrote."""

    tree: Tree
    source: str
    """The value of the target's source key."""
    env: Mapping[str, str] = field(repr=False)
    timeout: float
    stand_in: StandIn
    target: Target
    sandbox: Sandbox
    afresh: Callable[[], AbstractContextManager["Run"]]
    """Ends this run, and opens another on files that nothing has written to."""

    @property
    def contained(self) -> bool:
        return self.sandbox.contained

    @property
    def may_run_any_tool(self) -> bool:
        return self.contained and not self.target.network

    @property
    def out_file(self) -> Path:
        return Path(self.env["DRIFT_BOT_OUT"])

    @property
    def notebook(self) -> Notebook:
        return Notebook(self.sandbox.scratch)

    def written(self) -> dict[Path, Path]:
        """Each file that the run has made or changed so far, and where to read it."""
        return self.sandbox.written()

    def start(
        self, command: Command | None = None, *, stdin: bool = False, cwd: Path | None = None
    ) -> Child:
        return self.sandbox.start(
            command or self.source,
            cwd=cwd or self.tree.project,
            env=self.env,
            timeout=self.timeout,
            stdin=stdin,
            name=self.source,
        )

    def read_out_file(self, output: str) -> Result:
        with self.out_file.open("rb") as file:
            return self.parse(file.read(limits.JSON_FILE_BYTES + 1), output)

    def parse(self, data: bytes, output: str) -> Result:
        if len(data) > limits.JSON_FILE_BYTES:
            raise self.too_large()
        try:
            return Result(parse.json(data), output)
        except parse.TooDeep as error:
            raise Undetermined(f"`{self.source}` gave JSON that is {error}") from error
        except parse.Malformed as error:
            reason = error.__cause__
            raise Broken(f"`{self.source}` did not write JSON: {reason}", output) from error

    def too_large(self) -> Undetermined:
        megabytes = limits.JSON_FILE_BYTES // limits.MEGABYTE
        return Undetermined(f"`{self.source}` gave more than the limit of {megabytes} MB of JSON")

    def ended(self, finished: Finished, without: str) -> DriftBotError:
        """The error for a program that ended before it gave a result."""
        if finished.code and any(sign in finished.output for sign in _DISK_FULL):
            return Undetermined(f"the disk filled up while `{self.source}` ran", finished.output)
        # A shell reports its child's signal as 128 + n.
        if finished.code in (-signal.SIGKILL, 128 + signal.SIGKILL):
            return Undetermined(
                f"`{self.source}` was killed, perhaps for lack of memory", finished.output
            )
        how = f"exited with code {finished.code}"
        if finished.code < 0:
            how = f"died of signal {-finished.code}"
        return Broken(f"`{self.source}` {how} {without}".rstrip(), _cause_last(finished.output))


def last_error(output: str) -> str:
    """The end of a program's output, from the last error that it names. All of it, if none."""
    starts = [found.start() for found in _ERROR.finditer(output)]
    return output[max(starts, default=0) :]


def _cause_last(output: str) -> str:
    """Repeat the error as the last line, which is the one that reports quote."""
    errors = _ERROR.findall(output)
    buried = errors and _TRAILER.fullmatch(output.rpartition("\n")[2])
    return f"{output}\n{errors[-1]}" if buried else output
