"""One pass over the transcripts."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.core.errors import Undetermined
from drift_bot.core.progress import Advance, Progress
from drift_bot.history.classify import CallOutcome, Classifier
from drift_bot.history.extract import Extractor
from drift_bot.history.model import BadRecord, Tally
from drift_bot.history.reader import Unreadable, records
from drift_bot.history.store import CallStore

_LOCATED = 100


@dataclass
class Transcripts:
    store: CallStore
    bad_count: int = 0
    bad: list[BadRecord] = field(default_factory=list)
    """The first of them."""

    def read(self, path: Path, extractor: Extractor, advance: Advance) -> None:
        for line, record in records(path, advance):
            if problem := self._take(record, extractor):
                self.bad_count += 1
                if len(self.bad) < _LOCATED:
                    self.bad.append(BadRecord(file=str(path), line=line, problem=problem))

    def _take(self, record: Json | Unreadable, extractor: Extractor) -> str | None:
        if isinstance(record, Unreadable):
            return record.problem
        try:
            self.store.add(*extractor.extract(record))
        except RecursionError:
            return "is nested too deeply"
        return "holds calls in a string that is not whole JSON" if extractor.damaged else None


@contextmanager
def read_transcripts(
    paths: Sequence[Path], classifier: Classifier, settings: History, progress: Progress
) -> Iterator[Transcripts]:
    distinct = list({path.absolute(): path for path in paths}.values())
    size = sum(path.stat().st_size for path in distinct if path.is_file())
    extractor = Extractor(settings)
    try:
        with closing(CallStore(classifier.outcome)) as store:
            transcripts = Transcripts(store)
            with progress.step("Reading transcripts", total=size or None) as advance:
                for path in distinct:
                    transcripts.read(path, extractor, advance)
            yield transcripts
    except sqlite3.OperationalError as error:
        raise Undetermined(f"cannot keep count of calls in a temporary file: {error}.") from error


def tallies(outcomes: dict[CallOutcome, int], most: int) -> tuple[Tally, ...]:
    """The commonest reasons for rejection."""
    counts: Counter[tuple[str, str]] = Counter()
    for outcome, calls in outcomes.items():
        if outcome.rejection:
            counts[outcome.tool, outcome.rejection] += calls
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most]
    return tuple(Tally(tool=tool, reason=reason, calls=calls) for (tool, reason), calls in ranked)
