"""The configuration as a whole, and its targets."""

import posixpath
import re
from typing import TYPE_CHECKING, Literal

import msgspec

from drift_bot.block.verdict import Verdict
from drift_bot.core import limits
from drift_bot.core.config.cost import CacheRules, History, Prices, Retention, Traffic
from drift_bot.core.config.github import Batch, Comment, Labels, Security
from drift_bot.core.config.keys import SOURCES, field_name
from drift_bot.core.config.table import Positive, Table, Text

SourceKind = Literal["import", "mcp", "command", "capture"]

if TYPE_CHECKING:
    _SourceFields = Table
else:
    # One optional field for each source. Code reads them through `Target.source`.
    _SourceFields = msgspec.defstruct(
        "_SourceFields",
        [(field_name(key), Text | None, msgspec.field(default=None, name=key)) for key in SOURCES],
        bases=(Table,),
    )


class Target(_SourceFields, frozen=True):
    path: Text = "."
    python: Text | None = None
    lock: Text | None = None
    extras: tuple[Text, ...] = ()
    groups: tuple[Text, ...] = ()
    install: Text | None = None
    build: Text | None = None
    env: dict[str, str] = {}
    inputs: tuple[Text, ...] = ()
    timeout: Positive = limits.RENDER_SECONDS
    install_timeout: Positive = limits.INSTALL_SECONDS
    model: Text | None = None
    traffic: Traffic | None = None

    def __post_init__(self) -> None:
        if len(self._sources()) != 1:
            raise ValueError(f"a target needs exactly one of {', '.join(SOURCES)}")
        key, value = self.source
        if key == "import" and not re.fullmatch(r"[\w.-]+:[\w.]+", value):
            raise ValueError('import must look like "package.module:NAME"')
        if self.folder.partition("/")[0] == ".." or self.folder.startswith("/"):
            raise ValueError("path must be a folder inside the repository, relative to its root")
        if any(not name or "=" in name or "\0" in name + value for name, value in self.env.items()):
            raise ValueError("env holds a name or value that no environment variable can have")

    def _sources(self) -> list[tuple[str, str]]:
        return [(key, value) for key in SOURCES if (value := getattr(self, field_name(key)))]

    @property
    def source(self) -> tuple[str, str]:
        """The source's key and its value."""
        return self._sources()[0]

    @property
    def sees_requests(self) -> bool:
        return SOURCES[self.source[0]].sees_requests

    @property
    def folder(self) -> str:
        """`path` as git spells it; "." for the root."""
        return posixpath.normpath(self.path.replace("\\", "/"))


class Config(Table, frozen=True):
    model: Text | None = None
    fail_on: tuple[Verdict, ...] = ("broken", "breaking", "unstable", "interface", "cosmetic")
    blame_seconds: Positive = limits.BLAME_SECONDS
    targets: dict[str, Target] = {}
    traffic: Traffic = Traffic()
    retention: Retention = Retention()
    prices: dict[str, Prices] = {}
    cache_rules: dict[str, CacheRules] = {}
    history: History = History()
    labels: Labels = Labels()
    security: Security = Security()
    comment: Comment = Comment()
    batch: Batch = Batch()
