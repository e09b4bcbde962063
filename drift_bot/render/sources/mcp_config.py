"""`mcp-config`: each server in an `mcpServers` file, started as a host would start it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from drift_bot.core import files, limits, secrets
from drift_bot.core.config.load import suggest
from drift_bot.core.errors import Broken, DriftBotError, InputError, Undetermined
from drift_bot.core.mcp_config import ServerEntry, fill_in, read_servers, variables_in
from drift_bot.core.process import Child
from drift_bot.render.environment import dummy_value
from drift_bot.render.program import Program
from drift_bot.render.run import Result, Results, Run
from drift_bot.render.serve import serving
from drift_bot.render.sources import mcp

_AT_ONCE = 4
# What hosts call the folder that they were started in.
_PROJECT_VARIABLES = ("workspaceFolder", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "PWD")
# A server's own `env` may not undo these, which keep its render repeatable and observed.
_PREPENDED = {"NODE_OPTIONS": " ", "PYTHONPATH": ":"}


def read(program: Program) -> Results:
    def read_one(name: str) -> Result | DriftBotError:
        try:
            return _read_server(replace(run, source=name), servers[name], served)
        except DriftBotError as error:
            return error

    with program.open_run() as run:
        servers = _chosen_servers(run)
        with serving(run) as served, ThreadPoolExecutor(_AT_ONCE) as pool:
            return dict(zip(servers, pool.map(read_one, servers), strict=True))


def _chosen_servers(run: Run) -> dict[str, ServerEntry]:
    """Reads the file. One that the change has spoilt or deleted is that side's own fault."""
    path = run.tree.project / run.source
    if not path.is_file():
        raise Broken(f"{run.source} does not exist")
    try:
        servers = read_servers(files.read_bytes(path, limits.CONFIG_BYTES), run.source)
    except InputError as error:
        raise Broken(error.message) from error
    if not servers:
        raise Broken(f"{run.source} lists no server that is enabled")
    wanted = run.target.servers or tuple(servers)
    if missing := [name for name in wanted if name not in servers]:
        raise Broken(f"{run.source} has no server {missing[0]}. {suggest(missing[0], servers)}")
    return {name: servers[name] for name in wanted}


def _read_server(run: Run, server: ServerEntry, served: Child | None) -> Result:
    if not server.command:
        assert server.url
        if server.transport in ("sse", "ws", "websocket"):
            raise Undetermined(
                f"`{run.source}` uses the transport {server.transport}, which drift-bot does not "
                "speak. Name the others in the target's `servers`."
            )
        return mcp.read_url(run, server.url, server.headers, served)
    secrets.remember_credentials(server.env)
    variables = _variables(run, server)
    command = [fill_in(word, variables) for word in (server.command, *server.args)]
    folder = run.tree.project / fill_in(server.cwd or ".", variables)
    env = dict(run.env)
    for name, text in server.env.items():
        value = fill_in(text, variables)
        if name in _PREPENDED:
            env[name] = _PREPENDED[name].join(filter(None, [env.get(name), value]))
        elif name not in run.target.env:
            env[name] = value
    exists = (folder / command[0]).is_file() or shutil.which(command[0], path=env.get("PATH"))
    if not (server.args or exists) and " " in command[0]:
        command = ["/bin/sh", "-c", command[0]]  # a whole command line, as Cursor allows
    with replace(run, env=env).start(command, cwd=folder, stdin=True) as child:
        return mcp.read_stdio(run, child)


def _variables(run: Run, server: ServerEntry) -> dict[str, str]:
    """Gives the run's variables, and a dummy for each other one that the entry names.

    The job's own variables are never among them.
    """
    texts = [server.command or "", server.cwd or "", *server.args, *server.env.values()]
    dummies = {}
    for text in texts:
        for name in variables_in(text):
            # Inside a longer text, a bare $NAME is for a shell to fill in.
            if f"${name}" not in text or text == f"${name}":
                dummies[name] = dummy_value(name)
    folders = dict.fromkeys(_PROJECT_VARIABLES, str(run.tree.project))
    return {**dummies, **folders, "userHome": run.env.get("HOME", ""), **run.env}
