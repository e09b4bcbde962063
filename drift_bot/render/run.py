"""One run of a program in its sandbox, and the ways of failing that all sources share."""

import signal
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from drift_bot.block import Json
from drift_bot.core import limits, parse
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Child, Command, Finished
from drift_bot.core.tree import Tree
from drift_bot.render.rendering import Course
from drift_bot.render.stack_traces import ending_in_its_cause
from drift_bot.render.stand_in import StandIn
from drift_bot.sandbox import Sandbox

_ADVICE = "If it prints anything else, have it write the tools to the file $DRIFT_BOT_OUT"
_DISK_FULL = ("No space left on device", "ENOSPC", "Disk quota exceeded")

_TRAILER = r"Node\.js v[\d.]+|\s+(at|For further information) .*|when serializing .*|}|[\s+-]+"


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
"""Each block by its label, or the error that stopped it. The target's own has the label ""."""


class Run(msgspec.Struct, frozen=True):
    """One sandbox, with its own stand-in. A command sees what earlier commands of the run wrote."""

    tree: Tree
    target: Target
    source: str
    """What messages call the program, and the command that `start` runs by default."""
    env: Mapping[str, str]
    timeout: float
    stand_in: StandIn
    sandbox: Sandbox

    @property
    def reaches_nothing(self) -> bool:
        """Nothing that the program does can matter outside, so any tool may be called."""
        return self.sandbox.contained and not self.target.network

    @property
    def out_file(self) -> Path:
        return Path(self.env["DRIFT_BOT_OUT"])

    def start(
        self, command: Command | None = None, *, stdin: bool = False, cwd: Path | None = None
    ) -> Child:
        """Starts a command in the sandbox: by default the target's own, in the target's folder."""
        options = {"timeout": self.timeout, "stdin": stdin, "name": self.source}
        cwd = cwd or self.tree.project
        return self.sandbox.start(command or self.source, cwd, self.env, **options)

    def notes(self, name: str) -> list[str]:
        """Gives the whole lines so far in one of the files that `probe/notes.py` describes."""
        path = self.sandbox.scratch / name
        return _read(path).decode(errors="replace").split("\n")[:-1] if path.exists() else []

    def written_json(self, output: str, stdout: bytes = b"") -> Result:
        """Reads the file $DRIFT_BOT_OUT, or else `stdout`. An error quotes `output`."""
        has_file = self.out_file.is_file()
        data = _read(self.out_file) if has_file else stdout
        if len(data) > limits.JSON_FILE_BYTES:
            raise self.too_large()
        try:
            return Result(parse.json(data), output)
        except parse.TooDeep as error:
            raise Undetermined(f"`{self.source}` gave JSON that is {error}") from error
        except parse.Malformed as error:
            problem = f"`{self.source}` did not write JSON: {error.__cause__}"
            raise Broken(problem if has_file else f"{problem}. {_ADVICE}", output) from error

    def too_large(self) -> Undetermined:
        megabytes = limits.JSON_FILE_BYTES // limits.MEGABYTE
        return Undetermined(f"`{self.source}` gave more than the limit of {megabytes} MB of JSON")

    def ended(self, finished: Finished, when: str = "") -> DriftBotError:
        """Gives the error for a program that ended before it gave a result."""
        code, output = finished.code, finished.output
        if code and any(sign in output for sign in _DISK_FULL):
            return Undetermined(f"the disk filled up while `{self.source}` ran", output)
        # A shell reports its child's signal as 128 + n.
        if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
            return Undetermined(f"`{self.source}` was killed, perhaps for lack of memory", output)
        how = f"died of signal {-code}" if code < 0 else f"exited with code {code}"
        return Broken(f"`{self.source}` {how} {when}".rstrip(), ending_in_its_cause(output))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(limits.JSON_FILE_BYTES + 1)
