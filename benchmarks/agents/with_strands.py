from desk import PROMPT, QUESTIONS, find_parcel, redirect_parcel
from strands import Agent, tool
from strands.models import BedrockModel, CacheConfig

model = BedrockModel(
    model_id="us.anthropic.claude-sonnet-4-6",
    region_name="us-east-1",
    cache_config=CacheConfig(strategy="auto"),
)
agent = Agent(model=model, system_prompt=PROMPT, tools=[tool(find_parcel), tool(redirect_parcel)])
for question in QUESTIONS:
    agent(question)
