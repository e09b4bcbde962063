"""A tool loop on each SDK, plain and streamed, with reasoning. Each loop is an agent of its own.

It checks the answers as each SDK reads them, and sends them back as a user's loop would.
"""

import json

import anthropic
import boto3
import openai
from google import genai

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
HI = {"role": "user", "content": "hi"}


def with_messages(client, name, streamed):
    turns = [HI]
    request = {"model": "claude-x", "max_tokens": 9, "system": name, "messages": turns}
    request |= {"tools": [{"name": "t", "input_schema": SCHEMA}], "thinking": {"type": "adaptive"}}
    while True:
        if streamed:
            with client.messages.stream(**request) as stream:
                content = stream.get_final_message().content
        else:
            content = client.messages.create(**request).content
        thinking, text, *calls = content
        assert thinking.signature
        assert all(call.input for call in calls)
        if not calls:
            return text.text
        results = [{"type": "tool_result", "tool_use_id": one.id, "content": "1"} for one in calls]
        turns += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


def with_chat(client, name, streamed):
    turns = [{"role": "system", "content": name}, HI]
    request = {"model": "gpt-x", "messages": turns}
    request["tools"] = [{"type": "function", "function": {"name": "t", "parameters": SCHEMA}}]
    while True:
        if streamed:
            with client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        turns.append(message.to_dict())
        for call in message.tool_calls:
            assert json.loads(call.function.arguments)
            turns.append({"role": "tool", "tool_call_id": call.id, "content": "1"})


def with_functions(client, name, streamed):
    turns = [{"role": "system", "content": name}, HI]
    functions = [{"name": "t", "parameters": SCHEMA}]
    while True:
        reply = client.chat.completions.create(
            model="gpt-x", messages=turns, functions=functions, stream=streamed
        )
        message = [*reply][-1].choices[0].delta if streamed else reply.choices[0].message
        if not (call := message.function_call):
            return message.content
        turns.append({"role": "assistant", "function_call": call.to_dict()})
        turns.append({"role": "function", "name": call.name, "content": "1"})


def with_responses(client, name, streamed):
    turns = [HI]
    request = {"model": "gpt-x", "instructions": name, "input": turns}
    request["tools"] = [{"type": "function", "name": "t", "parameters": SCHEMA}]
    request["reasoning"] = {"effort": "low", "summary": "auto"}
    while True:
        if streamed:
            with client.responses.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = client.responses.create(**request)
        assert reply.output[0].summary
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        turns += [item.to_dict() for item in reply.output]
        for call in calls:
            turns.append({"type": "function_call_output", "call_id": call.call_id, "output": "1"})


def with_gemini(client, name, streamed):
    tools = [{"function_declarations": [{"name": "t", "parameters": SCHEMA}]}]
    config = {"system_instruction": name, "thinking_config": {"include_thoughts": True}}
    chat = client.chats.create(model="gemini-x", config={**config, "tools": tools})
    message = "hi"
    while True:
        reply = [*chat.send_message_stream(message)][-1] if streamed else chat.send_message(message)
        assert reply.parts[0].thought
        assert any(part.thought_signature for part in reply.parts)
        if not reply.function_calls:
            return reply.text
        message = [
            genai.types.Part.from_function_response(name=call.name, response={"n": 1})
            for call in reply.function_calls
        ]


def with_interactions(client, name, streamed):
    request = {"model": "gemini-x", "system_instruction": name, "input": "hi"}
    request["tools"] = [{"type": "function", "name": "t", "parameters": SCHEMA}]
    while True:
        reply = client.interactions.create(**request, stream=streamed)
        if streamed:
            events = list(reply)
            reply, steps = events[-1].interaction, [e.step for e in events if hasattr(e, "step")]
        else:
            steps = reply.steps
        calls = [step for step in steps if step.type == "function_call"]
        if not calls:
            return "ok" if streamed else steps[-1].content[0].text
        request["previous_interaction_id"] = reply.id
        request["input"] = [
            {"type": "function_result", "call_id": call.id, "name": call.name, "result": "1"}
            for call in calls
        ]


def streamed_content(events):
    content = []
    for event in events:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        if "contentBlockStart" in event:
            content.append(event["contentBlockStart"]["start"])
        elif "toolUse" in delta:
            content[-1]["toolUse"]["input"] = json.loads(delta["toolUse"]["input"])
        elif "text" in delta:
            content.append(delta)
    return content


def with_converse(client, name, streamed):
    turns = [{"role": "user", "content": [{"text": "hi"}]}]
    request = {"modelId": "us.claude-x:0", "system": [{"text": name}], "messages": turns}
    request["toolConfig"] = {
        "tools": [{"toolSpec": {"name": "t", "inputSchema": {"json": SCHEMA}}}]
    }
    request["additionalModelRequestFields"] = {"thinking": {"type": "adaptive"}}
    while True:
        if streamed:
            content = streamed_content(client.converse_stream(**request)["stream"])
        else:
            content = client.converse(**request)["output"]["message"]["content"]
            assert content[0]["reasoningContent"]
        ids = [part["toolUse"]["toolUseId"] for part in content if "toolUse" in part]
        if not ids:
            return content[-1]["text"]
        results = [{"toolResult": {"toolUseId": id, "content": [{"text": "1"}]}} for id in ids]
        turns += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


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
    assert loop(sdk_client, f"{label}-plain", streamed=False) == "ok"
    assert loop(sdk_client, f"{label}-streamed", streamed=True) == "ok"
