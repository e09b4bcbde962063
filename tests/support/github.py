"""A small stateful GitHub on loopback, laid out as an Enterprise server, over real git.

Import the `hub` fixture into a conftest.py to use it.
"""

import itertools
import os
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer

import pytest

from tests.support import github_routes, github_spec  # noqa: F401  (registers the routes)
from tests.support.github_server import API, Fault, Handler, Token
from tests.support.github_state import ACTIONS_BOT, FakeRepository

_SCOPES = ("actions", "contents", "issues", "pull-requests", "statuses")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    # This also spares each request two searches of the whole environment for a proxy.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
    monkeypatch.setenv("no_proxy", f"127.0.0.1,{direct}")
    with FakeGitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
def waits(monkeypatch):
    """The seconds that drift-bot, in this process, would have waited for GitHub."""
    asked = []
    for module in ("github.client", "scan.publish"):
        monkeypatch.setattr(f"drift_bot.{module}.sleep", asked.append)
    return asked


class FakeGitHub:
    def __init__(self, folder):
        github_spec.description()
        self.folder = folder
        self.store = folder / "store"
        """Holds `artifacts/RUN/NAME/` and `caches/KEY/`."""
        self.repositories = {}
        self.tokens = {}
        self.faults = []
        self.requests = []
        self.writes = []
        """The method and path of each request that changed something."""
        self.violations = []
        self.lock = threading.RLock()
        self.ids = itertools.count(1000)
        # Behind the real clock, which the code under test reads, however fast a test runs.
        self._clock = datetime.now(UTC) - timedelta(hours=1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.api_url = self.url + API
        self.token = self.add_token(dict.fromkeys(_SCOPES, "write"))
        self.read_token = self.add_token(dict.fromkeys(_SCOPES, "read"))

    def __enter__(self):
        self._serving = self._serve(self._server)
        self._serving.__enter__()
        return self

    def __exit__(self, *_):
        self._serving.__exit__(None, None, None)
        assert not self.violations, "\n".join(self.violations)

    def also_serve(self, listener):
        """Answer on another listening socket too, such as one in a network namespace."""
        server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = listener
        return self._serve(server)

    @contextmanager
    def _serve(self, server):
        server.hub = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with server:
            try:
                yield
            finally:
                server.shutdown()

    def now(self, days_ago=0):
        """A timestamp. The clock moves a second each time, so that things have an order."""
        self._clock += timedelta(seconds=1)
        return f"{self._clock - timedelta(days=days_ago):%Y-%m-%dT%H:%M:%SZ}"

    def add_token(self, permissions, login=ACTIONS_BOT):
        secret = f"ghs_loopback{next(self.ids)}"
        self.tokens[secret] = Token(login, permissions)
        return secret

    def add_repository(self, name, files=None, **settings):
        """A repository whose first commit holds `files`; with none, it has no commit yet."""
        repository = self.repositories[name] = FakeRepository(self, name, **settings)
        if files is not None:
            repository.git.commit(files)
        return repository

    def fail(
        self, method, pattern, status=502, *, times=1, message="", headers=None, after_effect=False
    ):
        """Fail the next requests whose path matches. A status of None drops the connection.

        With `after_effect` the request is carried out first, so only its reply is lost.
        """
        self.faults.append(Fault(method, pattern, status, times, message, headers, after_effect))

    def env(self, token=None):
        return {
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_API_URL": self.api_url,
            "GITHUB_TOKEN": token or self.token,
        }
