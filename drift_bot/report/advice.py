"""What the reader should do about a group of entries."""

from typing import NamedTuple

from drift_bot.core.config.model import Config
from drift_bot.impact.model import usd
from drift_bot.report import bot_rules
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.groups import Group
from drift_bot.report.phrases import Text, clipped, fill, if_any, joined, names, with_code
from drift_bot.report.policy import judged, may_batch

_PASTE_CHARS = 1000
# By waiver, or for a fix by its kind.
_WHY_IT_PASSES = {
    "source": fill("The check passes: your own edits fail it only under `fail-on-source`."),
    "security": fill("Merge it on its own: cache cost never holds back a security fix."),
    "cures-instability": fill("Merge it on its own: it fixes an instability."),
    "mends-rule": fill("Merge it on its own: it mends a provider rule."),
    "pinned": fill("The check passes: `drift-bot.lock` records the change."),
    "accepted": fill("The check passes for as long as no new finding appears."),
}


class NextStep(NamedTuple):
    """A sentence, and the text to paste where it ends in a colon."""

    says: Text
    paste: str = ""


def advise(
    group: Group, config: Config, gated: bool, update_bot: UpdateBot | None
) -> tuple[list[NextStep], list[NextStep]]:
    """Give the steps to show, and those that most readers will not need, which go in a fold."""
    if not gated:  # there is no branch to run `hold` on
        return _safe_ranges(group), []
    if group.lead.passes and group.lead.waiver:
        return [NextStep(_why_it_passes(group, config))], []
    if group.lead.passes:
        return [], []
    choice = NextStep(joined([_remedy(group), fill(_choice(group), config.labels.accepted)]))
    if group.own_edit:
        return [choice], []
    hold = _hold(group)
    rule = _bot_rule(group, update_bot)
    if may_batch(group.lead):
        return [choice], hold + rule
    # With nothing else in the update to keep, all that is left to do is to tell the bot.
    if rule and not _free_updates(group):
        return [*rule, choice], hold
    return [*hold, choice], rule


def _safe_ranges(group: Group) -> list[NextStep]:
    ranges = [culprit.name + culprit.bound for culprit in group.blame.culprits if culprit.bound]
    return [NextStep(fill("To avoid it, require {}.", names(ranges, 10)))] if ranges else []


def _why_it_passes(group: Group, config: Config) -> Text:
    effect = judged(group.lead)
    match group.lead.waiver:
        case "fix":
            return _WHY_IT_PASSES[str(effect.fix)]
        case "fail-on":
            passes = fill("The check passes: `{}` is not in `fail-on`.", effect.verdict)
            if group.lead.audience == "published":
                return fill("{} It is worth a line in the release notes.", passes)
            return passes
        case "tolerated":
            limit = usd(config.tolerate_usd or 0)
            return fill("The check passes: it costs less than `tolerate-usd` ({}).", limit)
    return _WHY_IT_PASSES[str(group.lead.waiver)]


def _remedy(group: Group) -> Text:
    """Give a remedy only if the reader can apply it. They cannot remove a package's random id."""
    for failure in group.lead.failures:
        if failure.missing_setting:
            pattern = 'If it only lacks a setting, add `env = { {} = "dummy" }` to the target.'
            return fill(pattern, failure.missing_setting)
    finding = group.finding
    if not finding or finding.rule == "unstable" or group.is_about_source:
        return ""
    is_fixable = group.verdict in ("broken", "unstable") or finding.may_be_refused
    return with_code(finding.remedy) if is_fixable and finding.remedy else ""


def _choice(group: Group) -> str:
    """Say how to merge. The result is a pattern, to fill with the label that accepts a change."""
    accept = "add the label `{}`"
    if group.own_edit or group.lead.unwatched:  # for these, "run it again" would be wrong
        return f"To merge anyway, {accept}."
    if group.verdict == "error" and group.was_already_broken and group.lead.head:
        return f"If this change is the repair, {accept}."
    if group.verdict == "error" and group.was_already_broken:
        return f"Fix the failure on the base branch. To merge unchecked, {accept}."
    if group.verdict == "error":
        # "Re-run failed jobs" would only publish the same report again.
        retry = "run the check again (on GitHub, re-run all jobs)"
        return f"Fix the failure below, or {retry}. To merge unchecked, {accept}."
    if not may_batch(group.lead):
        return f"To merge anyway, {accept}."
    if group.lead.audience == "published":
        return f"To merge it, {accept}."
    wait = "Read the changes below, then leave" if group.verdict == "interface" else "Leave"
    return f"{wait} it open for the next batch, or {accept} to merge now."


def _hold(group: Group) -> list[NextStep]:
    """Offer the command that keeps the culprits back and takes the rest."""
    if not group.blame.hold:
        return []
    free = _free_updates(group)
    aims = {0: "To avoid it", 1: "To take the other update"}
    aim = aims.get(free, f"To take the other {free:,} updates")
    tied: dict[str, None] = {}
    for culprit in group.blame.culprits:
        tied |= dict.fromkeys(culprit.held_with)
    also = if_any(" (version bounds keep {} back too)", names(tied))
    says = fill("{}, run this on the branch{}:", aim, also)
    return [NextStep(says, clipped(group.blame.hold, _PASTE_CHARS))]


def _free_updates(group: Group) -> int:
    """Count the updates that are left once the culprits are held back."""
    held = {*group.lead.culprits, *group.blame.held}
    updated = [package.name for package in group.lead.packages if package.base and package.head]
    return sum(name not in held for name in updated)


def _bot_rule(group: Group, update_bot: UpdateBot | None) -> list[NextStep]:
    """Offer the bot a range, since after one skipped release the next brings the drift back."""
    bounds = {}
    for culprit in group.blame.culprits:
        # A bot's rules reach only the dependencies that the project names.
        if culprit.via or not (culprit.base and culprit.head):
            return []
        bounds[culprit.name] = culprit.bound or bot_rules.bound_between(culprit.base, culprit.head)
    if update_bot == "dependabot" and (rule := bot_rules.dependabot_rule(bounds)):
        where = "the project's entry in `.github/dependabot.yml`"
    elif update_bot == "renovate" and (rule := bot_rules.renovate_rule(bounds)):
        where = "its `packageRules`"
    else:
        return []
    says = fill(f"So that {update_bot.title()} stops proposing it, add this to {where}:")
    return [NextStep(says, clipped(rule, _PASTE_CHARS))]
