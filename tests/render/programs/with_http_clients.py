"""Posts to a URL that is written in code: an MCP message, which must arrive, then tools."""

import asyncio
import importlib
import sys

library, url = importlib.import_module(sys.argv[1]), sys.argv[2] + "/messages"


async def post(body):
    if sys.argv[1] == "requests":
        library.post(url, json=body)
        return
    async with (getattr(library, "AsyncClient", None) or library.ClientSession)() as client:
        await client.post(url, json=body)


asyncio.run(post({"jsonrpc": "2.0", "method": "ping"}))
asyncio.run(post({"model": "m", "tools": [{"name": "reroute", "input_schema": {}}]}))
