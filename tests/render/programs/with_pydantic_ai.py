from pydantic_ai import Agent
from shop import FUNCTIONS, SYSTEM, Address

agent = Agent("anthropic:claude-x", instructions=SYSTEM, tools=FUNCTIONS)
reader = Agent("openai-chat:gpt-x", instructions="Read the address.", output_type=Address)
writer = Agent("google:gemini-x", instructions="Write to the customer.", tools=FUNCTIONS[1:])

if __name__ == "__main__":
    agent.run_sync("hi")
    writer.run_sync(reader.run_sync("hi").output.street)
