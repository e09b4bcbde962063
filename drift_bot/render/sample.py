"""One render of one tree, in a fresh process."""

import contextlib
import json
import re
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import msgspec

from drift_bot.block.encoding import compact
from drift_bot.block.model import Block, BlockError, BlockTooLarge
from drift_bot.block.parse import parse_block
from drift_bot.core import limits
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.render.environment import environment
from drift_bot.render.run import Result, Run
from drift_bot.render.sources import reader
from drift_bot.render.stand_in import StandIn

CHECKOUT_TOKEN = "<checkout>"
TREE_TOKEN = "<tree>"


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    document: str
    """A tool list or a request body. It is kept as JSON text, which no round trip reorders."""
    path: str | None = None
    """The URL path of a captured request."""
    seed: int = 0
    loaded: tuple[str, ...] = ()
    """The top-level Python modules and the npm packages that the run imported."""
    started: float = 0
    finished: float = 0
    """Unix times, by which a timestamp in the document is known for the current time."""

    def block(self) -> Block:
        return parse_block(json.loads(self.document), self.path)


def render_once(tree: Tree, target: Target, seed: int = 0) -> Sample:
    """Raises Broken for the tree's own fault, and Undetermined when nothing could be learnt."""
    kind, source = target.source
    started = time.time()
    try:
        with (
            tempfile.TemporaryDirectory(
                prefix="render-", dir=tree.root, ignore_cleanup_errors=True
            ) as scratch,
            StandIn(record=target.sees_requests) as stand_in,
        ):
            env = environment(
                tree.env, target, seed=seed, scratch=Path(scratch), stand_in=stand_in.url
            )
            result = reader(kind)(Run(tree, source, env, target.timeout, stand_in))
            loaded = _loaded(Path(env["DRIFT_BOT_LOADED"]))
        _require_tools(result, source)
    except OSError as error:
        raise Undetermined(f"`{source}` could not be run: {error}") from error
    except DriftBotError as error:
        raise type(error)(error.message, _without_paths(error.output, tree)) from error
    document = compact(result.document).decode().replace(stand_in.url, "<provider>")
    return Sample(
        document=_without_paths(document, tree),
        path=result.path,
        seed=seed,
        loaded=loaded,
        started=started,
        finished=time.time(),
    )


def _require_tools(result: Result, source: str) -> None:
    try:
        block = parse_block(result.document, result.path)
    except BlockTooLarge as error:
        raise Undetermined(f"the tools from `{source}` are past a limit: {error}") from error
    except BlockError as error:
        raise Broken(f"`{source}` did not give a tool list: {error}", result.output) from error
    if not block.tools:
        raise Broken(f"`{source}` lists no tools", result.output)


def _loaded(log: Path) -> tuple[str, ...]:
    names: set[str] = set()
    with contextlib.suppress(FileNotFoundError), log.open(errors="replace") as file:
        names.update(file.read(limits.MEGABYTE).split())
    return tuple(sorted(names))


def _without_paths(text: str, tree: Tree) -> str:
    for folder, token in ((tree.checkout, CHECKOUT_TOKEN), (tree.root, TREE_TOKEN)):
        paths = {str(folder), str(folder.resolve())}
        spellings = {
            spelling
            for path in paths
            for spelling in (path, compact(path).decode()[1:-1], quote(path))
        }
        pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        text = re.sub(pattern, token, text)
    return text
