"""Which stored calls no longer fit: in full for `history`, and in brief for a check's report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from drift_bot.block import Block
from drift_bot.core.config.tables import History, Retention
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.history import model
from drift_bot.history.classify import Classifier, Judgement
from drift_bot.history.model import LegacyField, Retirement, Tally
from drift_bot.history.store import CallCounts
from drift_bot.history.timeline import Timeline, to_date

_REASONS = 100
_REASONS_IN_A_REPORT = 10
_BAD_RECORDS_NOTED = 5


def survey(
    paths: Sequence[Path],
    old: Block | None,
    new: Block,
    settings: History,
    retention: Retention,
    progress: Progress,
) -> model.Survey:
    """Count the calls by kind and by day, and say when the old shape can be retired."""
    classifier = Classifier(old, new, settings)
    classifier.check_config(has_old=old is not None)
    counts = CallCounts(paths, classifier, settings, progress)
    outcomes = counts.outcomes
    timeline = counts.timeline
    bad = counts.bad
    if not outcomes:
        first = f" The record at {bad[0].file}:{bad[0].line} {bad[0].problem}." if bad else ""
        raise InputError(
            f"{', '.join(map(str, paths[:3]))}: no tool call found.{first} Give stored requests, "
            "replies or messages, or traces that record their content."
        )
    fields = _legacy_fields(classifier, outcomes)
    has_old_shape = bool(fields) or any(outcome.is_old for outcome in outcomes)
    sources: tuple[model.SourceStatus, ...] = ()
    verdict = None
    if has_old_shape:
        sources = tuple(timeline.statuses(settings.sources, retention))
        verdict = timeline.retirement(sources)
    if verdict and not any(outcome.tool in classifier for outcome in outcomes):
        verdict = Retirement(safe=False, blockers=("no stored call is to any of these tools",))
    if verdict and bad:
        unread = "1 record" if counts.bad_count == 1 else f"{counts.bad_count:,} records"
        unread += " could not be read, and may hold legacy calls; mend or remove those listed below"
        verdict = Retirement(safe=False, blockers=(*verdict.blockers, unread))
    notes = list(_gaps(fields, timeline, has_old=old is not None))
    if verdict and verdict.safe:
        notes += _cautions(timeline, retention)
    days, ages = [], []
    for day, source in product(timeline.days, timeline.series):
        if share := timeline.series[source].get(day):
            days.append(model.Day(date=to_date(day), source=source, **share._asdict()))
    for (first_day, last_day), share in sorted(timeline.by_age.items()):
        ages.append(model.Age(from_days=first_day, to_days=last_day, **share._asdict()))
    totals = _totals(outcomes)
    return model.Survey(
        format=1,
        calls=outcomes.total(),
        valid=totals["valid"],
        rejected=totals["rejected"],
        legacy=totals["legacy"],
        hybrid=totals["hybrid"],
        unchecked=totals["unchecked"],
        resent=counts.sendings - outcomes.total(),
        refused=totals["refused"],
        newly_refused=totals["newly refused"] if old else None,
        rejections=_tallies(outcomes)[:_REASONS],
        fields=fields,
        days=tuple(days),
        undated=timeline.undated.calls,
        ages=tuple(ages),
        rebounds=tuple(filter(None, map(timeline.rebound, timeline.series))),
        quiet_days=settings.quiet_days,
        sources=sources,
        retirement=verdict,
        bad_records=counts.bad_count,
        first_bad_records=tuple(bad),
        notes=tuple(notes),
    )


def replay(
    paths: Sequence[Path], base: Block, head: Block, settings: History, progress: Progress
) -> model.Replay:
    """Count the real calls that head would reject."""
    classifier = Classifier(base, head, settings)
    counts = CallCounts(paths, classifier, settings, progress)
    outcomes = counts.outcomes
    totals = _totals(outcomes)
    for bad in counts.bad[:_BAD_RECORDS_NOTED]:
        progress.note(f"{bad.file}:{bad.line}: this record {bad.problem}.")
    if not any(outcome.tool in classifier for outcome in outcomes):
        progress.note("The transcripts hold no call to any of these tools, in a known form.")
    newly_rejected = {outcome: n for outcome, n in outcomes.items() if outcome.newly_rejected}
    return model.Replay(
        calls=outcomes.total(),
        rejected=totals["newly refused"],
        legacy=totals["legacy"],
        hybrid=totals["hybrid"],
        already_rejected=totals["already refused"],
        unchecked=totals["undecided"],
        bad_records=counts.bad_count,
        rejections=_tallies(newly_rejected)[:_REASONS_IN_A_REPORT],
    )


def _totals(outcomes: Counter[Judgement]) -> Counter[str]:
    """Count the calls of each kind, and those that each side refuses."""
    totals: Counter[str] = Counter()
    for outcome, calls in outcomes.items():
        totals[outcome.kind] += calls
        if outcome.rejection:
            totals["refused"] += calls
        if outcome.undecided:
            totals["undecided"] += calls
        elif outcome.rejection:
            totals["newly refused" if outcome.newly_rejected else "already refused"] += calls
    return totals


def _tallies(outcomes: dict[Judgement, int]) -> tuple[Tally, ...]:
    """List the reasons for rejection, the commonest first."""
    counts: Counter[tuple[str, str]] = Counter()
    for outcome, calls in outcomes.items():
        if outcome.rejection:
            counts[outcome.tool, outcome.rejection] += calls
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return tuple(Tally(tool=tool, reason=reason, calls=calls) for (tool, reason), calls in ranked)


def _legacy_fields(classifier: Classifier, outcomes: Counter[Judgement]) -> tuple[LegacyField, ...]:
    """List each legacy field, the most used first. One that no call uses is listed too."""
    counts: Counter[tuple[str, str, model.LegacyReason]] = Counter()
    for name, each in classifier.items():
        counts.update({(name, *field): 0 for field in each.legacy.items()})
    for outcome, calls in outcomes.items():
        counts.update({(outcome.tool, *field): calls for field in outcome.fields})
    fields = []
    for (tool, field, why), n in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        by = classifier[tool].replacements.get(field, ())
        fields.append(LegacyField(tool=tool, field=field or None, why=why, replaced_by=by, calls=n))
    return tuple(fields)


def _gaps(fields: tuple[LegacyField, ...], timeline: Timeline, *, has_old: bool) -> Iterator[str]:
    """Say what the input leaves unknown."""
    if not has_old:
        yield "Without --old, a removed field is legacy only if [history.replacements] names it."
    is_used = any(field.field and field.calls for field in fields)
    if is_used and not any(field.replaced_by for field in fields):
        yield "To find hybrid calls, name each field's successors in [history.replacements]."
    if timeline.undated.legacy:
        yield "A time that can be read two ways, such as 03/04/2026, counts as none. Use ISO 8601."
    if timeline.series["other"]:
        yield "Some records have a source that [history.sources] does not name. They are 'other'."


def _cautions(timeline: Timeline, retention: Retention) -> Iterator[str]:
    """Say what a reader of "safe to retire" should still know."""
    end = timeline.days[-1]
    if timeline.last_sent > end - timeline.quiet_days:
        yield (
            f"Open conversations still re-sent old calls on {to_date(timeline.last_sent)}, without "
            "making new ones. Their histories hold the old shape until they end."
        )
    for source in ("retry", "replay"):
        key, expires = timeline.expiry(source, retention)
        if expires and expires > end:
            yield f"By {key}, old calls stay in storage until {to_date(expires)}."
    if not any(timeline.calls[end - back] for back in range(timeline.quiet_days)):
        yield "The last quiet period holds no tool call at all. Check that the log still has them."
