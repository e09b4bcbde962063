from desk import PROMPT, QUESTIONS, find_parcel, redirect_parcel
from pydantic_ai import Agent

agent = Agent(
    "anthropic:claude-sonnet-4-6",
    instructions=PROMPT,
    tools=[find_parcel, redirect_parcel],
    model_settings={
        "anthropic_cache_instructions": True,
        "anthropic_cache_messages": True,
        "anthropic_thinking": {"type": "adaptive"},
    },
)
history = []
for question in QUESTIONS:
    history = agent.run_sync(question, message_history=history).all_messages()
