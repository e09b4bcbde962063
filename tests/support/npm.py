"""Tiny real npm packages on a loopback registry, and the package managers that install them."""

import base64
import contextlib
import gzip
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Registry:
    def __init__(self):
        self.url = None
        self._packages = {}
        self._tarballs = {}

    def publish(self, name, version, source="", date="2020-01-01", **manifest):
        """Its index.js exports `version` and whatever `source` adds. `bin` may name that file."""
        manifest = {"name": name, "version": version, **manifest}
        index = f"#!/usr/bin/env node\nexports.version = {version!r};\n{source}\n"
        data = _tarball({"package.json": json.dumps(manifest), "index.js": index})
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self._tarballs[path] = data
        dist = {
            "tarball": self.url + path,
            "shasum": hashlib.sha1(data).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode(),
        }
        package = self._packages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
        scripted = {"hasInstallScript": True} if "scripts" in manifest else {}
        package["versions"][version] = {**manifest, **scripted, "dist": dist}
        package["time"][version] = f"{date}T00:00:00.000Z"
        package["dist-tags"] = {"latest": version}

    def answer(self, path):
        if path in self._packages:
            return json.dumps(self._packages[path]).encode()
        return self._tarballs.get(path)

    def settings(self):
        """The files that point every package manager here."""
        return {
            ".npmrc": f"registry={self.url}\n",
            ".yarnrc": f'registry "{self.url}"\n',
            ".yarnrc.yml": f'npmRegistryServer: "{self.url}"\nunsafeHttpWhitelist: [127.0.0.1]\n',
        }


@contextlib.contextmanager
def npm_registry():
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = registry.answer(unquote(self.path))
            self.send_response(200 if body else 404)
            body = body or b'{"error": "Not found"}'
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()


def _tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(packed.getvalue(), mtime=0)
