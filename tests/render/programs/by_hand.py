"""A tool loop on the standard library alone, for tests to build programs from."""

import _socket  # `socket` and `urllib` take longer to import than the whole conversation does
import json
import os

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def tool(name, schema=CITY):
    return {"name": name, "description": "Does it.", "input_schema": schema}


def ask(turns, system="You run a shop.", tools=("weather",), **fields):
    listed = [tool(one) if isinstance(one, str) else one for one in tools]
    body = {"model": "m", "system": system, "tools": listed, "messages": turns, **fields}
    data = json.dumps(body).encode()
    head = f"POST /v1/messages HTTP/1.1\r\nHost: api.anthropic.com\r\nContent-Length: {len(data)}"
    # The stand-in has port 80 in a sandbox, and is the proxy outside one.
    port = int(os.environ.get("http_proxy", ":80").rpartition(":")[2])
    connection = _socket.socket()
    connection.connect(("127.0.0.1", port))
    connection.sendall(f"{head}\r\n\r\n".encode() + data)
    with os.fdopen(connection.detach(), "rb") as reply:
        return json.loads(reply.read().partition(b"\r\n\r\n")[2])["content"]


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
