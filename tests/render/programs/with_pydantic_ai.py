from pydantic_ai import Agent
from shop import FUNCTIONS, SYSTEM

agent = Agent("anthropic:claude-x", instructions=SYSTEM, tools=FUNCTIONS)

if __name__ == "__main__":
    agent.run_sync("hi")
