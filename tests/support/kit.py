"""A small agent whose tools come from `kit`, a package with releases made for the tests."""

import base64
import contextlib
import hashlib
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.utils import canonicalize_name

from drift_bot.measure.install import Installed
from tests.support.repos import Repo
from tests.support.wheels import offline, wheel

CONFIG = '[targets.agent]\nimport = "tools:TOOLS"\n'
TOOLS = 'import kit\nTOOLS = [kit.tool("search", "Find things.")]\n'

MAKER = """
def tool(name, description):
    schema = {"type": "object", "properties": {"q": {"type": "string", **EXTRA}}}
    return {"name": name, "description": description, "input_schema": schema}
"""
HARMLESS, COSMETIC, BREAKING, CRASHING, UNSTABLE = "1.1", "1.2", "2.0", "3.0", "4.0"
_RELEASES = {
    "1.0": "EXTRA = {}",
    HARMLESS: "EXTRA = {}",
    COSMETIC: "EXTRA = {'title': 'Q'}",
    BREAKING: "EXTRA = {'maxLength': 3}",
    CRASHING: "raise ImportError('kit is gone')",
    UNSTABLE: "import uuid; EXTRA = {'description': f'Request {uuid.uuid4()}'}",
}


def publish_kit(folder):
    for version, source in _RELEASES.items():
        wheel(folder, "kit", version, source + MAKER)
    for version in ("1.0", "2.0"):
        wheel(folder, "bystander", version)
    return folder


class KitRepo(Repo):
    """Its first commit pins kit 1.0 in requirements.txt."""

    def __init__(self, tmp_path, files=None, name="repo"):
        super().__init__(tmp_path / name)
        self.wheels = publish_kit(tmp_path / "wheels")
        self.commit(
            {"drift-bot.toml": CONFIG, "tools.py": TOOLS, **self.pins(kit="1.0"), **(files or {})}
        )

    def pins(self, file="requirements.txt", **versions):
        lines = [f"{name}=={version}\n" for name, version in versions.items()]
        return {file: offline(self.wheels) + "".join(lines)}

    def bump(self, version, files=None):
        return self.commit({**self.pins(kit=version), **(files or {})})


def _sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextlib.contextmanager
def package_index(folder, password=None, answer=None):
    """Serve `folder` as a simple index on loopback. `answer(handler)` can take over a request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            expected = "Basic " + base64.b64encode(f"user:{password}".encode()).decode()
            name = self.path.strip("/").rpartition("/")[2]
            links = [
                f'<a href="/files/{w.name}#sha256={_sha256(w)}">{w.name}</a>'
                for w in sorted(folder.glob("*.whl"))
                if canonicalize_name(w.name.partition("-")[0]) == name
            ]
            if answer and answer(self):
                return
            if password and self.headers.get("Authorization") != expected:
                self.send_error(401)
            elif (folder / name).is_file():
                self.reply((folder / name).read_bytes(), "application/octet-stream")
            elif links:
                self.reply(f"<!DOCTYPE html>{''.join(links)}".encode(), "text/html")
            else:
                self.send_error(404)

        do_HEAD = do_GET

        def reply(self, body, kind):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/simple"
        finally:
            server.shutdown()


@pytest.fixture
def runs(monkeypatch):
    """How often each tree is run, by the checks that `Repo.check` makes in this process."""
    counts, after_run = Counter(), Installed._after_run

    def counted(installed, written):
        counts[installed.context.folder] += 1
        after_run(installed, written)

    monkeypatch.setattr(Installed, "_after_run", counted)
    return counts
