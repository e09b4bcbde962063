"""The short table under a target's changes: breakage first, then instability, then cost."""

import re

from drift_bot.block.instability import Instability, InstabilityCause
from drift_bot.history.model import Replay
from drift_bot.impact.dollars import about_usd, usd
from drift_bot.impact.model import Impact
from drift_bot.report import subject
from drift_bot.report.explanation import recurring_loss
from drift_bot.report.model import FirstDrift, Forecast, Side, TargetReport
from drift_bot.report.phrases import counted, moved, place
from drift_bot.report.prose import Code, Line, Strong, format_line, joined, series

Fact = tuple[str, Line]

_MOST_BISECTIONS = 10
_MOST_FREE = 40
# Each cause's name, and its remedy.
_CAUSES: dict[InstabilityCause, tuple[str, str]] = {
    "set-order": ("set order", "sort the set"),
    "timestamp": ("a timestamp", "move the time to the user's turn"),
    "random-id": ("a random id", "remove the id"),
    "unknown": ("a value that varies", ""),
    "date": ("today's date", "move the date to the user's turn"),
    "commit-id": ("the commit's id", "remove the id"),
    "working-folder": ("the working folder", "use a relative path"),
}


def facts(target: TargetReport) -> list[Fact]:
    # What a request costs, or how else it could be spelt, is beside the point when it fails.
    refused = target.verdict == "broken"
    impact = target.impact if target.impact and not refused else Impact()
    forecast = target.forecast or Forecast()
    rows = {
        "First to drift": joined(map(_first_drift, forecast.bisections[:_MOST_BISECTIONS])),
        "Free to take": series(map(moved, forecast.free), _MOST_FREE),
        "Stored calls": _replay(target.replay) if target.replay else None,
        "Old calls": _retirement(impact),
        "Stability": joined([_stability(target), _unstable_cost(impact)]),
        "Prompt cache": _cache(target, impact),
        "Size": _growth(impact),
        "First difference": _divergence(target) if target.head and target.head.offset_map else None,
        "Canonicalising": None if refused else _canonical(target),
    }
    return [(name, line) for name, line in rows.items() if line]


def _first_drift(found: FirstDrift) -> Line:
    if not found.first_drifting:
        return joined([format_line("{}: not found.", Code(found.name)), found.note])
    first = Strong(f"{found.name} {found.first_drifting}")
    safe = (
        format_line("; {} is the newest safe version", found.newest_safe)
        if found.newest_safe
        else ""
    )
    measured = counted(len(found.safe) + len(found.drifting), "release")
    unsure = format_line("; {} could not be", series(found.unmeasured)) if found.unmeasured else ""
    return joined([format_line("{}{} ({} measured{}).", first, safe, measured, unsure), found.note])


def _replay(replay: Replay) -> Line:
    share = f"{replay.rejected:,} of {counted(replay.calls, 'real call')} would be rejected"
    reasons = [
        format_line("{} to {}: {}", f"{tally.calls:,}", Code(tally.tool), tally.reason)
        for tally in replay.rejections[:3]
    ]
    others = {
        "use a removed or deprecated field": replay.legacy,
        "carry an old field beside its replacement": replay.hybrid,
        "were rejected already": replay.already_rejected,
        "could not be checked": replay.unchecked,
    }
    because = format_line("({})", joined(reasons, "; ")) if reasons else None
    first = joined([Strong(share) if replay.rejected else share, because])
    unread = f"{counted(replay.bad_records, 'record')} could not be read"
    rest = [f"{count:,} {what}" for what, count in others.items() if count]
    return format_line("{}.", joined([first, *rest, unread if replay.bad_records else None], "; "))


def _retirement(impact: Impact) -> Line:
    if impact.retirement_days is None:
        return Line()
    days = Strong(counted(impact.retirement_days, "day"))
    return joined([format_line("Can keep arriving for {}.", days), impact.retirement_reason])


def _stability(target: TargetReport) -> Line:
    base, head = target.base, target.head
    if not head or (head.stable is not False and not head.instabilities):
        cured = base and head and base.stable is False and head.stable
        return format_line("Base differed between processes; head does not.") if cured else Line()
    remedies = dict.fromkeys(_CAUSES[one.cause][1] for one in head.instabilities)
    remedy = series(filter(None, remedies))
    before = _inherited(base, head) if base else None
    return joined([instability(head), before, remedy and format_line("To cure it, {}.", remedy)])


def instability(side: Side) -> Line:
    places = series(map(_place, side.instabilities), 3)
    if side.stable is not False:
        return format_line("It holds {}, so it will not stay the same.", places)
    parts = series(subject.varying_parts(side.instabilities)) or subject.VARYING_PARTS["tools"]
    where = format_line(": {}", places) if places else ""
    samples = counted(side.samples, "process", "processes")
    return format_line("{} gave different versions of {}{}.", samples, parts, where)


def _inherited(base: Side, head: Side) -> Line:
    known = {(one.cause, one.tool) for one in base.instabilities}
    new = [one for one in head.instabilities if (one.cause, one.tool) not in known]
    if not new:
        return format_line("Base has this too." if known or base.stable is False else "")
    return format_line("New in head: {}.", series(map(_place, new), 3)) if known else Line()


def _place(instability: Instability) -> Line:
    cause = _CAUSES[instability.cause][0]
    if instability.part in ("system", "instructions"):
        return format_line("{} in {}", cause, subject.VARYING_PARTS[instability.part])
    where = place(instability.pointer or "")
    tool = instability.tool and format_line("in {}", Code(instability.tool))
    return joined([cause, tool, where and format_line("at {}", Code(where))])


def _unstable_cost(impact: Impact) -> Line:
    if impact.recurring and impact.recurring.new:
        return Line()  # the opening paragraph gives it
    start, bound = impact.unstable_per_start_usd, impact.unstable_monthly_bound_usd
    each = f"Each new process pays {about_usd(start)}." if start else None
    most = f"At most {about_usd(bound)} a month, were every request to miss." if bound else None
    return joined([each, most])


def _growth(impact: Impact) -> Line:
    if not (tokens := impact.growth_tokens):
        return Line()
    size = f"~{counted(abs(tokens), 'token')} {'more' if tokens > 0 else 'fewer'} a request"
    if monthly := impact.monthly_growth_usd:
        size += f": {'saves ' if monthly < 0 else ''}{about_usd(abs(monthly))} a month"
    return format_line("{}.", size)


def _cache(target: TargetReport, impact: Impact) -> Line:
    if target.audience == "published":
        return Line()  # other people's agents pay for it, on models that we do not know
    loss = impact.recurring
    if loss and loss.new:
        return joined([impact.reason])
    inherited = format_line("Base has this too. {}", recurring_loss(loss)) if loss else None
    # A cost that recurs is not paid "once".
    refill = None if target.verdict == "unstable" else _refill(impact, target.verdict != "clean")
    return joined([refill, impact.reason, inherited])


def _refill(impact: Impact, changed: bool) -> Line:
    about = "~" if impact.tokens_estimated else ""
    tokens = ""
    if impact.tokens_lost:
        tokens = f"{about}{counted(impact.tokens_lost, 'cached token')} to write again"
        if impact.tokens_surviving:
            tokens += f" ({about}{impact.tokens_surviving:,} survive)"
        if not changed:
            tokens += " each time they differ"
    dollars = []
    if impact.per_miss_usd is not None:
        dollars.append(f"{about_usd(impact.per_miss_usd)} a miss")
    if impact.one_off_usd:
        dollars.append(f"{about_usd(impact.one_off_usd)} once for this deploy{_split(impact)}")
    cost = joined([tokens, joined(dollars, ", ")], ": ")
    bound = impact.rolling_bound_usd
    rolling = f"A rolling deploy adds at most {about_usd(bound)}." if bound else None
    return joined([cost and format_line("{}.", cost), rolling])


def _split(impact: Impact) -> str:
    shared, conversations = impact.shared_prefix_usd, impact.open_conversations_usd
    if not (shared and conversations):
        return ""
    return f" ({usd(shared)} shared prefix, {usd(conversations)} open conversations)"


def _divergence(target: TargetReport) -> Line:
    if not (first := subject.reported_divergence(target)):
        return Line()
    size = f" of {target.head.bytes:,}" if target.head else ""
    tool = format_line(", in {}", Code(first.tool)) if first.tool else ""
    # The pointer starts with the tool's number in the list, which Gemini nests in another.
    where = place(re.sub(r"^/\d+(/function_?[dD]eclarations/\d+)?", "", first.pointer))
    at = format_line(" at {}", Code(where)) if where else ""
    return format_line("Byte {}{}{}", f"{first.offset:,}{size}", tool, at)


def _canonical(target: TargetReport) -> Line:
    if not target.canonical_absorbs:
        return Line()
    return format_line(
        "Sending the tools in a fixed form ({}) would have absorbed this change. "
        "Adopting it refills the cache one time.",
        Code("drift-bot vendor"),
    )
