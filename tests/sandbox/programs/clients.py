"""One request from each client, set up as in production. Each names itself in the user's turn."""

import asyncio
import ssl

import aiohttp
import anthropic
import boto3
import certifi
import claude_agent_sdk
import litellm
import openai
from azure.identity import ClientSecretCredential, get_bearer_token_provider
from google import genai


def said(name):
    return [{"role": "user", "content": f"client:{name}"}]


def ask_claude(name, client):
    reply = client.messages.create(model="claude-x", max_tokens=9, messages=said(name))
    assert reply.content[-1].text == "ok"


def ask_gpt(name, client):
    reply = client.chat.completions.create(model="gpt-x", messages=said(name))
    assert reply.choices[0].message.content == "ok"


def ask_gemini(name, client):
    assert client.models.generate_content(model="gemini-x", contents=f"client:{name}").text == "ok"


async def ask_without_waiting():
    # It takes no variable: neither a proxy, nor which certificates to trust.
    trusted = ssl.create_default_context(cafile=certifi.where())
    body = {"model": "mistral-x", "messages": said("aiohttp")}
    async with aiohttp.ClientSession() as session:
        url = "https://api.mistral.ai/v1/chat/completions"
        (await session.post(url, json=body, ssl=trusted)).raise_for_status()

    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    options = claude_agent_sdk.ClaudeAgentOptions(model="claude-x", tools=[], env=quiet)
    replies = [one async for one in claude_agent_sdk.query(prompt="client:agent", options=options)]
    assert replies[-1].result == "ok"


ask_gpt("openai", openai.OpenAI())
login = ClientSecretCredential("tenant", "client", "dummy")
azure = openai.AzureOpenAI(
    azure_endpoint="https://shop.openai.azure.com",
    api_version="2024-10-21",
    azure_ad_token_provider=get_bearer_token_provider(login, "https://ai.azure.com/.default"),
)
ask_gpt("azure", azure)
ask_claude("anthropic", anthropic.Anthropic())
ask_claude("claude-on-bedrock", anthropic.AnthropicBedrock())
ask_claude("claude-on-vertex", anthropic.AnthropicVertex())
ask_gemini("gemini", genai.Client())
ask_gemini("vertex", genai.Client(vertexai=True, project="shop", location="us-central1"))
turns = [{"role": "user", "content": [{"text": "client:bedrock"}]}]
boto3.client("bedrock-runtime").converse(modelId="model-x", messages=turns)
litellm.completion(model="anthropic/claude-x", messages=said("litellm"))
asyncio.run(ask_without_waiting())
