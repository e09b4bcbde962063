import os
from contextlib import asynccontextmanager

import anyio
import uvicorn
from shop import cancel, reroute

try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server


@asynccontextmanager
async def lifespan(server):
    server.add_tool(cancel)
    yield


def build():
    server = Server("shop", instructions="Prices are in €.", lifespan=lifespan)
    server.add_tool(reroute)
    return server


async def serve_both_ways():
    """With sessions and events at /mcp, and stateless in plain JSON at /json."""
    stateless = build()
    app = server.streamable_http_app()
    options = {"streamable_http_path": "/json", "stateless_http": True, "json_response": True}
    app.routes.extend(stateless.streamable_http_app(**options).routes)
    async with stateless.session_manager.run():
        await uvicorn.Server(uvicorn.Config(app, port=int(os.environ["PORT"]))).serve()


print("starting up", end="", flush=True)
server = build()

if __name__ == "__main__":
    if "PORT" in os.environ:
        anyio.run(serve_both_ways)
    else:
        server.run()
