"""The upgrades that a user names, such as `pydantic==2.12.0` or `zod@^4`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory, numbers
from drift_bot.core.errors import InputError
from drift_bot.editors.relock import ecosystem_name, releases
from drift_bot.measure.workbench import Plan, Workbench

_REQUIREMENT = re.compile(r"(@?\w[\w./-]*)\s*(?:\[[^\]]*\])?\s*(?:@|(?=[<>=!~^]|$))\s*(.*)")
_PYTHON_VERSION = re.compile(r"={0,3}\s*v?(\d[\w.!+-]*)")
# To npm, Go and Cargo, `4` and `4.x` are ranges.
_SEMANTIC_VERSION = re.compile(r"={0,3}\s*v?(\d+\.\d+\.\d+[\w.+-]*)")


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
            version = _exact_version(ecosystem_name(plan, name), upgrade.spec)
            version = version or next(releases(bench, plan, name, upgrade.spec), None)
            if version is None:
                raise InputError(f"no release of {name} matches {upgrade.spec!r}.")
            pins[name] = version
    return pins


def _exact_version(ecosystem: str, spec: str) -> str | None:
    """The version that a user's specifier names, if it names just one."""
    if ecosystem == "foreign":  # such as a container image's tag
        return spec.lstrip("=") or None
    match = (_PYTHON_VERSION if ecosystem == "python" else _SEMANTIC_VERSION).fullmatch(spec)
    if match is None:
        return None
    return f"v{match[1]}" if ecosystem == "go" else match[1]


def not_installed(inventory: Inventory | None, pins: Mapping[str, str]) -> list[str]:
    """The pins that the installer passed over, as for a package that comes from git or a folder."""
    installed = inventory.packages if inventory else {}
    return [
        f"{name} {version}"
        for name, version in pins.items()
        if name in installed and _release(version) not in map(_release, installed[name].versions)
    ]


def _release(version: str) -> str:
    """The same for 2.12, 2.12.0 and 2.12.0+cpu."""
    digits = ".".join(map(str, numbers(version.partition("+")[0])))
    return re.sub(r"(\.0)+$", "", digits)
