"""The keys of a target. `--help` reads this file, so it imports nothing slow."""

from typing import Literal, NamedTuple


class SourceKey(NamedTuple):
    """A source of tools. Its config key, its flag and its reader all follow from this."""

    module: str
    """The module of `render.sources` whose `read` renders it."""
    metavar: str
    help: str
    sees_requests: bool = False
    """Whether it sees whole model requests, and not only tool definitions."""


class SettingKey(NamedTuple):
    """The flag of one of `Target`'s own fields, and what a change to its value affects."""

    affects: Literal["install", "render", "nothing"]
    metavar: str
    help: str
    form: Literal["text", "number", "count", "switch", "repeated", "names", "assignments"] = "text"
    """The last three can be repeated. `names` can also be separated by commas."""


SOURCES = {
    "import": SourceKey("imported", "MODULE:NAME", "tools, or a callable that gives them."),
    "mcp": SourceKey("mcp", "COMMAND|URL", "an MCP server, on stdio or Streamable HTTP."),
    "mcp-config": SourceKey("mcp_config", "FILE", "each server in an mcpServers file."),
    "command": SourceKey("command", "COMMAND", "a command that writes the tools as JSON."),
    "capture": SourceKey("capture", "COMMAND", "a program's model requests.", sees_requests=True),
}
SETTINGS = {
    "path": SettingKey("nothing", "FOLDER", "The project's folder, from the repository's root."),
    "python": SettingKey("install", "VERSION", "The interpreter, for both sides."),
    "lock": SettingKey("install", "FILE", "The lock file, where there are several."),
    "extras": SettingKey("install", "NAME", "An extra to install.", "names"),
    "groups": SettingKey("install", "NAME", "A dependency group to install.", "names"),
    "install": SettingKey("install", "COMMAND", "Install with this, not from the lock file."),
    "as-of": SettingKey("install", "BLOB@DATE", "Install this manifest as of that day."),
    "build": SettingKey("render", "COMMAND", "Run this after installing."),
    "serve": SettingKey("render", "COMMAND", "Start this first, with a free PORT."),
    "requests": SettingKey("render", "N", "The most model requests to record.", "count"),
    "run-tools": SettingKey("render", "NAME", "Call only this tool for real.", "names"),
    "answers": SettingKey("render", "TEXT", 'What the model says in place of "ok".', "repeated"),
    "unreached": SettingKey("render", "NAME", "An agent that no target reaches.", "repeated"),
    "partial": SettingKey("nothing", "", "Let runs that end early alike pass.", "switch"),
    "capabilities": SettingKey("render", "NAME", "An MCP client capability to declare.", "names"),
    "servers": SettingKey("render", "NAME", "Only this server of mcp-config.", "names"),
    "headers": SettingKey("render", "K=V", "A header for MCP, as K='$VARIABLE'.", "assignments"),
    "env": SettingKey("render", "K=V", "A variable for the program.", "assignments"),
    "network": SettingKey("render", "HOST[:PORT]", "An address that runs may reach.", "names"),
    "inputs": SettingKey("render", "PATH", "Another path that the target reads.", "repeated"),
    "timeout": SettingKey("nothing", "SECONDS", "Time limit of one run.", "number"),
    "install-timeout": SettingKey("nothing", "SECONDS", "Time limit of one install.", "number"),
    "model": SettingKey("nothing", "PROVIDER:MODEL", "The model to price."),
    "fail-on": SettingKey("nothing", "VERDICT", "A verdict that fails the gate.", "names"),
}


def field_name(key: str) -> str:
    return "import_" if key == "import" else key.replace("-", "_")


def _fields(affects: str) -> tuple[str, ...]:
    return tuple(field_name(key) for key, setting in SETTINGS.items() if setting.affects == affects)


# The attributes of a Target that decide what is installed, and what is then rendered.
INSTALL_FIELDS = _fields("install")
RENDER_FIELDS = ("source", *_fields("render"))
