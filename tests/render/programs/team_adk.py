import asyncio

from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from shop import FUNCTIONS


def agent(name, **keys):
    return Agent(name=name, model="gemini-2.5-flash", instruction="You run a shop.", **keys)


leaf = {"disallow_transfer_to_parent": True, "disallow_transfer_to_peers": True}
root_agent = agent(
    "desk",
    tools=[AgentTool(agent("translator"))],
    sub_agents=[agent("billing", tools=FUNCTIONS[1:], **leaf), agent("shipping", tools=FUNCTIONS)],
)
asyncio.run(InMemoryRunner(root_agent).run_debug("hi", quiet=True))
