"""Refusals that users reported after an update. The bodies are model-written, from the errors."""

import pytest

from tests.dialects.bodies import (
    BEDROCK,
    CALL,
    HI,
    OUTPUT,
    REASONING,
    SCHEMA,
    THOUGHT,
    VERTEX,
    chat,
    chat_turn,
    claude,
    claude_turn,
    converse,
    gemini,
    outcome,
    responses,
    sent,
    without,
)

SYSTEM = {"role": "system", "content": "Be kind."}
DEVELOPER = SYSTEM | {"role": "developer"}
MARKED = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
SEALED = {"type": "reasoning.encrypted", "id": "rs_1", "data": "c2ln"}
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "out", "schema": SCHEMA}}
OPTIONAL = SCHEMA | {"required": [], "additionalProperties": False}
ON_AZURE = {"host": "a.openai.azure.com", "path": "/openai/deployments/a/chat/completions"}
ON_VERTEX = {
    "host": VERTEX,
    "path": "/v1/publishers/google/models/gemini-2.5-flash:generateContent",
}
UNION = {"anyOf": [{"type": "string"}, {"type": "integer"}]}
TITLED = UNION | {"title": "Code"}
ON_GROQ = {"host": "api.groq.com", "model": "llama-3.3-70b"}
ON_DEEPSEEK = {"host": "api.deepseek.com", "model": "deepseek-v4-pro"}
ON_OPENROUTER = {"host": "openrouter.ai", "model": "openai/gpt-5-mini"}
ON_GOOGLE = {"host": "generativelanguage.googleapis.com", "model": "gemini-3-flash-preview"}


def adding(api, *turns, to=(), **change):
    return api(*turns, **dict(to)), api(*turns, **dict(to), **change)


def embedding(**fields):
    return sent("api.deepinfra.com", "/v1/embeddings", {"model": "bge", "input": []} | fields)


def called_with(arguments):
    return chat_turn({"function": {"name": "find", "arguments": arguments}})


def stored_reply(item_id):
    content = [{"type": "output_text", "text": "Hello", "annotations": []}]
    reply = {"type": "message", "role": "assistant", "status": "completed", "content": content}
    return reply | {"id": item_id}


REPORTS = {
    "anthropics/claude-code#21625": (
        *adding(claude, to={"host": VERTEX}, beta="prompt-caching-scope-2026-01-05"),
        "broken: unsupported-beta",
    ),
    "anthropics/claude-code#56595": (
        *adding(claude, to={"host": BEDROCK}, anthropic_beta=["extended-cache-ttl-2025-04-11"]),
        "held: unsupported-beta",
    ),
    "anomalyco/opencode#24496": (
        *adding(claude, to={"host": VERTEX}, beta="effort-2025-11-24"),
        "held: unsupported-beta",
    ),
    "anomalyco/opencode#19700": (
        *adding(claude, to={"host": VERTEX}, beta="structured-outputs-2025-11-13"),
        "held: unsupported-beta",
    ),
    "anthropics/claude-code#14135": (
        *adding(claude, context_management={"edits": []}),
        "held: undefined-field",
    ),
    "anthropics/claude-code#31033": (
        *adding(claude, to={"host": "gateway.example"}, tool={"defer_loading": True}),
        "held: new-form",
    ),
    "BerriAI/litellm#16718": (
        *adding(claude, to={"host": BEDROCK}, tool={"input_examples": [{"code": "a"}]}),
        "held: new-form",
    ),
    "anthropics/claude-code#63457": (
        claude(HI, **ON_DEEPSEEK),
        claude(HI, SYSTEM, **ON_DEEPSEEK),
        "held: new-form",
    ),
    "BerriAI/litellm#4487": (
        *adding(converse, additionalModelRequestFields={"max_tokens_to_sample": 9}),
        "held: undefined-field",
    ),
    "crewAIInc/crewAI#2857": (
        claude(*claude_turn(THOUGHT), **THINKING),
        claude(*claude_turn(), **THINKING),
        "held: reasoning-missing",
    ),
    "agno-agi/agno#4797": (
        claude(*claude_turn(), host=BEDROCK),
        claude(*claude_turn(result="text"), host=BEDROCK),
        "broken: call-without-result",
    ),
    "griffinmartin/opencode-claude-auth#121": (
        *(claude({"role": "user", "content": [MARKED] * count}) for count in (4, 5)),
        "broken: too-many-markers",
    ),
    "i-am-bee/beeai-framework#980": (
        chat(response_format=FORMAT),
        chat(response_format=FORMAT | {"strict": True}),
        "held: undefined-field",
    ),
    "livekit/agents#4588": (
        chat(response_format=FORMAT),
        chat(response_format={"type": "json_schema"}),
        "broken: malformed-request",
    ),
    "run-llama/llama_index#20814": (
        *adding(chat, parallel_tool_calls=None),
        "held: malformed-request",
    ),
    "run-llama/llama_index#20865": (
        *adding(chat, to={"model": "o3-mini"}, parallel_tool_calls=False),
        "broken: unsupported-setting",
    ),
    "lobehub/lobehub#5704": (
        chat(HI, model="o1-mini"),
        chat(DEVELOPER, HI, model="o1-mini"),
        "broken: unsupported-setting",
    ),
    "BerriAI/litellm#8638": (
        chat(max_tokens=9, **ON_AZURE),
        chat(max_completion_tokens=9, **ON_AZURE),
        "held: new-form",
    ),
    "earendil-works/pi#6020": (
        *(chat(first, HI, **ON_DEEPSEEK) for first in (SYSTEM, DEVELOPER)),
        "held: new-form",
    ),
    "CherryHQ/cherry-studio#12325": (
        *(chat(first, HI, model="deepseek-r1", **ON_AZURE) for first in (SYSTEM, DEVELOPER)),
        "held: new-form",
    ),
    "carlrobertoh/ProxyAI#1142": (
        *(chat(SYSTEM | extra, HI, **ON_GROQ) for extra in ({}, {"toolCallId": None})),
        "held: undefined-field",
    ),
    "dmilin1/hydra-server#10": (
        chat(**ON_DEEPSEEK),
        responses(**ON_DEEPSEEK),
        "held: new-form",
    ),
    "agent0ai/agent-zero#1429": (embedding(), embedding(encoding_format=None), "held: new-form"),
    "vercel/ai#10573": (
        *(chat(*chat_turn(reasoning_details=[SEALED] * n), **ON_OPENROUTER) for n in (1, 2)),
        "held: reasoning-repeated",
    ),
    "mastra-ai/mastra#14048": (
        responses(REASONING, CALL, OUTPUT, HI),
        responses(REASONING, HI),
        "broken: reasoning-orphaned",
    ),
    "google/adk-python#4650": (
        *(chat(*chat_turn(call), **ON_GOOGLE) for call in (SIGNED, {})),
        "held: reasoning-missing",
    ),
    "vercel/ai#7325": (
        *adding(chat, tool={"parameters": {"type": "string"}}),
        "broken: root-not-object",
    ),
    "openai/openai-agents-js#352": (
        *adding(responses, tool={"parameters": {"$schema": "x"}}),
        "broken: root-not-object",
    ),
    "vercel/ai#8164": (
        *(responses(tool={"parameters": OPTIONAL, "strict": is_on}) for is_on in (False, True)),
        "broken: strict-optional",
    ),
    "joselcaguilar/azure-openai-ha#146": (
        *adding(responses, tool={"parameters": SCHEMA | {"anyOf": [{"required": ["code"]}]}}),
        "broken: root-union",
    ),
    "anthropics/claude-agent-sdk-python#694": (
        *adding(claude, to={"host": BEDROCK}, tool={"eager_input_streaming": True}),
        "held: new-form",
    ),
    "anthropics/claude-code-action#1005": (
        *adding(claude, to={"host": BEDROCK}, output_config={"effort": "high"}),
        "held: new-form",
    ),
    "openai/openai-agents-python#1147": (
        *(claude(*claude_turn(call_id=call_id)) for call_id in ("a", "")),
        "broken: malformed-request",
    ),
    "agno-agi/agno#5382": (
        *(chat(*chat_turn(call_id="a" * length)) for length in (40, 53)),
        "broken: malformed-request",
    ),
    "langchain-ai/langchainjs#11044": (
        *(responses(REASONING | {"id": item_id}, CALL, OUTPUT) for item_id in ("rs_1", "")),
        "broken: malformed-request",
    ),
    "google/adk-python#3313": (
        *(gemini(schema=SCHEMA | {"properties": {"code": c}}) | ON_VERTEX for c in (UNION, TITLED)),
        "held: unsupported-keyword",
    ),
    "zouwei/moraya#47": (
        *adding(gemini, schema=SCHEMA | {"additionalProperties": False}),
        "broken: unsupported-keyword",
    ),
    "betalgo/openai#675": (*adding(chat, to=ON_AZURE, store=False), "held: new-form"),
    "BoltAI/BoltAI#135": (
        *adding(chat, to=ON_AZURE | {"stream": True}, stream_options={"include_usage": True}),
        "held: new-form",
    ),
    "anomalyco/opencode#27716": (
        *adding(chat, to=ON_AZURE | {"host": "proxy.example"}, reasoningSummary="auto"),
        "held: undefined-field",
    ),
    "JetBrains/koog#786": (
        without(chat(host="llm.example"), "tools"),
        chat(host="llm.example", tools=[]),
        "held: malformed-request",
    ),
    "openclaw/openclaw#24859": (
        *(chat(*called_with(text), **ON_OPENROUTER) for text in ("{}", '"{}"')),
        "held: new-form",
    ),
    "anthropics/claude-code#21392": (
        *(claude(HI, {"role": "assistant", "content": text}, HI) for text in ("Hello", "")),
        "broken: malformed-request",
    ),
    "langchain-ai/langchainjs#8357": (
        chat(response_format=FORMAT),
        chat(response_format=FORMAT | {"json_schema": {"name": "out", "schema": {"def": {}}}}),
        "held: root-not-object",
    ),
    "router-for-me/CLIProxyAPI#1403": (
        *adding(responses, to={"host": "chatgpt.com"}, input="Hi"),
        "held: new-form",
    ),
    "GewoonJaap/gemini-cli-openai#37": (
        gemini(),
        without(gemini(generationConfig={"tools": gemini()["body"]["tools"]}), "tools"),
        "broken: no-tools",
    ),
    "zed-industries/zed#58235": (
        *(
            responses(stored_reply("msg_1"), HI, stored_reply(item_id), HI, host="llm.example")
            for item_id in ("msg_2", "msg_1")
        ),
        "held: malformed-request",
    ),
}


@pytest.mark.parametrize("report", REPORTS)
def test_it_is_broken_or_held(report):
    old, new, expected = REPORTS[report]
    assert outcome(old, new) == expected
