"""What the reader should do."""

from typing import NamedTuple

from drift_bot.core.config.model import Config
from drift_bot.impact.model import usd
from drift_bot.report import bot_rules
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.groups import Group
from drift_bot.report.model import TargetReport
from drift_bot.report.phrases import (
    Code,
    Line,
    clipped,
    counted,
    format_line,
    joined,
    names,
    with_code,
)
from drift_bot.report.policy import judged, may_batch

_FIXES = {"cures-instability": "fixes an instability", "mends-rule": "mends a provider rule"}
_PASTE_CHARS = 1000


class Step(NamedTuple):
    """A sentence, and the text to paste where it ends in a colon."""

    says: Line
    paste: str = ""


class Advice(NamedTuple):
    steps: list[Step]
    folded: list[Step]
    """What most readers will not need."""


def advise(group: Group, config: Config, *, gated: bool, update_bot: UpdateBot | None) -> Advice:
    target = group.lead
    if not gated:  # there is no branch to run `hold` on
        return Advice(_forecast_bounds(target), [])
    if target.passes:
        reason = _why_it_passes(target, config)
        return Advice([Step(reason)] if reason else [], [])
    choice = Step(joined([_remedy(group), _choice(group, config)]))
    if group.own_edit:
        return Advice([choice], [])
    hold, rule = _hold(target), _bot_rule(target, update_bot)
    if may_batch(target):
        return Advice([choice], hold + rule)
    # With nothing else in the update to keep, all that is left to do is to tell the bot.
    if rule and not _free_updates(target):
        return Advice([*rule, choice], hold)
    return Advice([*hold, choice], rule)


def _remedy(group: Group) -> Line:
    """Only one that the reader can apply: a package's own random id is not theirs to remove."""
    for failure in group.lead.failures:
        if failure.missing_setting:
            setting = Code(f'env = {{ {failure.missing_setting} = "dummy" }}')
            return format_line("If it only lacks a setting, add {} to the target.", setting)
    finding = group.leading_finding
    if not finding or finding.rule == "unstable" or group.is_about_source:
        return Line()
    is_fixable = group.verdict in ("broken", "unstable") or finding.may_be_refused
    return with_code(finding.remedy) if is_fixable and finding.remedy else Line()


def _choice(group: Group, config: Config) -> Line:
    accept = format_line("add the label {}", Code(config.labels.accepted))
    if group.own_edit or group.lead.unwatched:
        return format_line("To merge anyway, {}.", accept)
    if group.verdict == "error" and group.was_already_broken and group.lead.head:
        return format_line("If this change is the repair, {}.", accept)
    if group.verdict == "error" and group.was_already_broken:
        return format_line("Fix the failure on the base branch. To merge unchecked, {}.", accept)
    if group.verdict == "error":
        # "Re-run failed jobs" would only publish the same report again.
        retry = "run the check again (on GitHub, re-run all jobs)"
        return format_line("Fix the failure below, or {}. To merge unchecked, {}.", retry, accept)
    if not may_batch(group.lead):
        return format_line("To merge anyway, {}.", accept)
    if group.lead.audience == "published":
        return format_line("To merge it, {}.", accept)
    wait = "Read the changes below, then leave" if group.verdict == "interface" else "Leave"
    return format_line("{} it open for the next batch, or {} to merge now.", wait, accept)


def _hold(target: TargetReport) -> list[Step]:
    if not (target.blame and target.blame.hold):
        return []
    aim = "To avoid it"
    if free := _free_updates(target):
        aim = f"To take the other {'update' if free == 1 else counted(free, 'update')}"
    tied: dict[str, None] = {}
    for culprit in target.blame.culprits:
        tied |= dict.fromkeys(culprit.held_with)
    also = format_line(" (version bounds keep {} back too)", names(tied)) if tied else ""
    says = format_line("{}, run this on the branch{}:", aim, also)
    return [Step(says, clipped(target.blame.hold, _PASTE_CHARS))]


def _free_updates(target: TargetReport) -> int:
    """Only what is left once the culprits are held back can be promised."""
    held = {*target.culprits, *(target.blame.held if target.blame else ())}
    return sum(bool(one.base and one.head) for one in target.packages if one.name not in held)


def _bot_rule(target: TargetReport, update_bot: UpdateBot | None) -> list[Step]:
    """A range, since skipping this one release would let the next bring the drift back."""
    bounds = {}
    for culprit in target.blame.culprits if target.blame else ():
        # A bot's rules reach only the dependencies that the project names.
        if culprit.via or not (culprit.base and culprit.head):
            return []
        bounds[culprit.name] = culprit.bound or bot_rules.bound_between(culprit.base, culprit.head)
    if update_bot == "dependabot":
        rule = bot_rules.dependabot_rule(bounds)
        where = format_line("the project's entry in {}", Code(".github/dependabot.yml"))
    else:
        rule, where = bot_rules.renovate_rule(bounds), format_line("its {}", Code("packageRules"))
    if not (update_bot and rule):
        return []
    says = format_line("So that {} stops proposing it, add this to {}:", update_bot.title(), where)
    return [Step(says, clipped(rule, _PASTE_CHARS))]


def _forecast_bounds(target: TargetReport) -> list[Step]:
    culprits = target.blame.culprits if target.blame else ()
    bounds = [f"{culprit.name}{culprit.bound}" for culprit in culprits if culprit.bound]
    return [Step(format_line("To avoid it, require {}.", names(bounds, 10)))] if bounds else []


def _why_it_passes(target: TargetReport, config: Config) -> Line:
    effect = judged(target)
    match target.waiver:
        case "source":
            key = Code("fail-on-source")
            return format_line("The check passes: your own edits fail it only under {}.", key)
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
