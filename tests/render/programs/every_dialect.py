"""A tool loop on each SDK, plain and streamed, with reasoning. Each loop is an agent of its own.

It checks the answers as each SDK reads them, and sends them back as a user's loop would.
"""

import json

import anthropic
import boto3
import openai
from google import genai

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
HI = {"role": "user", "content": "hi"}


def with_messages(client, name, streamed):
    def ask(turns):
        request = {"model": "claude-x", "max_tokens": 9, "system": name, "messages": turns}
        request |= {"tools": [{"name": name, "input_schema": SCHEMA}]}
        request |= {"thinking": {"type": "adaptive"}}
        if not streamed:
            return client.messages.create(**request).content
        with client.messages.stream(**request) as stream:
            return stream.get_final_message().content

    thinking, _, call = content = ask([HI])
    assert thinking.signature
    assert call.input
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "unknown tool"}
    turns = [HI, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    assert ask(turns)[-1].text == "ok"


def with_chat(client, name, streamed):
    def ask(*turns):
        request = {"model": "gpt-x", "messages": [{"role": "system", "content": name}, HI, *turns]}
        request["tools"] = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}}]
        if not streamed:
            return client.chat.completions.create(**request).choices[0].message
        with client.chat.completions.stream(**request, reasoning_effort="low") as stream:
            return stream.get_final_completion().choices[0].message

    message = ask()
    [call] = message.tool_calls
    assert json.loads(call.function.arguments)
    assert not streamed or message.reasoning_content
    result = {"role": "tool", "tool_call_id": call.id, "content": "unknown tool"}
    assert ask(message.to_dict(), result).content == "ok"


def with_functions(client, name, streamed):
    def ask(*turns):
        messages = [{"role": "system", "content": name}, HI, *turns]
        functions = [{"name": name, "parameters": SCHEMA}]
        reply = client.chat.completions.create(
            model="gpt-x", messages=messages, functions=functions, stream=streamed
        )
        return [*reply][-1].choices[0].delta if streamed else reply.choices[0].message

    call = ask().function_call
    result = {"role": "function", "name": call.name, "content": "unknown tool"}
    assert ask({"role": "assistant", "function_call": call.to_dict()}, result).content == "ok"


def with_responses(client, name, streamed):
    def ask(turns):
        request = {"model": "gpt-x", "instructions": name, "input": turns}
        request["tools"] = [{"type": "function", "name": name, "parameters": SCHEMA}]
        request["reasoning"] = {"effort": "low", "summary": "auto"}
        if not streamed:
            return client.responses.create(**request)
        with client.responses.stream(**request) as stream:
            return stream.get_final_response()

    reasoning, _, call = output = ask([HI]).output
    assert reasoning.summary
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "unknown tool"}
    assert ask([HI, *(item.to_dict() for item in output), result]).output_text == "ok"


def with_gemini(client, name, streamed):
    tools = [{"function_declarations": [{"name": name, "parameters": SCHEMA}]}]
    config = {"system_instruction": name, "thinking_config": {"include_thoughts": True}}
    chat = client.chats.create(model="gemini-x", config={**config, "tools": tools})

    def ask(message):
        return [*chat.send_message_stream(message)][-1] if streamed else chat.send_message(message)

    thought, _, part = ask("hi").parts
    assert thought.thought
    assert part.thought_signature
    result = genai.types.Part.from_function_response(
        name=part.function_call.name, response={"error": "unknown tool"}
    )
    assert ask(result).text == "ok"


def with_interactions(client, name, streamed):
    request = {"model": "gemini-x", "system_instruction": name, "stream": streamed}
    request["tools"] = [{"type": "function", "name": name, "parameters": SCHEMA}]
    reply = client.interactions.create(**request, input="hi")
    if streamed:
        events = list(reply)
        reply, call = events[-1].interaction, events[-4].step
    else:
        call = reply.steps[-1]
    result = {
        "type": "function_result",
        "call_id": call.id,
        "name": call.name,
        "result": "unknown tool",
    }
    request |= {"previous_interaction_id": reply.id, "stream": False}
    assert client.interactions.create(**request, input=[result]).steps[0].content[0].text == "ok"


def with_converse(client, name, streamed):
    request = {"modelId": "us.claude-x:0", "system": [{"text": name}]}
    request["toolConfig"] = {
        "tools": [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}}]
    }
    request["additionalModelRequestFields"] = {"thinking": {"type": "adaptive"}}
    turns = [{"role": "user", "content": [{"text": "hi"}]}]
    if streamed:
        events = list(client.converse_stream(**request, messages=turns)["stream"])
        assert events[1]["contentBlockDelta"]["delta"]["reasoningContent"]
        call = events[-5]["contentBlockStart"]["start"]["toolUse"]
        arguments = json.loads(events[-4]["contentBlockDelta"]["delta"]["toolUse"]["input"])
        message = {"role": "assistant", "content": [{"toolUse": {**call, "input": arguments}}]}
    else:
        message = client.converse(**request, messages=turns)["output"]["message"]
        assert message["content"][0]["reasoningContent"]
        call = message["content"][-1]["toolUse"]
    result = {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": "unknown tool"}]}}
    turns += [message, {"role": "user", "content": [result]}]
    assert client.converse(**request, messages=turns)["stopReason"] == "end_turn"


LOOPS = {
    "anthropic": (with_messages, anthropic.Anthropic()),
    "invoke": (with_messages, anthropic.AnthropicBedrock()),
    "predict": (with_messages, anthropic.AnthropicVertex()),
    "chat": (with_chat, openai.OpenAI(base_url="https://models.invalid")),
    "functions": (with_functions, openai.OpenAI()),
    "responses": (with_responses, openai.OpenAI()),
    "gemini": (with_gemini, genai.Client()),
    "vertex": (with_gemini, genai.Client(vertexai=True, project="shop", location="us-central1")),
    "interactions": (with_interactions, genai.Client()),
    "converse": (with_converse, boto3.client("bedrock-runtime")),
}
for label, (loop, sdk_client) in LOOPS.items():
    loop(sdk_client, f"{label}-plain", streamed=False)
    loop(sdk_client, f"{label}-streamed", streamed=True)
