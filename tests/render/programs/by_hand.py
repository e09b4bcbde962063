"""A tool loop on the standard library alone, for tests to build programs from."""

import json
import os
import urllib.request


def tool(name):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    return {"name": name, "description": "Does it.", "input_schema": schema}


def ask(turns, system="You run a shop.", tools=("weather",), url=None):
    body = {"model": "m", "system": system, "tools": [*map(tool, tools)], "messages": turns}
    url = f"{url or os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)["content"]


def refuse(call):
    return "unknown tool"


def loop(run, **keys):
    """`run` is given every call, and returns its result."""
    turns = [{"role": "user", "content": "hi"}]
    while (content := ask(turns, **keys))[-1]["type"] == "tool_use":
        call = content[-1]
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": run(call)}
        turns += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
