from pydantic_ai import Agent
from shop import FUNCTIONS, SYSTEM, Address

agent = Agent(instructions=SYSTEM, tools=FUNCTIONS)
reader = Agent(instructions="Read the address.", output_type=Address)
writer = Agent(instructions="Write to the customer.", tools=FUNCTIONS[1:])
unused = Agent(instructions="Settle disputes.")

if __name__ == "__main__":
    agent.run_sync("hi", model="anthropic:claude-x")
    address = reader.run_sync("hi", model="openai-chat:gpt-x").output
    writer.run_sync(address.street, model="google:gemini-x")
