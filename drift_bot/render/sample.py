"""One render of one tree, in a fresh process."""

import re
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import quote

from drift_bot.block.encoding import compact
from drift_bot.block.model import BlockError, BlockTooLarge
from drift_bot.core.config.model import LOOPBACK, Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.dialects.parse import parse_block
from drift_bot.render.environment import environment
from drift_bot.render.probe import notes
from drift_bot.render.rendering import (
    CHECKOUT_TOKEN,
    COMMIT_TOKEN,
    TREE_TOKEN,
    Failed,
    Render,
    Sample,
)
from drift_bot.render.run import Result, Results, Run
from drift_bot.render.sources import reader
from drift_bot.render.stand_in import StandIn

_SHORTEST_COMMIT_ID = 7
# What `git describe` and setuptools-scm put before the id: the commits since the last tag.
_COMMIT_DISTANCE = r"(?:-\d+-g|\.(?:dev|post)\d+\+g)"


class Crashed(Broken):
    """A render that failed by the tree's own fault."""

    reached_outside: bool | None = None
    """Whether it had used anything outside its tree. None if no probe watched it."""


def render(tree: Tree, target: Target, seed: int = 0) -> Render:
    """Raises Broken for the tree's own fault, and Undetermined when nothing could be learnt."""
    source = target.source[1]
    started = time.time()
    try:
        with (
            tempfile.TemporaryDirectory(
                prefix="render-", dir=tree.root, ignore_cleanup_errors=True
            ) as scratch,
            StandIn(mark=scratch) as stand_in,
        ):
            env = environment(
                tree.env, target, seed=seed, scratch=Path(scratch), stand_in=stand_in.url
            )
            env["DRIFT_BOT_TREE"] = str(tree.root.resolve())
            run = Run(tree, source, env, target.timeout, stand_in, target)
            found = _read(run)
            loaded = tuple(sorted(set(run.notebook.read(notes.LOADED))))
            watched, shares, outside = map(
                run.notebook.has, (notes.WATCHED, notes.SHARES, notes.OUTSIDE)
            )
    except OSError as error:
        raise Undetermined(f"`{source}` could not be run: {error}") from error

    finished = time.time()
    neutral = _neutraliser(run)
    samples, errors = {}, {}
    for label, result in found.items():
        if isinstance(result, DriftBotError):
            errors[label] = result
        elif problem := _problem_with(result, source, label):
            errors[label] = problem
        else:
            samples[label] = Sample(
                document=neutral(compact(result.document).decode()),
                seed=seed,
                loaded=loaded,
                started=started,
                finished=finished,
                gaps=tuple(map(neutral, result.gaps)),
                remote=result.remote,
                cut_short=result.cut_short,
                gave_up=result.gave_up,
                crashed=result.crashed,
                spared_call=result.spared_call,
            )
    if fatal := errors.get(""):
        output = _without_paths(fatal.output, tree)
        if not isinstance(fatal, Broken):
            raise type(fatal)(fatal.message, output) from fatal
        crash = Crashed(fatal.message, output)
        crash.reached_outside = outside if watched else None
        raise crash from fatal
    return Render(
        samples=samples,
        failures=_as_failures(errors, tree),
        isolated=watched and not shares,
        reached_outside=outside or not watched or any(one.remote for one in samples.values()),
    )


def _read(run: Run) -> Results:
    try:
        found = reader(run.target.source[0])(run)
    except DriftBotError as error:
        return {"": error}
    return {"": found} if isinstance(found, Result) else found


def _problem_with(result: Result, source: str, label: str) -> DriftBotError | None:
    what = f"`{label}` in `{source}`" if label else f"`{source}`"
    try:
        block = parse_block(result.document)
    except BlockTooLarge as error:
        return Undetermined(f"the tools from {what} are past a limit: {error}")
    except BlockError as error:
        return Broken(f"{what} did not give a tool list: {error}", result.output)
    # A further agent may have none. Two empty lists would otherwise compare equal.
    if not block.tools and not (label and block.request):
        return Broken(f"{what} lists no tools", result.output)
    return None


def _as_failures(errors: Mapping[str, DriftBotError], tree: Tree) -> dict[str, Failed]:
    return {
        label: Failed(error.message, _without_paths(error.output, tree), isinstance(error, Broken))
        for label, error in errors.items()
    }


def _neutraliser(run: Run) -> Callable[[str], str]:
    """Replaces what belongs to this one render: its addresses, its folders and its commit."""
    commit = _commit_of(run.tree)

    def neutral(text: str) -> str:
        text = text.replace(run.stand_in.url, "<provider>")
        if run.target.serve:
            text = re.sub(rf"({LOOPBACK}):{run.env['PORT']}(?!\d)", r"\1:<port>", text)
        return _without_commit(_without_paths(text, run.tree), commit)

    return neutral


def _commit_of(tree: Tree) -> str:
    head = tree.checkout / ".git/HEAD"
    return head.read_text().strip() if head.is_file() else ""


def _without_commit(text: str, commit: str) -> str:
    start = commit[:_SHORTEST_COMMIT_ID]
    if not start or start not in text:
        return text

    def replacement(found: re.Match[str]) -> str:
        if not commit.startswith(found["id"]):
            return found[0]
        # On a tag, `git describe` gives the tag alone.
        return "" if found[0].startswith("-") else COMMIT_TOKEN

    return re.sub(rf"{_COMMIT_DISTANCE}?(?P<id>{re.escape(start)}[0-9a-f]*)", replacement, text)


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
