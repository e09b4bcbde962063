"""One render in a process of its own, which can be given a network of its own.

The stand-in for the providers has to be in the same network as the program, so it runs here too.
"""

import os
import sys
import tempfile
from pathlib import Path

import msgspec

from drift_bot.core import process
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.render.rendering import Failed, Renderings
from drift_bot.render.sampling import sample_once

# A render may run its program many times, and each run has its own time limit.
_MOST_SECONDS = 3600


class _Job(msgspec.Struct):
    tree: Tree
    target: Target


def render(tree: Tree, target: Target) -> Renderings:
    """The failure of the whole render is given under the target's own label."""
    try:
        return sample_once(tree, target)
    except DriftBotError as error:
        return failure(error)


def failure(error: DriftBotError) -> Renderings:
    failed = Failed(error.message, error.output, isinstance(error, Broken))
    return Renderings(blocks={}, failures={"": failed})


def render_under(prefix: tuple[str, ...], tree: Tree, target: Target) -> Renderings:
    with tempfile.NamedTemporaryFile(dir=tree.root) as file:
        file.write(msgspec.json.encode(_Job(tree, target), enc_hook=str))
        file.flush()
        command = [*prefix, sys.executable, "-P", "-m", __name__, file.name]
        done = process.run(command, cwd=Path.cwd(), env=os.environ, timeout=_MOST_SECONDS)
    if done.code:
        return failure(Undetermined("the render could not be run in isolation", done.output))
    return msgspec.json.decode(done.stdout, type=Renderings)


def _main(job_file: str) -> None:
    job = msgspec.json.decode(
        Path(job_file).read_bytes(), type=_Job, dec_hook=lambda kind, text: kind(text)
    )
    sys.stdout.buffer.write(msgspec.json.encode(render(job.tree, job.target)))


if __name__ == "__main__":
    _main(sys.argv[1])
