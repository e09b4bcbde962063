from fastmcp import FastMCP
from shop import FUNCTIONS


async def build():
    return server


server = FastMCP("shop", tools=FUNCTIONS, list_page_size=1)

if __name__ == "__main__":
    server.run()
