"""Which stored calls no longer fit: in full for `history`, and in brief for a check's report."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from drift_bot.block.model import Block
from drift_bot.core.config.tables import History, Retention
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.history.classify import CallOutcome, Classifier
from drift_bot.history.fields import MAX_CONTAINERS, LegacyReason, mistake_in
from drift_bot.history.model import Age, BadRecord, LegacyField, Replay, Retirement, Survey
from drift_bot.history.outlook import expiry, outlooks, retirement
from drift_bot.history.store import Uses, count_calls, tallies
from drift_bot.history.timeline import Timeline, to_date

_AGES_FROM = (0, 1, 2, 4, 8, 15, 31)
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
) -> Survey:
    """The calls by kind and by day, and when the old shape can be retired."""
    classifier = Classifier(old, new, settings)
    _check_config(classifier, settings, has_old=old is not None)
    counts = count_calls(paths, classifier, settings, progress)
    outcomes, uses = counts.outcomes, counts.uses
    if not outcomes:
        raise _no_calls(paths, counts.bad)
    timeline = Timeline(counts, settings.quiet_days)
    fields = _legacy_fields(classifier, outcomes)
    has_old_shape = bool(fields) or any(outcome.is_old for outcome in outcomes)
    sources = outlooks(timeline, settings.sources, retention) if has_old_shape else ()
    verdict = retirement(timeline, sources) if has_old_shape else None
    if verdict and not any(outcome.tool in classifier.tools for outcome in outcomes):
        verdict = Retirement(safe=False, blockers=("no stored call is to any of these tools",))
    if verdict and counts.bad:
        verdict = Retirement(safe=False, blockers=(*verdict.blockers, _unread(counts.bad_count)))
    notes = list(_gaps(fields, timeline, has_old=old is not None))
    if verdict and verdict.safe:
        notes += _cautions(timeline, retention)
    kinds: Counter[str] = Counter()
    for outcome, calls in outcomes.items():
        kinds[outcome.kind] += calls
    newly_refused = sum(calls for outcome, calls in outcomes.items() if outcome.newly_rejected)
    return Survey(
        format=1,
        calls=outcomes.total(),
        valid=kinds["valid"],
        rejected=kinds["rejected"],
        legacy=kinds["legacy"],
        hybrid=kinds["hybrid"],
        unchecked=kinds["unchecked"],
        resent=counts.sendings - outcomes.total(),
        refused=sum(calls for outcome, calls in outcomes.items() if outcome.rejection),
        newly_refused=newly_refused if old else None,
        rejections=tallies(outcomes, _REASONS),
        fields=fields,
        days=timeline.rows(),
        undated=sum(use.calls for use in uses if use.day is None),
        ages=_ages(uses),
        rebounds=tuple(timeline.rebounds.values()),
        quiet_days=settings.quiet_days,
        sources=sources,
        retirement=verdict,
        bad_records=counts.bad_count,
        first_bad_records=tuple(counts.bad),
        notes=tuple(notes),
    )


def _no_calls(paths: Sequence[Path], bad: list[BadRecord]) -> InputError:
    first = f" The record at {bad[0].file}:{bad[0].line} {bad[0].problem}." if bad else ""
    return InputError(
        f"{', '.join(map(str, paths[:3]))}: no tool call found.{first} Give stored requests, "
        "replies or messages, or traces that record their content."
    )


def _unread(count: int) -> str:
    records = "1 record" if count == 1 else f"{count:,} records"
    return (
        f"{records} could not be read, and may hold legacy calls; mend or remove those listed below"
    )


def _check_config(classifier: Classifier, settings: History, *, has_old: bool) -> None:
    tools = {name: tool.fields for name, tool in classifier.tools.items() if tool.new}
    if mistake := mistake_in(settings, tools, has_old=has_old):
        raise InputError(f"[history.replacements]: {mistake}")
    for name, fields in tools.items():
        if not fields.complete:
            raise InputError(
                f"the tool {name} has more than the limit of {MAX_CONTAINERS:,} subschemas."
            )


def _legacy_fields(
    classifier: Classifier, outcomes: Counter[CallOutcome]
) -> tuple[LegacyField, ...]:
    """Each legacy field, the most used first. One that no call uses is listed too."""
    counts: Counter[tuple[str, str, LegacyReason]] = Counter()
    for name, tool in classifier.tools.items():
        counts.update({(name, *field): 0 for field in tool.legacy.items()})
    for outcome, calls in outcomes.items():
        counts.update({(outcome.tool, *field): calls for field in outcome.fields})
    return tuple(
        LegacyField(
            tool=tool,
            field=field or None,
            why=why,
            replaced_by=classifier.tools[tool].replacements.get(field, ()),
            calls=calls,
        )
        for (tool, field, why), calls in sorted(counts.items(), key=lambda i: (-i[1], i[0]))
    )


def _ages(uses: list[Uses]) -> tuple[Age, ...]:
    calls: Counter[int] = Counter()
    legacy: Counter[int] = Counter()
    for use in uses:
        if use.age is not None and use.source == "live":
            band = bisect_right(_AGES_FROM, use.age) - 1
            calls[band] += use.calls
            legacy[band] += use.calls if use.is_old else 0
    ends = [*(start - 1 for start in _AGES_FROM[1:]), None]
    return tuple(
        Age(from_days=_AGES_FROM[band], to_days=ends[band], calls=calls[band], legacy=legacy[band])
        for band in sorted(calls)
    )


def _gaps(fields: tuple[LegacyField, ...], timeline: Timeline, *, has_old: bool) -> Iterator[str]:
    """What the input leaves unknown."""
    if not has_old:
        yield "Without --old, a removed field is legacy only if [history.replacements] names it."
    is_used = any(field.field and field.calls for field in fields)
    if is_used and not any(field.replaced_by for field in fields):
        yield "To find hybrid calls, name each field's successors in [history.replacements]."
    if timeline.undated_legacy:
        yield "A time that can be read two ways, such as 03/04/2026, counts as none. Use ISO 8601."
    if timeline.series["other"]:
        yield "Some records have a source that [history.sources] does not name. They are 'other'."


def _cautions(timeline: Timeline, retention: Retention) -> Iterator[str]:
    """What a reader of "safe to retire" should still know."""
    end, last_sent = timeline.days[-1], timeline.last_sent
    if last_sent > end - timeline.quiet_days:
        yield (
            f"Open conversations still re-sent old calls on {to_date(last_sent)}, without making "
            "new ones. Their histories hold the old shape until they end."
        )
    for source in ("retry", "replay"):
        key, expires = expiry(timeline, source, retention)
        if expires and expires > end:
            yield f"By {key}, old calls stay in storage until {to_date(expires)}."
    if not any(timeline.calls[end - back] for back in range(timeline.quiet_days)):
        yield "The last quiet period holds no tool call at all. Check that the log still has them."


def replay(
    paths: Sequence[Path], base: Block, head: Block, settings: History, progress: Progress
) -> Replay:
    """How many real calls head would reject."""
    classifier = Classifier(base, head, settings)
    counts = count_calls(paths, classifier, settings, progress)
    outcomes = counts.outcomes
    for bad in counts.bad[:_BAD_RECORDS_NOTED]:
        progress.note(f"{bad.file}:{bad.line}: this record {bad.problem}.")
    if not any(outcome.tool in classifier.tools for outcome in outcomes):
        progress.note("The transcripts hold no call to any of these tools, in a known form.")

    def count(test: Callable[[CallOutcome], object]) -> int:
        return sum(calls for outcome, calls in outcomes.items() if test(outcome))

    newly_rejected = {outcome: n for outcome, n in outcomes.items() if outcome.newly_rejected}
    return Replay(
        calls=outcomes.total(),
        rejected=sum(newly_rejected.values()),
        legacy=count(lambda outcome: outcome.kind == "legacy"),
        hybrid=count(lambda outcome: outcome.kind == "hybrid"),
        already_rejected=count(lambda o: o.rejection and not (o.newly_rejected or o.undecided)),
        unchecked=count(lambda outcome: outcome.undecided),
        bad_records=counts.bad_count,
        rejections=tallies(newly_rejected, _REASONS_IN_A_REPORT),
    )
