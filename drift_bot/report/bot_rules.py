"""The range that keeps a package back, and the same range as Dependabot and Renovate take it."""

import json
import re
from collections.abc import Mapping
from typing import Literal

from drift_bot.blame.inventory import numbers

UpdateBot = Literal["dependabot", "renovate"]

# Names and versions come from an untrusted report. Both bots read `*`, `!` and `/.../` in a name
# as a pattern, and Renovate reads `{{...}}` in a version as a template.
PLAIN_NAME = re.compile(r"@?\w[\w.~-]*(/[\w.~-]+)*", re.ASCII)
_PLAIN_BOUND = re.compile(r"(<=?)v?(\d[\w.!+-]*)", re.ASCII)


def bound_between(safe: str, drifting: str) -> str:
    """Allow later patches of the safe release, and no more: "<2.12.0" for 2.11.10 and 2.13.1.

    Any release between the two may be the first that drifts, so "<2.13.1" would not do.
    """
    release = re.fullmatch(r"(v?\d+)\.(\d+)((?:\.\d+)*)", safe)
    if release is None or numbers(drifting)[:2] <= numbers(safe)[:2]:
        return f"<={safe}"
    major, minor, patch = release.groups()
    return f"<{major}.{int(minor) + 1}" + (".0" if patch else "")


def dependabot_rule(bounds: Mapping[str, str]) -> str:
    """Write an `ignore` list from each package's bound. It is empty if none can be written."""
    entries = []
    for name, operator, version in _plain(bounds):
        beyond = (">" if operator == "<=" else ">=") + version
        entries += [f'  - dependency-name: "{name}"', f'    versions: ["{beyond}"]']
    return "\n".join(["ignore:", *entries]) if entries else ""


def renovate_rule(bounds: Mapping[str, str]) -> str:
    """Write entries for `packageRules` from each package's bound."""
    rules = [
        {"matchPackageNames": [name], "allowedVersions": operator + version}
        for name, operator, version in _plain(bounds)
    ]
    return ",\n".join(map(json.dumps, rules))


def _plain(bounds: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """Give each name, operator and version. Go's `v` goes, since Renovate does not take it."""
    found = []
    for name, bound in bounds.items():
        if PLAIN_NAME.fullmatch(name) and (parts := _PLAIN_BOUND.fullmatch(bound)):
            found.append((name, parts[1], parts[2]))
    return found
