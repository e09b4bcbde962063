"""`import`: an object in Python or JavaScript, read by a probe under the tree's own runtime."""

import shutil
from pathlib import Path

from drift_bot.core.config.model import SCRIPT_FILE
from drift_bot.core.errors import Broken, InputError
from drift_bot.render.environment import PROBE
from drift_bot.render.probe import notes
from drift_bot.render.program import Program
from drift_bot.render.run import Results, Run
from drift_bot.render.serve import serving
from drift_bot.render.sources import mcp

# The working folder leaves sys.path until the probe has imported what it needs. The package is
# the one that probe/startup/sitecustomize.py sets up.
_LAUNCH = (
    "import sys; sys.path[:] = filter(None, sys.path); preloaded = set(sys.modules); "
    "from _drift_bot_probe import importer; importer.main(preloaded)"
)


def read(program: Program) -> Results:
    with program.open_run() as run, serving(run), run.start(_probe(run), stdin=True) as child:
        while line := child.read_line():
            outcome, _, detail = line.decode(errors="replace").strip().partition(" ")
            if outcome == notes.WRITTEN:
                return {"": run.written_json(child.output)}
            if outcome == notes.SERVING:
                return {"": mcp.read_stdio(run, child)}
            if outcome == notes.UNSUPPORTED:
                raise _unsupported(run.source, detail)
        finished = child.wait()
        assert finished
        raise run.ended(finished, "before it gave any tools")


def _probe(run: Run) -> list[str | Path]:
    """Gives the command that runs the importer for the source's language."""
    module, _, name = run.source.rpartition(":")
    if SCRIPT_FILE.fullmatch(module):
        if (run.tree.project / module).is_file():
            runner = _script_runner(run, module)
            return [runner, PROBE / "importer.mjs", module, name, run.target.model or ""]
        # "app.js" is also a name that a Python module can have.
        if "/" in module or run.tree.python is None:
            raise Broken(f"{module} does not exist")
    if run.tree.python is None:
        raise Broken('This project installs no Python. Name a file, as in "src/tools.ts:tools".')
    return [run.tree.python, "-c", _LAUNCH, run.source]


def _script_runner(run: Run, file: str) -> str:
    """Picks Bun or tsx only where the tree brought it, so that every machine picks alike."""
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
    problem = f"gives an object ({kind}) that does not show what is sent for it"
    return InputError(f'import = "{source}" {problem}. {remedy}')
