"""Every installer, by the name that `trees.locks` gives it."""

from drift_bot.ecosystems import custom
from drift_bot.ecosystems.node.installers import npm, pnpm, yarn
from drift_bot.ecosystems.protocol import Installer
from drift_bot.ecosystems.python.installers import (
    pdm,
    pipenv,
    poetry,
    pylock,
    pyproject,
    requirements,
    uv,
)

INSTALLERS: dict[str, Installer] = {
    "uv": uv,
    "poetry": poetry,
    "pdm": pdm,
    "pipenv": pipenv,
    "pylock": pylock,
    "requirements": requirements,
    "pyproject": pyproject,
    "npm": npm,
    "pnpm": pnpm,
    "yarn": yarn,
    "custom": custom,
}
