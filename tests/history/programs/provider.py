"""A stand-in for Anthropic, OpenAI and Gemini. It answers each question with a call.

Every log holds the same story: two conversations, with three calls, of which one is legacy.
"""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONVERSATIONS = {"alpha": ["Last week?", "And since March?"], "beta": ["Any timeouts?"]}
ARGUMENTS = {
    "Last week?": {"query": "errors", "days_back": 7},
    "And since March?": {"query": "errors", "since": "2026-03-01"},
    "Any timeouts?": {"query": "timeout"},
}
NAME = "search_logs"
_serial = itertools.count(1)


def start():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        reply = next((each for end, each in REPLIES.items() if self.path.endswith(end)), None)
        self._send(answer(reply, json.loads(data)) if reply else {})

    def _send(self, reply):
        if isinstance(reply, list):
            events = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in reply)
            kind, text = "text/event-stream", "".join(events)
        else:
            kind, text = "application/json", json.dumps(reply)
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def answer(reply, body):
    turns = body.get("messages") or body.get("input") or body["contents"]
    last = json.dumps(turns[-1])
    arguments = next((each for asked, each in ARGUMENTS.items() if asked in last), None)
    said = sum(turn.get("role") != "system" for turn in turns)
    return reply(f"{next(_serial):024}", arguments, 900 + 100 * said)


def anthropic_stream(serial, arguments, tokens):
    if arguments:
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": NAME, "input": {}}
        text = json.dumps(arguments)
        deltas = [
            {"type": "input_json_delta", "partial_json": each} for each in (text[:9], text[9:])
        ]
    else:
        block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": "Three."}]
    usage = {"input_tokens": tokens - 800, "cache_read_input_tokens": 800, "output_tokens": 5}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "tool_use" if arguments else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"model": "claude", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def chat(serial, arguments, tokens):
    message = {"role": "assistant", "content": None if arguments else "Three."}
    if arguments:
        function = {"name": NAME, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": f"call_{serial}", "type": "function", "function": function}]
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "tool_calls" if arguments else "stop",
    }
    usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
    head = {"id": f"chatcmpl-{serial}", "object": "chat.completion", "created": int(time.time())}
    return head | {"model": "gpt", "choices": [choice], "usage": usage}


def responses(serial, arguments, tokens):
    if arguments:
        item = {"type": "function_call", "id": f"fc_{serial}", "call_id": f"call_{serial}"}
        item |= {"name": NAME, "arguments": json.dumps(arguments)}
    else:
        content = [{"type": "output_text", "text": "Three.", "annotations": []}]
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
    return {"id": f"resp_{serial}", "model": "gpt", "output": [item | {"status": "completed"}]}


def gemini(serial, arguments, tokens):
    part = {"functionCall": {"name": NAME, "args": arguments}} if arguments else {"text": "Three."}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 5, "totalTokenCount": tokens + 5}
    return {"candidates": [candidate], "usageMetadata": usage}


REPLIES = {
    "/messages": anthropic_stream,
    "/chat/completions": chat,
    "/responses": responses,
    ":generateContent": gemini,
}
