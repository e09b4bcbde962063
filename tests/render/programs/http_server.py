"""An MCP server on Streamable HTTP, whose manner the path of its URL picks."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STATELESS = "2026-07-28"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.respond(200, Content_Type="text/event-stream")
        if self.path == "/late":
            assert self.server.listed.wait(120)
            self.server.extra = ["late"]
            self.event({"method": "notifications/tools/list_changed"})
            self.event({"id": 2, "method": "ping"})

    def do_DELETE(self):
        self.server.ended.set()
        self.respond(200)

    def event(self, message):
        lines = json.dumps({"jsonrpc": "2.0", **message}, indent=1).split("\n")
        data = "".join(f"data: {line}\r\n" for line in lines)
        self.wfile.write(f": alive\r\n\r\nevent: message\r\n{data}\r\n".encode())

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        token = self.headers.get("Authorization", "")
        self.server.tokens.add(token)
        if self.path.strip("/").isdigit():
            return self.respond(int(self.path.strip("/")), f"refused {token}".encode())
        if self.path in ("/slash", "/away"):
            away = f"http://localhost:{self.server.server_port}/json"
            return self.respond(307, Location="/json" if self.path == "/slash" else away)
        if self.path == "/page":
            return self.respond(200, b"<html>", Content_Type="text/html")
        if "method" not in message:
            self.server.answered[message["id"]].set()
        if "id" not in message or "method" not in message:
            return self.respond(202)
        return self.answer(message, token)

    def answer(self, request, token):
        method, session = request["method"], {}
        if self.path == "/stateless" and self.headers.get("Mcp-Method") != method:
            error = {"code": -32022, "message": "no", "data": {"supported": [STATELESS]}}
            return self.respond(400, json.dumps({"id": None, "error": error}).encode())
        if self.path in ("/events", "/late"):
            session = {"Mcp_Session_Id": "s1"}
            given = self.headers.get("Mcp-Session-Id"), self.headers.get("MCP-Protocol-Version")
            if method != "initialize" and given != ("s1", "2025-06-18"):
                return self.respond(404)
        reply = {"id": request["id"], "result": self.result(request, token)}
        if not session:
            return self.respond(200, json.dumps(reply).encode(), Content_Type="application/json")
        self.respond(200, Content_Type="text/event-stream; charset=utf-8", **session)
        if method == "tools/list":
            self.event({"id": 1, "method": "roots/list"})
            assert self.server.answered[1].wait(120)
        if self.path == "/late" and request["params"].get("cursor"):
            # The last page is held back until the client has heard that it is out of date.
            self.server.listed.set()
            assert self.server.answered[2].wait(120)
        return self.event(reply)

    def result(self, request, token):
        if request["method"] != "tools/list":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": self.path not in ("/events", "/late")}},
                "instructions": f"You are {token.rpartition(' ')[2] or 'anonymous'}.",
            }
        cursor = request["params"].get("cursor")
        names = ["b", *self.server.extra] if cursor else [os.environ.get("FIRST", "a")]
        tools = [{"name": name, "description": "é", "inputSchema": {}} for name in names]
        return {"tools": tools, "nextCursor": None if cursor else "2"}


def make_server(port):
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.extra, server.tokens = [], set()
    server.listed, server.ended = threading.Event(), threading.Event()
    server.answered = {1: threading.Event(), 2: threading.Event()}
    return server


if __name__ == "__main__":
    server = make_server(int(sys.argv[1]))
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
