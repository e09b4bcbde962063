"""A target's program during one render: opening its runs, and noting what they met."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drift_bot import sandbox
from drift_bot.core import shell
from drift_bot.core.addresses import LOOPBACK, WEB_PORTS, Address
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.tree import Tree
from drift_bot.git.neutral import neutral_git_files, object_folders
from drift_bot.render import environment, serve, tls
from drift_bot.render.environment import BASE_URL_VARIABLE, NOWHERE
from drift_bot.render.probe import notes
from drift_bot.render.rendering import FIRST_SEEDS, Seeds
from drift_bot.render.run import Run
from drift_bot.render.stand_in import StandIn

# Where local model servers listen unless told otherwise: Ollama, LM Studio, Jan and Docker's.
_MODEL_PORTS = (11434, 1234, 1337, 12434)
# vLLM, llama.cpp, SGLang and gateways share theirs with much else.
_COMMON_PORTS = (8000, 8080, 30000, 4000, 8443)
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


class _Needs(NamedTuple):
    """What a program needs in order to reach the stand-in, if its provider's name is not enough."""

    ports: frozenset[int] = frozenset()
    base_urls: bool = False


_known_needs: dict[tuple[Path, str, str | None], _Needs] = {}
"""For each program that has had to be rendered again, so that its next render starts right."""


class Program:
    """A source opens one run of it or several. It then says what those runs met."""

    def __init__(
        self, tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS, *, uses_tls: bool = True
    ) -> None:
        """Without `uses_tls`, the program trusts the stand-in only if that costs nothing.

        Should it then start TLS after all, `needs_another_try` says so.
        """
        self.tree, self.target, self.seeds = tree, target, seeds
        self.contained = not sandbox.obstacle()
        self.port = serve.port_for(target, contained=self.contained) if target.serve else None
        self._key = tree.root, target.source[1], target.serve
        self._needs = _known_needs.get(self._key, _Needs())
        self._trusts_us = uses_tls or tls.has_authority()

        # Each run adds to these as it closes.
        self.loaded: set[str] = set()
        self.missing: set[str] = set()
        self.read: frozenset[str] | None = frozenset()
        self.reached_outside = False
        self.exceeded_cap: str | None = None
        self.stand_in_urls: set[str] = set()
        self.unserved: set[str] = set()
        """What was asked of a provider, and is neither a model's path nor a login."""
        self._answered: set[Address] = set()
        self._unheard: set[Address] = set()
        self._refused: set[Address] = set()

    def answer_model_ports(self) -> None:
        """For a program that will not be started again to find out whether it needs them."""
        self._needs = self._needs._replace(ports=frozenset(_MODEL_PORTS))

    @contextlib.contextmanager
    def open_run(self) -> Iterator[Run]:
        """Makes a sandbox and a stand-in. Each run starts on files that nothing has written to."""
        tree, target = self.tree, self.target
        stand_in = StandIn()
        trusted = tls.trusted_certificates(ours=self._trusts_us, the_machines=bool(target.network))
        options = self._sandbox_options(stand_in, trusted)
        with sandbox.open_sandbox(options) as box:
            stand_in.own_port = int(box.own_address.rpartition(":")[2])
            if on_request := tree.on_request:
                stand_in.on_request = lambda request: on_request(request, box.scratch)
            (box.scratch / "certificates.pem").write_bytes(trusted)
            env = environment.variables(tree, target, self.seeds, box.scratch)
            if self._needs.base_urls:
                env |= environment.direct_base_urls(box.own_address, target)
            else:
                env |= environment.usual_base_urls(tree.checkout, target)
            env["DRIFT_BOT_RUN"] = stand_in.mark
            if self.port:
                env["PORT"] = str(self.port)
            run = Run(tree, target, target.source[1], env, target.timeout, stand_in, box)
            try:
                yield run
            finally:
                stand_in.close()
                self._take_notes(run)
                if tree.after_run:
                    tree.after_run(box.written())

    def _sandbox_options(self, stand_in: StandIn, trusted: bytes) -> sandbox.SandboxOptions:
        tree, target = self.tree, self.target
        files = {}
        if self.contained:
            # Some clients take no variable for their certificates, and some children lose ours.
            bundles = [*map(Path, _SYSTEM_CERTIFICATES)]
            if tree.python:
                prefix = tree.python.parent.resolve().parent
                bundles += prefix.glob("lib/*/site-packages/certifi/cacert.pem")
            files = dict.fromkeys(bundles, trusted) | neutral_git_files(tree.checkout)
        # Outside a sandbox nothing shows which ports a program tried, so the likely ones are taken.
        ports = self._needs.ports.union(WEB_PORTS if self.contained else _MODEL_PORTS)
        words = shell.mentioned([target.source[1], target.serve or "", *target.env.values()])
        paths = [Path(word) for word in words if re.match(r"/(?!dev/|usr/|bin/)[\w.]", word)]
        return sandbox.SandboxOptions(
            tree,
            stand_in,
            answered_ports=ports - {self.port},
            network=target.network,
            programs=words,
            named_paths=[path for path in paths if os.access(path, os.F_OK)],
            own_folders=[Path(__file__).parent, *object_folders(tree.checkout)],
            files=files,
        )

    def _take_notes(self, run: Run) -> None:
        """Adds what a run has met to what the earlier ones did."""
        box = run.sandbox
        stand_in = run.stand_in
        self.loaded.update(run.notes(notes.LOADED))
        self.missing.update(run.notes(notes.MISSING))
        read = box.read()
        self.read = None if read is None or self.read is None else self.read | read
        self.reached_outside |= box.reached_outside()
        self.exceeded_cap = self.exceeded_cap or box.exceeded_cap()
        self.stand_in_urls.add(box.own_address)
        self._answered |= stand_in.answered
        self._unheard |= stand_in.unheard
        self._refused |= box.refused()
        # A provider is never listed as refused, since `network` could not let a run reach it.
        for address in {*stand_in.unheard, *stand_in.refused}:
            if address not in self._answered and not stand_in.stands_for(address.host):
                self._refused.add(address)
            elif address in stand_in.refused:
                self.unserved.add(f"{address}{stand_in.refused[address]}")
        self._refused.discard(Address("localhost", self.port or 0))

    @property
    def refused(self) -> tuple[str, ...]:
        """The addresses that it was kept from, as `network` would name them."""
        return tuple(sorted({str(address) for address in self._refused - {NOWHERE}}))

    def gaps(self) -> list[str]:
        """Says what the stand-in could not show of this program, in plain sentences."""
        gaps = []
        if self.unserved:
            gaps.append(f"The stand-in does not serve {', '.join(sorted(self.unserved))}.")
        for address in sorted(self._answered):
            if address.host == "localhost" and address.port in _COMMON_PORTS:
                gaps.append(
                    f"Requests were compared as they were sent to {address}. If that is the "
                    "project's own gateway, start it with `serve` to compare what it sends on."
                )
        return gaps

    def needs_another_try(self, outcome: object) -> bool:
        """Whether a new `Program` would get further, because of what this one's runs showed."""
        if not self._trusts_us:
            # Its first handshake has had the authority made, unless it gave up waiting for that.
            return tls.has_authority() or bool(self._unheard)
        if not self.target.sees_requests:
            return False
        # A model server's port is not taken at first, since the program may open that port itself.
        settings = " ".join(self.target.env.values())
        in_settings = map(int, re.findall(r"https?://[^/\s:]+:(\d{1,5})", settings))
        model_ports = {*_MODEL_PORTS, *_COMMON_PORTS, *in_settings} - set(WEB_PORTS)
        found_closed = {address.port for address in self._refused} & model_ports
        needs = self._needs
        if found_closed - needs.ports:
            _known_needs[self._key] = needs._replace(ports=needs.ports | found_closed)
        elif not needs.base_urls and self._may_need_base_urls(outcome):
            _known_needs[self._key] = needs._replace(base_urls=True)
        else:
            return False
        return True

    def _may_need_base_urls(self, outcome: object) -> bool:
        """Whether it failed without reaching the stand-in, and base URLs might lead it there.

        It may distrust our certificate, ignore the proxy, or take a base URL for plain HTTP.
        """
        if self._answered or not isinstance(outcome, DriftBotError):
            return False
        own_server = rf"https?://{LOOPBACK}(?!:{NOWHERE.port}\b)"
        for name, value in self.target.env.items():
            if BASE_URL_VARIABLE.fullmatch(name) and re.match(own_server, value):
                return False  # ours would lead it past the project's own gateway
        reads_one = environment.usual_base_urls(self.tree.checkout, self.target)
        lacks_one = BASE_URL_VARIABLE.search(outcome.output)
        return bool(reads_one or lacks_one or self._unheard or not self.contained)
