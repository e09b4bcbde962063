"""`mcp`: a server on stdio, or one at a URL."""

from collections.abc import Mapping

from drift_bot.core.process import Child
from drift_bot.render.mcp.endpoint import Endpoint
from drift_bot.render.mcp.http import HttpTransport
from drift_bot.render.mcp.session import list_tools
from drift_bot.render.mcp.stdio import StdioTransport
from drift_bot.render.run import Result, Run
from drift_bot.render.sources.serve import serving


def read(run: Run) -> Result:
    with serving(run) as server:
        if not run.target.url:
            with run.start(stdin=True) as child:
                return read_stdio(run, child)
        result = read_url(run, run.target.url, run.target.headers, server)
    return result._replace(output=server.output) if server else result


def read_stdio(run: Run, child: Child) -> Result:
    return list_tools(run, StdioTransport(run, child), child)


def read_url(run: Run, url: str, headers: Mapping[str, str], server: Child | None) -> Result:
    endpoint = Endpoint.of(run, url, headers)
    with HttpTransport(run, endpoint) as transport:
        result = list_tools(run, transport, None if endpoint.is_remote else server)
    return result._replace(remote=url) if endpoint.is_remote else result
