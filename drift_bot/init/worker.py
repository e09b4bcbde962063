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
from drift_bot.core.errors import Broken, DriftBotError, InputError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import sample_once

# A render may run its program many times, and each run has its own time limit.
_MOST_SECONDS = 3600
_ERRORS = {kind.__name__: kind for kind in (Broken, InputError, Undetermined, DriftBotError)}


class _Job(msgspec.Struct):
    tree: Tree
    target: Target


class _Reply(msgspec.Struct):
    renderings: Renderings | None = None
    error: tuple[str, str, str] = ("", "", "")
    """Its kind, its message and its output."""


def render_under(prefix: tuple[str, ...], tree: Tree, target: Target) -> Renderings:
    with tempfile.NamedTemporaryFile(dir=tree.root) as file:
        file.write(msgspec.json.encode(_Job(tree, target), enc_hook=str))
        file.flush()
        command = [*prefix, sys.executable, "-P", "-m", __name__, file.name]
        done = process.run(command, cwd=Path.cwd(), env=os.environ, timeout=_MOST_SECONDS)
    if done.code:
        raise Undetermined("the render could not be run in isolation", done.output)
    reply = msgspec.json.decode(done.stdout, type=_Reply)
    if reply.renderings is None:
        kind, message, output = reply.error
        raise _ERRORS[kind](message, output)
    return reply.renderings


def _main(job_file: str) -> None:
    job = msgspec.json.decode(
        Path(job_file).read_bytes(), type=_Job, dec_hook=lambda kind, text: kind(text)
    )
    try:
        reply = _Reply(sample_once(job.tree, job.target))
    except DriftBotError as error:
        kind = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
        reply = _Reply(error=(kind, error.message, error.output))
    sys.stdout.buffer.write(msgspec.json.encode(reply))


if __name__ == "__main__":
    _main(sys.argv[1])
