"""A second opinion on what an agent sends, which shares no code with drift-bot.

Usage: unshare --map-root-user --net python recorder.py OUT.json COMMAND...

It plays a fixed script for the agents in `agents/`: all of their tools at once, then any handoff,
then "ok". It writes the raw requests, and masks nothing. Clients keep their provider's name, and
come here through a proxy variable. OpenAI's get TLS, since openai-agents sends a cache key only to
its maker's own address.
"""

import fcntl
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

TOOLS = {
    "find_parcel": {"code": "A1"},
    "redirect_parcel": {"code": "A1", "address": {"street": "1 High Street"}},
}
HANDOFFS = {"transfer_to_courier": {}, "transfer_to_agent": {"agent_name": "courier"}}
CERTIFICATE = "recorder.pem"
SIGNATURE = "c2lnbmVk"
BASE_URLS = {
    "ANTHROPIC_BASE_URL": "http://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "http://generativelanguage.googleapis.com",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "http://bedrock-runtime.us-east-1.amazonaws.com",
}
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "AI_GATEWAY_API_KEY")
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
# Node's fetch takes no proxy.
REDIRECT = """const send = fetch;
globalThis.fetch = (url, init) => send(process.env.HTTP_PROXY + new URL(url).pathname, init);"""

recorded = []
called = set()


def next_calls(body):
    offered = json.dumps(body.get("tools") or body.get("toolConfig"))
    for group in (TOOLS, HANDOFFS):
        if names := [name for name in group if f'"{name}"' in offered and name not in called]:
            called.update(names)
            return [(f"call_{name}", name, group[name]) for name in names]
    return []


def anthropic(body, calls, number):
    content = [{"type": "text", "text": "ok"}]
    if body.get("thinking"):
        content.insert(0, {"type": "thinking", "thinking": f"Hm {number}.", "signature": SIGNATURE})
    content += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "claude"}
    message["usage"] = {"input_tokens": 1, "output_tokens": 1}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    if not body.get("stream"):
        return {**message, **stop, "content": content}
    events = [{"type": "message_start", "message": {**message, "content": []}}]
    for index, block in enumerate(content):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        if block["type"] == "tool_use":
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block.pop("input"))}
            block["input"] = {}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": message["usage"]})
    events.append({"type": "message_stop"})
    return "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)


def responses(body, calls, number):
    text = {"type": "output_text", "text": "ok", "annotations": []}
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
    output = [{**message, "status": "completed"}]
    for call_id, name, arguments in calls:
        call = {"type": "function_call", "id": f"fc_{name}", "call_id": call_id, "name": name}
        output.append({**call, "arguments": json.dumps(arguments), "status": "completed"})
    return {"id": f"resp_{number}", "object": "response", "status": "completed", "output": output}


def gemini(body, calls, number):
    parts = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in calls]
    parts = parts or [{"text": "ok"}]
    parts[0]["thoughtSignature"] = SIGNATURE
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def gateway(body, calls, number):
    signed = {"anthropic": {"signature": SIGNATURE}}
    content = [{"type": "reasoning", "text": "Hm.", "providerMetadata": signed}]
    content.append({"type": "text", "text": "ok"})
    for call_id, name, arguments in calls:
        call = {"toolCallId": call_id, "toolName": name, "input": json.dumps(arguments)}
        content.append({"type": "tool-call", **call})
    usage = {"inputTokens": {"total": 1}, "outputTokens": {"total": 1}}
    reason = {"unified": "tool-calls" if calls else "stop"}
    return {"content": content, "finishReason": reason, "usage": usage, "warnings": []}


def bedrock(body, calls, number):
    """https://smithy.io/2.0/aws/amazon-eventstream.html"""
    events = [("messageStart", {"role": "assistant"})]
    events += [("contentBlockDelta", {"delta": {"text": "ok"}}), ("contentBlockStop", {})]
    for call_id, name, arguments in calls:
        start = {"start": {"toolUse": {"toolUseId": call_id, "name": name}}}
        delta = {"delta": {"toolUse": {"input": json.dumps(arguments)}}}
        events += [("contentBlockStart", start), ("contentBlockDelta", delta)]
        events.append(("contentBlockStop", {}))
    events.append(("messageStop", {"stopReason": "tool_use" if calls else "end_turn"}))
    stream = b""
    for kind, event in events:
        headers = b""
        for name, value in ((b":message-type", b"event"), (b":event-type", kind.encode())):
            headers += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        payload = json.dumps(event).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        stream += frame + struct.pack(">I", zlib.crc32(frame))
    return stream


APIS = {
    "/messages": anthropic,
    "/responses": responses,
    ":generateContent": gemini,
    "/language-model": gateway,
    "/converse-stream": bedrock,
}


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(CERTIFICATE)
        Handler(context.wrap_socket(self.connection, server_side=True), None, self.server)

    def do_POST(self):
        path = urlsplit(self.path).path
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        betas = {name.lower(): value for name, value in self.headers.items() if "beta" in name}
        recorded.append({"path": path, "headers": betas, "body": body})
        [api] = (api for ending, api in APIS.items() if path.endswith(ending))
        reply = api(body, next_calls(body), len(recorded))
        kind = "text/event-stream" if isinstance(reply, str) else "application/json"
        data = json.dumps(reply) if isinstance(reply, dict) else reply
        data = data.encode() if isinstance(data, str) else data
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def main(out, *command):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("Run this in a network namespace of its own.")
    set_flags, up = 0x8914, 1  # https://man7.org/linux/man-pages/man7/netdevice.7.html
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH22x", b"lo", up))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), **BASE_URLS, **QUIET}
    env |= dict.fromkeys((*KEYS, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    proxy = f"http://127.0.0.1:{server.server_port}"
    env |= dict.fromkeys(("HTTP_PROXY", "http_proxy", "HTTPS_PROXY"), proxy)
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=recorder"
    make += f" -addext subjectAltName=DNS:api.openai.com -keyout {CERTIFICATE} -out {CERTIFICATE}"
    subprocess.run(make.split(), check=True, capture_output=True)
    env["SSL_CERT_FILE"] = CERTIFICATE
    if command[0] == "node":
        command = ("node", "--import", f"data:text/javascript,{REDIRECT}", *command[1:])
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    Path(out).write_text(json.dumps(recorded, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
