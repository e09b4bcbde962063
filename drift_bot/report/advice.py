"""What the reader should do, and how to hold the culprits back."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

from drift_bot.core.config.model import Config
from drift_bot.impact.dollars import usd
from drift_bot.report import subject
from drift_bot.report.model import Culprit, TargetReport
from drift_bot.report.phrases import counted
from drift_bot.report.policy import judged, may_batch
from drift_bot.report.prose import Code, Line, format_line, joined, names, series

UpdateBot = Literal["dependabot", "dependabot-group", "renovate"]

_FIXES = {"cures-instability": "cures an instability", "mends-rule": "mends a provider rule"}


@dataclass(frozen=True)
class Step:
    """A sentence, and the text to paste where it ends in a colon."""

    says: Line = field(default_factory=Line)
    paste: str | None = None


@dataclass(frozen=True)
class Advice:
    first: Step
    then: Line = field(default_factory=Line)
    otherwise: Step | None = None
    """The hold command, where most readers will do something else."""


def advise(
    target: TargetReport, config: Config, *, gated: bool, update_bot: UpdateBot | None
) -> Advice:
    hold = _hold(target)
    if not gated:
        return Advice(hold or Step())
    if target.passes:
        return Advice(Step(_why_it_passes(target, config)))
    choice = _choice(target, config)
    if may_batch(target) or hold is None:
        return Advice(Step(choice), otherwise=hold)
    if skip := _skip_release(target, update_bot):
        return Advice(skip, then=choice, otherwise=hold)
    return Advice(hold, then=choice)


def _choice(target: TargetReport, config: Config) -> Line:
    accept = format_line("add the label {}", Code(config.labels.accepted))
    verdict = subject.leading_verdict(target)
    if verdict == "error" and subject.was_already_broken(target):
        return format_line("Fix the failure on the base branch. To merge unchecked, {}.", accept)
    if verdict == "error":
        # "Re-run failed jobs" would only publish the same report again.
        retry = "run the check again (on GitHub, re-run all jobs)"
        return format_line("Fix the failure below, or {}. To merge unchecked, {}.", retry, accept)
    if not may_batch(target):
        return format_line("To merge anyway, {}.", accept)
    if target.audience == "published":
        return format_line("To merge it, {}.", accept)
    wait = "Read the changes below, then leave" if verdict == "interface" else "Leave"
    return format_line("{} it open for the next batch, or {} to merge now.", wait, accept)


def _hold(target: TargetReport) -> Step | None:
    if not (target.blame and target.blame.hold):
        return None
    culprits = names(target.culprits or target.blame.suspects) or format_line("the cause")
    tied = [name for culprit in target.blame.culprits for name in culprit.held_with]
    also = format_line(" (version bounds keep {} back with it)", names(tied)) if tied else ""
    return Step(format_line("{}, hold back {}{}:", _aim(target), culprits, also), target.blame.hold)


def _aim(target: TargetReport) -> str:
    """Only what is left once the culprits are held back can be promised."""
    held = {*target.culprits, *(target.blame.held if target.blame else ())}
    free = sum(bool(one.base and one.head) for one in target.packages if one.name not in held)
    if not free:
        return "To avoid it"
    others = "update" if free == 1 else counted(free, "update")
    return f"To take the other {others}"


def _skip_release(target: TargetReport, update_bot: UpdateBot | None) -> Step | None:
    """An update bot undoes edits to its branch, so it has to be told in its own way."""
    if update_bot == "dependabot":
        return Step(format_line("To skip this release, close this pull request."))
    culprits = target.blame.culprits if target.blame else ()
    # A bot's rules reach only the dependencies that the project names.
    if not culprits or any(one.via or not (one.base and one.head) for one in culprits):
        return None
    if update_bot == "dependabot-group":
        # https://docs.github.com/en/code-security/reference/supply-chain-security/dependabot-pull-request-comment-commands
        comments = (
            f"@dependabot ignore {one.name} {_update_type(one)} version" for one in culprits
        )
        return Step(format_line("{}, comment {}.", _aim(target), series(map(Code, comments))))
    if update_bot == "renovate":
        rules = (
            {"matchPackageNames": [one.name], "allowedVersions": one.bound or f"<{one.head}"}
            for one in culprits
        )
        says = format_line("{}, add this to Renovate's {}:", _aim(target), Code("packageRules"))
        return Step(says, ",\n".join(map(json.dumps, rules)))
    return None


def _update_type(culprit: Culprit) -> str:
    old, new = (re.findall(r"\d+", version or "") for version in (culprit.base, culprit.head))
    if old[:1] != new[:1]:
        return "major"
    return "minor" if old[:2] != new[:2] else "patch"


def _why_it_passes(target: TargetReport, config: Config) -> Line:
    effect = judged(target)
    match target.waiver:
        case "source":
            return format_line("The check passes: it judges only what dependencies do.")
        case "security":
            return format_line("Merge it on its own: cache cost never holds back a security fix.")
        case "fix":
            return format_line("Merge it on its own: it {}.", _FIXES[effect.fix or "mends-rule"])
        case "fail-on":
            verdict, key = Code(effect.verdict), Code("fail-on")
            passes = format_line("The check passes: {} is not in {}.", verdict, key)
            published = target.audience == "published"
            return joined([passes, "It is worth a line in the release notes." if published else ""])
        case "tolerated":
            key, limit = Code("tolerate-usd"), usd(config.tolerate_usd or 0)
            return format_line("The check passes: it costs less than {} ({}).", key, limit)
        case "pinned":
            return format_line("The check passes: {} records the change.", Code("drift-bot.lock"))
        case "accepted":
            return format_line("The check passes for as long as no new finding appears.")
    return Line()
