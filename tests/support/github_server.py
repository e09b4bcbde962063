"""The HTTP side of the loopback GitHub: routing, tokens, paging, faults and git's protocol.

Another test module adds an endpoint with `@route`. Its handler returns only the fields that matter;
the OpenAPI description fills in the rest, and rejects what GitHub would not send or take.
"""

import base64
import io
import json
import os
import re
import subprocess
import traceback
import zipfile
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support import github_spec

API = "/api/v3"
_ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.reply = status, {"message": message}, headers or {}


@dataclass
class Token:
    login: str
    permissions: dict

    def allows(self, needs):
        """`needs` is one permission, or several that each suffice: "a: write | b: write"."""
        granted = {"metadata": "read", **self.permissions}
        wanted = (option.strip().split(": ") for option in needs.split("|"))
        return any(granted.get(scope) in (level, "write") for scope, level in wanted)


@dataclass
class Request:
    hub: object
    method: str
    path: str
    query: dict
    body: object
    token: Token | None
    repository: object = None
    reply_headers: dict = field(default_factory=dict)

    def page(self, items):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        if page * size < len(items):
            query = urlencode({**self.query, "page": page + 1})
            self.reply_headers["Link"] = f'<{self.hub.api_url}{self.path}?{query}>; rel="next"'
        return items[(page - 1) * size : page * size]


@dataclass
class Fault:
    method: str
    pattern: str
    status: int | None
    times: int
    message: str
    headers: dict
    after_effect: bool


def route(method, template, needs="metadata: read", status=200):
    """Serve an operation. The handler gets the request and path parameters but owner and repo."""
    pattern = re.sub(r"\{(path|ref)\}$", r"(?P<\1>.+)", template)
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern))

    def register(handler):
        _ROUTES.append((method, pattern, template, needs, status, handler))
        return handler

    return register


def _answer(request):
    if request.token is None:
        raise Refusal(401, "Bad credentials")
    if request.path == "/api/graphql":
        if "enablePullRequestAutoMerge" in request.body["query"]:
            return _enable_auto_merge(request)
        assert "viewer" in request.body["query"]
        return 200, {"data": {"viewer": {"login": request.token.login}}}, {}
    for method, pattern, template, needs, status, handler in _ROUTES:
        if method != request.method or not (match := pattern.fullmatch(request.path)):
            continue
        github_spec.check_request(method, template, request.query, request.body)
        named = {name: unquote(value) for name, value in match.groupdict().items()}
        if "repo" in named:
            name = f"{named.pop('owner')}/{named.pop('repo')}"
            request.repository = request.hub.repositories.get(name)
            if request.repository is None:
                raise Refusal(404, "Not Found")
        if not request.token.allows(needs):
            raise Refusal(403, "Resource not accessible by integration")
        reply = github_spec.checked_reply(method, template, status, handler(request, **named))
        if method != "GET":
            request.hub.writes.append((method, request.path))
        return status, reply, request.reply_headers
    raise AssertionError(f"no route for {request.method} {request.path}")


def _enable_auto_merge(request):
    if not all(map(request.token.allows, ("contents: write", "pull-requests: write"))):
        raise Refusal(403, "Resource not accessible by integration")
    *_, owner, name, _, number = request.body["variables"]["url"].split("/")
    pull = request.hub.repositories[f"{owner}/{name}"].pulls[int(number)]
    pull.auto_merge_by = request.token.login
    return 200, {"data": {}}, {}


def _answer_or_fail(request):
    hub = request.hub
    hub.requests.append((request.method, request.path))
    try:
        for fault in hub.faults:
            matches = fault.method == request.method and re.search(fault.pattern, request.path)
            if matches and fault.times:
                fault.times -= 1
                if fault.after_effect:
                    _answer(request)
                raise Refusal(fault.status, fault.message, fault.headers)
        return _answer(request)
    except Refusal as refusal:
        return refusal.reply
    except Exception:
        hub.violations.append(traceback.format_exc())
        return 400, {"message": "The loopback GitHub rejects this request."}, {}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.startswith("/storage/"):
            return self._serve_artifact(hub.store / url.path.removeprefix("/storage/"))
        if not url.path.startswith("/api/"):
            return self._serve_git(url, data)
        path, query = url.path.removeprefix(API), dict(parse_qsl(url.query))
        request = Request(hub, self.command, path, query, json.loads(data or "null"), self._token())
        with hub.lock:
            status, reply, headers = _answer_or_fail(request)
        if status is None:
            return None
        body = b"" if reply is None else json.dumps(reply).encode()
        return self._send(status, {"Content-Type": "application/json", **headers}, body)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def _token(self):
        scheme, _, secret = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            secret = base64.b64decode(secret).decode().partition(":")[2]
        return self.server.hub.tokens.get(secret)

    def _serve_artifact(self, folder):
        """The storage host takes a signed address, and must never be sent GitHub's token."""
        if "Authorization" in self.headers:
            return self._send(403, {}, b"")
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in folder.iterdir():
                archive.write(file, file.name)
        return self._send(200, {}, packed.getvalue())

    def _serve_git(self, url, data):
        """Fetches only: nothing in drift-bot may push."""
        _, owner, name, rest = url.path.split("/", 3)
        repository = self.server.hub.repositories.get(f"{owner}/{name.removesuffix('.git')}")
        if repository is None or "receive-pack" in self.path:
            return self._send(404, {}, b"")
        token = self._token()
        if repository.private and not (token and token.allows("contents: read")):
            return self._send(401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b"")
        cgi = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(repository.git.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/.git/{rest}",
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=cgi, input=data, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._send(int(headers.pop("Status", "200")[:3]), headers, body)

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
