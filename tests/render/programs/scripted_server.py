"""An MCP server that misbehaves in the way that its argument names."""

import json
import os
import sys
import threading
import time

MODE = sys.argv[1]
PAGES = {None: ("a", "2"), "2": ("b", "3"), "3": ("c", None)}


def send(message, before="", after=""):
    print(before + json.dumps({"jsonrpc": "2.0", **message}) + after + "\n", end="", flush=True)


def page(name, cursor):
    return {"result": {"tools": [{"name": name, "inputSchema": {}}], "nextCursor": cursor}}


def error(code, **data):
    return {"error": {"code": code, "message": "no", "data": data}}


def greet(method, params):
    if MODE in ("stateless", "refuses"):
        return (
            {"result": {}} if (MODE, method) == ("stateless", "server/discover") else error(-32601)
        )
    if MODE == "old" and params["protocolVersion"] != "2024-11-05":
        return error(-32602, supported=["2024-11-05"])
    if MODE == "asks":
        for number, question in enumerate(["ping", "roots/list", "sampling/createMessage"]):
            send({"id": number, "method": question})
            assert json.loads(input())["id"] == number
    capabilities = {"tools": {"listChanged": MODE in ("once", "idle", "restless", *LATE)}}
    told = [*params.get("capabilities", ()), *os.environ.get("SAYS", "").split(), *sys.argv[2:]]
    return {"result": {"capabilities": capabilities, "instructions": " ".join(told)}}


def announce():
    PAGES["3"] = ("c", "4")
    PAGES["4"] = ("d", None)
    send({"method": "notifications/tools/list_changed"})


def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


# What the server does between its first listing and the announcement of another tool.
LATE = {
    "sleeps": lambda: time.sleep(0.1),
    "works": lambda: work(0.2),
    "asks-late": lambda: (send({"id": "late", "method": "ping"}), answered.wait()),
    "never-rests": lambda: work(600),
}
answered = threading.Event()


def announce_later(delay):
    threading.Thread(target=lambda: (delay(), announce()), daemon=True).start()


def list_tools(params):
    cursor = params.get("cursor")
    if MODE == "stateless":
        assert params["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28"
    special = {
        "loops": page("a", "again"),
        "endless": page("a", f"{int(cursor or 0) + 1}") if MODE == "endless" else None,
        "empty-cursor-ends": page("a", ""),
        "empty-cursor-continues": page("a", "") if cursor is None else page("b", None),
        "second-page-fails": page("a", "2") if cursor is None else error(-32603),
        "no-tools": {"result": {"tools": []}},
        "no-array": {"result": {}},
    }
    return special.get(MODE) or page(*PAGES[cursor])


for line in sys.stdin:
    request = json.loads(line)
    if request.get("id") == "late":
        answered.set()
    if "id" not in request or "method" not in request:
        continue
    method, params = request["method"], request["params"]
    reply = list_tools(params) if method == "tools/list" else greet(method, params)
    reply = {"id": request["id"], **reply}
    if MODE == "noisy":
        print("got", line, '{"id": 1, "result": {"tools": []}}\n[1]\n{"jsonrpc": \n{{{{')
        send({"method": "notifications/message", "params": reply})
        send(reply, before='{"id": progress... ', after=" done\r")
    elif MODE == "cut-short":
        print(json.dumps({"jsonrpc": "2.0", **reply})[:-2], flush=True)
    else:
        send(reply)
    if params.get("cursor") == "3":
        if MODE == "once":
            break
        if MODE == "restless":
            send({"method": "notifications/tools/list_changed"})
        if delay := LATE.pop(MODE, None):
            announce_later(delay)
