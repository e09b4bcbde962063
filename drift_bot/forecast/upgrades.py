"""The upgrades that a user names, such as `pydantic==2.12.0` or `zod@^4`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory
from drift_bot.core.errors import InputError
from drift_bot.measure.install import prepare
from drift_bot.measure.upgrade import releases
from drift_bot.measure.workbench import Plan, Workbench

_WISH = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)\s*(?:\[[^\]]*\])?\s*(?:@|(?=[<>=!~^]|$))\s*(.*)")
_EXACT = re.compile(r"={0,3}\s*v?(\d[\w.!+-]*)")


@dataclass(frozen=True)
class RequestedUpgrade:
    name: str
    spec: str

    @classmethod
    def parse(cls, text: str) -> "RequestedUpgrade":
        if not (match := _WISH.fullmatch(text.strip())):
            raise InputError(
                f"{text!r} is not a requirement. Write pydantic==2.12.0, or zod@4.3.0."
            )
        if canonicalize_name(match[1]) == INTERPRETER:
            raise InputError("to try another Python, edit .python-version and run `check`.")
        return cls(match[1], "" if match[2] == "latest" else match[2])

    def name_in(self, inventory: Inventory) -> str | None:
        spellings = (self.name, canonicalize_name(self.name))
        return next((name for name in spellings if name in inventory.packages), None)


def choose_versions(
    bench: Workbench, plan: Plan, inventory: Inventory, wishes: Sequence[RequestedUpgrade]
) -> dict[str, str]:
    """For each wish that concerns this tree, the newest release that it accepts."""
    pins = {}
    for wish in wishes:
        if name := wish.name_in(inventory):
            pins[name] = _exact(wish, plan) or _newest(bench, plan, name, wish)
    return pins


def _exact(wish: RequestedUpgrade, plan: Plan) -> str | None:
    match = _EXACT.fullmatch(wish.spec)
    # To npm, `4` and `4.x` are ranges.
    if match and plan.recipe.ecosystem == "node":
        return match[1] if re.match(r"\d+\.\d+\.\d+", match[1]) else None
    return match[1] if match else None


def _newest(bench: Workbench, plan: Plan, name: str, wish: RequestedUpgrade) -> str:
    spec = wish.spec
    if plan.recipe.ecosystem == "node":
        spec = spec.replace("==", "").replace(",", " ")
    else:
        try:
            SpecifierSet(spec)
        except InvalidSpecifier as error:
            raise InputError(f"{spec!r} is not a version specifier for Python.") from error
    if newest := next(releases(prepare(bench, plan), name, spec), None):
        return newest
    raise InputError(f"no release of {name} matches {wish.spec!r}.")
