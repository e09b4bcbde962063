"""Judging a change on observations that a test writes out, with nothing installed or run.

A program is a function from the installed versions, by package, to its list of tools. For several
agents, it gives a dict of their requests, by label.
"""

import json
from types import SimpleNamespace
from unittest import mock

from drift_bot.blame.inventory import Inventory, Need, Package
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.measure.plans import Plans
from drift_bot.measure.target import TargetChecker
from drift_bot.render.rendering import Rendering, Renderings, Sample
from drift_bot.report.model import Commits
from drift_bot.report.policy import build_report, exit_code
from tests.support.revisions import revision

CONFIG = '[targets.a]\ncommand = "run"\n'


class Side:
    """Each keyword is a package's version, and then `name:spec` for each thing that it needs."""

    def __init__(self, program, files=None, **packages):
        self.program, self.packages = program, packages
        pins = "".join(f"{name}=={text.split()[0]}\n" for name, text in packages.items())
        own = {"drift-bot.toml": CONFIG, "requirements.txt": pins, "app.py": program.__name__}
        self.revision = revision(own | (files or {}))

    def observed(self, plan, packages):
        inventory = Inventory({name: _package(text) for name, text in packages.items()})
        read = frozenset(plan.revision.files) - {"README.md"}
        seen = {"inventory": inventory, "read": read}
        try:
            sent = self.program({name: inventory.label(name) for name in packages})
        except Exception as error:
            return Observation(plan, "render", Broken("it crashed", repr(error)), **seen)
        blocks = {}
        for label, document in sent.items() if isinstance(sent, dict) else [("", sent)]:
            blocks[label] = Rendering(samples=(Sample(document=json.dumps(document)),), stable=True)
        return Observation(plan, "render", renderings=Renderings(blocks=blocks), **seen)


def _package(text):
    version, *needs = text.split()
    return Package((version,), tuple(Need(*need.split(":")) for need in needs))


def judge(old, new, authors=()):
    """The exit code, and the target's own entry."""
    report = report_on(old, new, authors)
    return exit_code(report), report.targets[0]


def report_on(old, new, authors=()):
    plans = Plans(None, old.revision, new.revision, Selection(), authors)
    base = old.observed(plans.base["a"], old.packages)
    head = new.observed(plans.head["a"], new.packages)

    def mix(mixer, source, swapped, *_, **__):
        own, other = (old, new) if source is mixer.sides.base else (new, old)
        packages = {name: text for name, text in own.packages.items() if name not in swapped}
        packages |= {name: text for name, text in other.packages.items() if name in swapped}
        return own.observed(source.plan, packages)

    repository = SimpleNamespace(missing_lfs_files=set())
    observer = SimpleNamespace(name="a", bench=SimpleNamespace(repository=repository))
    checker = TargetChecker(observer, plans.policy, pricing=plans.pricing)
    with mock.patch.object(Mixer, "with_packages", mix):
        entries = checker.entries(base, head, plans.changes["a"])
    return build_report(Commits(), entries, plans.policy)
