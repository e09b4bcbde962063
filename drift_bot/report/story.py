"""A group's headline, and the paragraph under it: which package did what, and why that matters."""

from drift_bot.impact.model import about_usd
from drift_bot.report import facts
from drift_bot.report.groups import Group, noun_for, sees_requests
from drift_bot.report.model import TargetReport
from drift_bot.report.phrases import (
    Line,
    Strong,
    counted,
    format_line,
    joined,
    moved,
    names,
    series,
)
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


def headline(group: Group, *, gated: bool) -> str:
    """`gated` is false where there is no change to merge, as in `diff` and `forecast`."""
    advice = _advice(group) if gated else None
    return f"{_happened(group)}: {advice}" if advice else _happened(group)


def _advice(group: Group) -> str | None:
    target = group.lead
    if target.waiver:
        return _WAIVED[target.waiver]
    if group.own_edit:
        return "fix the edit"
    if group.verdict in ("clean", "new", "error"):
        return None
    if not may_batch(target):
        return "hold this update"
    if target.audience == "published":
        return "worth a line in the release notes"
    return "ship it with the next batch" if group.verdict == "cosmetic" else "review, then batch it"


def _happened(group: Group) -> str:
    target, finding = group.lead, group.leading_finding
    is_unmarked = target.impact and target.impact.reuse_if_marked
    if finding and finding.rule == "prefix-broken" and is_unmarked:
        return "The conversation's history could no longer be cached"
    if finding and finding.may_be_refused and finding.refused_by:
        return _capitalised(f"{series(finding.refused_by)} may refuse the new requests")
    if finding and finding.record.headline and finding.verdict == finding.record.verdict:
        return finding.record.headline
    owner = "server" if target.audience == "published" else "agent"
    by_verdict = {
        "broken": _what_is_refused(group, owner),
        "error": _what_is_unknown(group, owner),
        "breaking": _what_is_rejected(group),
        "unstable": f"Each process would send its own version of {facts.newly_varying(target)}",
        "interface": _what_is_offered(group),
        "cosmetic": "Tool definitions change, same interface",
        "new": "New target, so nothing was compared",
        "clean": _what_is_unchanged(target),
    }
    return by_verdict[group.verdict]


def _what_is_refused(group: Group, owner: str) -> str:
    findings = [change.first for change in group.leading_changes]
    if not group.lead.head:
        return f"The {owner}'s tools stop working"
    if any(finding.rule == "no-tools" for finding in findings):
        return f"The {owner} has lost all its tools"
    hosts: list[str] = []
    what = "tools"
    for finding in findings:
        hosts += finding.refused_by
        if not finding.tool:
            what = "requests"
    who = series(dict.fromkeys(hosts)) or "The model's provider"
    return _capitalised(f"{who} would refuse the {owner}'s {what}")


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def _what_is_unknown(group: Group, owner: str) -> str:
    if group.lead.unwatched:
        return "An updated project talks to a model, and no target watches it"
    if group.was_already_broken:
        return "The base branch was already broken, so nothing was compared"
    if group.own_edit:
        return f"The {owner} no longer runs to its end"
    return f"Could not tell whether the {owner}'s tools change"


def _what_is_rejected(group: Group) -> str:
    if not group.only_closes_extra_keys:
        return "Tool schemas now reject calls that they accepted"
    if any(change.rule == "text-lost" for change in group.changes):
        return "Tools close to extra keys, and lose some of their text"
    return "Tool schemas are closed to extra keys"


def _what_is_offered(group: Group) -> str:
    base, head, finding = group.lead.base, group.lead.head, group.leading_finding
    if not head:
        return "A target's tools are no longer checked"
    if finding and finding.touches and not finding.tool:
        return f"There is a change to {finding.touches}"
    if base and base.fingerprint == head.fingerprint:
        return "The request to the model changes, though its tools do not"
    return "The tools offered to the model change"


def _what_is_unchanged(target: TargetReport) -> str:
    if target.skipped:
        return "Nothing to measure in this change"
    same = "The tool definitions are unchanged"
    if sees_requests(target):
        same = "The requests to the model are unchanged"
    if target.head and target.head.stable is False:
        return f"{same}, but differ between processes"
    return same


def why(group: Group) -> Line:
    target = group.lead
    if target.skipped:
        return format_line("Nothing that it reads has changed, so it was not installed or run.")
    if group.verdict == "error" and group.was_already_broken and target.head:
        return format_line("Head runs, but base does not, so there is nothing to compare it with.")
    if group.verdict == "error" and not group.own_edit:
        return joined([_what_failed(group), "This is not evidence that the update is safe."])
    if group.verdict == "new":
        return format_line("The base branch gives no tools here, so this change is unchecked.")
    if group.verdict == "clean":
        return _what_is_the_same(target)
    sentence = format_line("{} {}{}.", _who(group), _what_it_does(group), _gist(group))
    if group.is_about_source:
        return sentence
    return joined([sentence, _other_updates(target), _mixed(target)])


def _who(group: Group) -> Line:
    """Always in the singular, as the rules word their effects."""
    target = group.lead
    if group.is_about_source or judged(target).verdict == "clean":
        return joined(["Your edit", names(target.edited, 3)], " to ")
    culprits = []
    for culprit in target.blame.culprits if target.blame else ():
        via = format_line("(pulled in by {})", names(culprit.via, 3)) if culprit.via else None
        culprits.append(joined([Strong(moved(culprit)), via]))
    if len(culprits) == 1:
        return culprits[0]
    if culprits:
        return format_line("The update of {}", series(culprits))
    if not target.packages or (target.cause == "both" and not target.dependency_effect):
        return format_line("This update")
    if len(target.packages) == 1:
        return format_line("{}", Strong(moved(target.packages[0])))
    return format_line("This update of {}", counted(len(target.packages), "package"))


def _what_it_does(group: Group) -> str:
    target, finding = group.lead, group.leading_finding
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
    parts.insert(0 if finding and finding.tool else len(parts), _changed_tools(group))
    return f"changes {series(dict.fromkeys(filter(None, parts))) or 'the request around the tools'}"


def _changed_tools(group: Group) -> str | None:
    changed, every, bytes_differ = 0, 0, False
    for target in group.targets:
        assert target.base and target.head
        old = {span.name: span.sha256 for span in target.base.offset_map}
        new = {span.name: span.sha256 for span in target.head.offset_map}
        every += len(old | new)
        if target.dependency_effect and not group.own_edit:  # the bytes may be the source's doing
            findings = group.findings_of(target)
            changed += len({one.tool for one in findings if one.tool and one.verdict != "clean"})
        else:
            changed += sum(old.get(name) != new.get(name) for name in old | new)
            bytes_differ |= target.base.fingerprint != target.head.fingerprint
    if not changed:
        is_order = any(change.rule == "tool-order" for change in group.changes)
        if is_order or bytes_differ:
            return "the order of the tools" if is_order else "the tool definitions"
        return None
    if changed < every:
        return f"{changed:,} of {counted(every, 'tool')}"
    return {1: "the only tool", 2: "both tools"}.get(every, f"all {every:,} tools")


def _gist(group: Group) -> Line:
    """What may be refused; or a mild change that a few words give whole, such as "titles added"."""
    changes = [change for change in group.changes if change.kind != "note"]
    if not changes or changes[0].first.record.effect:
        return Line()
    if changes[0].first.may_be_refused or (len(changes) == 1 and may_batch(group.lead)):
        return format_line(": {}", changes[0].statement)
    return Line()


def _other_updates(target: TargetReport) -> Line:
    if not (blame := target.blame):
        return Line()
    if blame.suspects:
        suspects = names(blame.suspects, 5)  # the likeliest come first
        if blame.innocent:
            cleared = counted(blame.innocent, "update")
            return format_line("{} cleared; still suspected: {}.", cleared, suspects)
        return format_line("Still suspected: {}.", suspects)
    # The search follows the drift, so a remark may well be another package's doing.
    if not blame.innocent or any(finding.verdict == "clean" for finding in target.findings):
        return Line()
    if blame.innocent == 1:
        return format_line("The other update has no part in it.")
    return format_line("The other {} have no part in it.", counted(blame.innocent, "update"))


def _mixed(target: TargetReport) -> str:
    if target.cause != "both":
        return ""
    if target.dependency_effect:
        return "The source changed too; the check judges only what the dependencies did."
    return "Source and dependencies could not be told apart, so all of the difference counts."


def _what_is_the_same(target: TargetReport) -> Line:
    same = "The project gives the same tool definitions"
    if sees_requests(target):
        same = "The program sends the same requests"
    updates = counted(len(target.packages), "package update") if target.packages else "this change"
    apart = []
    if any(side and side.stable is False for side in (target.base, target.head)):
        apart.append("what differs between processes")
    if target.findings:
        apart.append("the notes below")
    exceptions = format_line(", apart from {}", series(apart)) if apart else ""
    return format_line("{} before and after {}{}.", same, updates, exceptions)


def _what_failed(group: Group) -> str:
    failures = group.lead.failures
    if group.lead.unwatched:
        return "Nothing that was run uses its packages."
    if group.fails_alike:
        return "Both sides fail in the same way."
    if not failures:
        return "The measurement is incomplete."
    if len({failure.side for failure in failures}) > 1:
        return "Neither side could be measured."
    return f"{failures[0].side.title()} could not be {_CANNOT_BE[failures[0].stage]}."


def consequence(group: Group) -> Line:
    """Why that matters, for a reader who has never heard of prompt caching."""
    finding, impact = group.leading_finding, group.lead.impact
    called = []
    for change in group.leading_changes:
        called += [tool for _, tool in change.tools]
    tools = names(dict.fromkeys(called), 3)
    if finding and finding.may_be_refused:
        return format_line("If it is refused, every such request fails, so no batch releases this.")
    match group.verdict:
        case "broken" if tools:
            return format_line("A request that offers {} can fail as a whole.", tools)
        case "breaking" if group.only_closes_extra_keys:
            return format_line(
                "The schemas now reject keys that they never declared, which the code behind "
                "them may have rejected already."
            )
        case "breaking" if tools:
            return format_line(
                "Some calls to {} no longer fit, and open conversations can repeat them.", tools
            )
        case "unstable" if impact and impact.recurring and impact.recurring.new:
            several = len(group.targets) > 1
            whose = format_line("For {}:", names([group.lead.name])) if several else None
            return joined([whose, facts.recurring_loss(impact.recurring)])
        case "unstable":
            return format_line(
                "Providers discount only a start that they have seen, so that cost recurs."
            )
        case "interface" | "cosmetic" if group.lead.audience == "published":
            return format_line("Your users' agents will see this after your next release.")
        case "interface":
            calls = tools and format_line("The model may now call {} differently.", tools)
            return joined([calls, _one_off_cost(group)])
        case "cosmetic":
            return joined(["The same calls work.", _one_off_cost(group)])
    return Line()


def _one_off_cost(group: Group) -> Line:
    impacts = [target.impact for target in group.targets if target.impact]
    losses = [impact for impact in impacts if impact.tokens_lost and impact.per_miss_usd != 0]
    if not losses:
        return Line()
    costs = [impact.one_off_usd for impact in losses if impact.one_off_usd]
    cost = f" ({about_usd(sum(costs))})" if len(costs) == len(losses) else ""
    return format_line("Shipping it refills the provider's prompt cache once{}.", cost)


def title(group: Group) -> Line:
    """The entries' names, or how many there are."""
    if len(group.targets) <= 3:
        return names(target.name for target in group.targets)
    count, noun = len(group.targets), noun_for(group.targets)
    if noun == "agent":
        return format_line("{} of {}", counted(count, noun), names([group.lead.configured_name]))
    return format_line("{}", counted(count, noun))
