"""The agents that release 1.1.0 measured. Changing what they send changes the stored digests."""

from tests.released.project import requirements
from tests.support.wheels import wheel

CONFIG = """\
targets.desk.capture = "python desk.py"
targets.counter.capture = "python counter.py"
"""
# Two questions, a tool that asks another agent, and then an agent without tools.
DESK = """\
import kit

def ask_courier(code):
    return kit.Chat("You redirect parcels.", {"redirect": str}).say(code)

def find_parcel(code):
    return {"code": code, "city": "Zürich"}

desk = kit.Chat("You work at a parcel desk.", {"find_parcel": find_parcel, "ask": ask_courier})
desk.say("Where is A1?")
desk.say("And A2?")
kit.Chat("Sum the talk up.", {}).say("Two parcels were sought.")
"""
# Its prompt changes between its requests, and its model signs calls without being asked to.
COUNTER = """\
import kit

turns = []
for number in (1, 2):
    turns.append({"role": "user", "parts": [{"text": "Where is A1?"}]})
    kit.gemini(f"You count parcels. This is question {number}.", turns)
"""
_KIT = """
import json, os, urllib.request

def post(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)

def schema():
    return {"type": "object", "properties": {"code": {"type": "string", **EXTRA}}, "required": ["code"]}

class Chat:
    def __init__(self, system, tools):
        self.system, self.tools, self.turns = system + SUFFIX, tools, []

    def say(self, text):
        self.turns.append({"role": "user", "content": text})
        while True:
            body = {
                "model": "claude-sonnet-4-6",
                "max_tokens": MAX_TOKENS,
                "thinking": {"type": "adaptive"},
                "system": [{"type": "text", "text": self.system, "cache_control": {"type": "ephemeral"}}],
                "tools": [{"name": name, "input_schema": schema()} for name in self.tools],
                "messages": self.turns,
            }
            content = post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)["content"]
            kept = [part for part in content if part["type"] != DROPPED]
            self.turns.append({"role": "assistant", "content": kept})
            calls = [part for part in content if part["type"] == "tool_use"]
            if not calls:
                return content[-1]["text"]
            self.turns.append({"role": "user", "content": [self.result(call) for call in calls]})

    def result(self, call):
        tool = self.tools.get(call["name"])
        output = json.dumps(tool(call["input"]["code"])) if tool else "unknown tool"
        return {"type": "tool_result", "tool_use_id": call["id"], "content": output}

def gemini(system, turns):
    url = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/gemini-3-pro-preview:generateContent"
    tools = [{"functionDeclarations": [{"name": "count", "parameters": schema()}]}]
    while True:
        body = {"systemInstruction": {"parts": [{"text": system + SUFFIX}]}, "contents": turns, "tools": tools}
        turns.append(post(url, body)["candidates"][0]["content"])
        names = [part["functionCall"]["name"] for part in turns[-1]["parts"] if "functionCall" in part]
        if not names:
            return
        results = [{"name": name, "response": {"n": 1} if name == "count" else {"error": "unknown tool"}} for name in names]
        turns.append({"role": "user", "parts": [{"functionResponse": one} for one in results]})
"""  # noqa: E501
_DEFAULTS = "EXTRA, SUFFIX, MAX_TOKENS, DROPPED = {}, '', 4096, None\n"
UPDATES = {
    "harmless": ("1.1", ""),
    "cosmetic": ("1.2", "EXTRA = {'title': 'Code'}"),
    "prompt": ("1.3", "SUFFIX = ' Be brief.'"),
    "setting": ("1.4", "MAX_TOKENS = 8192"),
    "history": ("1.5", "DROPPED = 'text'"),
    "reasoning": ("1.6", "DROPPED = 'thinking'"),
    "breaking": ("2.0", "EXTRA = {'maxLength': 9}"),
}


def project(scratch):
    """The files of two agents on `kit` 1.0, with every release of it beside them."""
    wheels = [wheel(scratch, "bystander", "1.0")]
    for version, change in [("1.0", ""), *UPDATES.values()]:
        wheels.append(wheel(scratch, "kit", version, _DEFAULTS + change + _KIT))
    files = {f"wheels/{path.name}": path.read_bytes() for path in wheels}
    programs = {"drift-bot.toml": CONFIG, "desk.py": DESK, "counter.py": COUNTER}
    return files | programs | requirements()


def update(name):
    return requirements(kit=UPDATES[name][0])
