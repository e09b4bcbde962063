"""What the command line adds to a repository's config."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.load import convert, find_config, merge_keys, read_config
from drift_bot.core.config.model import Config, Target


@dataclass(frozen=True)
class Selection:
    config_file: Path | None = None
    names: tuple[str, ...] = ()
    """Only these targets; all when empty."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Target keys given as flags. With a source they define a target; else they amend each."""
    config: Config | None = None
    """Stands in for the repository's own config."""

    @cached_property
    def _given(self) -> Config | None:
        return read_config(self.config_file) if self.config_file else self.config

    def resolve(self, read: Callable[[str], bytes | None]) -> Config | None:
        """Give the config in force for one side. `read` gives a file at that side's root."""
        config = self._given or find_config(read)
        if self.keys.keys() & SOURCES:
            # A source flag defines the one target. It keeps the other keys of its namesake.
            config = config or Config()
            name = self.names[0] if self.names else "default"
            known = config.targets.get(name) if self.names else None
            keys = msgspec.to_builtins(known) if known else config.defaults
            keys = {key: value for key, value in keys.items() if key not in SOURCES}
            return msgspec.structs.replace(config, targets={name: self._amended(keys)})
        if config is None:
            return None
        targets = {}
        for name, target in config.targets.items():
            if name in self.names or not self.names:
                targets[name] = self._amended(msgspec.to_builtins(target))
        return msgspec.structs.replace(config, targets=targets)

    def _amended(self, keys: Mapping[str, Any]) -> Target:
        return convert(merge_keys(keys, self.keys), Target, "the command line")
