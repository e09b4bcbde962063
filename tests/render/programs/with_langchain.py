from langchain_core.tools import tool
from shop import FUNCTIONS, Address

TOOLS = [tool(FUNCTIONS[0]), FUNCTIONS[1], Address]

if __name__ == "__main__":
    from langchain_openai import ChatOpenAI

    ChatOpenAI(model="gpt-x").bind_tools(TOOLS, tool_choice="none").invoke(
        [("system", "You bind tools."), ("user", "hi")]
    )
