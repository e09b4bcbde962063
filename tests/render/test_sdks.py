"""Real programs on real SDKs and frameworks."""

import json
import re

import pytest

from drift_bot.conversation.compare import compare_blocks
from drift_bot.core.errors import InputError
from drift_bot.render.stand_in import StandIn
from tests.render.trees import PROGRAMS, render, render_all

pytestmark = pytest.mark.registry

TIMEOUT = 900  # the first import of an SDK compiles it, which takes minutes on a busy machine
FILES = {path.name: path.read_text() for path in PROGRAMS.glob("*.*")}
FILES["ran"] = ""  # where tools log. It is there from the start, as a render removes new files.


@pytest.fixture
def block(tmp_path, sdk_python):
    return lambda source, value, python=sdk_python: render(
        tmp_path, source, value, FILES, python=python, timeout=TIMEOUT
    ).block()


def captured(root, python, command, **keys):
    """Every agent's sample. No tool may run."""
    found = render_all(root, "capture", command, FILES, python=python, timeout=TIMEOUT, **keys)
    assert (root / "checkout/ran").read_text() == ""
    return found.samples


@pytest.fixture
def converse(tmp_path, sdk_python, request):
    def capture(command):
        if command.startswith("node"):
            (tmp_path / "node_modules").symlink_to(request.getfixturevalue("node_modules"))
        return captured(tmp_path, sdk_python, command)

    return capture


@pytest.fixture(scope="module")
def in_turn(tmp_path_factory, sdk_python):
    """The agents of all the programs that need only one run."""
    loops = "with_pydantic_ai team_langgraph every_dialect with_agents"
    # These leave a call open, and so keep the guard on for whatever follows them.
    single_requests = "with_litellm with_anthropic with_openai with_langchain"
    command = f"python in_turn.py {loops} {single_requests}"
    return captured(tmp_path_factory.mktemp("in-turn"), sdk_python, command, requests=99)


def only(samples, *labels):
    return {label: samples[label] for label in labels}


@pytest.fixture
def elsewhere():
    """A provider whose address is written in the program."""
    with StandIn() as server:
        yield server


def assert_captured(block, dialect, model, system="You run a shop."):
    assert (block.dialect, block.form.model) == (dialect, model)
    assert block.tools[0].name in ("reroute", "Address")
    assert block.tools[0].schema["type"] == "object"
    assert system in json.dumps(block.form.system)


NATIVE_OBJECTS = {
    "fill-in-a-model": ("shop:Address", "anthropic", "claude-x"),
    "run-the-tools": ("with_anthropic:TOOLS", "anthropic", "claude-x"),
    "chat-2": ("with_openai:TOOLS", "openai-chat", "gpt-x"),
    "shop": ("with_agents:TOOLS", "openai-responses", "gpt-x"),
    "bind-tools": ("with_langchain:TOOLS", "openai-chat", "gpt-x"),
}


def test_a_native_object_is_byte_equal_to_the_request(in_turn, block):
    for label, (native, dialect, model) in NATIVE_OBJECTS.items():
        sent = in_turn[label].block()
        assert_captured(sent, dialect, model, "You ")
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


def calls(samples):
    """Each agent's answers: a tool's name, "?" for a call that runs nothing, or "." for text."""

    def answer(request):
        return "".join(call.name if call.valid else "?" for call in request.calls) or "."

    return {
        label: " ".join(map(answer, sample.block().requests)) for label, sample in samples.items()
    }


def assert_histories_extend(samples):
    for sample in samples.values():
        assert compare_blocks(sample.block(), sample.block()).findings == ()


def test_every_dialect_plain_and_streamed(in_turn):
    samples = only(in_turn, *(one for one in in_turn if one.endswith(("-plain", "-streamed"))))
    assert list(calls(samples).values()) == ["? ."] * 20
    assert [sample.gaps for sample in samples.values()] == [()] * 20
    blocks = {label: sample.block() for label, sample in samples.items()}
    seen = {
        label.removesuffix("-streamed"): (block.dialect, block.form.model, block.request.host)
        for label, block in blocks.items()
        if label.endswith("-streamed")
    }
    assert seen == {
        "anthropic": ("anthropic", "claude-x", "api.anthropic.com"),
        "invoke": ("anthropic", "claude-x", None),
        "predict": ("anthropic", "claude-x", None),
        "chat": ("openai-chat", "gpt-x", "models.invalid"),
        "functions": ("openai-chat", "gpt-x", "api.openai.com"),
        "responses": ("openai-responses", "gpt-x", "api.openai.com"),
        "gemini": ("gemini", "gemini-x", "generativelanguage.googleapis.com"),
        "vertex": ("gemini", "gemini-x", None),
        "interactions": ("openai-responses", "gemini-x", "generativelanguage.googleapis.com"),
        "converse": ("bedrock", "us.claude-x:0", None),
    }
    assert_histories_extend(samples)


def test_openai_agents_handoffs(converse, tmp_path):
    samples = converse("python team_openai_agents.py")
    assert calls(samples) == {
        "": "escalate",
        "topic-check": ".",
        "shipping": "say .",
        "translator": ".",
        "billing-agent": "? .",
    }
    [gap] = [gap for sample in samples.values() for gap in sample.gaps]
    assert gap.startswith("`transfer_to_savings` may lead to another agent")
    # The second branch was reached by a new run, which did not resume the saved session.
    assert json.dumps(samples["billing-agent"].block().form.turns).count('"hi"') == 1
    assert not (tmp_path / "checkout/memory.db").exists()
    assert "reasoning" in [
        turn.get("type") for turn in samples["billing-agent"].block().requests[1].turns
    ]


def test_adk_sub_agents(converse):
    assert calls(converse("python team_adk.py")) == {
        "": "? translator transfer_to_agent",
        "translator": ".",
        "billing": "? .",
        "shipping": "? .",
    }


def test_a_langgraph_supervisor(in_turn):
    samples = only(in_turn, "route", "billing", "shipping", "find-the-street")
    assert calls(samples) == {
        "route": "? transfer_to_billing transfer_to_shipping .",
        "billing": "? .",
        "shipping": "? .",
        "find-the-street": "? ?",
    }
    # The supervisor gives its hand-back calls random ids.
    assert not re.search(r"[0-9a-f]{8}-[0-9a-f]{4}", samples["route"].document)
    assert_histories_extend(samples)


def test_pydantic_ai_agents_in_turn(in_turn):
    expected = {"": "? .", "read-the-address": "? ?", "write-to-the-customer": "? ."}
    assert calls(only(in_turn, *expected)) == expected
    assert_captured(in_turn[""].block(), "anthropic", "claude-x")


def test_an_agent_that_was_made_and_sent_nothing_is_named(in_turn):
    [gap] = [gap for gap in in_turn[""].gaps if "sent no request" in gap]
    assert gap.startswith("The agent `settle-disputes` ")


def test_litellm(in_turn):
    sent = in_turn["translate-requests"].block()
    assert_captured(sent, "anthropic", "claude-x", "You translate requests.")
    assert (sent.request.host, sent.request.path) == ("api.anthropic.com", "/v1/messages")


def test_an_agent_points_to_capture(block):
    with pytest.raises(InputError, match=r"pydantic_ai.*Agent.*capture"):
        block("import", "with_pydantic_ai:agent")


@pytest.mark.parametrize("library", ["httpx", "httpx2", "requests", "aiohttp"])
def test_only_model_requests_are_redirected(block, elsewhere, library):
    assert block("capture", f"python with_http_clients.py {library} {elsewhere.url}").tools
    assert elsewhere.others == ["/messages"]


def test_the_ai_sdk_on_each_provider_and_the_gateway(converse, elsewhere):
    samples = converse(f"node with_ai.mjs {elsewhere.url}")
    assert list(calls(samples).values()) == ["? ."] * 8
    blocks = [sample.block() for sample in samples.values()]
    assert [(block.dialect, block.request.host) for block in blocks[::2]] == [
        ("anthropic", "api.anthropic.com"),
        ("openai-responses", "api.openai.com"),
        ("gemini", None),
        ("ai-gateway", "ai-gateway.vercel.sh"),
    ]
    for block in (*blocks[:2], *blocks[-2:]):
        assert "Let me think." in json.dumps(block.requests[1].turns)
    assert {"ai", "zod", "@ai-sdk/provider-utils"} <= set(samples[""].loaded)
    assert elsewhere.others == []
    assert_histories_extend(samples)


def test_openai_agents_on_node(converse):
    samples = converse("node team_openai_agents.mjs")
    assert calls(samples) == {"": "transfer_to_billing", "billing": "? ."}


def test_the_aws_sdk_on_node(converse):
    sample = converse("node with_bedrock.mjs")[""]
    assert_captured(sample.block(), "bedrock", "model-x")
    assert "@aws-sdk/client-bedrock-runtime" in sample.loaded
