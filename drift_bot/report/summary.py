"""A group's headline, and the paragraph under it: which package did what, and why that matters."""

from drift_bot.impact.model import about_usd
from drift_bot.report import facts, phrases
from drift_bot.report.groups import Group, tool_fates
from drift_bot.report.phrases import Strong, Text, counted, fill, if_any, joined, names, series
from drift_bot.report.policy import judged, may_batch

_WAIVED = {
    "source": "not caused by dependencies",
    "security": "ship this security update now",
    "fix": "ship this fix now",
    "fail-on": "allowed by this repository's policy",
    "tolerated": "cheap enough to ship now",
    "pinned": "accepted in the pin file",
    "accepted": "accepted",
}
_CANNOT_BE = {"checkout": "checked out", "install": "installed", "build": "built", "render": "run"}
_STOPS_FROM = {"render": "running", "build": "building"}


def headline(group: Group, gated: bool) -> str:
    """Say what happened and, if `gated`, what to do. `diff` has nothing to merge."""
    happened = _what_happened(group)
    happened = happened[0].upper() + happened[1:]
    action = _what_to_do(group)
    return f"{happened}: {action}" if gated and action else happened


def _what_to_do(group: Group) -> str | None:
    if group.lead.waiver:
        return _WAIVED[group.lead.waiver]
    if group.own_edit:
        return "fix the edit"
    if group.verdict in ("clean", "new", "error"):
        return None
    if not may_batch(group.lead):
        return "hold this update"
    if group.lead.audience == "published":
        return "worth a line in the release notes"
    if group.verdict == "cosmetic":
        return "ship it with the next batch"
    return "review, then batch it"


def _what_happened(group: Group) -> str:
    """Give the leading finding's own headline, where it has one, or else the verdict's."""
    finding = group.finding
    if finding and finding.rule == "prefix-broken" and group.impact.reuse_if_marked:
        return "The conversation's history could no longer be cached"
    if finding and finding.may_be_refused and finding.refused_by:
        return f"{series(finding.refused_by)} may refuse the new requests"
    if finding and finding.record.headline and finding.verdict == finding.record.verdict:
        return finding.record.headline
    if group.verdict in ("broken", "error"):
        return _what_went_wrong(group)
    if group.verdict == "clean":
        return _what_is_unchanged(group)
    return _what_changed(group)


def _what_went_wrong(group: Group) -> str:
    owner = "server" if group.lead.audience == "published" else "agent"
    if group.verdict == "error":
        if group.lead.unwatched:
            return "An updated project talks to a model, and no target watches it"
        if group.was_already_broken:
            return "The base branch was already broken, so nothing was compared"
        if group.own_edit:
            return f"The {owner} no longer runs to its end"
        return f"Could not tell whether the {owner}'s tools change"
    if not group.lead.head:
        return f"The {owner}'s tools stop working"
    if any(change.rule == "no-tools" for change in group.leading):
        return f"The {owner} has lost all its tools"
    hosts: list[str] = []
    for change in group.leading:
        hosts += change.first.refused_by
    who = series(dict.fromkeys(hosts)) or "The model's provider"
    is_about_tools = all(change.first.tool for change in group.leading)
    what = "tools" if is_about_tools else "requests"
    return f"{who} would refuse the {owner}'s {what}"


def _what_changed(group: Group) -> str:
    base, head = group.lead.base, group.lead.head
    finding = group.finding
    match group.verdict:
        case "new":
            return "New target, so nothing was compared"
        case "cosmetic":
            return "Tool definitions change, same interface"
        case "unstable":
            return f"Each process would send its own version of {facts.newly_varying(group.lead)}"
        case "breaking" if not _only_closes_extra_keys(group):
            return "Tool schemas now reject calls that they accepted"
        case "breaking" if any(change.rule == "text-lost" for change in group.changes):
            return "Tools close to extra keys, and lose some of their text"
        case "breaking":
            return "Tool schemas are closed to extra keys"
    if not head:
        return "A target's tools are no longer checked"
    if finding and finding.touches and not finding.tool:
        return f"There is a change to {finding.touches}"
    if base and base.fingerprint == head.fingerprint:
        return "The request to the model changes, though its tools do not"
    return "The tools offered to the model change"


def _what_is_unchanged(group: Group) -> str:
    if group.lead.skipped:
        return "Nothing to measure in this change"
    what = "requests to the model" if group.lead.sees_requests else "tool definitions"
    if group.lead.head and group.lead.head.stable is False:
        return f"The {what} are unchanged, but differ between processes"
    return f"The {what} are unchanged"


def _only_closes_extra_keys(group: Group) -> bool:
    return bool(group.leading) and all(change.first.extra_keys_only for change in group.leading)


def cause(group: Group) -> Text:
    """Say what did it, such as "pydantic 2.11 → 2.12 changes 3 of 9 tools."."""
    target = group.lead
    if target.skipped:
        return "Nothing that it reads has changed, so it was not installed or run."
    if group.verdict == "error" and group.was_already_broken and target.head:
        return "Head runs, but base does not, so there is nothing to compare it with."
    if group.verdict == "error" and not group.own_edit:
        return f"{_what_failed(group)} This is not evidence that the update is safe."
    if group.verdict == "new":
        return "The base branch gives no tools here, so this change is unchecked."
    if group.verdict == "clean":
        return _what_is_the_same(group)
    sentence = fill("{} {}.", _who(group), joined([_what_it_does(group), _in_brief(group)], ": "))
    if group.is_about_source:
        return sentence
    mixed = ""
    if target.cause == "both" and target.dependency_effect:
        mixed = "The source changed too; the check judges only what the dependencies did."
    elif target.cause == "both":
        mixed = "Source and dependencies could not be told apart, so all of the difference counts."
    return joined([sentence, _other_updates(group), mixed])


def _who(group: Group) -> Text:
    """Name the cause, always in the singular, since that is how the rules word their effects."""
    target = group.lead
    if group.is_about_source or judged(target).verdict == "clean":
        return joined(["Your edit", names(target.edited, 3)], " to ")
    culprits = []
    for culprit in group.blame.culprits:
        via = names(culprit.via, 3)
        culprits.append(joined([Strong(phrases.moved(culprit)), if_any("(pulled in by {})", via)]))
    if len(culprits) == 1:
        return culprits[0]
    if culprits:
        return fill("The update of {}", series(culprits))
    if not target.packages or (target.cause == "both" and not target.dependency_effect):
        return "This update"
    if len(target.packages) == 1:
        return Strong(phrases.moved(target.packages[0]))
    return f"This update of {len(target.packages):,} packages"


def _what_it_does(group: Group) -> str:
    target = group.lead
    finding = group.finding
    if finding and finding.record.effect:
        return finding.record.effect
    if not target.head:
        for failure in target.failures:
            if failure.side == "head":
                return f"stops the project from {_STOPS_FROM.get(failure.stage, 'installing')}"
        return "breaks this target" if group.verdict == "broken" else "removes this target"
    if group.verdict == "unstable":
        return f"makes {facts.newly_varying(target)} vary between processes"
    if not target.base:
        return "gives tools that a provider would refuse"
    parts = [change.first.touches for change in group.changes if change.kind != "note"]
    # The leading change is named first.
    position = 0 if finding and finding.tool else len(parts)
    parts.insert(position, _changed_tools(group))
    changed = series(dict.fromkeys(filter(None, parts)))
    return f"changes {changed or 'the request around the tools'}"


def _changed_tools(group: Group) -> str | None:
    """Say which of the tools changed, such as "3 of 9 tools"."""
    changed = every = 0
    bytes_differ = False
    for target in group.targets:
        assert target.base and target.head
        fates = [fate for *_, fate in tool_fates(target)]
        every += len(fates)
        if target.dependency_effect and not group.own_edit:  # the bytes may be the source's doing
            findings = group.findings_of(target)
            changed += len({one.tool for one in findings if one.tool and one.verdict != "clean"})
        else:
            changed += sum(map(bool, fates))
            bytes_differ |= target.base.fingerprint != target.head.fingerprint
    if 0 < changed < every:
        return f"{changed:,} of {counted(every, 'tool')}"
    if changed:
        return {1: "the only tool", 2: "both tools"}.get(every, f"all {every:,} tools")
    if any(change.rule == "tool-order" for change in group.changes):
        return "the order of the tools"
    return "the tool definitions" if bytes_differ else None


def _in_brief(group: Group) -> str | None:
    """Name what may be refused, or a mild change that a few words give whole."""
    changes = [change for change in group.changes if change.kind != "note"]
    if not changes or changes[0].first.record.effect:
        return None
    is_whole = len(changes) == 1 and may_batch(group.lead)
    return changes[0].statement if is_whole or changes[0].first.may_be_refused else None


def _other_updates(group: Group) -> Text:
    innocent = group.blame.innocent
    suspects = names(group.blame.suspects, 5)  # the likeliest come first
    if suspects and innocent:
        return fill("{} cleared; still suspected: {}.", counted(innocent, "update"), suspects)
    if suspects:
        return fill("Still suspected: {}.", suspects)
    # The search follows the drift, so a remark may well be another package's doing.
    if not innocent or any(finding.verdict == "clean" for finding in group.lead.findings):
        return ""
    if innocent == 1:
        return "The other update has no part in it."
    return f"The other {innocent:,} updates have no part in it."


def _what_is_the_same(group: Group) -> str:
    target = group.lead
    same = "The project gives the same tool definitions"
    if target.sees_requests:
        same = "The program sends the same requests"
    updates = counted(len(target.packages), "package update") if target.packages else "this change"
    exceptions = []
    if any(side and side.stable is False for side in (target.base, target.head)):
        exceptions.append("what differs between processes")
    if target.findings:
        exceptions.append("the notes below")
    apart = if_any(", apart from {}", series(exceptions))
    return f"{same} before and after {updates}{apart}."


def _what_failed(group: Group) -> str:
    if group.lead.unwatched:
        return "Nothing that was run uses its packages."
    if group.fails_alike:
        return "Both sides fail in the same way."
    if len(group.failed_sides) == 2:
        return "Neither side could be measured."
    if failures := group.lead.failures:
        return f"{failures[0].side.title()} could not be {_CANNOT_BE[failures[0].stage]}."
    return "The measurement is incomplete."


def consequence(group: Group) -> Text:
    """Say why that matters, for a reader who has never heard of prompt caching."""
    called = []
    for change in group.leading:
        called += change.tools
    tools = names(dict.fromkeys(called), 3)
    loss = group.impact.recurring
    if group.finding and group.finding.may_be_refused:
        return "If it is refused, every such request fails, so no batch releases this."
    match group.verdict:
        case "broken" if tools:
            return fill("A request that offers {} can fail as a whole.", tools)
        case "breaking" if _only_closes_extra_keys(group):
            rejected = "The schemas now reject keys that they never declared"
            return f"{rejected}, which the code behind them may have rejected already."
        case "breaking" if tools:
            pattern = "Some calls to {} no longer fit, and open conversations can repeat them."
            return fill(pattern, tools)
        case "unstable" if loss and loss.new:
            whose = fill("For {}:", names([group.lead.name])) if len(group.targets) > 1 else None
            return joined([whose, facts.recurring_loss(loss)])
        case "unstable":
            return "Providers discount only a start that they have seen, so that cost recurs."
        case "interface" | "cosmetic" if group.lead.audience == "published":
            return "Your users' agents will see this after your next release."
        case "interface":
            calls = if_any("The model may now call {} differently.", tools)
            return joined([calls, _one_off_cost(group)])
        case "cosmetic":
            return joined(["The same calls work.", _one_off_cost(group)])
    return ""


def _one_off_cost(group: Group) -> str:
    costs = []
    for impact in filter(None, (target.impact for target in group.targets)):
        if impact.tokens_lost and impact.per_miss_usd != 0:
            costs.append(impact.one_off_usd or 0)
    if not costs:
        return ""
    # A sum that leaves out an unpriced target would understate the cost.
    price = f" ({about_usd(sum(costs))})" if all(costs) else ""
    return f"Shipping it refills the provider's prompt cache once{price}."
