"""Opening a run: its sandbox, its stand-in and its variables. And what is kept when it closes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from drift_bot import sandbox
from drift_bot.core import shell
from drift_bot.core.addresses import LOOPBACK, WEB_PORTS, Address
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.tree import Tree
from drift_bot.git.neutral import neutral_git_files, object_folders
from drift_bot.render import environment, tls
from drift_bot.render.dummies import NOWHERE
from drift_bot.render.probe import notes
from drift_bot.render.rendering import FIRST_SEEDS, Seeds
from drift_bot.render.run import Run
from drift_bot.render.sources.serve import port_for
from drift_bot.render.stand_in import StandIn

# Where local model servers listen unless told otherwise: Ollama, LM Studio, Jan and Docker's.
_MODEL_PORTS = (11434, 1234, 1337, 12434)
# vLLM, llama.cpp, SGLang and gateways share theirs with much else.
_COMMON_PORTS = (8000, 8080, 30000, 4000, 8443)
_URL_PORT = re.compile(r"https?://[^/\s:]+:(\d{1,5})")
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_KEPT_NOTES = (notes.LOADED, notes.MISSING)


@dataclass(frozen=True)
class _WayIn:
    """How a program gets to the stand-in, beyond the web's two ports at its provider's name."""

    ports: frozenset[int] = frozenset()
    by_base_urls: bool = False


_ways_in: dict[tuple[Path, str, str | None], _WayIn] = {}
"""What each tree's program has turned out to need."""


@dataclass
class Traces:
    """What the runs of one render met, taken from each as it closed."""

    way_in: _WayIn = _WayIn()
    contained: bool = False
    notes: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    read: frozenset[str] | None = frozenset()
    reached_outside: bool = False
    exceeded_cap: str | None = None
    stand_in_addresses: set[str] = field(default_factory=set)
    served_ports: set[int] = field(default_factory=set)
    answered: set[Address] = field(default_factory=set)
    turned_away: set[Address] = field(default_factory=set)
    unserved: set[str] = field(default_factory=set)
    """What was asked of a provider, and is neither a model's path nor a login."""
    unheard: set[Address] = field(default_factory=set)

    def refused(self) -> tuple[str, ...]:
        """As `network` would name them."""
        return tuple(sorted({str(address) for address in self.turned_away - {NOWHERE}}))

    def gaps(self) -> list[str]:
        gaps = [f"The stand-in does not serve {address}." for address in sorted(self.unserved)]
        for address in sorted(self.answered):
            if address.host == "localhost" and address.port in _COMMON_PORTS:
                gaps.append(
                    f"Requests were compared as they were sent to {address}. If that is the "
                    "project's own gateway, start it with `serve` to compare what it sends on."
                )
        return gaps

    def take_from(self, run: Run) -> None:
        box, stand_in = run.sandbox, run.stand_in
        self.contained = box.contained
        for name in _KEPT_NOTES:
            self.notes[name].update(run.notebook.read(name))
        read = box.read()
        self.read = None if read is None or self.read is None else self.read | read
        self.reached_outside |= box.reached_outside()
        self.exceeded_cap = self.exceeded_cap or box.exceeded_cap()
        self.stand_in_addresses.add(box.own_address)
        self.answered |= stand_in.answered
        self.unheard |= stand_in.unheard
        self.turned_away |= box.refused()
        for address, path in list(stand_in.refused.items()):
            if address in self.answered:
                self.unserved.add(f"{address}{path}")
            else:
                self.turned_away.add(address)
        if run.target.serve:
            self.served_ports.add(int(run.env["PORT"]))
            self.turned_away.discard(Address("localhost", int(run.env["PORT"])))


@contextmanager
def open_run(
    tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS, traces: Traces | None = None
) -> Iterator[Run]:
    traces = traces or Traces()
    way_in = traces.way_in = _ways_in.get(_key(tree, target), _WayIn())
    contained = not sandbox.obstacle()
    port = port_for(target, contained=contained) if target.serve else None
    # Outside a sandbox nothing shows which ports a program tried, so the likely ones are taken.
    usual_ports = WEB_PORTS if contained else _MODEL_PORTS
    certificates = tls.trusted_certificates(with_the_machines=bool(target.network))
    mark = os.urandom(12).hex()
    stand_in = StandIn(mark)
    words = shell.mentioned([target.source[1], target.serve or "", *target.env.values()])
    options = sandbox.SandboxOptions(
        tree,
        stand_in,
        answered_ports=way_in.ports.union(usual_ports) - {port},
        network=target.network,
        programs=words,
        named_paths=_paths_outside(words),
        own_folders=[environment.PROBE.parent, *object_folders(tree.checkout)],
        files=dict.fromkeys(_certificate_files(tree), certificates)
        | neutral_git_files(tree.checkout),
    )

    with ExitStack() as stack:
        box = stack.enter_context(sandbox.open_sandbox(options))
        stack.callback(stand_in.close)
        stand_in.own_port = int(box.own_address.rpartition(":")[2])
        env = environment.environment(
            tree.env, target, seeds=seeds, scratch=box.scratch, certificates=certificates
        )
        if way_in.by_base_urls:
            env |= environment.direct_base_urls(box.own_address, target)
        else:
            env |= environment.usual_base_urls(tree.checkout, target)
        env["DRIFT_BOT_RUN"] = mark
        if port:
            env["PORT"] = str(port)

        @contextmanager
        def afresh() -> Iterator[Run]:
            stack.close()
            with open_run(tree, target, seeds, traces) as other:
                yield other

        run = Run(tree, target.source[1], env, target.timeout, stand_in, target, box, afresh)
        stack.callback(_before_closing, run, traces)
        yield run


def _before_closing(run: Run, traces: Traces) -> None:
    traces.take_from(run)
    if run.tree.after_run:
        run.tree.after_run(run.written())


def other_way_in(tree: Tree, target: Target, traces: Traces, error: DriftBotError | None) -> bool:
    """Whether another render may get further, because of what this one showed.

    A model server's port is not taken at first, since the program may open that port itself.
    """
    if not target.sees_requests:
        return False
    way_in = traces.way_in
    in_settings = map(int, _URL_PORT.findall(" ".join(target.env.values())))
    model_ports = {*_MODEL_PORTS, *_COMMON_PORTS, *in_settings} - set(WEB_PORTS)
    found_closed = {address.port for address in traces.turned_away} & model_ports
    if found_closed - way_in.ports:
        way_in = replace(way_in, ports=way_in.ports | found_closed)
    elif error and not way_in.by_base_urls and _may_need_base_urls(tree, target, traces, error):
        way_in = replace(way_in, by_base_urls=True)
    else:
        return False
    _ways_in[_key(tree, target)] = way_in
    return True


def _may_need_base_urls(tree: Tree, target: Target, traces: Traces, error: DriftBotError) -> bool:
    """It may distrust our certificate, ignore the proxy, or take a base URL to be plain HTTP."""
    # Ours would lead it past a gateway of the project's own.
    names = filter(environment.BASE_URL_VARIABLE.fullmatch, target.env)
    if traces.answered or any(_is_own_server(target.env[name]) for name in names):
        return False
    reads_one = environment.usual_base_urls(tree.checkout, target)
    lacks_one = environment.BASE_URL_VARIABLE.search(error.output)
    return bool(reads_one or lacks_one or traces.unheard or not traces.contained)


def _is_own_server(url: str) -> bool:
    return bool(re.match(rf"https?://{LOOPBACK}(?!:{NOWHERE.port}\b)", url))


def _key(tree: Tree, target: Target) -> tuple[Path, str, str | None]:
    return tree.root, target.source[1], target.serve


def _paths_outside(words: list[str]) -> list[Path]:
    """The machine's files that a target's commands and settings name, but for the system's own."""
    paths = [word for word in words if re.match(r"/(?!dev/|usr/|bin/)[\w.]", word)]
    return [Path(path) for path in paths if os.access(path, os.F_OK)]


def _certificate_files(tree: Tree) -> list[Path]:
    """For clients that take no variable, and for children that are started without ours."""
    files = [Path(name) for name in _SYSTEM_CERTIFICATES]
    if tree.python:
        files += tree.python.parent.resolve().parent.glob("lib/*/site-packages/certifi/cacert.pem")
    return files
