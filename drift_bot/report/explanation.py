"""The paragraph under a headline: which package did what, and why that matters."""

from drift_bot.impact.dollars import about_usd
from drift_bot.impact.model import Impact, RecurringLoss
from drift_bot.report import subject
from drift_bot.report.model import Culprit, Side, TargetReport
from drift_bot.report.phrases import counted, moved
from drift_bot.report.policy import judged, may_batch
from drift_bot.report.prose import Line, Strong, format_line, joined, names, series

# A verb in its plural form, and the rest of the sentence.
_Predicate = tuple[str, str]

_BY_RULE: dict[str, _Predicate] = {
    "prefix-broken": (
        "rewrite",
        "what was already sent, so that a request no longer extends the one before it",
    ),
    "caching-off": ("turn", "prompt caching off"),
    "marker-lost": ("remove", "the last cache marker"),
    "prefix-not-shared": ("give", "each conversation a start of its own"),
    "marker-earlier": ("end", "the cached part of each request earlier"),
    "lifetime-shorter": ("shorten", "the lifetime of the prompt cache"),
    "no-tools": ("remove", "every tool"),
    "conversation-fails": ("stop", "the program earlier than before"),
    "agent-gone": ("stop", "the program from reaching this agent"),
    "agent-added": ("make", "the program reach this agent"),
    "server-gone": ("remove", "this server"),
    "server-added": ("add", "this server"),
}
_CANNOT = {"checkout": "be checked out", "install": "be installed", "build": "be built"}
_STOPS = {"render": "listing its tools", "build": "building"}


def why(target: TargetReport) -> Line:
    verdict = subject.leading_verdict(target)
    if target.skipped:
        return format_line("None of its inputs changed, so it was not installed or rendered.")
    if verdict == "error":
        return joined([_what_failed(target), "This is not evidence that the update is safe."])
    if verdict == "new":
        return format_line("The base branch gives no tools here, so this change is unchecked.")
    if verdict == "clean":
        return joined([_what_is_the_same(target), _field_culprits(target)])
    who, several = _who(target)
    verb, rest = _predicate(target)
    sentence = format_line("{} {} {}{}.", who, verb if several else f"{verb}s", rest, _gist(target))
    return joined([sentence, _others(target), _field_culprits(target), _share(target)])


def consequence(target: TargetReport) -> Line:
    """Why that matters, for a reader who has never heard of prompt caching."""
    found = subject.leading_findings(target)
    tools = names(dict.fromkeys(finding.tool for finding in found if finding.tool), 3)
    match subject.leading_verdict(target):
        case "broken" if tools:
            return format_line("A request that offers {} can fail as a whole.", tools)
        case "breaking" if subject.only_closes_extra_keys(target):
            return format_line(
                "The schemas now reject keys that they never declared, which the code behind "
                "them may have rejected already."
            )
        case "breaking" if tools:
            return format_line(
                "Some calls to {} no longer fit, and open conversations can repeat them.", tools
            )
        case "unstable":
            return _recurring_cost(target.impact)
        case "interface" | "cosmetic" if target.audience == "published":
            return format_line("Your users' agents will see this after your next release.")
        case "interface":
            calls = tools and format_line("The model may now call {} differently.", tools)
            return joined([calls, _one_off_cost(target.impact)])
        case "cosmetic":
            return joined(["The same calls work.", _one_off_cost(target.impact)])
    return Line()


def recurring_loss(loss: RecurringLoss) -> Line:
    if not loss.tokens:
        return joined([loss.note])
    figures = []
    if loss.per_turn_usd:
        figures.append(f"{about_usd(loss.per_turn_usd)} each time")
    if loss.monthly_usd:
        bound = "at most " if loss.at_most else ""
        figures.append(f"{bound}{about_usd(loss.monthly_usd)} a month at your traffic")
    tokens = f"The cache misses ~{counted(loss.tokens, 'token')} {loss.when or 'on each turn'}"
    return joined([format_line("{}.", joined([tokens, ", ".join(figures)], ": ")), loss.note])


def _recurring_cost(impact: Impact | None) -> Line:
    if impact and impact.recurring and impact.recurring.new:
        return recurring_loss(impact.recurring)
    return format_line("Providers discount only a start that they have seen, so that cost recurs.")


def _one_off_cost(impact: Impact | None) -> Line:
    if not (impact and impact.tokens_lost) or impact.per_miss_usd == 0:
        return Line()
    cost = f" ({about_usd(impact.one_off_usd)})" if impact.one_off_usd else ""
    return format_line("Shipping it refills the provider's prompt cache once{}.", cost)


def _what_is_the_same(target: TargetReport) -> Line:
    same = "The project gives the same tool definitions"
    if subject.sees_requests(target):
        same = "The program sends the same requests"
    updates = counted(len(target.packages), "package update") if target.packages else "this change"
    apart = []
    if any(side and side.stable is False for side in (target.base, target.head)):
        apart.append("what differs between processes")
    if target.findings:
        apart.append("the notes below")
    exceptions = format_line(", apart from {}", series(apart)) if apart else ""
    return format_line("{} before and after {}{}.", same, updates, exceptions)


def _who(target: TargetReport) -> tuple[Line, bool]:
    """Who did it, and whether they are several."""
    if judged(target).verdict == "clean":
        return format_line("The source edit"), False
    if target.blame and (culprits := target.blame.culprits):
        return series(map(_culprit, culprits)), len(culprits) > 1
    if named := [package for package in target.packages if package.name in target.culprits]:
        return series(Strong(moved(package)) for package in named), len(named) > 1
    if not target.packages or (target.cause == "both" and not target.dependency_effect):
        return format_line("This update"), False
    if len(target.packages) == 1:
        return format_line("{}", Strong(moved(target.packages[0]))), False
    return format_line("This update of {}", counted(len(target.packages), "package")), False


def _culprit(culprit: Culprit) -> Line:
    via = format_line("(pulled in by {})", names(culprit.via, 3)) if culprit.via else None
    return joined([Strong(moved(culprit)), via])


def _predicate(target: TargetReport) -> _Predicate:
    verdict = subject.leading_verdict(target)
    rules = {finding.rule for finding in subject.leading_findings(target)}
    for rule, predicate in _BY_RULE.items():
        if rule in rules:
            return predicate
    if not target.head:
        stages = [failure.stage for failure in target.failures if failure.side == "head"]
        if stages:
            return "stop", f"the project from {_STOPS.get(stages[0], 'installing')}"
        return "break" if verdict == "broken" else "remove", "this target"
    if verdict == "unstable":
        return "make", f"{series(subject.newly_varying_parts(target))} vary between processes"
    if not target.base:
        return "give", "tools that a provider would refuse"
    parts = [_changed_tools(target, target.base, target.head), *subject.changed_parts(target)]
    return "change", str(series(filter(None, parts))) or "the request around the tools"


def _gist(target: TargetReport) -> Line:
    """A mild change to the tools that a few words can give whole, such as "titles added"."""
    found = [one for one in subject.reported_findings(target) if one.verdict != "clean"]
    statements = {finding.statement for finding in found}
    if not (may_batch(target) and len(statements) == 1 and all(one.tool for one in found)):
        return Line()
    return format_line(": {}", statements.pop())


def _changed_tools(target: TargetReport, base: Side, head: Side) -> str | None:
    old = {span.name: span.sha256 for span in base.offset_map}
    new = {span.name: span.sha256 for span in head.offset_map}
    every = old.keys() | new.keys()
    changed = {name for name in every if old.get(name) != new.get(name)}
    if target.dependency_effect and (findings := judged(target).findings):
        changed = {one.tool for one in findings if one.tool and one.verdict != "clean"}
        if not changed:
            return None
    if not changed:
        if base.fingerprint == head.fingerprint:
            return None
        return "the order of the tools" if list(old) != list(new) else "the tool definitions"
    if len(changed) < len(every):
        return f"{len(changed):,} of {counted(len(every), 'tool')}"
    return {1: "the only tool", 2: "both tools"}.get(len(every), f"all {len(every):,} tools")


def _others(target: TargetReport) -> Line:
    if not (blame := target.blame):
        return Line()
    if blame.suspects:
        suspects = names(blame.suspects, 6)
        if blame.innocent:
            cleared = counted(blame.innocent, "update")
            return format_line("{} cleared; still suspected: {}.", cleared, suspects)
        return format_line("Still suspected: {}.", suspects)
    # The search follows the drift, so a remark may well be another package's doing.
    has_remarks = any(finding.verdict == "clean" for finding in target.findings)
    if not blame.innocent or has_remarks:
        return Line()
    if blame.innocent == 1:
        return format_line("The other update has no part in it.")
    return format_line("The other {} have no part in it.", counted(blame.innocent, "update"))


def _field_culprits(target: TargetReport) -> Line:
    if not (target.blame and target.blame.field_culprits):
        return Line()
    packages = names(target.blame.field_culprits)
    return format_line(
        "The change to MCP fields that the model is not sent comes from {}.", packages
    )


def _share(target: TargetReport) -> str:
    if target.cause != "both":
        return ""
    if target.dependency_effect:
        return "The source changed too; the check judges only what the dependencies did."
    return "Source and dependencies could not be told apart, so all of the difference counts."


def _what_failed(target: TargetReport) -> str:
    if subject.fails_alike(target):
        return "Both sides fail in the same way."
    sides = {failure.side for failure in target.failures}
    if not sides:
        return "The measurement is incomplete."
    if len(sides) > 1:
        return "Neither side could be measured."
    failure = target.failures[0]
    return f"{failure.side.title()} could not {_CANNOT.get(failure.stage, 'list its tools')}."
