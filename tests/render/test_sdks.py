"""Real programs on real SDKs. Several first talk without tools, plainly and streamed."""

import json

import pytest

from drift_bot.core.errors import InputError
from drift_bot.render.stand_in import StandIn
from tests.render.trees import PROGRAMS, render

pytestmark = pytest.mark.registry

FILES = {path.name: path.read_text() for path in PROGRAMS.glob("*.*")}


@pytest.fixture
def block(tmp_path, sdk_python):
    return lambda source, value, python=sdk_python: render(
        tmp_path, source, value, FILES, python=python
    ).block()


@pytest.fixture
def node(tmp_path, node_modules):
    (tmp_path / "node_modules").symlink_to(node_modules)
    return lambda command: render(tmp_path, "capture", f"node {command}", FILES)


@pytest.fixture
def elsewhere():
    """A provider whose address is written in the program."""
    with StandIn() as server:
        yield server


def assert_captured(block, dialect, model):
    assert (block.dialect, block.request.model) == (dialect, model)
    assert block.tools[0].name in ("reroute", "Address")
    assert block.tools[0].schema["type"] == "object"
    assert "You run a shop." in json.dumps(block.request.system)


@pytest.mark.parametrize(
    ("native", "command", "dialect", "model"),
    [
        ("shop:Address", "with_anthropic.py model", "anthropic", "claude-x"),
        ("with_anthropic:TOOLS", "with_anthropic.py direct", "anthropic", "claude-x"),
        ("with_openai:TOOLS", "with_openai.py chat", "openai-chat", "gpt-x"),
        ("with_agents:TOOLS", "with_agents.py", "openai-responses", "gpt-x"),
        ("with_langchain:TOOLS", "with_langchain.py", "openai-chat", "gpt-x"),
    ],
)
def test_a_native_object_is_byte_equal_to_the_request(block, native, command, dialect, model):
    sent = block("capture", f"python {command}")
    assert_captured(sent, dialect, model)
    assert block("import", native).data == sent.data


@pytest.mark.parametrize(
    ("native", "names"),
    [
        ("with_mcp:server", ["reroute", "cancel"]),
        ("with_fastmcp:build", ["reroute", "cancel"]),
        ("with_low_level_mcp:server", ["reroute"]),
    ],
)
def test_a_server_object_is_byte_equal_to_its_listing(block, native, names):
    listed = block("mcp", f"python {native.partition(':')[0]}.py")
    assert [tool.name for tool in listed.tools] == names
    assert block("import", native) == listed


def test_a_server_object_of_mcp_1(block, older_sdk_python):
    listed = block("mcp", "python with_mcp.py", older_sdk_python)
    assert len(listed.tools) == 2
    assert block("import", "with_mcp:server", older_sdk_python) == listed
    with pytest.raises(InputError, match="Name the server object itself"):
        block("import", "with_mcp:server.list_tools", older_sdk_python)


def test_the_stateless_revision_on_a_real_server(block):
    refusal = json.dumps({"jsonrpc": "2.0", "id": 70_001, "error": {"code": -32601}})
    listed = block("mcp", f"read initialize; echo '{refusal}'; exec python with_mcp.py")
    assert [tool.name for tool in listed.tools] == ["reroute", "cancel"]


@pytest.mark.parametrize(
    ("command", "dialect", "model", "path"),
    [
        ("with_anthropic.py bedrock", "anthropic", "claude-x", "/invoke"),
        ("with_anthropic.py vertex", "anthropic", "claude-x", ":rawPredict"),
        ("with_openai.py responses", "openai-responses", "gpt-x", "/responses"),
        ("with_pydantic_ai.py", "anthropic", "claude-x", "/messages"),
        ("with_litellm.py", "anthropic", "claude-x", "/messages"),
        ("with_genai.py direct", "gemini", "gemini-x", ":generateContent"),
        ("with_genai.py vertex", "gemini", "gemini-x", ":generateContent"),
        ("with_boto3.py", "bedrock", "us.claude-x:0", "/converse"),
    ],
)
def test_capture(block, command, dialect, model, path):
    sent = block("capture", f"python {command}")
    assert_captured(sent, dialect, model)
    assert sent.request.path.endswith(path)


def test_an_agent_points_to_capture(block):
    with pytest.raises(InputError, match=r"pydantic_ai.*Agent.*capture"):
        block("import", "with_pydantic_ai:agent")


def test_a_base_url_in_python_code(block, elsewhere):
    sent = block("capture", f"python with_openai.py {elsewhere.url}")
    assert_captured(sent, "openai-chat", "gpt-x")
    assert elsewhere.others == []


@pytest.mark.parametrize("library", ["httpx", "httpx2", "requests", "aiohttp"])
def test_only_model_requests_are_redirected(block, elsewhere, library):
    assert block("capture", f"python with_http_clients.py {library} {elsewhere.url}").tools
    assert elsewhere.others == ["/messages"]


@pytest.mark.parametrize(
    ("command", "dialect", "package"),
    [
        ("with_ai.mjs anthropic", "anthropic", "@ai-sdk/provider-utils"),
        ("with_ai.mjs openai", "openai-responses", "zod"),
        ("with_ai.mjs google {}", "gemini", "ai"),
        ("with_bedrock.mjs", "bedrock", "@aws-sdk/client-bedrock-runtime"),
    ],
)
def test_capture_on_node(node, elsewhere, command, dialect, package):
    sample = node(command.format(elsewhere.url))
    assert_captured(sample.block(), dialect, "model-x")
    assert package in sample.loaded
    assert elsewhere.others == []
