from langchain_core.tools import tool
from shop import FUNCTIONS, SYSTEM, Address

TOOLS = [tool(FUNCTIONS[0]), FUNCTIONS[1], Address]

if __name__ == "__main__":
    from langchain_openai import ChatOpenAI

    ChatOpenAI(model="gpt-x").bind_tools(TOOLS).invoke([("system", SYSTEM), ("user", "hi")])
