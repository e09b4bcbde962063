"""The short table under a target's changes: breakage first, then instability, then cost."""

from collections.abc import Iterator

from drift_bot.block.instability import Instability
from drift_bot.history.model import Replay
from drift_bot.impact.model import Impact
from drift_bot.report.model import FirstDrift, Forecast, Side, TargetReport
from drift_bot.report.opening import moved
from drift_bot.report.phrases import about_usd, counted, usd
from drift_bot.report.prose import Code, Line, Strong, joined, names, say, series

Fact = tuple[str, Line]

_MOST_BISECTIONS = 10
_MOST_FREE = 40
_CAUSES = {
    "set-order": "set order",
    "timestamp": "a timestamp",
    "random-id": "a random id",
    "unknown": "a value that varies",
    "date": "today's date",
    "working-folder": "the working folder",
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
        "Prompt cache": _cache(impact),
        "Size": _growth(impact),
        "First difference": _divergence(target),
        "Canonicalising": _canonical(target),
    }
    return [(name, line) for name, line in rows.items() if line]


def caveats(target: TargetReport) -> list[Line]:
    """What the measurement leaves out. These are shown whatever the verdict."""
    return [*_caveats(target), *(say("{}", note) for note in target.notes)]


def _caveats(target: TargetReport) -> Iterator[Line]:
    if target.not_measured:
        changed = names(target.not_measured, 6)
        yield say("Not measured: {} changed too, outside what is installed.", changed)
    sides = {"base": target.base, "head": target.head}
    if unlocked := [name for name, side in sides.items() if side and not side.locked]:
        which = "Both sides are" if len(unlocked) > 1 else f"{unlocked[0].title()} is"
        yield say("{} unlocked: a deploy may install other versions than this run did.", which)
    if blame := target.blame:
        if blame.note:
            yield say("{}", blame.note)
        elif blame.culprits and not blame.confirmed:
            yield say("Holding the culprits back was not seen to restore base's bytes.")


def _first_drift(found: FirstDrift) -> Line:
    if not found.first_drifting:
        return joined([say("{}: not found.", Code(found.name)), found.note])
    first = Strong(f"{found.name} {found.first_drifting}")
    safe = say("; {} is the newest safe version", found.newest_safe) if found.newest_safe else ""
    measured = counted(len(found.safe) + len(found.drifting), "release")
    unsure = say("; {} could not be", series(found.unmeasured)) if found.unmeasured else ""
    return joined([say("{}{} ({} measured{}).", first, safe, measured, unsure), found.note])


def _replay(replay: Replay) -> Line:
    share = f"{replay.rejected:,} of {counted(replay.calls, 'real call')} would be rejected"
    reasons = [
        say("{} to {}: {}", f"{tally.calls:,}", Code(tally.tool), tally.reason)
        for tally in replay.rejections[:3]
    ]
    others = {
        "use a removed or deprecated field": replay.legacy,
        "carry an old field beside its replacement": replay.hybrid,
        "were rejected already": replay.already_rejected,
        "could not be checked": replay.unchecked,
    }
    because = say("({})", joined(reasons, "; ")) if reasons else None
    first = joined([Strong(share) if replay.rejected else share, because])
    unread = f"{counted(replay.bad_records, 'record')} could not be read"
    rest = [f"{count:,} {what}" for what, count in others.items() if count]
    return say("{}.", joined([first, *rest, unread if replay.bad_records else None], "; "))


def _retirement(impact: Impact) -> Line:
    if impact.retirement_days is None:
        return joined([impact.retirement_reason])
    days = Strong(counted(impact.retirement_days, "day"))
    return joined([say("Can keep arriving for {}.", days), impact.retirement_reason])


def _stability(target: TargetReport) -> Line:
    base, head = target.base, target.head
    if not head or (head.stable is not False and not head.instabilities):
        cured = base and head and base.stable is False and head.stable
        return say("Base differed between processes; head does not.") if cured else Line()
    old = "Base has this too." if base and _varies(base, like=head) else None
    return joined([instability(head), old])


def instability(side: Side) -> Line:
    places = series(map(_place, side.instabilities), 3)
    if side.stable is not False:
        return say("The block holds {}, so it will not stay the same.", places)
    where = say(": {}", places) if places else ""
    return say("The block differs across {}{}.", counted(side.samples, "sample"), where)


def _varies(side: Side, *, like: Side) -> bool:
    return side.stable is False if like.stable is False else bool(side.instabilities)


def _place(instability: Instability) -> Line:
    return joined(
        [
            _CAUSES[instability.cause],
            instability.tool and say("in {}", Code(instability.tool)),
            instability.pointer and say("at {}", Code(instability.pointer)),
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
    return say("{}.", size)


def _cache(impact: Impact) -> Line:
    about = "~" if impact.tokens_estimated else ""
    tokens = ""
    if impact.tokens_lost:
        tokens = f"{about}{counted(impact.tokens_lost, 'cached token')} to write again"
        tokens += (
            f" ({about}{impact.tokens_surviving:,} survive)" if impact.tokens_surviving else ""
        )
    dollars = []
    if impact.per_miss_usd is not None:
        dollars.append(f"{about_usd(impact.per_miss_usd)} a miss")
    if impact.one_off_usd:
        dollars.append(f"{about_usd(impact.one_off_usd)} once for this deploy{_split(impact)}")
    cost = joined([tokens, joined(dollars, ", ")], ": ")
    bound = impact.rolling_bound_usd
    rolling = f"A rolling deploy adds at most {about_usd(bound)}." if bound else None
    return joined([cost and say("{}.", cost), rolling, impact.reason])


def _split(impact: Impact) -> str:
    shared, conversations = impact.shared_prefix_usd, impact.open_conversations_usd
    if not (shared and conversations):
        return ""
    return f" ({usd(shared)} shared prefix, {usd(conversations)} open conversations)"


def _divergence(target: TargetReport) -> Line:
    if not (place := target.divergence):
        return Line()
    size = f" of {target.head.bytes:,}" if target.head else ""
    tool = say(", in {}", Code(place.tool)) if place.tool else ""
    pointer = say(" at {}", Code(place.pointer)) if place.pointer else ""
    return say("Byte {}{}{}", f"{place.offset:,}{size}", tool, pointer)


def _canonical(target: TargetReport) -> Line:
    if target.canonical_absorbs is None:
        return Line()
    if not target.canonical_absorbs:
        return say("Would not have absorbed this change. Adopting it costs one cold cache window.")
    return say(
        "{} this change. Adopting it ({}) costs one cold cache window.",
        Strong("Would have absorbed"),
        Code("drift-bot vendor"),
    )
