from agents import Agent, Runner, function_tool
from desk import PROMPT, QUESTIONS, find_parcel, redirect_parcel

courier = Agent(
    name="courier",
    model="gpt-5.4",
    instructions="You redirect parcels.",
    tools=[function_tool(redirect_parcel)],
)
agent = Agent(
    name="desk",
    model="gpt-5.4",
    instructions=PROMPT,
    tools=[function_tool(find_parcel)],
    handoffs=[courier],
)
history = []
for question in QUESTIONS:
    result = Runner.run_sync(agent, [*history, {"role": "user", "content": question}])
    agent, history = result.last_agent, result.to_input_list()
