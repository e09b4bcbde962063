"""The tables of measurements under a group's changes: breakage, then instability, then cost."""

import re

from drift_bot.block import Instability, InstabilityCause
from drift_bot.history.model import Replay
from drift_bot.impact.model import Impact, RecurringLoss, about_usd, usd
from drift_bot.report.groups import Group
from drift_bot.report.model import FirstDrift, Forecast, Side, TargetReport
from drift_bot.report.phrases import Code, Strong, Text, counted, fill, joined, moved, place, series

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
_CANONICAL = fill(
    "Sending the tools in a fixed form (`drift-bot vendor`) would have absorbed this change. "
    "Adopting it refills the cache one time."
)


def rows(group: Group) -> list[tuple[str, Text]]:
    """What was measured of each entry, unless it is the same, and the cost of the first."""
    lead, *others = group.targets
    # What a request costs, or how else it could be spelt, is beside the point when it fails.
    is_refused = lead.verdict == "broken"
    impact = lead.impact if lead.impact and not is_refused else Impact()
    measured = _measured(lead, group)
    table = measured | {"Stability": joined([measured["Stability"], _unstable_cost(impact)])}
    if impact.retirement_days is not None:
        arriving = fill("Can keep arriving for {}.", Strong(counted(impact.retirement_days, "day")))
        table["Old calls"] = joined([arriving, impact.retirement_reason])
    costs = {"Prompt cache": _cache(lead, impact), "Size": _growth(impact)}
    for name, text in (costs | {"First difference": _first_difference(lead)}).items():
        table[name] = fill("In `{}`: {}", lead.name, text) if others and text else text
    if lead.canonical_absorbs and not is_refused:
        table["Canonicalising"] = _CANONICAL
    found = [(name, text) for name, text in table.items() if text]
    for target in others:
        for name, text in _measured(target, group).items():
            if text and text != measured[name]:
                found.append((name, fill("In `{}`: {}", target.name, text)))
    return found


def _measured(target: TargetReport, group: Group) -> dict[str, Text]:
    forecast = target.forecast or Forecast()
    return {
        "First to drift": joined(map(_first_drift, forecast.bisections[:10])),
        "Free to take": series(map(moved, forecast.free), 12),
        "Stored calls": _stored_calls(target.replay) if target.replay else "",
        "Stability": _stability(target, group.is_about_source),
    }


def _first_drift(found: FirstDrift) -> Text:
    if not found.first_drifting:
        return joined([fill("`{}`: not found.", found.name), found.note])
    safe = found.newest_safe and f"{found.newest_safe} is the newest safe version"
    first = joined([Strong(f"{found.name} {found.first_drifting}"), safe], "; ")
    measured = counted(len(found.safe) + len(found.drifting), "release")
    unsure = f"; {series(found.unmeasured)} could not be" if found.unmeasured else ""
    return joined([fill("{} ({} measured{}).", first, measured, unsure), found.note])


def _stored_calls(replay: Replay) -> Text:
    share = f"{replay.rejected:,} of {counted(replay.calls, 'real call')} would be rejected"
    tallies = replay.rejections[:3]
    reasons = [fill("{} to `{}`: {}", f"{one.calls:,}", one.tool, one.reason) for one in tallies]
    because = fill("({})", joined(reasons, "; ")) if reasons else None
    clauses: list[Text] = [joined([Strong(share) if replay.rejected else share, because])]
    others = {
        "use a removed or deprecated field": replay.legacy,
        "carry an old field beside its replacement": replay.hybrid,
        "were rejected already": replay.already_rejected,
        "could not be checked": replay.unchecked,
    }
    clauses += [f"{count:,} {what}" for what, count in others.items() if count]
    if replay.bad_records:
        clauses.append(f"{counted(replay.bad_records, 'record')} could not be read")
    return fill("{}.", joined(clauses, "; "))


def _stability(target: TargetReport, is_about_source: bool) -> Text:
    base, head = target.base, target.head
    if not head or (head.stable is not False and not head.instabilities):
        is_fixed = base and head and base.stable is False and head.stable
        return "Base differed between processes; head does not." if is_fixed else ""
    known = {(one.cause, one.tool) for one in base.instabilities} if base else set()
    new = [one for one in head.instabilities if (one.cause, one.tool) not in known]
    sentences = [instability(head)]
    if new and known:
        sentences.append(fill("New in head: {}.", series(map(_what_varies, new), 3)))
    elif base and not new and (known or base.stable is False):
        sentences.append("Base has this too.")
    remedies = []
    for one in head.instabilities:
        if one.part == "settings":  # as an SDK does with a cache key, unless it is given one
            remedies.append("give that setting a fixed value yourself")
        elif is_about_source or not base or one not in new:  # else it is the package's own
            remedies.append(_CAUSES[one.cause][1])
    if remedy := series(dict.fromkeys(filter(None, remedies))):
        sentences.append(f"To fix it, {remedy}.")
    return joined(sentences)


def instability(side: Side) -> Text:
    """A sentence on what differs between a side's processes, or soon will."""
    places = series(map(_what_varies, side.instabilities), 3)
    if side.stable is not False:
        return fill("It holds {}, so it will not stay the same.", places)
    parts = series(_varying_parts(side)) or _PARTS["tools"]
    samples = counted(side.samples, "process", "processes")
    return fill("{} gave different versions of {}.", samples, joined([parts, places], ": "))


def newly_varying(target: TargetReport) -> Text:
    """Such as "the system prompt"."""
    before, now = _varying_parts(target.base), _varying_parts(target.head)
    return series([part for part in now if part not in before] or now or [_PARTS["tools"]])


def _varying_parts(side: Side | None) -> list[str]:
    instabilities = side.instabilities if side else ()
    return list(dict.fromkeys(_PARTS[one.part] for one in instabilities if not one.is_remark))


def _what_varies(one: Instability) -> Text:
    cause, where = _CAUSES[one.cause][0], place(one.pointer or "")
    if one.part in ("system", "instructions"):
        return f"{cause} in {_PARTS[one.part]}"
    return joined([cause, one.tool and fill("in `{}`", one.tool), where and fill("at `{}`", where)])


def recurring_loss(loss: RecurringLoss) -> Text:
    figures = []
    if loss.per_turn_usd:
        figures.append(f"{about_usd(loss.per_turn_usd)} each time")
    if loss.monthly_usd:
        bound = "at most " if loss.at_most else ""
        figures.append(f"{bound}{about_usd(loss.monthly_usd)} a month at your traffic")
    if not loss.tokens:
        return joined([loss.note])
    tokens = f"The cache misses ~{counted(loss.tokens, 'token')} {loss.when or 'on each turn'}"
    return joined([fill("{}.", joined([tokens, ", ".join(figures)], ": ")), loss.note])


def _unstable_cost(impact: Impact) -> Text:
    if impact.recurring and impact.recurring.new:
        return ""  # the opening paragraph gives it
    start, bound = impact.unstable_per_start_usd, impact.unstable_monthly_bound_usd
    each = f"Each new process pays {about_usd(start)}." if start else None
    most = f"At most {about_usd(bound)} a month, were every request to miss." if bound else None
    return joined([each, most])


def monthly(dollars: float) -> str:
    """Such as "~$40 a month" or "saves ~$40 a month"."""
    return f"{'saves ' if dollars < 0 else ''}{about_usd(abs(dollars))} a month"


def _growth(impact: Impact) -> Text:
    if not (tokens := impact.growth_tokens):
        return ""
    size = f"~{counted(abs(tokens), 'token')} {'more' if tokens > 0 else 'fewer'} a request"
    dollars = impact.monthly_growth_usd
    return fill("{}.", f"{size}: {monthly(dollars)}" if dollars else size)


def _cache(target: TargetReport, impact: Impact) -> Text:
    if target.audience == "published":
        return ""  # other people's agents pay for it, on models that we do not know
    loss = impact.recurring
    if loss and loss.new:
        return joined([impact.reason])
    inherited = fill("Base has this too. {}", recurring_loss(loss)) if loss else None
    # A cost that recurs is not paid "once".
    refill = None if target.verdict == "unstable" else _refill(impact, target.verdict != "clean")
    return joined([refill, impact.reason, inherited])


def _refill(impact: Impact, changed: bool) -> Text:
    tokens, dollars = "", []
    if impact.tokens_lost:
        about = "~" if impact.tokens_estimated else ""
        tokens = f"{about}{counted(impact.tokens_lost, 'cached token')} to write again"
        if impact.tokens_surviving:
            tokens += f" ({about}{impact.tokens_surviving:,} survive)"
        if not changed:
            tokens += " each time they differ"
    if impact.per_miss_usd is not None:
        dollars.append(f"{about_usd(impact.per_miss_usd)} a miss")
    if impact.one_off_usd:
        dollars.append(f"{about_usd(impact.one_off_usd)} once for this deploy")
        shared, conversations = impact.shared_prefix_usd, impact.open_conversations_usd
        if shared and conversations:
            dollars[-1] += (
                f" ({usd(shared)} shared prefix, {usd(conversations)} open conversations)"
            )
    cost, bound = joined([tokens, joined(dollars, ", ")], ": "), impact.rolling_bound_usd
    rolling = f"A rolling deploy adds at most {about_usd(bound)}." if bound else None
    return joined([cost and fill("{}.", cost), rolling])


def _first_difference(target: TargetReport) -> Text:
    first, head = target.divergence, target.head
    # Where the source changed too, the first byte that differs may well be its doing.
    if target.dependency_effect or not (first and head and head.offset_map):
        return ""
    tool = fill(", in `{}`", first.tool) if first.tool else ""
    # The pointer starts with the tool's number in the list, which Gemini nests in another.
    where = place(re.sub(r"^/\d+(/function_?[dD]eclarations/\d+)?", "", first.pointer))
    at = where and fill(" at `{}`", where)
    return fill("Byte {}{}{}", f"{first.offset:,} of {head.bytes:,}", tool, at)


class ReuseTable:
    """How much of each request a cache can read, on base and on head. It is false unless the
    update makes some share fall."""

    def __init__(self, impact: Impact) -> None:
        requests = impact.reuse[:6]
        # Pairs of base's share and head's, one for each request.
        columns: dict[str, list[tuple[float | None, float | None]]] = {}
        if not impact.reuse_if_marked:
            columns["Base reads from cache"] = [(one.base, one.head) for one in requests]
        if any(one.first_break and one.head_history is not None for one in requests):
            # Our turns are a few tokens each, so the share of a whole request hides their loss.
            kept = [(one.base_history, one.head_history) for one in requests]
            columns["History that base keeps"] = kept
        self._falls = False
        self.headings = []
        shares: list[list[str]] = [[] for _ in requests]
        for heading, pairs in columns.items():
            self.headings += [heading, "Head"]
            for row, (base, head) in zip(shares, pairs, strict=True):
                row += [_percentage(base), _percentage(head)]
                if base is not None and head is not None and round(head, 2) < round(base, 2):
                    self._falls = True
        self.rows = [
            (one.request, row, joined([Code(one.first_break or ""), one.change], ", "))
            for one, row in zip(requests, shares, strict=True)
        ]

    def __bool__(self) -> bool:
        return self._falls


def _percentage(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
