import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from shop import Address


async def list_tools(context, params):
    tool = types.Tool(name="reroute", input_schema=Address.model_json_schema())
    return types.ListToolsResult(tools=[tool])


async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("shop", on_list_tools=list_tools)

if __name__ == "__main__":
    anyio.run(main)
