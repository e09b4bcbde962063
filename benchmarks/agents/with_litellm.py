"""A hand-written loop, in OpenAI's format, that LiteLLM translates for Anthropic."""

import json

import litellm
from desk import PROMPT, QUESTIONS, Address

schema = Address.model_json_schema()
tools = [{"type": "function", "function": {"name": "redirect_parcel", "parameters": schema}}]
messages = [{"role": "system", "content": PROMPT}]
for question in QUESTIONS:
    messages.append({"role": "user", "content": question})
    while messages[-1]["role"] != "assistant":
        reply = litellm.completion(
            model="anthropic/claude-sonnet-4-6",
            messages=messages,
            tools=tools,
            reasoning_effort="low",
            cache_control_injection_points=[
                {"location": "message", "role": "system"},
                {"location": "message", "index": -1},
            ],
        )
        message = reply.choices[0].message
        messages.append(message.model_dump())
        for call in message.tool_calls or []:
            result = "No such tool."
            if call.function.name == "redirect_parcel":
                result = json.dumps({"to": json.loads(call.function.arguments), "city": "Zürich"})
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
