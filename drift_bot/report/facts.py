"""The short table under a target's changes: breakage first, then instability, then cost."""

from collections.abc import Iterator

from drift_bot.block.instability import Instability, InstabilityCause
from drift_bot.history.model import Replay
from drift_bot.impact.dollars import about_usd, usd
from drift_bot.impact.model import Impact
from drift_bot.report.model import FirstDrift, Forecast, Side, TargetReport
from drift_bot.report.opening import moved
from drift_bot.report.phrases import counted, place
from drift_bot.report.prose import Code, Line, Strong, format_line, joined, names, series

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
    "working-folder": ("the working folder", "use a relative path"),
}


def facts(target: TargetReport) -> list[Fact]:
    impact = target.impact or Impact()
    forecast = target.forecast or Forecast()
    rows = {
        "First to drift": joined(map(_first_drift, forecast.bisections[:_MOST_BISECTIONS])),
        "Free to take": series(map(moved, forecast.free), _MOST_FREE),
        "Stored calls": _replay(target.replay) if target.replay else None,
        "Old calls": _retirement(impact),
        "Stability": joined([_stability(target), _unstable_cost(impact)]),
        "Prompt cache": _cache(impact, changed=target.verdict != "clean"),
        "Size": _growth(impact),
        "First difference": _divergence(target),
        "Canonicalising": _canonical(target),
    }
    return [(name, line) for name, line in rows.items() if line]


def caveats(target: TargetReport) -> list[Line]:
    """What the measurement leaves out. These are shown whatever the verdict."""
    return [*_caveats(target), *(format_line("{}", note) for note in target.notes)]


def _caveats(target: TargetReport) -> Iterator[Line]:
    if target.not_measured:
        changed = names(target.not_measured, 6)
        yield format_line("Not measured: {} changed too, outside what is installed.", changed)
    sides = {"base": target.base, "head": target.head}
    if unlocked := [name for name, side in sides.items() if side and not side.locked]:
        which = "Both sides are" if len(unlocked) > 1 else f"{unlocked[0].title()} is"
        yield format_line(
            "{} unlocked: a deploy may install other versions than this run did.", which
        )
    if blame := target.blame:
        if blame.note:
            yield format_line("{}", blame.note)
        elif blame.culprits and not blame.confirmed:
            yield format_line("Holding the culprits back was not seen to restore base's bytes.")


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
        return joined([impact.retirement_reason])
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
        return format_line("The block holds {}, so it will not stay the same.", places)
    where = format_line(": {}", places) if places else ""
    return format_line("The block differs across {}{}.", counted(side.samples, "sample"), where)


def _inherited(base: Side, head: Side) -> Line:
    known = {(one.cause, one.tool) for one in base.instabilities}
    new = [one for one in head.instabilities if (one.cause, one.tool) not in known]
    if not new:
        return format_line("Base has this too." if known or base.stable is False else "")
    return format_line("New in head: {}.", series(map(_place, new), 3)) if known else Line()


def _place(instability: Instability) -> Line:
    where = place(instability.pointer or "")
    return joined(
        [
            _CAUSES[instability.cause][0],
            instability.tool and format_line("in {}", Code(instability.tool)),
            where and format_line("at {}", Code(where)),
        ]
    )


def _unstable_cost(impact: Impact) -> Line:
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


def _cache(impact: Impact, *, changed: bool) -> Line:
    about = "~" if impact.tokens_estimated else ""
    tokens = ""
    if impact.tokens_lost:
        tokens = f"{about}{counted(impact.tokens_lost, 'cached token')} to write again"
        tokens += (
            f" ({about}{impact.tokens_surviving:,} survive)" if impact.tokens_surviving else ""
        )
        tokens += "" if changed else " each time the block differs"
    dollars = []
    if impact.per_miss_usd is not None:
        dollars.append(f"{about_usd(impact.per_miss_usd)} a miss")
    if impact.one_off_usd:
        dollars.append(f"{about_usd(impact.one_off_usd)} once for this deploy{_split(impact)}")
    cost = joined([tokens, joined(dollars, ", ")], ": ")
    bound = impact.rolling_bound_usd
    rolling = f"A rolling deploy adds at most {about_usd(bound)}." if bound else None
    return joined([cost and format_line("{}.", cost), rolling, impact.reason])


def _split(impact: Impact) -> str:
    shared, conversations = impact.shared_prefix_usd, impact.open_conversations_usd
    if not (shared and conversations):
        return ""
    return f" ({usd(shared)} shared prefix, {usd(conversations)} open conversations)"


def _divergence(target: TargetReport) -> Line:
    if not (first := target.divergence):
        return Line()
    size = f" of {target.head.bytes:,}" if target.head else ""
    tool = format_line(", in {}", Code(first.tool)) if first.tool else ""
    pointer = format_line(" at {}", Code(first.pointer)) if first.pointer else ""
    return format_line("Byte {}{}{}", f"{first.offset:,}{size}", tool, pointer)


def _canonical(target: TargetReport) -> Line:
    if target.canonical_absorbs is None:
        return Line()
    return format_line(
        "Sending the tools in a fixed form ({}) {} this change. "
        "Adopting it costs one cold cache window.",
        Code("drift-bot vendor"),
        Strong("would have absorbed") if target.canonical_absorbs else "would not have absorbed",
    )
