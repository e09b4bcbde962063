"""The files in which MCP hosts list their servers: `.mcp.json` and its relatives."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from drift_bot.core import limits, parse
from drift_bot.core.errors import InputError

MOST_SERVERS = 100

# Claude, Cursor and most others; VS Code; Zed.
_SERVER_TABLES = ("mcpServers", "servers", "context_servers")
# Windsurf and Gemini CLI have their own names for the address.
_URL_KEYS = ("url", "serverUrl", "httpUrl")
# ${NAME}, ${NAME:-default}, the editors' ${env:NAME} and ${input:name}, and $NAME.
_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:.-]+?)(?::-([^}]*))?\}|\$([A-Za-z_]\w*)")


class ServerEntry(msgspec.Struct, frozen=True):
    """One server as it is written, with its variables not yet filled in."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    transport: str | None = None

    def __post_init__(self) -> None:
        if not self.command and not self.url:
            raise ValueError('it needs a "command" or a "url"')


def read_servers(data: bytes, origin: str) -> dict[str, ServerEntry]:
    """Read the servers that are not disabled, by name."""
    with parse.as_input_error(origin):
        parse.check_size(data, limits.CONFIG_BYTES)
        table = _server_table(parse.jsonc(data))
    if table is None:
        raise InputError(f'{origin}: has no "mcpServers" object.')
    if len(table) > MOST_SERVERS:
        raise InputError(f"{origin}: past the limit of {MOST_SERVERS} servers.")
    servers = {}
    for name, entry in table.items():
        if not name or not isinstance(entry, dict):
            raise InputError(f'{origin}: the server "{name}" must be an object with a name.')
        if entry.get("disabled") is True or entry.get("enabled") is False:
            continue
        try:
            servers[name] = msgspec.convert(_usual_form(entry), ServerEntry)
        except msgspec.ValidationError as error:
            raise InputError(f'{origin}: the server "{name}": {error}.') from error
    return servers


def _server_table(document: object) -> dict[str, Any] | None:
    if not isinstance(document, dict):
        return None
    for key in _SERVER_TABLES:
        if isinstance(table := document.get(key), dict):
            return table
    # A plug-in's file, and LangChain's, have the servers at the top.
    if document and all(map(_is_server, document.values())):
        return document
    return _server_table(document.get("mcp"))


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and bool(entry.keys() & {"command", *_URL_KEYS})


def _usual_form(entry: dict[str, Any]) -> dict[str, Any]:
    """Spell a server's fields as `ServerEntry` does, whichever host the file is for."""
    usual = {key: value for key, value in entry.items() if value is not None}
    usual["url"] = next((usual[key] for key in _URL_KEYS if key in usual), None)
    usual["transport"] = usual.get("type") or usual.get("transport")
    if isinstance(args := usual.get("args"), list):
        usual["args"] = [_as_text(argument) for argument in args]
    if isinstance(env := usual.get("env"), dict):
        usual["env"] = {name: _as_text(value) for name, value in env.items() if value is not None}
    return usual


def _as_text(value: object) -> object:
    """Hosts written in JavaScript take a number or a boolean where text is meant."""
    return str(value).lower() if isinstance(value, int | float) else value


def variables_in(text: str) -> list[str]:
    """List the variables that `text` names with no default."""
    return [match[1] or match[3] for match in _VARIABLE.finditer(text) if match[2] is None]


def fill_in(text: str, variables: Mapping[str, str]) -> str:
    """Put in each variable's value, or its default. One with neither stays as it is written."""

    def value(match: re.Match[str]) -> str:
        known = variables.get(match[1] or match[3])
        if match[2] is not None:
            return known or match[2]
        return match[0] if known is None else known

    return _VARIABLE.sub(value, text)
