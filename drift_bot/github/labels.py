"""Keeping our labels on a pull request in step with its verdict."""

import contextlib

from drift_bot.core.config.github import Labels
from drift_bot.github.client import Forbidden
from drift_bot.github.model import Pull
from drift_bot.github.repository import HostedRepository


def set_label(repository: HostedRepository, pull: Pull, labels: Labels, wanted: str | None) -> None:
    for stale in (labels.hold, labels.batch, labels.ship_alone):
        if stale != wanted and pull.has_label(stale):
            repository.remove_label(pull.number, stale)
    if wanted and not pull.has_label(wanted):
        add_label(repository, pull, labels, wanted)


def add_label(repository: HostedRepository, pull: Pull, labels: Labels, name: str) -> None:
    looks = {
        labels.hold: (
            "b60205",
            "Breaks requests or tool calls, or makes the prompt cache keep missing",
        ),
        labels.batch: ("fbca04", "Changes what the model is sent: ship it with the next batch"),
        labels.ship_alone: (
            "1d76db",
            "Changes what the model is sent, and is a fix that should not wait",
        ),
        labels.accepted: ("0e8a16", "Accepts the change that drift-bot reported"),
    }
    try:
        repository.define_label(name, *looks[name])
    except Forbidden as undefined:
        # Adding an unknown label also creates it, where the token may.
        try:
            repository.add_label(pull.number, name)
        except Forbidden:
            raise Forbidden(f"{undefined.message} Or create the label {name} by hand.") from None
    else:
        repository.add_label(pull.number, name)
    # Whoever reads the comment must be able to pick this one from the list.
    if name in (labels.hold, labels.batch):
        with contextlib.suppress(Forbidden):
            repository.define_label(labels.accepted, *looks[labels.accepted])
