"""One pass over the transcripts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.core.progress import Progress
from drift_bot.history.classify import CallOutcome, Classifier
from drift_bot.history.extract import Extractor
from drift_bot.history.model import BadRecord, Tally
from drift_bot.history.reader import records
from drift_bot.history.store import CallStore, temporary_database

_BATCH = 100
_LOCATED = 100


@dataclass(frozen=True)
class Transcripts:
    store: CallStore
    bad_count: int
    bad: list[BadRecord]
    """The first of them."""


def all_records(paths: Sequence[Path], progress: Progress) -> Iterator[tuple[int, int, Json]]:
    """Each record or `Unreadable`, after its file's index and its line. No file is read twice."""
    distinct = {path.absolute(): index for index, path in enumerate(paths)}
    # A pattern such as `chats.db*` also matches the files that SQLite reads along with a store.
    for path, suffix in product(list(distinct), ("-wal", "-shm", "-journal")):
        distinct.pop(Path(f"{path}{suffix}"), None)
    size = sum(path.stat().st_size for path in distinct if path.is_file())
    with progress.step("Reading transcripts", total=size or None) as advance:
        for index in distinct.values():
            for line, record in records(paths[index], advance):
                yield index, line, record


@contextmanager
def read_transcripts(
    paths: Sequence[Path], classifier: Classifier, settings: History, progress: Progress
) -> Iterator[Transcripts]:
    extractor = Extractor(settings, classifier)
    with temporary_database() as database:
        store = CallStore(database, classifier.outcome)
        found = (
            (file, line, extractor.extract(record))
            for file, line, record in all_records(paths, progress)
        )
        # Each step is a fifth quicker when it runs on several records in a row.
        while batch := list(islice(found, _BATCH)):
            store.add(batch)
        store.finish()
        count, first = store.doubted(_LOCATED)
        bad = [
            BadRecord(file=str(paths[file]), line=line, problem=why) for file, line, why in first
        ]
        yield Transcripts(store, count, bad)


def tallies(outcomes: dict[CallOutcome, int], most: int) -> tuple[Tally, ...]:
    """The commonest reasons for rejection."""
    counts: Counter[tuple[str, str]] = Counter()
    for outcome, calls in outcomes.items():
        if outcome.rejection:
            counts[outcome.tool, outcome.rejection] += calls
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most]
    return tuple(Tally(tool=tool, reason=reason, calls=calls) for (tool, reason), calls in ranked)
