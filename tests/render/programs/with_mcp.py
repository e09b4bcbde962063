import os
from contextlib import asynccontextmanager

from shop import cancel, reroute

try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server


@asynccontextmanager
async def lifespan(server):
    server.add_tool(cancel)
    yield


print("starting up", end="", flush=True)
server = Server("shop", instructions="Prices are in €.", lifespan=lifespan)
server.add_tool(reroute)

if __name__ == "__main__":
    if "PORT" in os.environ:
        server.run("streamable-http", port=int(os.environ["PORT"]))
    else:
        server.run()
