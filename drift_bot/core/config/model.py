"""The configuration as a whole, and its targets."""

import posixpath
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from drift_bot.block import Verdict
from drift_bot.core import limits
from drift_bot.core.addresses import LOOPBACK, allowed_addresses
from drift_bot.core.config import tables
from drift_bot.core.config.keys import SOURCES, field_name
from drift_bot.core.config.tables import Amount, Positive, Table, Text, Traffic

Capability = Literal["roots", "sampling", "elicitation"]

SCRIPT_FILE = re.compile(r"[^:]+\.[cm]?[jt]sx?")
PORT_VARIABLE = re.compile(r"\$PORT\b|\$\{PORT(?::-\d*)?\}")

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
    as_of: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{7,64}@\d{4}-\d\d-\d\d$")] | None = None
    """A manifest's git blob id, and the day on which to resolve it. See `Plan.resolved_at`."""
    build: Text | None = None
    serve: Text | None = None
    requests: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None = None
    """None unless the user set it, since only a limit of their own excuses a run that it cuts."""
    run_tools: tuple[Text, ...] | None = None
    """Only these tools may be called. None leaves it to how well the run is contained."""
    answers: tuple[str, ...] = ()
    unreached: tuple[Text, ...] = ()
    """Agents of its project that no target reaches. Every report names them."""
    partial: bool = False
    capabilities: tuple[Capability, ...] = ()
    servers: tuple[Text, ...] = ()
    """Only these servers of an `mcp-config` file; all when empty."""
    headers: dict[str, str] = {}
    """Their values name variables, as in "Bearer $TOKEN", and are filled in only when sent."""
    env: dict[str, str] = {}
    network: tuple[Text, ...] = ()
    """All that a run may reach: hosts, hosts with ports, and the paths of sockets."""
    inputs: tuple[Text, ...] = ()
    timeout: Positive = limits.RENDER_SECONDS
    install_timeout: Positive = limits.INSTALL_SECONDS
    model: Text | None = None
    traffic: Traffic | None = None
    fail_on: tuple[Verdict, ...] | None = None

    def __post_init__(self) -> None:
        if len(self._sources()) != 1:
            raise ValueError(f"a target needs exactly one of {', '.join(SOURCES)}")
        key, value = self.source
        if key == "import" and not re.fullmatch(rf"([\w.-]+|{SCRIPT_FILE.pattern}):[\w.$]+", value):
            raise ValueError('import must look like "package.module:NAME" or "src/file.ts:NAME"')
        if _is_outside(self.folder):
            raise ValueError("path must be a folder inside the repository, relative to its root")
        if any(not name or "=" in name or "\0" in name + value for name, value in self.env.items()):
            raise ValueError("env holds a name or value that no environment variable can have")
        if key == "mcp-config" and _is_outside(posixpath.join(self.folder, value)):
            raise ValueError("mcp-config must be a file inside the repository, relative to path")
        if not all(re.fullmatch(r"[A-Za-z0-9_-]+", name) for name in self.headers):
            raise ValueError('headers must look like { Authorization = "Bearer $TOKEN" }')
        allowed_addresses(self.network)  # raises for a bad entry
        if self.url:
            self._check_url(self.url)

    def _check_url(self, url: str) -> None:
        address = urlsplit(url).netloc
        if not address or re.search(r"\s", url):
            raise ValueError("mcp must be a command, or a URL with a host and no spaces")
        if "@" in address:
            raise ValueError("reports show the mcp URL, so move its credentials to headers")
        if self.serve and not re.fullmatch(rf"{LOOPBACK}(:.+)?", address):
            raise ValueError('with serve, mcp must be local, as in "http://127.0.0.1:$PORT/mcp"')
        if not self.serve and PORT_VARIABLE.search(url) and "PORT" not in self.env:
            raise ValueError("mcp names $PORT, so set serve to the command that starts the server")

    def _sources(self) -> list[tuple[str, str]]:
        return [(key, value) for key in SOURCES if (value := getattr(self, field_name(key)))]

    @property
    def source(self) -> tuple[str, str]:
        """The source's key and its value."""
        return self._sources()[0]

    @property
    def start_commands(self) -> list[str]:
        """What starts the program: the source's value, and the server behind it."""
        return [text for text in (self.source[1], self.serve) if text]

    @property
    def sees_requests(self) -> bool:
        return SOURCES[self.source[0]].sees_requests

    @property
    def url(self) -> str | None:
        """The address of an MCP server on HTTP, as it is written."""
        key, value = self.source
        return value if key == "mcp" and re.match(r"(?i)https?://", value) else None

    @property
    def remote_url(self) -> str | None:
        """The address of a server that is not started from the repository."""
        return None if self.serve else self.url

    @property
    def folder(self) -> str:
        """`path` as git spells it; "." for the root."""
        return posixpath.normpath(self.path.replace("\\", "/"))


def _is_outside(path: str) -> bool:
    return posixpath.normpath(path).partition("/")[0] in ("..", "")


class Config(Table, frozen=True):
    model: Text | None = None
    fail_on: tuple[Verdict, ...] = ("broken", "breaking", "unstable", "interface", "cosmetic")
    fail_on_source: tuple[Verdict, ...] = ("broken",)
    """The verdicts that fail the gate when the project's own edit is the cause."""
    unwatched: tuple[Text, ...] = ()
    """Projects that talk to a model, and have no target on purpose."""
    blame_seconds: Positive = limits.BLAME_SECONDS
    tolerate_usd: Amount | None = None
    defaults: dict[str, Any] = {}
    """Target keys. Loading has already put them into each of `targets`."""
    targets: dict[str, Target] = {}
    traffic: Traffic = Traffic()
    retention: tables.Retention = tables.Retention()
    prices: dict[str, tables.Prices] = {}
    cache_rules: dict[str, tables.CacheRules] = {}
    history: tables.History = tables.History()
    labels: tables.Labels = tables.Labels()
    security: tables.Security = tables.Security()
    comment: tables.Comment = tables.Comment()
    batch: tables.Batch = tables.Batch()

    def fail_on_for(self, name: str) -> tuple[Verdict, ...]:
        """Give the verdicts that fail a target, or one of its `TARGET/LABEL` entries."""
        while name and name not in self.targets:
            name = name.rpartition("/")[0]
        target = self.targets.get(name)
        if target and target.fail_on is not None:
            return target.fail_on
        return self.fail_on
