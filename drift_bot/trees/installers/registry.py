"""Every installer, by the name that `trees.locks` gives it."""

from drift_bot.trees.installers import (
    custom,
    npm,
    pdm,
    pipenv,
    pnpm,
    poetry,
    pylock,
    pyproject,
    requirements,
    uv,
    yarn,
)
from drift_bot.trees.installers.protocol import Installer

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
