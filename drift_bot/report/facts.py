"""The short table under a group's changes: breakage first, then instability, then cost."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from drift_bot.block.instability import Instability, InstabilityCause
from drift_bot.block.offsets import Divergence
from drift_bot.history.model import Replay
from drift_bot.impact.model import Impact, RecurringLoss, about_usd, usd
from drift_bot.report.groups import Group
from drift_bot.report.model import FirstDrift, Forecast, Side, TargetReport
from drift_bot.report.phrases import (
    Code,
    Line,
    Strong,
    counted,
    format_line,
    joined,
    moved,
    place,
    series,
)

Fact = tuple[str, Line]

_MOST_BISECTIONS = 10
_MOST_FREE = 12
_REUSE_ROWS = 6
_PARTS = {
    "tools": "the tool definitions",
    "system": "the system prompt",
    "settings": "the request's settings",
    "instructions": "the server's instructions",
}
# Each cause's name, and its remedy where the project's own code is what writes it.
_CAUSES: dict[InstabilityCause, tuple[str, str]] = {
    "set-order": ("set order", "sort the set"),
    "timestamp": ("a timestamp", "move the time to the user's turn"),
    "random-id": ("a random id", "remove the id"),
    "unknown": ("a value that varies", ""),
    "date": ("today's date", "move the date to the user's turn"),
    "commit-id": ("the commit's id", "remove the id"),
    "working-folder": ("the working folder", "use a relative path"),
}
_CANONICAL = format_line(
    "Sending the tools in a fixed form ({}) would have absorbed this change. "
    "Adopting it refills the cache one time.",
    Code("drift-bot vendor"),
)


class ReuseRow(NamedTuple):
    request: int
    shares: list[str]
    first_break: Line


class ReuseTable(NamedTuple):
    headings: list[str]
    """Of each row's `shares`."""
    rows: list[ReuseRow]


def facts(group: Group) -> list[Fact]:
    """What was measured of each entry, unless it is the same, and the cost of the first."""
    lead, *others = group.targets
    measured = _measured(lead, group)
    # What a request costs, or how else it could be spelt, is beside the point when it fails.
    is_refused = lead.verdict == "broken"
    impact = lead.impact if lead.impact and not is_refused else Impact()
    costs = {
        "Prompt cache": _cache(lead, impact),
        "Size": _growth(impact),
        "First difference": _where_it_differs(lead),
    }
    whose = format_line("In {}:", Code(lead.name)) if others else None
    stability = joined([measured["Stability"], _unstable_cost(impact)])
    rows = [*(measured | {"Stability": stability}).items(), ("Old calls", _retirement(impact))]
    rows += [(name, joined([whose, line])) for name, line in costs.items() if line]
    if lead.canonical_absorbs and not is_refused:
        rows.append(("Canonicalising", _CANONICAL))
    for target in others:
        for name, line in _measured(target, group).items():
            if line and line != measured[name]:
                rows.append((name, format_line("In {}: {}", Code(target.name), line)))
    return [(name, line) for name, line in rows if line]


def _measured(target: TargetReport, group: Group) -> dict[str, Line]:
    forecast = target.forecast or Forecast()
    return {
        "First to drift": joined(map(_first_drift, forecast.bisections[:_MOST_BISECTIONS])),
        "Free to take": series(map(moved, forecast.free), _MOST_FREE),
        "Stored calls": _replay(target.replay) if target.replay else Line(),
        "Stability": _stability(target, group.is_about_source),
    }


def _first_drift(found: FirstDrift) -> Line:
    if not found.first_drifting:
        return joined([format_line("{}: not found.", Code(found.name)), found.note])
    first = format_line("{}", Strong(f"{found.name} {found.first_drifting}"))
    if found.newest_safe:
        first = format_line("{}; {} is the newest safe version", first, found.newest_safe)
    measured = counted(len(found.safe) + len(found.drifting), "release")
    unsure = format_line("; {} could not be", series(found.unmeasured)) if found.unmeasured else ""
    return joined([format_line("{} ({} measured{}).", first, measured, unsure), found.note])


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


def _stability(target: TargetReport, is_about_source: bool) -> Line:
    base, head = target.base, target.head
    if not head or (head.stable is not False and not head.instabilities):
        is_fixed = base and head and base.stable is False and head.stable
        return joined(["Base differed between processes; head does not." if is_fixed else None])
    on_base = base.instabilities if base else ()
    known = {(one.cause, one.tool) for one in on_base}
    new = [one for one in head.instabilities if (one.cause, one.tool) not in known]
    history = Line()
    if new and known:
        history = format_line("New in head: {}.", series(map(_place, new), 3))
    elif base and not new and (known or base.stable is False):
        history = format_line("Base has this too.")
    remedies = []
    for one in head.instabilities:
        if one.part == "settings":  # as an SDK does with a cache key, unless it is given one
            remedies.append("give that setting a fixed value yourself")
        elif is_about_source or not base or one not in new:  # else it is the package's own
            remedies.append(_CAUSES[one.cause][1])
    remedy = series(dict.fromkeys(filter(None, remedies)))
    return joined([instability(head), history, remedy and format_line("To fix it, {}.", remedy)])


def instability(side: Side) -> Line:
    places = series(map(_place, side.instabilities), 3)
    if side.stable is not False:
        return format_line("It holds {}, so it will not stay the same.", places)
    parts = series(_varying_parts(side)) or _PARTS["tools"]
    samples = counted(side.samples, "process", "processes")
    return format_line("{} gave different versions of {}.", samples, joined([parts, places], ": "))


def newly_varying(target: TargetReport) -> Line:
    """Such as "the system prompt"."""
    before, now = _varying_parts(target.base), _varying_parts(target.head)
    return series([part for part in now if part not in before] or now or [_PARTS["tools"]])


def _varying_parts(side: Side | None) -> list[str]:
    instabilities = side.instabilities if side else ()
    return list(dict.fromkeys(_PARTS[one.part] for one in instabilities if not one.is_remark))


def _place(instability: Instability) -> Line:
    cause = _CAUSES[instability.cause][0]
    if instability.part in ("system", "instructions"):
        return format_line("{} in {}", cause, _PARTS[instability.part])
    where = place(instability.pointer or "")
    tool = instability.tool and format_line("in {}", Code(instability.tool))
    return joined([cause, tool, where and format_line("at {}", Code(where))])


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


def first_difference(target: TargetReport) -> Divergence | None:
    """In a mixed change, the first byte that differs may well be the source's doing."""
    return None if target.dependency_effect else target.divergence


def _where_it_differs(target: TargetReport) -> Line:
    first = first_difference(target)
    if not (first and target.head and target.head.offset_map):
        return Line()
    tool = format_line(", in {}", Code(first.tool)) if first.tool else ""
    # The pointer starts with the tool's number in the list, which Gemini nests in another.
    where = place(re.sub(r"^/\d+(/function_?[dD]eclarations/\d+)?", "", first.pointer))
    at = format_line(" at {}", Code(where)) if where else ""
    return format_line("Byte {}{}{}", f"{first.offset:,} of {target.head.bytes:,}", tool, at)


def reuse_table(target: TargetReport) -> ReuseTable | None:
    """Only where the update costs the cache something from turn to turn."""
    if target.impact is None:
        return None
    requests = target.impact.reuse[:_REUSE_ROWS]
    columns: dict[str, Sequence[tuple[float | None, float | None]]] = {}
    if not target.impact.reuse_if_marked:
        columns["Base reads from cache"] = [(one.base, one.head) for one in requests]
    if any(one.first_break and one.head_history is not None for one in requests):
        # Our turns are a few tokens each, so the share of a whole request hides their loss.
        columns["History that base keeps"] = [
            (one.base_history, one.head_history) for one in requests
        ]
    if not any(_falls(base, head) for base, head in chain(*columns.values())):
        return None
    headings = []
    for heading in columns:
        headings += [heading, "Head"]
    rows = []
    for index, one in enumerate(requests):
        percentages = []
        for pairs in columns.values():
            percentages += [_percentage(share) for share in pairs[index]]
        first_break = joined([one.first_break and Code(one.first_break), one.change], ", ")
        rows.append(ReuseRow(one.request, percentages, first_break))
    return ReuseTable(headings, rows)


def _percentage(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _falls(base: float | None, head: float | None) -> bool:
    return base is not None and head is not None and round(head, 2) < round(base, 2)
