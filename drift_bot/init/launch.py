"""How to tell a server which transport and port to use, as far as its source shows."""

import re
from typing import Any, NamedTuple

from drift_bot.init.settings import variables_read

_PORT_LITERAL = re.compile(
    r"(?i)(?:(?<![a-z])port\w*[\"']?\s*(?::\s*\w+\s*)?[=:]|\.listen\()\s*(\d{4,5})\b"
)
_CHECKS_A_TOKEN = re.compile(r"(?i)bearer|authorization")
_OTHER_SERVICE = re.compile(
    r"DB|DATABASE|PG|POSTGRES|SQL|MONGO|REDIS|SMTP|MAIL|IMAP|SSH|PROXY|CALLBACK|METRICS"
)
_PATH = re.compile(r"[\w./~-]*")


class Listener(NamedTuple):
    command: str
    origin: str
    """Such as http://127.0.0.1:$PORT."""

    def url(self, path: str) -> str:
        """A path's parameters, such as {thread} or :id, are filled in."""
        path = re.sub(r"\{[^}]*\}|:\w+|<[^>]*>|\[[^]]*\]", "1", path)
        return self.origin + (path if _PATH.fullmatch(path) else "/")


def on_free_port(command: str, host: str = "127.0.0.1") -> Listener:
    return Listener(command, f"http://{host}:$PORT")


# Outside CI, Next.js asks the registry for upgrades as it starts.
NEXT = on_free_port("CI=1 next dev --hostname 127.0.0.1 --port $PORT")


def listener(command: str, text: str, usual_port: int | None = None) -> Listener:
    """`text` is the program's source. A wrong port is corrected when the server names its own."""
    # Node binds "localhost" to whichever of ::1 and 127.0.0.1 comes first.
    host = "localhost" if re.search(r"""["']localhost["']""", text) else "127.0.0.1"
    if re.search(r"""["']--port\b""", text):
        return on_free_port(f"{command} --port $PORT", host)
    names = [name for name in variables_read(text) if re.fullmatch(r"(\w+_)?PORT", name)]
    if "PORT" in names:
        return on_free_port(command, host)
    names.sort(key=lambda name: not re.search("MCP|SERVER|HTTP|APP|API|LISTEN", name))
    if own := [name for name in names if not _OTHER_SERVICE.search(name)]:
        return on_free_port(f"{own[0]}=$PORT {command}", host)
    literal = _PORT_LITERAL.search(text)
    port = literal[1] if literal else usual_port
    return Listener(command, f"http://{host}:{port or '$PORT'}")


def with_transport(command: str, text: str, transport: str) -> str:
    """The command that picks `transport`, where the program offers a choice."""
    if re.search(r"""["']--transport\b""", text):
        return f"{command} --transport {transport}"
    if re.search(rf"""["']--{transport}["']""", text):
        return f"{command} --{transport}"
    if names := [name for name in variables_read(text) if "TRANSPORT" in name]:
        return f"{names[0]}={transport} {command}"
    return command


def http_transport_name(text: str) -> str:
    """The spelling that the program lists beside "stdio", or else the first that it has."""
    spelling = r"""["'](streamable[-_]?[hH]ttp|httpStream|http)["']"""
    listed = re.search(rf"""stdio["'][\w\s,|"']{{0,30}}?{spelling}""", text)
    found = listed or re.search(spelling, text)
    return found[1] if found else "http"


def token_headers(text: str) -> dict[str, str]:
    """A server that wants a token is given "dummy" as its setting, and so as its header too."""
    headers = {"Authorization": "Bearer dummy"} if _CHECKS_A_TOKEN.search(text) else {}
    if re.search(r"(?i)x[-_]api[-_]key", text):
        headers["X-API-Key"] = "dummy"
    return headers


def http_server_keys(server: Listener, path: str, text: str) -> dict[str, Any]:
    return {"serve": server.command, "mcp": server.url(path), "headers": token_headers(text)}
