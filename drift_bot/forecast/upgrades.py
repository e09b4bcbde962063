"""The upgrades that a user names, such as `pydantic==2.12.0` or `zod@^4`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory
from drift_bot.core.errors import InputError
from drift_bot.forecast import versions
from drift_bot.measure.workbench import Plan, Workbench

_REQUIREMENT = re.compile(r"(@?\w[\w./-]*)\s*(?:\[[^\]]*\])?\s*(?:@|(?=[<>=!~^]|$))\s*(.*)")


@dataclass(frozen=True)
class RequestedUpgrade:
    name: str
    spec: str

    @classmethod
    def parse(cls, text: str) -> "RequestedUpgrade":
        if not (match := _REQUIREMENT.fullmatch(text.strip())):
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
    bench: Workbench, plan: Plan, inventory: Inventory, upgrades: Sequence[RequestedUpgrade]
) -> dict[str, str]:
    """For each upgrade that concerns this tree, the newest release that it accepts."""
    pins = {}
    for upgrade in upgrades:
        if name := upgrade.name_in(inventory):
            pins[name] = _version(bench, plan, name, upgrade.spec)
    return pins


def _version(bench: Workbench, plan: Plan, name: str, spec: str) -> str:
    if exact := versions.exact_version(plan, name, spec):
        return exact
    if newest := next(versions.releases(bench, plan, name, spec), None):
        return newest
    raise InputError(f"no release of {name} matches {spec!r}.")
