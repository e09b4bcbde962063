"""A repository of pinned packages whose reports are made to order, so that nothing is installed.

Git, the merges and the loopback GitHub are real. Only the measuring is not.
"""

import re
import subprocess

from drift_bot.core.config.model import Config
from drift_bot.report.policy import decide
from tests.support.github_reports import change, report, target

CONFIG = 'targets.agent.command = "true"\n'


def pins(packages, gap="\n", **versions):
    """With no `gap` between the lines, git cannot merge the updates of two neighbours."""
    return {"pins.txt": gap.join(f"{name}=={versions.get(name, 1)}\n" for name in packages)}


def rewordings(updates):
    """Each update rewords its package's tool."""
    return [target(*map(change, updates), culprits=tuple(updates))]


def measure(folder, base, head, judge, **commits):
    """`judge` gets each updated package with its new version, and gives the report's targets."""
    diff = subprocess.check_output(["git", "diff", "-U0", base, head], cwd=folder, text=True)
    updates = dict(re.findall(r"(?m)^\+(\w+)==(\d+)$", diff))
    return decide(report(*judge(updates), base=base, head=head, **commits), Config())


def judge_batches_by(judge, monkeypatch):
    def check(clone, selection, options, progress):
        return measure(clone, options.base, options.head, judge)

    monkeypatch.setattr("drift_bot.batch.measure.check", check)
