from desk import PROMPT, QUESTIONS, find_parcel, redirect_parcel
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

agent = create_agent(
    ChatAnthropic(model="claude-sonnet-4-6", thinking={"type": "adaptive"}),
    tools=[find_parcel, redirect_parcel],
    system_prompt=PROMPT,
    middleware=[AnthropicPromptCachingMiddleware()],
)
messages = []
for question in QUESTIONS:
    messages = agent.invoke({"messages": [*messages, ("user", question)]})["messages"]
