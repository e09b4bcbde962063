"""The three lines that open a report: what happened, why, and what to do."""

from drift_bot.block.verdict import Verdict
from drift_bot.core.config.model import Config
from drift_bot.impact.dollars import about_usd
from drift_bot.impact.model import Impact
from drift_bot.report.model import Culprit, PackageChange, TargetReport
from drift_bot.report.phrases import counted
from drift_bot.report.policy import judged
from drift_bot.report.prose import Code, Line, Strong, format_line, joined, names, series

_HAPPENED: dict[Verdict, str] = {
    "broken": "The agent's tools stop working",
    "error": "Could not tell whether the agent's tools change",
    "breaking": "Tool calls that work today would break",
    "unstable": "The agent's tools now differ from one process to the next",
    "interface": "The tools offered to the model change",
    "cosmetic": "Tool definitions change, same interface",
    "new": "New target: nothing was compared",
    "clean": "The agent's tools are unchanged",
}
_WAIVED = {
    "source": "not caused by dependencies",
    "security": "ship this security update now",
    "fix": "ship this fix now",
    "fail-on": "allowed by this repository's policy",
    "pinned": "accepted in the pin file",
    "accepted": "accepted",
}
_DISCOUNT = (
    "Tools start every request, and providers discount a start that they have seen before "
    "(the prompt cache)"
)
_AROUND = {
    "system-prompt": "the system prompt",
    "output-schema": "the output schema",
    "model-changed": "which model is asked",
}
_STAGES = {"checkout": "be checked out", "install": "be installed", "build": "be built"}


def leading_verdict(target: TargetReport) -> Verdict:
    """What the gate judged where that is a drift, or else what the two sides show."""
    verdict = judged(target).verdict
    return target.verdict if verdict == "clean" else verdict


def headline(target: TargetReport, *, gated: bool) -> str:
    """`gated` is false where there is no change to merge, as in `diff` and `forecast`."""
    verdict = leading_verdict(target)
    if not gated or verdict in ("clean", "new", "error"):
        advice = _WAIVED.get(target.waiver or "") if gated else None
    elif target.waiver:
        advice = _WAIVED[target.waiver]
    elif verdict == "cosmetic":
        advice = "ship it with the next batch"
    else:
        advice = "review, then batch it" if verdict == "interface" else "hold this update"
    happened = _happened(target, verdict)
    return f"{happened}: {advice}" if advice else happened


def _happened(target: TargetReport, verdict: Verdict) -> str:
    base, head = target.base, target.head
    if verdict == "clean" and head and head.stable is False:
        return "The agent's tools are unchanged, but differ between processes"
    if verdict == "broken" and head and head.offset_map:
        return "The model's provider would refuse the agent's tools"
    if verdict == "interface" and base and head and base.fingerprint == head.fingerprint:
        return "The request to the model changes, though its tools do not"
    if verdict == "interface" and not head:
        return "A target's tools are no longer checked"
    if verdict == "new" and target.failures:
        return "The base branch does not start: nothing was compared"
    return _HAPPENED[verdict]


def why(target: TargetReport) -> Line:
    verdict = leading_verdict(target)
    if target.skipped:
        return format_line(
            "None of this target's inputs changed, so it was not installed or rendered."
        )
    if verdict == "error":
        return joined([_what_failed(target), "This is not evidence that the update is safe."])
    if verdict == "new":
        return format_line(
            "The base branch gives no tools for this target, so this change is unchecked."
        )
    if verdict == "clean":
        updates = counted(len(target.packages), "package update") if target.packages else "this"
        varied = any(side and side.stable is False for side in (target.base, target.head))
        apart = ", apart from what differs between processes" if varied else ""
        return format_line(
            "The model is sent the same bytes before and after {}{}.", updates, apart
        )
    subject, plural = _subject(target)
    verb, rest = _verb_phrase(target, verdict)
    sentence = format_line("{} {} {}.", subject, verb if plural else f"{verb}s", rest)
    return joined([sentence, _others(target), _share(target)])


def consequence(target: TargetReport) -> Line:
    """Why that matters, for a reader who has never heard of prompt caching."""
    verdict = leading_verdict(target)
    found = [finding for finding in judged(target).findings if finding.verdict == verdict]
    tools = names(dict.fromkeys(finding.tool for finding in found if finding.tool), 3)
    if verdict == "broken" and tools:
        return format_line(
            "A provider's schema rule now fails for {}, which can fail every request.", tools
        )
    if verdict == "breaking" and tools:
        return format_line(
            "Some calls to {} no longer fit, and open conversations repeat them.", tools
        )
    if verdict == "unstable":
        return format_line("{}: each new process pays full price.", _DISCOUNT)
    if verdict not in ("cosmetic", "interface"):
        return Line()
    if any(finding.rule == "marker-lost" for finding in found):
        return format_line(
            "It no longer asks for the prompt cache, so every request pays full price."
        )
    cache = _cold_cache(target.impact)
    if verdict == "cosmetic":
        return cache or format_line("The same calls work, and no cache cost was found.")
    return joined([tools and format_line("The model may now call {} differently.", tools), cache])


def _cold_cache(impact: Impact | None) -> Line:
    if not (impact and impact.tokens_lost) or impact.per_miss_usd == 0:
        return Line()
    cost = f" ({about_usd(impact.one_off_usd)})" if impact.one_off_usd else ""
    return format_line("{}: this resets that once{}.", _DISCOUNT, cost)


def action(target: TargetReport, config: Config, *, gated: bool) -> Line:
    """What the reader should do. It ends in a colon when the hold-back command follows."""
    verdict = leading_verdict(target)
    if not gated:
        return (
            format_line("To keep today's tools, hold it back:") if hold_command(target) else Line()
        )
    if target.passes:
        return _why_it_passes(target)
    accept = format_line("add the label {}", Code(config.labels.accepted))
    if verdict == "error":
        return format_line(
            "Fix the failure below, or run the check again. To merge unchecked, {}.", accept
        )
    if verdict in ("cosmetic", "interface"):
        wait = "Read the changes below, then leave" if verdict == "interface" else "Leave"
        choice = format_line(
            "{} it open to ship with other such updates, or {} to merge now.", wait, accept
        )
    elif verdict == "broken":
        choice = format_line("Do not merge it as it is. To override the check, {}.", accept)
    else:
        choice = format_line("Do not merge it as it is. If the change is intended, {}.", accept)
    if not hold_command(target):
        return choice
    rest = (
        "take the other updates" if target.blame and target.blame.innocent else "keep today's tools"
    )
    return format_line(
        "{} To {}, hold back {}:", choice, rest, names(target.culprits) or "the cause"
    )


def hold_command(target: TargetReport) -> str | None:
    return target.blame.hold if target.blame else None


def moved(package: PackageChange | Culprit) -> str:
    if package.base and package.head:
        return f"{package.name} {package.base} → {package.head}"
    return (
        f"{'adding' if package.head else 'removing'} {package.name} {package.head or package.base}"
    )


def _subject(target: TargetReport) -> tuple[Line, bool]:
    """Who did it, and whether they are several."""
    if judged(target).verdict == "clean":
        return format_line("The source edit"), False
    if target.blame and (culprits := target.blame.culprits):
        return series(map(_culprit, culprits)), len(culprits) > 1
    if named := [package for package in target.packages if package.name in target.culprits]:
        return series(Strong(moved(package)) for package in named), len(named) > 1
    if not target.packages or (target.cause == "both" and not target.dependency_effect):
        return format_line("This update"), False
    bumps_first = sorted(target.packages, key=lambda package: not (package.base and package.head))
    packages = series((Strong(moved(package)) for package in bumps_first), 3)
    return format_line("The update ({})", packages), False


def _culprit(culprit: Culprit) -> Line:
    via = format_line("(pulled in by {})", names(culprit.via, 3)) if culprit.via else None
    return joined([Strong(moved(culprit)), via])


def _verb_phrase(target: TargetReport, verdict: Verdict) -> tuple[str, str]:
    if not target.head:
        stages = [failure.stage for failure in target.failures if failure.side == "head"]
        if not stages:
            return ("break", "this target") if verdict == "broken" else ("remove", "this target")
        doing = {"render": "listing its tools", "build": "building"}.get(stages[0], "installing")
        return "stop", f"the project from {doing}"
    if verdict == "unstable":
        return "make", "the tool definitions vary between processes"
    if not target.base:
        return "give", "tools that a provider would refuse"
    old = {span.name: span.sha256 for span in target.base.offset_map}
    new = {span.name: span.sha256 for span in target.head.offset_map}
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    if target.dependency_effect and (findings := judged(target).findings):
        changed = {f.tool for f in findings if f.tool and f.verdict != "clean"}
    if total := len(old.keys() | new.keys()) if changed else 0:
        share = f"{len(changed):,} of {counted(total, 'tool')}"
        everything = {1: "the only tool", 2: "both tools"}.get(total, f"all {total:,} tools")
        return "change", f"{everything if len(changed) >= total else share} sent to the model"
    if target.base.fingerprint == target.head.fingerprint:
        parts = (_AROUND[f.rule] for f in judged(target).findings if f.rule in _AROUND)
        return "change", str(series(parts)) or "the request around the tools"
    return "change", "the order of the tools" if list(old) != list(new) else "the tool definitions"


def _others(target: TargetReport) -> Line:
    if not (blame := target.blame):
        return Line()
    cleared = {0: "", 1: "The other update changes nothing."}.get(
        blame.innocent, f"The other {blame.innocent:,} updates change nothing."
    )
    if not blame.suspects:
        return format_line("{}", cleared)
    cleared = f"{counted(blame.innocent, 'update')} cleared; still" if blame.innocent else "Still"
    return format_line("{} suspected: {}.", cleared, names(blame.suspects, 6))


def _share(target: TargetReport) -> str:
    if target.cause != "both":
        return ""
    if target.dependency_effect:
        return "The source changed too; the check judges only what the dependencies did."
    return "Source and dependencies could not be told apart, so all of the difference counts."


def _what_failed(target: TargetReport) -> str:
    sides = {failure.side for failure in target.failures}
    if not sides:
        return "The measurement is incomplete."
    if len(sides) > 1:
        return "Neither side could be measured."
    [failure, *_] = target.failures
    return f"{failure.side.title()} could not {_STAGES.get(failure.stage, 'list its tools')}."


def _why_it_passes(target: TargetReport) -> Line:
    fixes = {"cures-instability": "cures an instability", "mends-rule": "mends a provider rule"}
    match target.waiver:
        case "source":
            return format_line("The check passes: it judges only what dependencies do.")
        case "security":
            return format_line("Merge it on its own: cache cost never holds back a security fix.")
        case "fix":
            return format_line(
                "Merge it on its own: it {}.", fixes[judged(target).fix or "mends-rule"]
            )
        case "fail-on":
            verdict = Code(judged(target).verdict)
            return format_line("The check passes: {} is not in {}.", verdict, Code("fail-on"))
        case "pinned":
            return format_line(
                "The check passes: {} records the new block.", Code("drift-bot.lock")
            )
        case "accepted":
            return format_line("The check passes for as long as no new finding appears.")
    return Line()
