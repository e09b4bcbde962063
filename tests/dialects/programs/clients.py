"""Each maker's own client reads our replies. The server's address is the only argument.

A URL's first step names the host that the request is meant for.
"""

# ruff: noqa: E402

import gc
import json
import os
import sys

# The SDKs define thousands of types, and collecting them is a fifth of this program's time.
gc.disable()

import anthropic
import botocore.session
import cohere
import ollama
import openai
from google import genai
from mistralai.client import Mistral

SERVER = sys.argv[1]
HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {}}
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
TWO_CALLS = ["find", "find"]


def aws(service, host):
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "a", "region_name": "us-east-1"}
    session = botocore.session.get_session()
    return session.create_client(service, endpoint_url=f"{SERVER}/{host}/", **keys)


def names(calls):
    return [call.function.name for call in calls]


def ollamas():
    client = ollama.Client(f"{SERVER}/localhost")
    message = client.chat("qwen3", HI, tools=TOOLS).message
    assert names(message.tool_calls) == TWO_CALLS and message.thinking
    assert "".join(each.message.content for each in client.chat("a", HI, stream=True)) == "ok"
    assert client.generate("a", "Hi").response == "ok"
    assert len(client.embed("nomic-embed-text", ["a", "b"]).embeddings[1]) == 768
    assert "tools" in client.show("a").capabilities


def coheres():
    client = cohere.ClientV2("a", base_url=f"{SERVER}/api.cohere.com")
    assert names(client.chat(model="a", messages=HI, tools=TOOLS).message.tool_calls) == TWO_CALLS
    events = client.chat_stream(model="a", messages=HI, tools=TOOLS)
    starts = [each.delta.message.tool_calls for each in events if each.type == "tool-call-start"]
    assert names(starts) == TWO_CALLS
    embedded = client.embed(model="embed-v4.0", texts=["a"], input_type="search_query")
    assert len(embedded.embeddings.float_[0]) == 1536
    older = cohere.Client("a", base_url=f"{SERVER}/api.cohere.com")
    request = {"message": "Hi", "tools": [{"name": "find", "description": "a"}]}
    assert [call.name for call in older.chat(**request).tool_calls] == TWO_CALLS
    assert [*older.chat_stream(message="Hi")][-1].response.text == "ok"


def mistrals():
    client = Mistral(api_key="a", server_url=f"{SERVER}/api.mistral.ai")
    talks = client.beta.conversations
    started = talks.start(model="a", inputs="Hi", tools=TOOLS)
    assert [entry.name for entry in started.outputs] == TWO_CALLS
    result = {"type": "function.result", "tool_call_id": "a", "result": "depot"}
    events = talks.append_stream(conversation_id=started.conversation_id, inputs=[result])
    assert [*events][1].data.content == "ok"
    assert talks.start(agent_id=client.beta.agents.create(model="a", name="a").id, inputs="Hi")
    assert (
        len(client.embeddings.create(model="mistral-embed", inputs="a").data[0].embedding) == 1024
    )


def bedrocks():
    client = aws("bedrock-runtime", "bedrock-runtime.us-east-1.amazonaws.com")

    def invoke(model, **body):
        return json.load(client.invoke_model(modelId=model, body=json.dumps(body))["body"])

    assert invoke("meta.llama3-1-8b-instruct-v1:0", prompt="Hi")["generation"] == "ok"
    assert invoke("mistral.mistral-7b-instruct-v0:2", prompt="Hi")["outputs"][0]["text"] == "ok"
    assert invoke("mistral.mistral-large", messages=HI)["choices"][0]["message"]["content"] == "ok"
    assert invoke("us.amazon.nova-pro-v1:0", messages=[])["stopReason"] == "end_turn"
    assert len(invoke("amazon.titan-embed-text-v2:0", inputText="a")["embedding"]) == 1024
    assert len(invoke("cohere.embed-english-v3", texts=["a"])["embeddings"][0]) == 1024
    role = {"RoleArn": "arn:aws:iam::000000000000:role/a", "RoleSessionName": "aa"}
    assert aws("sts", "sts.amazonaws.com").assume_role(**role)["Credentials"]["SessionToken"]


def openais():
    # With this flag the SDK holds each reply to its own types.
    options = {"api_key": "a", "_strict_response_validation": True}
    client = openai.OpenAI(base_url=f"{SERVER}/api.openai.com/v1", **options)
    deferred = {"type": "function", "name": "find", "parameters": SCHEMA, "defer_loading": True}
    tools = [deferred | {"strict": False}, {"type": "tool_search"}]
    output = client.responses.create(model="gpt-5.5", input="Hi", tools=tools).output
    searched = ["reasoning", "tool_search_call", "tool_search_output"]
    assert [item.type for item in output] == [*searched, "function_call", "function_call"]
    assert output[0].encrypted_content
    client = openai.OpenAI(base_url=f"{SERVER}/api.openai.com/v1", api_key="a")
    assert client.responses.compact(model="gpt-5", input=HI).output[-1].type == "compaction"
    embedded = client.embeddings.create(model="text-embedding-3-small", input="a", dimensions=8)
    assert len(embedded.data[0].embedding) == 8
    router = openai.OpenAI(base_url=f"{SERVER}/openrouter.ai/api/v1", api_key="a")
    reply = router.chat.completions.create(model="anthropic/claude-opus-5", messages=HI)
    assert reply.choices[0].message.reasoning_details[0]["signature"]


def anthropics():
    client = anthropic.Anthropic(base_url=f"{SERVER}/api.anthropic.com", api_key="a")
    search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    tools = [search, {"name": "find", "input_schema": SCHEMA, "defer_loading": True}]
    with client.messages.stream(
        model="claude-opus-5", max_tokens=9, messages=HI, tools=tools
    ) as it:
        thinking, _, _, found, *calls = it.get_final_message().content
    assert thinking.signature and thinking.thinking == ""
    assert found.content.tool_references[0].tool_name == "find"
    assert [call.name for call in calls] == TWO_CALLS


def geminis():
    url = f"{SERVER}/generativelanguage.googleapis.com"
    client = genai.Client(api_key="a", http_options={"base_url": url})
    config = {"tools": [{"function_declarations": [{"name": "find"}]}]}
    reply = client.models.generate_content(model="gemini-3-pro", contents="Hi", config=config)
    assert [bool(part.thought_signature) for part in reply.parts] == [False, True, False]
    short = {"output_dimensionality": 8}
    embedded = client.models.embed_content(model="gemini-embedding-001", contents="a", config=short)
    assert len(embedded.embeddings[0].values) == 8
    assert client.models.get(model="gemini-3-pro").input_token_limit


for check in (ollamas, coheres, mistrals, bedrocks, openais, anthropics, geminis):
    check()
os._exit(0)  # An ordinary exit would collect them after all.
