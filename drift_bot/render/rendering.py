"""What rendering gives: a `Sample` of each block from each render, and their summary by side."""

import functools
import json
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

import msgspec

from drift_bot.block import Block, Instability
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.dialects import parse_block
from drift_bot.render.masking.clock import RenderTime

# These take the place of what would differ on another machine or commit.
CHECKOUT_TOKEN = "<checkout>"
TREE_TOKEN = "<tree>"
COMMIT_TOKEN = "<commit>"

Depth = Literal[0, 1, 2, 3]
"""How far the script could go: 3 in a run that reaches nothing, 2 in one with a `network`, and 1 in
one that is not contained. 0 stands for no script, and for pins and scan states that do not say."""

# What a program can fail on, beside one of its tools. Scan states hold these words.
UNKNOWN_CALL = "a call to an unknown tool"
SEVERAL_CALLS = "several calls at once"
SECOND_RUN = "a second run on what the first left"


class Ending(msgspec.Struct, frozen=True):
    """How a program's run ended before its conversation did."""

    kind: Literal["crash", "stuck", "busy", "limit", "own-limit"]
    """`stuck` is asleep at the time-out, and `busy` at work. `own-limit` is a `requests` that
    the user set."""
    message: str
    remedy: str
    output: str = ""


class Course(msgspec.Struct, frozen=True, kw_only=True):
    """How the script went with one agent."""

    depth: Depth = 0
    ending: Ending | None = None
    """None if every run of the program ended normally."""
    cut_short: bool = False
    """The agent might have sent more requests than were recorded."""
    crashed: bool = False
    """The program failed or got stuck after this agent's last request."""
    fails_on: tuple[str, ...] = ()
    """What the program did not get past: tools' names, or the three phrases above."""
    resumes: bool = False
    """Run again on what it had left, the agent picked that up."""
    speaks_first: bool = False
    """Its first request came before the script had said anything."""
    unreached: tuple[str, ...] = ()
    """On the target's own block: the agents that the program built and that sent no request."""


class Seeds(NamedTuple):
    hash: int = 0
    """The value of PYTHONHASHSEED."""
    random: int = 0
    """Chooses the numbers that the usual generators give. See `probe/seeds.py`."""


FIRST_SEEDS = Seeds()


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """One block, as one render gave it."""

    document: str
    """What `parse_block` takes. It is kept as JSON text, which no round trip reorders."""
    seeds: Seeds = FIRST_SEEDS
    loaded: tuple[str, ...] = ()
    """The top-level Python modules and the npm packages that the run imported."""
    missing: tuple[str, ...] = ()
    """The Python modules and npm packages that it tried to import and did not find."""
    started: float = 0
    finished: float = 0
    """Unix times, by which a timestamp in the document is known for the current time."""
    gaps: tuple[str, ...] = ()
    """What is known to be out of sight, in plain sentences."""
    remote: str | None = None
    """The URL of the server that listed the tools, if it is not part of the tree."""
    course: Course = Course()

    def block(self) -> Block:
        return _parsed(self.document)

    @property
    def when(self) -> RenderTime:
        return RenderTime(self.started, self.finished)


@functools.lru_cache(maxsize=64)
def _parsed(document: str) -> Block:
    return parse_block(json.loads(document))


class Failed(msgspec.Struct, frozen=True):
    """One block that could not be had, from a source that gave others."""

    message: str
    output: str
    broken: bool
    """It failed by the tree's own fault. Otherwise nothing could be learnt."""


class _Circumstances(msgspec.Struct, frozen=True, kw_only=True):
    """What is known of one render, or of several, beside the blocks that they gave."""

    failures: dict[str, Failed] = {}
    contained: bool = False
    refused: tuple[str, ...] = ()
    """The addresses that the program was kept from, as `network` would name them."""
    read: frozenset[str] | None = None
    """The checkout's files that it opened. None where that is not known."""
    reached_outside: bool = False
    """It may have read a server, a file or a program that is not in the tree. The same tree may
    then give other blocks at another time."""


class Render(_Circumstances, frozen=True, kw_only=True):
    """All that one render gave, by label. The target's own block has the label ""."""

    samples: dict[str, Sample]


class RenderError(DriftBotError):
    """A render that gave nothing. The fields mean what they do in a `Render`."""

    contained = False
    refused: tuple[str, ...] = ()
    read: frozenset[str] | None = None


def network_advice(refused: Sequence[str], target: Target) -> str:
    """What to tell the user whose program failed after these addresses were refused."""
    line = json.dumps([*target.network, *refused], ensure_ascii=False)
    return (
        f"It had been refused a connection to {', '.join(refused)}. If it needs that, give the "
        f"target this line: network = {line}"
    )


class Rendering(msgspec.Struct, frozen=True, kw_only=True):
    """One block of one side."""

    samples: tuple[Sample, ...]
    """The first is the one that is compared. Both of its seeds are 0."""
    stable: bool
    instabilities: tuple[Instability, ...] = ()
    """A stable block can have some too: see `Instability.is_remark`."""
    shows_date: bool = False
    """Today's date, in some time zone, is in it. Another day's render would differ."""

    @property
    def first(self) -> Sample:
        return self.samples[0]

    @property
    def block(self) -> Block:
        return self.first.block()

    @property
    def gaps(self) -> tuple[str, ...]:
        """What is known to be out of sight, in plain sentences."""
        return tuple(dict.fromkeys(chain.from_iterable(sample.gaps for sample in self.samples)))

    @property
    def remote(self) -> str | None:
        return self.first.remote

    @property
    def sampled_once(self) -> bool:
        """With one sample, `stable` says only that the block shows no time of day."""
        return len(self.samples) == 1


class Renderings(_Circumstances, frozen=True, kw_only=True):
    """Every block of one side, by label."""

    blocks: dict[str, Rendering]
    renders: int = 1

    @property
    def stable(self) -> bool:
        return all(rendering.stable for rendering in self.blocks.values())

    @property
    def loaded(self) -> tuple[str, ...]:
        names: set[str] = set()
        for rendering in self.blocks.values():
            names.update(*(sample.loaded for sample in rendering.samples))
        return tuple(sorted(names))

    @property
    def missing(self) -> tuple[str, ...]:
        return self.blocks[""].first.missing if "" in self.blocks else ()

    @property
    def ending(self) -> Ending | None:
        """How the first render, which is the one that is compared, was cut short."""
        return self.blocks[""].first.course.ending if "" in self.blocks else None
