"""The projects that release 1.0.0 measured. Changing their bytes changes the stored digests."""

import json

from tests.support.wheels import wheel

CONFIG = """\
model = "anthropic:claude-sonnet-4-6"
targets.agent.import = "tools:TOOLS"
traffic = { requests-per-minute = 600, seconds-to-first-token = 3, prefix-tokens = 20000 }
"""
TOOLS = """\
import kit

TOOLS = [kit.tool("search", "Find orders."), kit.tool("refund", "Refund an order.")]
"""
_TOOL_MAKER = """
def tool(name, description):
    schema = {"type": "object", "properties": {"query": {"type": "string", **EXTRA}}}
    return {"name": name, "description": description, "input_schema": schema}
"""
_KIT_RELEASES = {
    "1.0": "EXTRA = {}",
    "1.1": "EXTRA = {}",
    "1.2": "EXTRA = {'title': 'Query'}",
    "1.3": "EXTRA = {'type': ['string', 'integer']}",
    "2.0": "EXTRA = {'maxLength': 3}",
    "3.0": "raise ImportError('kit is gone')",
    "4.0": "import uuid; EXTRA = {'description': f'Request {uuid.uuid4()}'}",
}


def requirements(kit="1.0", bystander="1.0"):
    text = f"--no-index\n--find-links wheels\nkit=={kit}\nbystander=={bystander}\n"
    return {"requirements.txt": text}


def installed_project(scratch):
    """The files of an agent whose schemas come from `kit`, with every release beside them."""
    wheels = [wheel(scratch, "bystander", version) for version in ("1.0", "2.0")]
    for version, source in _KIT_RELEASES.items():
        wheels.append(wheel(scratch, "kit", version, source + _TOOL_MAKER))
    files = {f"wheels/{path.name}": path.read_bytes() for path in wheels}
    return files | {"drift-bot.toml": CONFIG, "tools.py": TOOLS} | requirements()


def static_tools(**query):
    schema = {"type": "object", "properties": {"query": {"type": "string", **query}}}
    return [{"name": "search", "description": "Find a café.", "input_schema": schema}]


def static_project(**query):
    """The files of an agent with no dependencies. The keywords constrain its one parameter."""
    return {
        "drift-bot.toml": 'targets.agent.command = "cat tools.json"\n',
        "tools.json": json.dumps(static_tools(**query)),
    }
