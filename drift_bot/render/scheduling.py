"""Which renders may run side by side: those that are contained, and reach nothing outside.

Others may clash over a port, a file or a database. Worse, one side's server may answer for both.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from drift_bot import sandbox
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.tree import Tree
from drift_bot.render.rendering import Render, Seeds
from drift_bot.render.sample import Crashed, render

_machine = threading.Lock()


def render_seeds(
    tree: Tree, target: Target, seeds: Sequence[Seeds], *, parallel: bool
) -> list[Render]:
    shares = bool(sandbox.obstacle() or target.network)
    outcomes: dict[int, Render | DriftBotError] = {}

    def attempt(place: int) -> None:
        with _machine if shares else nullcontext():
            if not any(isinstance(one, DriftBotError) for one in list(outcomes.values())):
                try:
                    outcomes[place] = render(tree, target, seeds[place])
                except DriftBotError as error:
                    outcomes[place] = error

    with ThreadPoolExecutor(len(seeds) if parallel and not shares else 1) as pool:
        list(pool.map(attempt, range(len(seeds))))
    renders = [one for _, one in sorted(outcomes.items()) if isinstance(one, Render)]
    for place, outcome in sorted(outcomes.items()):
        if isinstance(outcome, Crashed) and renders:
            under = f"PYTHONHASHSEED={seeds[place].hash} and other random numbers"
            outcome.message += f", under {under}, though not in another run"
            outcome.args = (outcome.message,)
        if isinstance(outcome, DriftBotError):
            raise outcome
    return renders
