"""One render of one tree: what its source gives, and what its runs met."""

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from drift_bot.block.encoding import compact
from drift_bot.block.model import BlockError, BlockTooLarge
from drift_bot.core import secrets
from drift_bot.core.addresses import LOOPBACK
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.dialects.parse import parse_block
from drift_bot.git.neutral import neutral_commit, neutral_git_files
from drift_bot.render.opening import new_traces, open_run, other_way_in
from drift_bot.render.probe import notes
from drift_bot.render.rendering import (
    CHECKOUT_TOKEN,
    COMMIT_TOKEN,
    FIRST_SEEDS,
    TREE_TOKEN,
    Course,
    Failed,
    Render,
    Sample,
    Seeds,
)
from drift_bot.render.run import Result, Results
from drift_bot.render.sources import reader
from drift_bot.render.traces import Traces
from drift_bot.sandbox.contained import TREE

_SHORTEST_COMMIT_ID = 7
# What `git describe` and setuptools-scm put before the id: the commits since the last tag.
_COMMIT_DISTANCE = r"(?:-\d+-g|\.(?:dev|post)\d+\+g)"


class RenderError(DriftBotError):
    """A render that gave nothing. The fields are those of a `Render`."""

    contained = False
    refused: tuple[str, ...] = ()
    read: frozenset[str] | None = None
    reached_outside = True


class Crashed(RenderError, Broken):
    """By the tree's own fault."""


class Unfinished(RenderError, Undetermined):
    """For a reason that says nothing of the tree."""


def render(tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS) -> Render:
    """Raises Crashed or Unfinished, or InputError for a source that cannot be read this way."""
    while True:
        started = time.time()
        found, traces = _read(tree, target, seeds)
        failure = found.get("")
        error = failure if isinstance(failure, DriftBotError) else None
        if not other_way_in(tree, target, traces, error):
            break
    finished = time.time()

    neutral = _neutraliser(tree, traces)
    samples, errors = {}, {}
    for label, result in found.items():
        if isinstance(result, DriftBotError):
            errors[label] = result
        elif problem := _problem_with(result, target, label):
            errors[label] = problem
        else:
            document = secrets.without_credential_fields(result.document)
            samples[label] = Sample(
                document=neutral(compact(document).decode()),
                seeds=seeds,
                loaded=tuple(sorted(traces.notes[notes.LOADED])),
                missing=tuple(sorted(traces.notes[notes.MISSING])),
                started=started,
                finished=finished,
                gaps=tuple(map(neutral, [*result.gaps, *traces.gaps()])),
                remote=result.remote,
                course=_neutral_course(result.course, neutral),
            )
    if target.unreached and "" in samples:
        gap = f"No target reaches these agents (`unreached`): {', '.join(target.unreached)}."
        samples[""] = msgspec.structs.replace(samples[""], gaps=(*samples[""].gaps, gap))
    errors = {label: _explained(error, tree, target, traces) for label, error in errors.items()}
    if "" in errors:
        raise errors[""]
    return Render(
        samples=samples,
        failures=_as_failures(errors),
        contained=traces.contained,
        refused=traces.refused(),
        read=traces.read,
        reached_outside=traces.reached_outside or any(one.remote for one in samples.values()),
    )


def network_advice(refused: Iterable[str], target: Target) -> str:
    """What to tell the user whose program failed after these addresses were refused."""
    hosts = list(refused)
    line = json.dumps([*target.network, *hosts], ensure_ascii=False)
    return (
        f"It had been refused a connection to {', '.join(hosts)}. If it needs that, give the "
        f"target this line: network = {line}"
    )


def _read(tree: Tree, target: Target, seeds: Seeds) -> tuple[Results, Traces]:
    source, traces = target.source[1], new_traces(tree, target)
    found: Result | Results
    try:
        with open_run(tree, target, seeds, traces) as run:
            found = reader(target.source[0])(run)
    except DriftBotError as error:
        found = {"": error}
    except OSError as error:
        found = {"": Undetermined(f"`{source}` could not be run: {error}")}
    if traces.exceeded_cap:
        found = {"": Undetermined(f"`{source}` went past the limit of {traces.exceeded_cap}")}
    return ({"": found} if isinstance(found, Result) else found), traces


def _explained(error: DriftBotError, tree: Tree, target: Target, traces: Traces) -> DriftBotError:
    """A failure after a refusal may be ours, so it is not laid at the tree's door."""
    message = secrets.without_project_secrets(error.message)
    output = secrets.without_project_secrets(_without_paths(error.output, tree))
    explained: RenderError
    if not isinstance(error, Broken | Undetermined):
        return type(error)(message, output)
    if traces.refused():
        advice = network_advice(traces.refused(), target)
        explained = Unfinished(f"{message.rstrip('.')}. {advice}", output)
    elif traces.unserved:
        explained = Unfinished(f"{message.rstrip('.')}. {' '.join(traces.gaps())}", output)
    elif isinstance(error, Broken):
        explained = Crashed(message, output)
    else:
        explained = Unfinished(message, output)
    explained.contained, explained.refused = traces.contained, traces.refused()
    explained.read, explained.reached_outside = traces.read, traces.reached_outside
    return explained


def _neutral_course(course: Course, neutral: Callable[[str], str]) -> Course:
    if not (ending := course.ending):
        return course
    ending = replace(ending, message=neutral(ending.message), output=neutral(ending.output))
    return replace(course, ending=ending)


def _problem_with(result: Result, target: Target, label: str) -> DriftBotError | None:
    source = target.source[1]
    what = f"`{label}` in `{source}`" if label else f"`{source}`"
    try:
        block = parse_block(result.document)
    except BlockTooLarge as error:
        return Undetermined(f"the tools from {what} are past a limit: {error}")
    except BlockError as error:
        return Broken(f"{what} did not give a tool list: {error}", result.output)
    # An agent may have none. But two empty lists, with nothing beside them, would compare equal.
    if not block.tools and not target.sees_requests:
        return Broken(f"{what} lists no tools", result.output)
    return None


def _as_failures(errors: Mapping[str, DriftBotError]) -> dict[str, Failed]:
    return {
        label: Failed(error.message, error.output, isinstance(error, Broken))
        for label, error in errors.items()
    }


def _neutraliser(tree: Tree, traces: Traces) -> Callable[[str], str]:
    """Replaces what would differ on another machine: addresses, folders and the commit."""
    commit = _commit_of(tree)
    if traces.contained and neutral_git_files(tree.checkout):
        commit = neutral_commit(like=commit)

    def neutral(text: str) -> str:
        for address in traces.stand_in_addresses:
            text = text.replace(address, "<provider>")
        for port in traces.served_ports:
            text = re.sub(rf"({LOOPBACK}):{port}(?!\d)", r"\1:<port>", text)
        return secrets.without_project_secrets(_without_commit(_without_paths(text, tree), commit))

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
        contained = Path(TREE, folder.relative_to(tree.root))
        for path in {str(folder), str(folder.resolve()), str(contained)}:
            for spelling in (compact(path).decode()[1:-1], quote(path), path):
                text = text.replace(spelling, token)
    return text
