"""`import`: an object in Python or JavaScript, read by a probe under the tree's own runtime."""

import shutil
from pathlib import Path
from typing import cast

from drift_bot.core.config.model import SCRIPT_FILE
from drift_bot.core.errors import Broken, InputError
from drift_bot.core.process import Finished
from drift_bot.render.environment import PROBE
from drift_bot.render.probe import importer
from drift_bot.render.run import Result, Run
from drift_bot.render.sources import mcp
from drift_bot.render.sources.serve import serving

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
    with serving(run), run.start(_probe(run), stdin=True) as child:
        while line := child.read_line():
            outcome = line.decode(errors="replace").strip()
            if outcome == importer.WRITTEN:
                return run.read_out_file(child.output)
            if outcome == importer.SERVING:
                return mcp.read_stdio(run, child)
            if outcome.startswith(importer.UNSUPPORTED):
                raise _unsupported(run.source, outcome.removeprefix(importer.UNSUPPORTED))
        raise run.ended(cast(Finished, child.wait()), "before it gave any tools")


def _probe(run: Run) -> list[str | Path]:
    module, _, name = run.source.rpartition(":")
    # "app.js" is also a name that a Python module can have.
    if SCRIPT_FILE.fullmatch(module) and (run.tree.project / module).is_file():
        return [
            _script_runner(run, module),
            PROBE / "importer.mjs",
            module,
            name,
            run.target.model or "",
        ]
    if SCRIPT_FILE.fullmatch(module) and ("/" in module or run.tree.python is None):
        raise Broken(f"{module} does not exist")
    if run.tree.python is None:
        raise Broken('This project installs no Python. Name a file, as in "src/tools.ts:tools".')
    return [run.tree.python, "-c", _LAUNCH, PROBE, run.source]


def _script_runner(run: Run, file: str) -> str:
    """Bun and tsx count only where the tree brought them, so that every machine chooses alike."""
    for runner in ("tsx", "bun") if file.endswith(("ts", "tsx")) else ("bun",):
        found = shutil.which(runner, path=run.env["PATH"])
        if found and Path(found).is_relative_to(run.tree.root):
            return found
    return "node"


def _unsupported(source: str, kind: str) -> InputError:
    remedy = 'Use capture = "COMMAND", to record the request that the program sends.'
    if kind.startswith(("mcp", "fastmcp")):
        remedy = "Name the server object itself."
    elif kind == "ai.ToolSet":
        remedy += (
            " Or, for @ai-sdk/anthropic, @ai-sdk/openai or @ai-sdk/google, say which sends it: "
            'model = "PROVIDER:MODEL" in the target.'
        )
    return InputError(
        f'import = "{source}" gives an object ({kind}) that does not show what is sent for it. '
        + remedy
    )
