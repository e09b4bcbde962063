"""The signs that source code talks to a model or to MCP. The patterns match what it imports."""

import re

MODEL_SDK = re.compile(
    r"(@?(openai|anthropic|lang(chain|graph)|mastra|ai-sdk|voltagent|strands|pydantic_ai|crewai"
    r"|claude_(agent|code)_sdk|autogen|llama_?index|google[./](adk|genai|generative))[\w-]*"
    r"|agents|ai|agno|phi|smolagents|deepagents|agent_framework|swarm|litellm|ollama)([./].*)?"
)
MCP_SDK = re.compile(
    r"(mcp|fastmcp|fastapi_mcp|@modelcontextprotocol|mcp-framework|mcp-handler|@vercel/mcp-adapter"
    r"|@mastra/mcp)([./].*)?"
)
# Those whose programs `init` does not know how to start, and those of Go and Rust.
OTHER_SDK = re.compile(
    r"(@?mistralai|cohere(-ai)?|groq(-sdk)?|vertexai|semantic_kernel|haystack|dspy|instructor|genkit"
    r"|@aws-sdk/client-bedrock-runtime|rmcp|async_openai|rig"
    r"|.*/(go-openai|openai-go|anthropic-sdk-go|mcp-go|langchaingo|modelcontextprotocol))([./].*)?"
)
PROVIDER_PATH = re.compile(
    r"/chat/completions|/v1/(messages|responses)\b|:(stream)?[gG]enerateContent"
)
