from langchain_core.tools import tool
from shop import FUNCTIONS, SYSTEM

TOOLS = [tool(function) for function in FUNCTIONS]

if __name__ == "__main__":
    from langchain_openai import ChatOpenAI

    ChatOpenAI(model="gpt-x").bind_tools(TOOLS).invoke([("system", SYSTEM), ("user", "hi")])
