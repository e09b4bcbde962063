"""The config that `init` adds to. It is saved after each success, so an interruption loses none."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drift_bot.core.config.load import CONFIG_FILE, config_in, find_config, folder_reader
from drift_bot.core.config.model import Config
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.init import files
from drift_bot.init.trial import Trial


class ConfigFile:
    def __init__(self, root: Path, *, replace: bool) -> None:
        self._root = root
        self.name = CONFIG_FILE
        self.before: Config | None = None
        """What it held, unless it is new or is being replaced."""
        self._text = ""
        self.added: dict[str, Trial] = {}
        if not replace:
            self._load()

    def _load(self) -> None:
        self.before = find_config(folder_reader(self._root))
        if self.before is not None:
            self.name = CONFIG_FILE if (self._root / CONFIG_FILE).is_file() else "pyproject.toml"
            self._text = (self._root / self.name).read_bytes().decode("utf-8-sig")

    @property
    def config(self) -> Config:
        return self.before or Config()

    def save(self, trials: Sequence[Trial], asked_name: str | None) -> None:
        """`trials` are all that this run has found so far."""
        self.added = _named(trials, set(self.config.targets), asked_name)
        targets = {name: self._keys(trial) for name, trial in self.added.items()}
        if self.before is None:
            text = files.new_config(targets)
        else:
            text = files.extended_config(self._text, targets, is_pyproject=self.name != CONFIG_FILE)
        config_in(text.encode(), self.name)  # never replace a config with one that does not load
        (self._root / self.name).write_text(text, encoding="utf-8", newline="")

    def lets_cosmetic_through(self, trial: Trial) -> bool:
        """Whoever publishes a server pays for no cache. A gate that someone chose is left alone."""
        target = trial.target
        is_server = all(block.dialect == "mcp" for block in trial.blocks.values())
        is_consumed = (
            target.source[0] == "mcp-config" or target.remote_url or runs_fetched_program(target)
        )
        has_gate = target.fail_on is not None or self.config.fail_on != Config().fail_on
        return is_server and not (is_consumed or has_gate or target.model or self.config.model)

    @property
    def holds_cosmetic(self) -> bool:
        gates = [self.config.fail_on_for(name) for name in self.config.targets]
        for trial in self.added.values():
            if not self.lets_cosmetic_through(trial):
                gates.append(trial.target.fail_on or self.config.fail_on)
        is_empty = not gates and not self.added
        return is_empty or any("cosmetic" in gate for gate in gates)

    @property
    def has_rival_locks(self) -> bool:
        locks = {
            (one.target.folder, one.target.lock) for one in self.added.values() if one.target.lock
        }
        return len(locks) > len({folder for folder, _ in locks})

    def _keys(self, trial: Trial) -> dict[str, Any]:
        if not self.lets_cosmetic_through(trial):
            return trial.keys
        gate = [verdict for verdict in Config().fail_on if verdict != "cosmetic"]
        return {**trial.keys, "fail-on": gate}


def _named(trials: Sequence[Trial], taken: set[str], asked_name: str | None) -> dict[str, Trial]:
    named: dict[str, Trial] = {}
    for trial in trials:
        name = stem = asked_name or _usual_name(trial, trials)
        number = 1
        while name in named or name in taken:
            number += 1
            name = f"{stem}-{number}"
        named[name] = trial
    return named


def _usual_name(trial: Trial, trials: Sequence[Trial]) -> str:
    target = trial.target
    words = [posixpath.basename(target.folder).strip(".")]
    if target.source[0] == "mcp-config":
        words.append("consumed")
    elif not words[0]:
        words = ["tools"]
    locks = {other.target.lock for other in trials if other.target.folder == target.folder}
    if target.lock and len(locks) > 1:
        words.append(posixpath.basename(target.lock).rpartition(".")[0])
    return re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(words)).strip("-") or "tools"
