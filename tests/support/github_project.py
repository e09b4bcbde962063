"""A tiny agent whose three tools come from three packages, for stories about pull requests."""

from tests.support.wheels import offline, wheel

PACKAGES = ("alpha", "beta", "gamma")
_CONFIG = 'targets.agent.import = "tools:TOOLS"\n'
_TOOLS = """\
import alpha, beta, gamma

TOOLS = [
    {"name": p.__name__, "description": p.WORDING, "input_schema": {"type": "object"}}
    for p in (alpha, beta, gamma)
]
"""
# Version 1.1 changes nothing. Versions 2 and 3 each reword the package's tool.
_WORDING = {"1": "Finds things.", "1.1": "Finds things.", "2": "Looks things up.", "3": "Searches."}


class Project:
    def __init__(self, folder):
        self.wheels = folder
        for name in PACKAGES:
            for version, wording in _WORDING.items():
                wheel(folder, name, version, f"WORDING = {wording!r}")

    def files(self):
        return {"drift-bot.toml": _CONFIG, "tools.py": _TOOLS} | self.pins()

    def pins(self, **versions):
        """On adjacent lines, so that git cannot merge two updates."""
        pins = "".join(f"{name}=={versions.get(name, 1)}\n" for name in PACKAGES)
        return {"requirements.txt": offline(self.wheels) + pins}


_CHAT_APP = """\
import chat

for agent in ("billing", "parcels"):
    history = []
    for question in ("Where is A1?", "And B2?"):
        history.append({"role": "user", "content": question})
        chat.send(agent, history)
        history.append({"role": "assistant", "content": "On its way."})
"""
_CHAT = """
import json, os, urllib.request

def send(agent, history):
    marker = {"cache_control": {"type": "ephemeral"}}
    system = [{"type": "text", "text": f"You work at the {agent} desk. " * 400}]
    schema = {"type": "object"}
    turns = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in history]
    if __version__ == "1.1":
        schema["title"] = "Find"
    if __version__ == "3" and agent == "parcels":
        system.append({"type": "text", "text": f"{len(history)} turns so far."})
    if __version__ != "2":
        turns[-1]["content"][-1] |= marker
    tools = [{"name": f"find_{agent}", "description": "Finds it.", "input_schema": schema}]
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": system, "tools": tools}
    urllib.request.urlopen(urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps({**body, "messages": turns}).encode(),
        {"Content-Type": "application/json"},
    ))
"""


def chat_project(folder, requirement, releases=("1", "1.1", "2", "3")):
    """Two agents that talk through `chat`, a tiny client library.

    Release 1.1 adds a title to each schema. Release 2 turns caching off. Release 3 makes the
    second agent's system prompt change on every turn.
    """
    for version in releases:
        wheel(folder, "chat", version, _CHAT)
    return {
        "drift-bot.toml": 'targets.agent.capture = "python app.py"',
        "app.py": _CHAT_APP,
        "requirements.txt": f"{offline(folder)}{requirement}\n",
    }
