"""How many renders a side takes, and under which seeds."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from drift_bot import sandbox
from drift_bot.block import Block
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.masking.text import are_anagrams
from drift_bot.render.pairing import paired_labels
from drift_bot.render.program import Crashed, render
from drift_bot.render.rendering import FIRST_SEEDS, Render, Rendering, Renderings, Seeds
from drift_bot.render.stability import are_alike, assess, masked_pair, masks_fit, worse_than

# Any seed reorders about half of all two-string sets. Of seeds 1 to 399, 212 reordered the most of
# 40 everyday ones, such as {"asc", "desc"}: 32, alike on Python 3.11, 3.12 and 3.13.
_SECOND_SEEDS = Seeds(hash=212, random=1)
# Shares one seed with each of the first two renders, and so tells which of them had an effect.
_THIRD_SEEDS = Seeds(hash=0, random=1)
# With 212, the first two reorder each of 50 everyday two-string sets on Python 3.11.
_MORE_SEEDS = [Seeds(seed, seed) for seed in (85, 97, 2, 3, 4, 5)]

_NOTHING_YET = Renderings(blocks={}, renders=0, contained=True, read=frozenset())
_whole_machine = threading.Lock()


def warm_up() -> None:
    """Load what a `capture` will need. Call this from any thread, while the installs run."""
    from drift_bot.render import tls, wire  # noqa: F401
    from drift_bot.render.sources import capture  # noqa: F401

    tls.authority()


def sample_once(tree: Tree, target: Target) -> Renderings:
    return _with_more(_NOTHING_YET, tree, target, [FIRST_SEEDS])


def sample_fully(
    tree: Tree, target: Target, *, parallel: bool, begun: Renderings | None = None
) -> Renderings:
    """Renders a side twice, and if the two differ, as few more times as show why.

    `begun` has the renders that were made already. With `parallel`, some may run at once.
    """
    side = begun or _NOTHING_YET
    if side.renders > 1:
        return side
    side = _with_more(side, tree, target, [FIRST_SEEDS, _SECOND_SEEDS][side.renders :], parallel)
    if all(are_alike(rendering.samples) for rendering in side.blocks.values()):
        return side
    for rendering in side.blocks.values():
        if not are_anagrams([sample.document for sample in rendering.samples]):
            # It may be a clock. Unless the next second has begun, the hash seed would be blamed.
            time.sleep(max(0, rendering.first.finished + 1 - time.time()))
    side = _with_more(side, tree, target, [_THIRD_SEEDS])
    if not all(map(_is_understood, side.blocks.values())):
        side = _with_more(side, tree, target, [FIRST_SEEDS] * 2, parallel)
    for rendering in side.blocks.values():
        parts = {place.part for place in rendering.instabilities if not place.is_remark}
        if parts - {"settings"}:
            # A known instability must not shelter a new one that the second seed happens to miss.
            return _with_more(side, tree, target, _MORE_SEEDS[:2], parallel)
    return side


def _is_understood(rendering: Rendering) -> bool:
    """Whether all that varies among three renders follows a seed, or is a time or an id."""
    if len(rendering.samples) < 3:
        return True  # an agent that only some random choices lead to
    first, second, third = rendering.samples[:3]
    follows_a_seed = are_alike([first, third]) or are_alike([second, third])
    return follows_a_seed or masks_fit(rendering, [second, third])


def sample_more_seeds(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    """Confirms that a side has become stable. A small set often has one order under two seeds."""
    return _with_more(begun, tree, target, _MORE_SEEDS)


def sample_again(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    """Adds renders under the first seeds, to learn what varies that no seed decides."""
    return _with_more(begun, tree, target, [FIRST_SEEDS] * 3)


def may_be_chance(base: Renderings, head: Renderings) -> bool:
    """Whether the sides differ in a way in which base, rendered again, may differ from itself."""
    for old, new in _pairs(base, head):
        if masks_fit(old, [new.first]):
            continue
        # A shuffled order can explain a difference in order, and no other.
        ignore_order = not masks_fit(old, [new.first], any_order=True)
        if not all(masks_fit(side, side.samples, any_order=ignore_order) for side in (old, new)):
            return True
        # A tool that says heads or tails can say the same a few times running.
        before, after = masked_pair(old, new)
        rest_is_equal = _parts(before, results=False) == _parts(after, results=False)
        if rest_is_equal and _parts(before, results=True) != _parts(after, results=True):
            return True
    return False


def _parts(block: Block, *, results: bool) -> list[object]:
    """Gives the tools' results in each request, or else all the rest of its prompt."""
    found: list[object] = [block.data]
    for request in (block, *block.later):
        found += [part.content for part in request.prompt if (part.kind == "result") == results]
    return found


def agree(base: Renderings, head: Renderings) -> bool:
    """Whether head is stable and equals base, so that no further render can change the verdict."""
    if base.failures or head.failures or base.blocks.keys() != head.blocks.keys():
        return False
    for label, new in head.blocks.items():
        samples = [new.first] if new.stable else new.samples
        if not are_alike([base.blocks[label].first, *samples]):
            return False
    return True


def seems_cured(base: Renderings, head: Renderings) -> bool:
    """Whether a block that is unstable on base is stable on head, as far as it was sampled."""
    return any(new.stable and not old.stable for old, new in _pairs(base, head))


def needs_samples(base: Renderings, head: Renderings) -> bool:
    """Whether one render of a tree between the two could hide what head shows.

    One cannot show an instability, nor mask a value that changes on every run.
    """
    for rendering in head.blocks.values():
        if not are_alike(sample for sample in rendering.samples if sample.seeds.hash == 0):
            return True
    return any(worse_than(new, old) for old, new in _pairs(base, head))


def relabelled(side: Renderings, reference: Renderings) -> Renderings:
    """Gives `side` with each agent under the label that it has in `reference`."""
    labels = paired_labels(
        {label: rendering.block for label, rendering in reference.blocks.items()},
        {label: rendering.block for label, rendering in side.blocks.items()},
    )
    own_first = sorted(side.blocks, key=lambda label: labels[label] != "")
    blocks = {labels[label]: side.blocks[label] for label in own_first}
    return msgspec.structs.replace(side, blocks=blocks)


def _pairs(base: Renderings, head: Renderings) -> list[tuple[Rendering, Rendering]]:
    blocks = relabelled(head, base).blocks
    return [(base.blocks[label], blocks[label]) for label in blocks if label in base.blocks]


def _with_more(
    side: Renderings, tree: Tree, target: Target, seeds: list[Seeds], parallel: bool = False
) -> Renderings:
    """Gives `side` with one more render under each of these seeds."""
    samples = {label: list(rendering.samples) for label, rendering in side.blocks.items()}
    for new in _render_each(tree, target, seeds, parallel):
        labels = paired_labels(
            {label: taken[0].block() for label, taken in samples.items()},
            {label: sample.block() for label, sample in new.samples.items()},
        )
        for label, sample in new.samples.items():
            # Other random numbers may lead to other agents, which the other side may not meet.
            if labels[label] in samples or sample.seeds == FIRST_SEEDS:
                samples.setdefault(labels[label], []).append(sample)
        side = Renderings(
            blocks={},
            renders=side.renders + 1,
            failures=new.failures | side.failures,
            contained=side.contained and new.contained,
            refused=tuple(sorted({*side.refused, *new.refused})),
            read=None if side.read is None or new.read is None else side.read | new.read,
            reached_outside=side.reached_outside or new.reached_outside,
        )
    blocks = {label: assess(samples[label]) for label in samples if label not in side.failures}
    return msgspec.structs.replace(side, blocks=blocks)


def _render_each(tree: Tree, target: Target, seeds: list[Seeds], parallel: bool) -> list[Render]:
    # Renders that can reach the machine may clash over a port, a file or a database. Worse, one
    # side's server may answer for both. So they take turns.
    takes_turns = bool(sandbox.obstacle() or target.network)

    def render_under(chosen: Seeds) -> Render:
        with _whole_machine if takes_turns else contextlib.nullcontext():
            return render(tree, target, chosen)

    renders: list[Render] = []
    with ThreadPoolExecutor(len(seeds)) as pool:
        each = pool.map if parallel and not takes_turns else map
        try:
            for finished in each(render_under, seeds):
                renders.append(finished)
        except Crashed as error:
            if renders:
                under = f"PYTHONHASHSEED={seeds[len(renders)].hash} and other random numbers"
                error.message += f", under {under}, though not in another run"
                error.args = (error.message,)
            raise
    return renders
