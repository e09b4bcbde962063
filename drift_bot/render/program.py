"""One render of a target's program: opening its runs, and making samples of what they gave.

A sample is the same on every machine, and holds no secret.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from drift_bot import sandbox
from drift_bot.block import BlockError, BlockTooLarge, compact
from drift_bot.core import secrets, shell
from drift_bot.core.addresses import LOOPBACK, WEB_PORTS, Address
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.dialects import parse_block
from drift_bot.git.neutral import commit_seen, neutral_git_files, object_folders
from drift_bot.render import environment, rendering, serve, tls
from drift_bot.render.environment import BASE_URL_VARIABLE, NOWHERE
from drift_bot.render.probe import notes
from drift_bot.render.rendering import FIRST_SEEDS, Failed, Render, RenderError, Sample, Seeds
from drift_bot.render.run import Result, Results, Run
from drift_bot.render.stand_in import StandIn
from drift_bot.sandbox.contained import TREE

# Where local model servers listen unless told otherwise: Ollama, LM Studio, Jan and Docker's.
_MODEL_PORTS = (11434, 1234, 1337, 12434)
# vLLM, llama.cpp, SGLang and gateways share theirs with much else.
_COMMON_PORTS = (8000, 8080, 30000, 4000, 8443)
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")

_SHORTEST_COMMIT_ID = 7
# What `git describe` and setuptools-scm put before the id: the commits since the last tag.
_COMMIT_DISTANCE = r"(?:-\d+-g|\.(?:dev|post)\d+\+g)"


class _Needs(NamedTuple):
    """What a program needs in order to reach the stand-in, if its provider's name is not enough."""

    ports: frozenset[int] = frozenset()
    base_urls: bool = False


_known_needs: dict[tuple[Path, str, str | None], _Needs] = {}
"""For each program that has had to be rendered again, so that its next render starts right."""


class Program:
    """A source opens one run of it or several. It then says what those runs met."""

    def __init__(self, tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS) -> None:
        self.tree, self.target, self.seeds = tree, target, seeds
        self.contained = not sandbox.obstacle()
        self.port = serve.port_for(target, contained=self.contained) if target.serve else None
        self._key = tree.root, target.source[1], target.serve
        self._needs = _known_needs.get(self._key, _Needs())
        # Few other programs start TLS, so the certificate authority is not made for them at first.
        self._trusts_us = target.sees_requests or bool(target.network) or tls.has_authority()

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
            stand_in.processes = box.processes
            if on_request := tree.on_request:
                stand_in.on_request = lambda request: on_request(request, box.scratch)
            (box.scratch / "certificates.pem").write_bytes(trusted)
            env = environment.variables(tree, target, self.seeds, box.scratch)
            if self._needs.base_urls:
                env |= environment.direct_base_urls(box.own_address, target)
            else:
                env |= environment.usual_base_urls(tree.checkout, target)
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
            if self._unheard:
                tls.authority()  # it may have given up on its handshake before that was made
            return tls.has_authority()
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


class Crashed(RenderError, Broken):
    """The render failed by the tree's own fault."""


class Unfinished(RenderError, Undetermined):
    """The render failed for a reason that says nothing of the tree."""


def render(tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS) -> Render:
    """Renders a target once, or again where the first try shows that the program needs more.

    Raises Crashed or Unfinished, or InputError for a source that cannot be read this way.
    """
    while True:
        started = time.time()
        program = Program(tree, target, seeds)
        found = _read(program)
        if not program.needs_another_try(found.get("")):
            break

    samples = {}
    failures = {}
    finished = time.time()
    for label, result in found.items():
        if isinstance(result, Result):
            result = _checked(result, target, label)
        if isinstance(result, Result):
            samples[label] = _sample(result, program, label, started, finished)
            continue
        error = _explained(result, program)
        if not label:
            raise error
        failures[label] = Failed(error.message, error.output, isinstance(error, Broken))
    has_remote_server = any(sample.remote for sample in samples.values())
    return Render(
        samples=samples,
        failures=failures,
        contained=program.contained,
        refused=program.refused,
        read=program.read,
        reached_outside=program.reached_outside or has_remote_server,
    )


def _read(program: Program) -> Results:
    """Runs the target's source. A failure of the whole source is given under the label ""."""
    key, source = program.target.source
    module = import_module(f"drift_bot.render.sources.{SOURCES[key].module}")
    try:
        found: Results = module.read(program)
    except DriftBotError as error:
        found = {"": error}
    except OSError as error:
        found = {"": Undetermined(f"`{source}` could not be run: {error}")}
    if program.exceeded_cap:
        return {"": Undetermined(f"`{source}` went past the limit of {program.exceeded_cap}")}
    return found


def _checked(result: Result, target: Target, label: str) -> Result | DriftBotError:
    """Gives the result if it is a tool list or a request, and otherwise the error to report."""
    what = f"`{target.source[1]}`"
    if label:
        what = f"`{label}` in {what}"
    try:
        block = parse_block(result.document)
    except BlockError as error:
        return unreadable(what, error, result.output)
    # An agent may have none. But two empty lists, with nothing beside them, would compare equal.
    if not block.tools and not target.sees_requests:
        return Broken(f"{what} lists no tools", result.output)
    return result


def unreadable(what: str, error: BlockError, output: str = "") -> DriftBotError:
    if isinstance(error, BlockTooLarge):
        return Undetermined(f"the tools from {what} are past a limit: {error}")
    return Broken(f"{what} did not give a tool list: {error}", output)


def _sample(result: Result, program: Program, label: str, started: float, end: float) -> Sample:
    neutral = partial(_neutral, program=program)
    gaps = [*result.gaps, *program.gaps()]
    course = result.course
    if (unreached := program.target.unreached) and not label:
        gaps.append(f"No target reaches these agents (`unreached`): {', '.join(unreached)}.")
    if ending := course.ending:
        ending = replace(ending, message=neutral(ending.message), output=neutral(ending.output))
    return Sample(
        document=neutral(compact(secrets.without_credential_fields(result.document)).decode()),
        seeds=program.seeds,
        loaded=tuple(sorted(program.loaded)),
        missing=tuple(sorted(program.missing)),
        started=started,
        finished=end,
        gaps=tuple(map(neutral, gaps)),
        remote=result.remote,
        course=replace(course, ending=ending),
    )


def _explained(error: DriftBotError, program: Program) -> DriftBotError:
    """Makes a source's error fit for a report: with what the runs met, and with no secrets."""
    message = secrets.without_project_secrets(error.message)
    output = secrets.without_project_secrets(_without_paths(error.output, program.tree))
    if not isinstance(error, Broken | Undetermined):
        return type(error)(message, output)
    kind = Crashed if isinstance(error, Broken) else Unfinished
    # After a refusal the failure may be our doing, so the tree is not blamed for it.
    if program.refused or program.unserved:
        advice = " ".join(program.gaps())
        if program.refused:
            advice = rendering.network_advice(program.refused, program.target)
        kind = Unfinished
        message = f"{message.rstrip('.')}. {advice}"
    explained = kind(message, output)
    explained.contained = program.contained
    explained.refused = program.refused
    explained.read = program.read
    return explained


def _neutral(text: str, program: Program) -> str:
    """Takes out secrets, and what differs between machines: addresses, folders and the commit."""
    for url in program.stand_in_urls:
        text = text.replace(url, "<provider>")
    if program.port:
        text = re.sub(rf"({LOOPBACK}):{program.port}(?!\d)", r"\1:<port>", text)
    text = _without_paths(text, program.tree)
    if commit := commit_seen(program.tree.checkout, contained=program.contained):
        text = _without_commit(text, commit)
    return secrets.without_project_secrets(text)


def _without_commit(text: str, commit: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if not commit.startswith(found["id"]):
            return found[0]
        # On a tag, `git describe` gives the tag alone.
        return "" if found[0].startswith("-") else rendering.COMMIT_TOKEN

    start = commit[:_SHORTEST_COMMIT_ID]
    if start not in text:
        return text
    return re.sub(rf"{_COMMIT_DISTANCE}?(?P<id>{re.escape(start)}[0-9a-f]*)", replacement, text)


def _without_paths(text: str, tree: Tree) -> str:
    """Puts a token in place of the tree's folders, also as JSON and URLs spell them."""
    tokens = (tree.checkout, rendering.CHECKOUT_TOKEN), (tree.root, rendering.TREE_TOKEN)
    for folder, token in tokens:
        inside_sandbox = Path(TREE, folder.relative_to(tree.root))
        for path in {str(folder), str(folder.resolve()), str(inside_sandbox)}:
            for spelling in (compact(path).decode()[1:-1], quote(path), path):
                text = text.replace(spelling, token)
    return text
