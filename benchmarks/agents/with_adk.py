import asyncio

from desk import PROMPT, QUESTIONS, find_parcel, redirect_parcel
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner

courier = Agent(
    name="courier",
    model="gemini-2.5-flash",
    description="Redirects parcels.",
    instruction="You redirect parcels.",
    tools=[redirect_parcel],
)
agent = Agent(
    name="desk",
    model="gemini-2.5-flash",
    instruction=PROMPT,
    tools=[find_parcel],
    sub_agents=[courier],
)
asyncio.run(InMemoryRunner(agent).run_debug(list(QUESTIONS), quiet=True))
