"""One render of one tree: what its source gives, in a form that is the same on every machine."""

import re
import time
from functools import partial
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from drift_bot.block import BlockError, BlockTooLarge, compact
from drift_bot.core import secrets
from drift_bot.core.addresses import LOOPBACK
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.dialects import parse_block
from drift_bot.git.neutral import commit_seen
from drift_bot.render import rendering
from drift_bot.render.program import Program
from drift_bot.render.rendering import FIRST_SEEDS, Failed, Render, RenderError, Sample, Seeds
from drift_bot.render.run import Result, Results
from drift_bot.sandbox.contained import TREE

_SHORTEST_COMMIT_ID = 7
# What `git describe` and setuptools-scm put before the id: the commits since the last tag.
_COMMIT_DISTANCE = r"(?:-\d+-g|\.(?:dev|post)\d+\+g)"


class Crashed(RenderError, Broken):
    """The render failed by the tree's own fault."""


class Unfinished(RenderError, Undetermined):
    """The render failed for a reason that says nothing of the tree."""


def render(tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS) -> Render:
    """Renders a target once, or again where the first try shows that the program needs more.

    Raises Crashed or Unfinished, or InputError for a source that cannot be read this way.
    """
    uses_tls = target.sees_requests or bool(target.network)
    while True:
        started = time.time()
        program = Program(tree, target, seeds, uses_tls=uses_tls)
        found = _read(program)
        if not program.needs_another_try(found.get("")):
            break
        uses_tls = True

    samples = {}
    failures = {}
    finished = time.time()
    for label, result in found.items():
        if isinstance(result, Result):
            result = _checked(result, target, label)
        if isinstance(result, Result):
            samples[label] = _sample(result, program, label, started, finished)
            continue
        error = _explained(result, program)
        if not label:
            raise error
        failures[label] = Failed(error.message, error.output, isinstance(error, Broken))
    has_remote_server = any(sample.remote for sample in samples.values())
    return Render(
        samples=samples,
        failures=failures,
        contained=program.contained,
        refused=program.refused,
        read=program.read,
        reached_outside=program.reached_outside or has_remote_server,
    )


def _read(program: Program) -> Results:
    """Runs the target's source. A failure of the whole source is given under the label ""."""
    key, source = program.target.source
    module = import_module(f"drift_bot.render.sources.{SOURCES[key].module}")
    try:
        found: Results = module.read(program)
    except DriftBotError as error:
        found = {"": error}
    except OSError as error:
        found = {"": Undetermined(f"`{source}` could not be run: {error}")}
    if program.exceeded_cap:
        return {"": Undetermined(f"`{source}` went past the limit of {program.exceeded_cap}")}
    return found


def _checked(result: Result, target: Target, label: str) -> Result | DriftBotError:
    """Gives the result if it is a tool list or a request, and otherwise the error to report."""
    what = f"`{target.source[1]}`"
    if label:
        what = f"`{label}` in {what}"
    try:
        block = parse_block(result.document)
    except BlockError as error:
        return unreadable(what, error, result.output)
    # An agent may have none. But two empty lists, with nothing beside them, would compare equal.
    if not block.tools and not target.sees_requests:
        return Broken(f"{what} lists no tools", result.output)
    return result


def unreadable(what: str, error: BlockError, output: str = "") -> DriftBotError:
    if isinstance(error, BlockTooLarge):
        return Undetermined(f"the tools from {what} are past a limit: {error}")
    return Broken(f"{what} did not give a tool list: {error}", output)


def _sample(result: Result, program: Program, label: str, started: float, end: float) -> Sample:
    neutral = partial(_neutral, program=program)
    gaps = [*result.gaps, *program.gaps()]
    course = result.course
    if (unreached := program.target.unreached) and not label:
        gaps.append(f"No target reaches these agents (`unreached`): {', '.join(unreached)}.")
    if ending := course.ending:
        ending = replace(ending, message=neutral(ending.message), output=neutral(ending.output))
    return Sample(
        document=neutral(compact(secrets.without_credential_fields(result.document)).decode()),
        seeds=program.seeds,
        loaded=tuple(sorted(program.loaded)),
        missing=tuple(sorted(program.missing)),
        started=started,
        finished=end,
        gaps=tuple(map(neutral, gaps)),
        remote=result.remote,
        course=replace(course, ending=ending),
    )


def _explained(error: DriftBotError, program: Program) -> DriftBotError:
    """Makes a source's error fit for a report: with what the runs met, and with no secrets."""
    message = secrets.without_project_secrets(error.message)
    output = secrets.without_project_secrets(_without_paths(error.output, program.tree))
    if not isinstance(error, Broken | Undetermined):
        return type(error)(message, output)
    kind = Crashed if isinstance(error, Broken) else Unfinished
    # After a refusal the failure may be our doing, so the tree is not blamed for it.
    if program.refused or program.unserved:
        advice = " ".join(program.gaps())
        if program.refused:
            advice = rendering.network_advice(program.refused, program.target)
        kind = Unfinished
        message = f"{message.rstrip('.')}. {advice}"
    explained = kind(message, output)
    explained.contained = program.contained
    explained.refused = program.refused
    explained.read = program.read
    return explained


def _neutral(text: str, program: Program) -> str:
    """Takes out secrets, and what differs between machines: addresses, folders and the commit."""
    for url in program.stand_in_urls:
        text = text.replace(url, "<provider>")
    if program.port:
        text = re.sub(rf"({LOOPBACK}):{program.port}(?!\d)", r"\1:<port>", text)
    text = _without_paths(text, program.tree)
    if commit := commit_seen(program.tree.checkout, contained=program.contained):
        text = _without_commit(text, commit)
    return secrets.without_project_secrets(text)


def _without_commit(text: str, commit: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if not commit.startswith(found["id"]):
            return found[0]
        # On a tag, `git describe` gives the tag alone.
        return "" if found[0].startswith("-") else rendering.COMMIT_TOKEN

    start = commit[:_SHORTEST_COMMIT_ID]
    if start not in text:
        return text
    return re.sub(rf"{_COMMIT_DISTANCE}?(?P<id>{re.escape(start)}[0-9a-f]*)", replacement, text)


def _without_paths(text: str, tree: Tree) -> str:
    """Puts a token in place of the tree's folders, also as JSON and URLs spell them."""
    tokens = (tree.checkout, rendering.CHECKOUT_TOKEN), (tree.root, rendering.TREE_TOKEN)
    for folder, token in tokens:
        inside_sandbox = Path(TREE, folder.relative_to(tree.root))
        for path in {str(folder), str(folder.resolve()), str(inside_sandbox)}:
            for spelling in (compact(path).decode()[1:-1], quote(path), path):
                text = text.replace(spelling, token)
    return text
