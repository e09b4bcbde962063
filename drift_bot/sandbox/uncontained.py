"""The next best to a sandbox, where the system allows no namespaces.

Programs get the answerer as their proxy, and a guard keeps Python and Node from going around it.
The machine's files, and the services on its loopback addresses, stay within their reach.
"""

import json
import os
import re
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from drift_bot.core import reaper
from drift_bot.core.addresses import Address, allowed_addresses
from drift_bot.core.folders import file_stamps
from drift_bot.core.process import Child, Command
from drift_bot.sandbox.interface import Sandbox, SandboxOptions
from drift_bot.sandbox.sockets import handling

_GUARD = Path(__file__).parent / "guard"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
# Installed packages, which are many and which a program does not keep its state in.
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__", ".git")


@contextmanager
def open_sandbox(options: SandboxOptions) -> Iterator["Uncontained"]:
    listeners = [socket.create_server(("127.0.0.1", 0))]
    for port in options.answered_ports:
        with suppress(OSError):  # somebody has it, or it takes root
            listeners.append(socket.create_server(("127.0.0.1", port)))
    handlers = {each: options.answerer.listen_on(each, _address_of) for each in listeners}
    with handling(handlers), tempfile.TemporaryDirectory(prefix="drift-bot-") as scratch:
        sandbox = Uncontained(options, Path(scratch), listeners[0].getsockname()[1])
        try:
            yield sandbox
        finally:
            sandbox.remove_new_files()


def _address_of(connection: socket.socket) -> Address:
    return Address.of(*connection.getsockname())


class Uncontained(Sandbox):
    contained = False

    def __init__(self, options: SandboxOptions, scratch: Path, port: int) -> None:
        self.scratch = scratch
        self.own_address = f"http://127.0.0.1:{port}"
        self.new_socket = socket.socket
        self._options = options
        self._port = port
        self._files_at_first = self._files()

    def start(self, command: Command, cwd: Path, env: Mapping[str, str], **options: Any) -> Child:
        named = allowed_addresses(self._options.network)
        allowed = [one for one in named if not self._options.answerer.stands_for(one.host)]
        direct = ["127.0.0.1", "localhost", *(one.host.replace("*.", ".") for one in allowed)]
        node_guard = json.dumps(str(_GUARD / "guard.cjs"), ensure_ascii=False)
        guarded = {
            **env,
            **dict.fromkeys(_PROXY_VARIABLES, self.own_address),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(direct)),
            "NODE_OPTIONS": f"--require {node_guard} {env.get('NODE_OPTIONS', '')}".strip(),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_GUARD), env.get("PYTHONPATH")])),
            "DRIFT_BOT_GUARD_PORT": str(self._port),
            "DRIFT_BOT_GUARD_ALLOWS": " ".join(f"{one.host}:{one.port}" for one in allowed),
            "DRIFT_BOT_GUARD_LOG": str(self.scratch / "refused"),
        }
        return Child(command, cwd=cwd, env=guarded, **options)

    def processes(self) -> list[str]:
        # The path of the log is in their environment, and in no other run's.
        return [f"/proc/{pid}" for pid in reaper.family(str(self.scratch / "refused"))]

    def written(self) -> dict[Path, Path]:
        changed = self._files().items() - self._files_at_first.items()
        return {Path(path): Path(path) for path, _ in changed}

    def remove_new_files(self) -> None:
        """Otherwise the next run would resume a conversation that this one saved."""
        for path in self._files().keys() - self._files_at_first.keys():
            with suppress(OSError):
                Path(path).unlink()

    def _files(self) -> dict[str, tuple[int, int]]:
        return file_stamps(self._options.tree.root, skip=_NOT_SEARCHED)

    def refused(self) -> set[Address]:
        log = self.scratch / "refused"
        text = log.read_text(errors="replace") if log.exists() else ""
        return {Address.of(host, int(port)) for host, port in re.findall(r"(?m)^(.*):(\d+)$", text)}
