"""The sampler's one block, in the form of several by label. It goes when the sampler gives that."""

from typing import Any

import msgspec

from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.sampling import take_samples
from drift_bot.render.stability import SEEDS, Rendering, assess, confirmed, sample_side


class Failed(msgspec.Struct, frozen=True):
    message: str
    output: str
    broken: bool


class Renderings(msgspec.Struct, frozen=True, kw_only=True):
    blocks: dict[str, Rendering]
    failures: dict[str, Failed] = {}
    reached_outside: bool = False

    @property
    def renders(self) -> int:
        return len(self.blocks[""].samples)

    @property
    def stable(self) -> bool:
        return self.blocks[""].stable

    @property
    def loaded(self) -> tuple[str, ...]:
        return self.blocks[""].samples[0].loaded


def sample_once(tree: Tree, target: Target) -> Renderings:
    return Renderings(blocks={"": assess(take_samples(tree, target, SEEDS[:1], parallel=False))})


def sample_fully(
    tree: Tree, target: Target, *, parallel: bool, begun: Renderings | None = None
) -> Renderings:
    if begun:
        first = begun.blocks[""].samples[0]
        [second] = take_samples(tree, target, SEEDS[1:], parallel=False)
        if first.document == second.document:
            return Renderings(blocks={"": assess([first, second])})
    return Renderings(blocks={"": sample_side(tree, target, parallel=parallel)})


def sample_more_seeds(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    return Renderings(blocks={"": confirmed(tree, target, begun.blocks[""])})


def seems_cured(base: Renderings, head: Renderings) -> bool:
    return head.stable and not base.stable


def agree(base: Renderings, head: Renderings) -> bool:
    samples = (*base.blocks[""].samples, *head.blocks[""].samples)
    return len({(sample.document, sample.path) for sample in samples}) == 1


def differences(base: Any, head: Any, *_: object) -> dict[str, Any]:
    from dataclasses import replace

    from drift_bot.measure.difference import difference

    found = difference(base, head)
    return {
        "": replace(found, base_rendering=base and base.rendering, head_rendering=head.rendering)
    }
