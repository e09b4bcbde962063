"""A tool loop on the standard library alone, for tests to build programs from."""

import json
import os
import urllib.request

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def tool(name, schema=CITY):
    return {"name": name, "description": "Does it.", "input_schema": schema}


def ask(turns, system="You run a shop.", tools=("weather",), **fields):
    listed = [tool(one) if isinstance(one, str) else one for one in tools]
    body = {"model": "m", "system": system, "tools": listed, "messages": turns, **fields}
    url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)["content"]


def look_up(call):
    return "Error: unknown tool" if call["name"].startswith("drift_bot") else "sunny"


def loop(run=look_up, turns=None, question="hi", **keys):
    """`run` is given every call, and returns its result. Gives the final answer."""
    turns = [] if turns is None else turns
    turns.append({"role": "user", "content": question})
    while True:
        content = ask(turns, **keys)
        turns.append({"role": "assistant", "content": content})
        calls = [part for part in content if part["type"] == "tool_use"]
        if not calls:
            return content[-1]["text"]
        results = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": run(call)}
            for call in calls
        ]
        turns.append({"role": "user", "content": results})


def agent(*functions, **keys):
    """A loop that looks its tools up among the functions."""
    by_name = {function.__name__: function for function in functions}

    def run(call):
        found = by_name.get(call["name"])
        return found(**call["input"]) if found else "Error: unknown tool"

    return loop(run, tools=list(by_name), **keys)
