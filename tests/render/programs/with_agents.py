from agents import Agent, Runner, WebSearchTool, function_tool
from shop import FUNCTIONS


@function_tool(is_enabled=False)
def retired() -> str:
    return "never listed"


TOOLS = [*map(function_tool, FUNCTIONS), retired, WebSearchTool()]
agent = Agent(name="shop", instructions="You search the web.", model="gpt-x", tools=TOOLS)

if __name__ == "__main__":
    Runner.run_sync(agent, "hi")
