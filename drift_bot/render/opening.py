"""Opening a run: its sandbox, its stand-in and its variables."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from drift_bot import sandbox
from drift_bot.core import shell
from drift_bot.core.addresses import LOOPBACK, WEB_PORTS
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.tree import Tree
from drift_bot.git.neutral import neutral_git_files, object_folders
from drift_bot.render import environment, tls
from drift_bot.render.dummies import NOWHERE
from drift_bot.render.rendering import FIRST_SEEDS, Seeds
from drift_bot.render.run import Run
from drift_bot.render.sources.serve import port_for
from drift_bot.render.stand_in import StandIn
from drift_bot.render.traces import COMMON_PORTS, MODEL_PORTS, Traces, WayIn

_URL_PORT = re.compile(r"https?://[^/\s:]+:(\d{1,5})")
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")

_ways_in: dict[tuple[Path, str, str | None], WayIn] = {}
"""What each tree's program has turned out to need."""


def new_traces(tree: Tree, target: Target) -> Traces:
    return Traces(_ways_in.get(_key(tree, target), WayIn()))


@contextmanager
def open_run(
    tree: Tree, target: Target, seeds: Seeds = FIRST_SEEDS, traces: Traces | None = None
) -> Iterator[Run]:
    traces = traces or new_traces(tree, target)
    way_in = traces.way_in
    contained = not sandbox.obstacle()
    port = port_for(target, contained=contained) if target.serve else None
    # Outside a sandbox nothing shows which ports a program tried, so the likely ones are taken.
    usual_ports = WEB_PORTS if contained else MODEL_PORTS
    certificates = tls.trusted_certificates(with_the_machines=bool(target.network))
    files = {}
    if contained:
        files = dict.fromkeys(_certificate_files(tree), certificates)
        files |= neutral_git_files(tree.checkout)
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
        files=files,
    )

    with ExitStack() as stack:
        box = stack.enter_context(sandbox.open_sandbox(options))
        stack.callback(stand_in.close)
        stand_in.own_port = int(box.own_address.rpartition(":")[2])
        if on_request := tree.on_request:
            stand_in.on_request = lambda request: on_request(request, box.scratch)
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
    model_ports = {*MODEL_PORTS, *COMMON_PORTS, *in_settings} - set(WEB_PORTS)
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
