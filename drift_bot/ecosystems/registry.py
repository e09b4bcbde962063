"""Every ecosystem that is recognised by its files. Each lists its own installers."""

from drift_bot.ecosystems.cargo import ecosystem as cargo
from drift_bot.ecosystems.go import ecosystem as go
from drift_bot.ecosystems.node import ecosystem as node
from drift_bot.ecosystems.protocol import Ecosystem
from drift_bot.ecosystems.python import ecosystem as python

ECOSYSTEMS: dict[str, Ecosystem] = {
    "python": python,
    "node": node,
    "go": go,
    "cargo": cargo,
}
