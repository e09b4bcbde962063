"""`import`: a Python object, read by the probe under the tree's own interpreter."""

from typing import cast

from drift_bot.core.errors import Broken, InputError
from drift_bot.core.process import Finished
from drift_bot.render.environment import PROBE
from drift_bot.render.probe import importer
from drift_bot.render.run import Result, Run
from drift_bot.render.sources import mcp

# The working folder leaves sys.path until the probe has imported what it needs.
_LAUNCH = """\
import sys
sys.path[:] = filter(None, sys.path)
preloaded = set(sys.modules)
sys.modules["_drift_bot_probe"] = type(sys)("_drift_bot_probe")
sys.modules["_drift_bot_probe"].__path__ = [sys.argv.pop(1)]
from _drift_bot_probe import importer
importer.main(preloaded)
"""


def read(run: Run) -> Result:
    if run.tree.python is None:
        raise Broken("`import` needs Python, and this project installs none. Use `command`.")
    with run.start([run.tree.python, "-c", _LAUNCH, PROBE, run.source], stdin=True) as child:
        while line := child.read_line():
            outcome = line.decode(errors="replace").strip()
            if outcome == importer.WRITTEN:
                return run.read_out_file(child.output)
            if outcome == importer.SERVING:
                return mcp.list_tools(run, child)
            if outcome.startswith(importer.UNSUPPORTED):
                raise _unsupported(run.source, outcome.removeprefix(importer.UNSUPPORTED))
        raise run.ended(cast(Finished, child.wait()), "before it gave any tools")


def _unsupported(source: str, kind: str) -> InputError:
    server = " Name the server object itself." if kind.startswith(("mcp", "fastmcp")) else ""
    return InputError(
        f'import = "{source}" gives an object ({kind}) that does not show what is sent for it.'
        + (server or ' Use capture = "COMMAND", to record the request that the program sends.')
    )
