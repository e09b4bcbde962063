"""`drift-bot batch` against the loopback GitHub, in this process."""

from drift_bot.batch.measure import BatchOptions, measure_queue
from drift_bot.batch.queue import Queue
from drift_bot.batch.release import release_batch
from drift_bot.core.progress import Progress


def queue_of(repository, token=None):
    return Queue(repository.hub.env(token), repository.name, None)


def measure_batch(repository, blame=False):
    return measure_queue(queue_of(repository), BatchOptions(Progress(), blame=blame))


def release(repository, file, token=None, max_wait_days=None, at_once=False, dry_run=False):
    return release_batch(queue_of(repository, token), file, max_wait_days, at_once, dry_run)
