"""The tables of measurements under a group's changes: breakage, then instability, then cost."""

import re

from drift_bot.block import Instability, InstabilityCause
from drift_bot.history.model import Replay
from drift_bot.impact.model import Impact, RecurringLoss, about_usd, usd
from drift_bot.report import phrases
from drift_bot.report.groups import Group
from drift_bot.report.model import FirstDrift, Forecast, Side, TargetReport
from drift_bot.report.phrases import Strong, Text, counted, fill, if_any, joined, place, series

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
    """Give what was measured of each entry, unless it is the same, and the cost of the first."""
    lead, *others = group.targets
    # What a request costs, or how else it could be spelt, is beside the point when it fails.
    is_refused = lead.verdict == "broken"
    impact = Impact() if is_refused else group.impact
    measured = _measured(lead, group)
    table = dict(measured)
    table["Stability"] = joined([table["Stability"], _unstable_cost(impact)])
    if impact.retirement_days is not None:
        days = Strong(counted(impact.retirement_days, "day"))
        arriving = fill("Can keep arriving for {}.", days)
        table["Old calls"] = joined([arriving, impact.retirement_reason])
    table["Prompt cache"] = _cache(lead, impact)
    table["Size"] = _growth(impact)
    table["First difference"] = _first_difference(lead)
    for name in ("Prompt cache", "Size", "First difference"):
        if others and table[name]:
            table[name] = fill("In `{}`: {}", lead.name, table[name])
    if lead.canonical_absorbs and not is_refused:
        table["Canonicalising"] = _CANONICAL
    filled = [(name, text) for name, text in table.items() if text]
    for target in others:
        for name, text in _measured(target, group).items():
            if text and text != measured[name]:
                filled.append((name, fill("In `{}`: {}", target.name, text)))
    return filled


def _measured(target: TargetReport, group: Group) -> dict[str, Text]:
    forecast = target.forecast or Forecast()
    return {
        "First to drift": joined(map(_first_drift, forecast.bisections[:10])),
        "Free to take": series(map(phrases.moved, forecast.free), 12),
        "Stored calls": _stored_calls(target.replay) if target.replay else "",
        "Stability": _stability(target, group.is_about_source),
    }


def _first_drift(bisection: FirstDrift) -> Text:
    if not bisection.first_drifting:
        return joined([fill("`{}`: not found.", bisection.name), bisection.note])
    first = Strong(f"{bisection.name} {bisection.first_drifting}")
    safe = if_any("; {} is the newest safe version", bisection.newest_safe)
    measured = counted(len(bisection.safe) + len(bisection.drifting), "release")
    unsure = if_any("; {} could not be", series(bisection.unmeasured))
    return joined([fill("{}{} ({} measured{}).", first, safe, measured, unsure), bisection.note])


def _stored_calls(replay: Replay) -> Text:
    share = f"{replay.rejected:,} of {counted(replay.calls, 'real call')} would be rejected"
    if replay.rejected:
        share = Strong(share)
    reasons = []
    for tally in replay.rejections[:3]:
        reasons.append(fill("{} to `{}`: {}", f"{tally.calls:,}", tally.tool, tally.reason))
    clauses: list[Text] = [joined([share, if_any("({})", joined(reasons, "; "))])]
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
    base_varied = base is not None and base.stable is False
    if head and head.stable and base_varied and not head.instabilities:
        return "Base differed between processes; head does not."
    if not head or (head.stable is not False and not head.instabilities):
        return ""
    known = {(old.cause, old.tool) for old in _instabilities(base)}
    new = [each for each in head.instabilities if (each.cause, each.tool) not in known]
    sentences = [instability(head)]
    if new and known:
        sentences.append(fill("New in head: {}.", series(map(_what_varies, new), 3)))
    elif not new and (known or base_varied):
        sentences.append("Base has this too.")
    remedies = []
    for varying in head.instabilities:
        if varying.part == "settings":  # as an SDK does with a cache key, unless it is given one
            remedies.append("give that setting a fixed value yourself")
        elif is_about_source or not base or varying not in new:  # else it is the package's own
            remedies.append(_CAUSES[varying.cause][1])
    remedy = series(dict.fromkeys(filter(None, remedies)))
    return joined([*sentences, if_any("To fix it, {}.", remedy)])


def instability(side: Side) -> Text:
    """Say what differs between a side's processes, or soon will."""
    places = series(map(_what_varies, side.instabilities), 3)
    if side.stable is not False:
        return fill("It holds {}, so it will not stay the same.", places)
    parts = series(_varying_parts(side)) or _PARTS["tools"]
    samples = counted(side.samples, "process", "processes")
    return fill("{} gave different versions of {}{}.", samples, parts, if_any(": {}", places))


def newly_varying(target: TargetReport) -> Text:
    """Name the parts that vary on head and did not on base, such as "the system prompt"."""
    before, now = _varying_parts(target.base), _varying_parts(target.head)
    new = [part for part in now if part not in before]
    return series(new or now) or _PARTS["tools"]


def _instabilities(side: Side | None) -> tuple[Instability, ...]:
    return side.instabilities if side else ()


def _varying_parts(side: Side | None) -> list[str]:
    parts = [_PARTS[varying.part] for varying in _instabilities(side) if not varying.is_remark]
    return list(dict.fromkeys(parts))


def _what_varies(varying: Instability) -> Text:
    cause, _ = _CAUSES[varying.cause]
    if varying.part in ("system", "instructions"):
        return f"{cause} in {_PARTS[varying.part]}"
    where = place(varying.pointer or "")
    return joined([cause, if_any("in `{}`", varying.tool), if_any("at `{}`", where)])


def _priced(pattern: str, dollars: float | None) -> str:
    """Put an estimate in the pattern, or give nothing where it is unknown or zero."""
    return pattern.format(about_usd(dollars)) if dollars else ""


def monthly(dollars: float | None) -> str:
    """Word a monthly cost. A negative one is a saving."""
    if dollars and dollars < 0:
        return _priced("saves {} a month", -dollars)
    return _priced("{} a month", dollars)


def recurring_loss(loss: RecurringLoss) -> Text:
    if not loss.tokens:
        return joined([loss.note])
    a_month = _priced("{} a month at your traffic", loss.monthly_usd)
    if a_month and loss.at_most:
        a_month = f"at most {a_month}"
    figures = joined([_priced("{} each time", loss.per_turn_usd), a_month], ", ")
    tokens = f"The cache misses ~{counted(loss.tokens, 'token')} {loss.when or 'on each turn'}"
    return joined([fill("{}{}.", tokens, if_any(": {}", figures)), loss.note])


def _unstable_cost(impact: Impact) -> Text:
    if impact.recurring and impact.recurring.new:
        return ""  # the opening paragraph gives it
    each = _priced("Each new process pays {}.", impact.unstable_per_start_usd)
    bound = impact.unstable_monthly_bound_usd
    return joined([each, _priced("At most {} a month, were every request to miss.", bound)])


def _growth(impact: Impact) -> Text:
    if not impact.growth_tokens:
        return ""
    tokens = counted(abs(impact.growth_tokens), "token")
    direction = "more" if impact.growth_tokens > 0 else "fewer"
    dollars = if_any(": {}", monthly(impact.monthly_growth_usd))
    return fill("~{} {} a request{}.", tokens, direction, dollars)


def _cache(target: TargetReport, impact: Impact) -> Text:
    if target.audience == "published":
        return ""  # other people's agents pay for it, on models that we do not know
    sentences: list[Text | None] = [impact.reason]
    if impact.recurring and impact.recurring.new:
        return joined(sentences)  # the opening paragraph gives the loss
    if target.verdict != "unstable":  # a cost that recurs is not paid "once"
        sentences.insert(0, _refill(target, impact))
    if impact.recurring:
        sentences.append(fill("Base has this too. {}", recurring_loss(impact.recurring)))
    return joined(sentences)


def _refill(target: TargetReport, impact: Impact) -> Text:
    """Say what it takes to fill the cache again."""
    tokens = ""
    if impact.tokens_lost:
        about = "~" if impact.tokens_estimated else ""
        tokens = f"{about}{counted(impact.tokens_lost, 'cached token')} to write again"
        if impact.tokens_surviving:
            tokens += f" ({about}{impact.tokens_surviving:,} survive)"
        if target.verdict == "clean":
            tokens += " each time they differ"
    once = _priced("{} once for this deploy", impact.one_off_usd)
    shared, conversations = impact.shared_prefix_usd, impact.open_conversations_usd
    if once and shared and conversations:
        once += f" ({usd(shared)} shared prefix, {usd(conversations)} open conversations)"
    dollars = [once]
    if impact.per_miss_usd is not None:
        dollars.insert(0, f"{about_usd(impact.per_miss_usd)} a miss")
    cost = joined([tokens, joined(dollars, ", ")], ": ")
    rolling = _priced("A rolling deploy adds at most {}.", impact.rolling_bound_usd)
    return joined([if_any("{}.", cost), rolling])


def _first_difference(target: TargetReport) -> Text:
    first = target.divergence
    # Where the source changed too, the first byte that differs may well be its doing.
    if target.dependency_effect or not (first and target.head and target.head.offset_map):
        return ""
    byte = f"{first.offset:,} of {target.head.bytes:,}"
    # The pointer starts with the tool's number in the list, which Gemini nests in another.
    where = place(re.sub(r"^/\d+(/function_?[dD]eclarations/\d+)?", "", first.pointer))
    return fill("Byte {}{}{}", byte, if_any(", in `{}`", first.tool), if_any(" at `{}`", where))


class ReuseTable:
    """How much of each request a cache can read, on base and on head."""

    def __init__(self, impact: Impact) -> None:
        requests = impact.reuse[:6]
        # Our turns are a few tokens each, so the share of a whole request hides their loss.
        shows_history = any(each.first_break and each.head_history is not None for each in requests)
        self.headings: list[str] = []
        self.rows = []
        self.shows_a_loss = False
        for request in requests:
            pairs: dict[str, tuple[float | None, float | None]] = {}
            if not impact.reuse_if_marked:
                pairs["Base reads from cache"] = request.base, request.head
            if shows_history:
                pairs["History that base keeps"] = request.base_history, request.head_history
            self.headings, shares = [], []
            for heading, (base, head) in pairs.items():
                self.headings += [heading, "Head"]
                shares += [_percentage(base), _percentage(head)]
                if base is not None and head is not None and round(head, 2) < round(base, 2):
                    self.shows_a_loss = True
            first_break = joined([if_any("`{}`", request.first_break), request.change], ", ")
            self.rows.append((request.request, shares, first_break))


def _percentage(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
