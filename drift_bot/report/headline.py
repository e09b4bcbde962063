"""A report's first line: what happened, and what to do about it in a few words."""

from drift_bot.block.verdict import Verdict
from drift_bot.report import subject
from drift_bot.report.model import TargetReport
from drift_bot.report.policy import may_batch
from drift_bot.report.prose import series

# The first rule here that a target's leading findings have gives its headline.
_BY_RULE: dict[tuple[Verdict, str], str] = {
    ("breaking", "server-gone"): "An MCP server is gone",
    ("breaking", "tool-removed"): "A tool is gone",
    ("breaking", "parameter-removed"): "A tool loses a parameter",
    ("unstable", "prefix-broken"): "The prompt cache would miss on every turn",
    ("unstable", "caching-off"): "Prompt caching is turned off",
    ("unstable", "marker-lost"): "Prompt caching is turned off",
    ("unstable", "prefix-not-shared"): "Each conversation would miss the prompt cache",
    ("unstable", "marker-earlier"): "Less of each request would be cached",
    ("unstable", "lifetime-shorter"): "The prompt cache would expire sooner",
    ("interface", "may-be-refused"): "Some model providers would refuse these tools",
    ("interface", "conversation-fails"): "The program no longer gets through its conversation",
    ("interface", "agent-gone"): "An agent is no longer reached",
    ("interface", "agent-added"): "A new agent is reached",
    ("interface", "server-added"): "A new MCP server is offered to the model",
}
_WAIVED = {
    "source": "not caused by dependencies",
    "security": "ship this security update now",
    "fix": "ship this fix now",
    "fail-on": "allowed by this repository's policy",
    "tolerated": "cheap enough to ship now",
    "pinned": "accepted in the pin file",
    "accepted": "accepted",
}


def headline(target: TargetReport, *, gated: bool) -> str:
    """`gated` is false where there is no change to merge, as in `diff` and `forecast`."""
    advice = _advice(target) if gated else None
    return f"{_happened(target)}: {advice}" if advice else _happened(target)


def _advice(target: TargetReport) -> str | None:
    verdict = subject.leading_verdict(target)
    if target.waiver:
        return _WAIVED[target.waiver]
    if verdict in ("clean", "new", "error"):
        return None
    if not may_batch(target):
        return "hold this update"
    if target.audience == "published":
        return "worth a line in the release notes"
    return "ship it with the next batch" if verdict == "cosmetic" else "review, then batch it"


def _happened(target: TargetReport) -> str:
    verdict = subject.leading_verdict(target)
    rules = {(verdict, finding.rule) for finding in subject.leading_findings(target)}
    if ("unstable", "prefix-broken") in rules and target.impact and target.impact.reuse_if_marked:
        return "The conversation's history could no longer be cached"
    specific = (text for key, text in _BY_RULE.items() if key in rules)
    return next(specific, None) or _by_verdict(target, verdict)


def _by_verdict(target: TargetReport, verdict: Verdict) -> str:
    owner = "server" if target.audience == "published" else "agent"
    match verdict:
        case "broken":
            return _refusal(target, owner) if target.head else f"The {owner}'s tools stop working"
        case "error" if subject.was_already_broken(target):
            return "The base branch was already broken, so nothing was compared"
        case "error":
            return f"Could not tell whether the {owner}'s tools change"
        case "breaking":
            return _narrowing(target)
        case "unstable":
            parts = series(subject.newly_varying_parts(target))
            return f"Each process would send its own version of {parts}"
        case "interface":
            return _interface(target)
        case "cosmetic":
            return "Tool definitions change, same interface"
        case "new" if target.failures:
            return "The base branch does not start, so nothing was compared"
        case "new":
            return "New target, so nothing was compared"
        case "clean":
            return _unchanged(target)


def _refusal(target: TargetReport, owner: str) -> str:
    found = subject.leading_findings(target)
    if any(finding.rule == "no-tools" for finding in found):
        return f"The {owner} has lost all its tools"
    providers = dict.fromkeys(name for finding in found for name in finding.refused_by)
    who = series(providers) or "The model's provider"
    what = "tools" if all(finding.tool for finding in found) else "requests"
    return f"{who} would refuse the {owner}'s {what}"


def _narrowing(target: TargetReport) -> str:
    if not subject.only_closes_extra_keys(target):
        return "Tool schemas now reject calls that they accepted"
    if any(finding.rule == "text-lost" for finding in subject.reported_findings(target)):
        return "Tools lose some of their text, and close to extra keys"
    return "Tool schemas are closed to extra keys"


def _interface(target: TargetReport) -> str:
    if not target.head:
        return "A target's tools are no longer checked"
    if not target.base or target.base.fingerprint != target.head.fingerprint:
        return "The tools offered to the model change"
    if any(finding.rule == "mcp-instructions" for finding in subject.leading_findings(target)):
        return "The server's instructions change, though its tools do not"
    return "The request to the model changes, though its tools do not"


def _unchanged(target: TargetReport) -> str:
    if target.skipped:
        return "Nothing to measure in this change"
    same = "The tool definitions are unchanged"
    if subject.sees_requests(target):
        same = "The requests to the model are unchanged"
    if target.head and target.head.stable is False:
        return f"{same}, but differ between processes"
    return same
