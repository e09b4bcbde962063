"""When each source goes quiet, and whether the old shape can be retired."""

from functools import partial

from drift_bot.core.config.tables import Retention, Sources
from drift_bot.history.model import SOURCES, Origin, Outlook, Retirement
from drift_bot.history.timeline import Timeline, fades_on, to_date


def outlooks(timeline: Timeline, named: Sources, retention: Retention) -> tuple[Outlook, ...]:
    found = []
    for source, series in timeline.series.items():
        if series and (source in SOURCES or timeline.last_legacy(source)):
            found.append(_outlook(timeline, source, retention))
        elif source in SOURCES and getattr(named, source):
            remedy = f"set {source} = [] in [history.sources]"
            detail = f"no dated records. If there is no such source, {remedy}"
            found.append(Outlook(source=source, state="no-data", detail=detail))
        elif source in SOURCES:
            found.append(Outlook(source=source, state="absent", detail="none, by the config"))
    return tuple(found)


def _outlook(timeline: Timeline, source: Origin, retention: Retention) -> Outlook:
    last, end = timeline.last_legacy(source), timeline.days[-1]
    after = last or timeline.days[0] - 1
    last_date = to_date(last) if last else None
    outlook = partial(Outlook, source=source, last_legacy=last_date)
    done, lacking = timeline.quiet_run(source, after)
    if done:
        detail = f"last legacy call on {last_date}" if last else "no legacy call"
        return outlook(state="quiet", quiet_on=to_date(done), detail=detail)
    cycle = timeline.cycle(source, after)
    if last is None or end - last >= cycle:
        last_record = max(timeline.series[source])
        detail = f"needs {lacking} more {'day' if lacking == 1 else 'days'} of zero"
        if end - last_record >= timeline.usual_gap(source, after):
            detail += f"; no records since {to_date(last_record)}"
        quiet_on = end + lacking
        # With no record since its last legacy call, it may be a job that has yet to run again.
        if last_record == last and (expires := expiry(timeline, source, retention)[1]):
            quiet_on = max(quiet_on, expires + timeline.quiet_days)
        return outlook(state="waiting", quiet_on=to_date(quiet_on), detail=detail)
    stops, basis = _stops(timeline, source, retention)
    if not stops:
        return outlook(state="sending", detail=basis)
    quiet_on = stops + max(timeline.quiet_days, cycle)
    detail = f"still sending; should stop by {to_date(stops)}, {basis}"
    return outlook(state="sending", quiet_on=to_date(quiet_on), detail=detail)


def _stops(timeline: Timeline, source: Origin, retention: Retention) -> tuple[int | None, str]:
    """The last day on which a source should send a legacy call, and the ground for saying so."""
    fades = fades_on(timeline.series[source])
    key, expires = expiry(timeline, source, retention)
    if expires and expires < (timeline.last_legacy(source) or 0):
        return None, f"still sending, although {key} ran out on {to_date(expires)}"
    # Live use decays by itself. What is stored can come back until it is deleted.
    if fades and (not expires or (source == "live" and fades < expires)):
        return fades, "at its present decay"
    if expires:
        return expires, f"when {key} runs out"
    return None, "still sending, with no decay or [retention] to tell when it will stop"


def expiry(timeline: Timeline, source: Origin, retention: Retention) -> tuple[str, int | None]:
    """The retention key that bounds a source, and the day on which it runs out."""
    if source == "live":
        started, days = timeline.newest_legacy_conversation, retention.session_days
        return "session-days", started + days if started and days is not None else None
    key, days = "transcript-days", retention.transcript_days
    if source == "retry":
        key, days = "retry-days", retention.retry_days
    # What is stored was live first, so this window starts when live use ends.
    made = timeline.last_legacy("live")
    if made and made == timeline.days[-1]:
        made = _stops(timeline, "live", retention)[0]
    if not made or days is None or source == "other":
        return key, None
    return key, made + days


def retirement(timeline: Timeline, sources: tuple[Outlook, ...]) -> Retirement:
    """Safe once every source has read zero for a quiet period after the last legacy call of any."""
    if not timeline.days:
        return Retirement(safe=False, blockers=("no record has a time; set time in [history]",))
    after = timeline.last_legacy() or timeline.days[0] - 1
    blockers: list[str] = []
    dates: list[int | None] = []  # when each condition is met; None if nobody can tell
    if timeline.undated_legacy:
        blockers.append(f"{timeline.undated_legacy:,} of the legacy calls cannot be dated")
        dates.append(None)
    if timeline.last_unsure > max(after, timeline.days[-1] - timeline.quiet_days):
        blockers.append(
            f"an old call with no id of its own was sent on {to_date(timeline.last_unsure)}, "
            "and may be new and not re-sent"
        )
        dates.append(timeline.last_unsure + timeline.quiet_days)
    for outlook in sources:
        if outlook.state == "absent":
            continue
        done, lacking = timeline.quiet_run(outlook.source, after)
        if outlook.state == "quiet" and done:
            dates.append(done)
            continue
        earliest = timeline.days[-1] + lacking
        dates.append(max(earliest, outlook.quiet_on.toordinal()) if outlook.quiet_on else None)
        if outlook.state != "quiet":
            blockers.append(f"{outlook.source}: {outlook.detail}")
        elif all(other.state in ("quiet", "absent") for other in sources):
            blockers.append(f"{outlook.source}: no full period of data after {to_date(after)}")
    known = [day for day in dates if day]
    date = to_date(max(known)) if known and len(known) == len(dates) else None
    return Retirement(safe=not blockers, date=date, blockers=tuple(blockers))
