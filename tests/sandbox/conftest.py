import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def production():
    """A loopback server in the place of a real service. `got` has the bodies that reached it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.got.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"real")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def unix_server():
    """Makes a listening socket at a path."""
    servers = []

    def listen(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        servers.append(socket.socket(socket.AF_UNIX))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(path.parent)  # the whole path may be too long for a socket's address
            servers[-1].bind(path.name)
        servers[-1].listen()

    yield listen
    for server in servers:
        server.close()
