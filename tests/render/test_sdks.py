"""Real programs on real SDKs and frameworks."""

import json
import re

import pytest

from drift_bot.conversation.compare import compare_blocks
from drift_bot.core.errors import InputError
from tests.render.loops import gaps, replies
from tests.render.trees import PROGRAMS, render, render_all

pytestmark = pytest.mark.registry

TIMEOUT = 900  # the first import of an SDK compiles it, which takes minutes on a busy machine
FILES = {path.name: path.read_text() for path in PROGRAMS.glob("*.*")}


@pytest.fixture
def block(tmp_path, sdk_python):
    return lambda source, value, python=sdk_python: render(
        tmp_path, source, value, FILES, python=python, timeout=TIMEOUT
    ).block()


def captured(root, python, command, **keys):
    found = render_all(root, "capture", command, FILES, python=python, timeout=TIMEOUT, **keys)
    assert found.samples[""].course.ending is None
    return found.samples


@pytest.fixture
def converse(tmp_path, sdk_python, request):
    def capture(command, **keys):
        if command.startswith("node"):
            (tmp_path / "node_modules").symlink_to(request.getfixturevalue("node_modules"))
        return captured(tmp_path, sdk_python, command, **keys)

    return capture


@pytest.fixture(scope="module")
def sealed(tmp_path_factory, sdk_python):
    """The agents of all the programs that need only one run."""
    command = "python in_turn.py with_pydantic_ai team_langgraph every_dialect with_agents"
    return captured(tmp_path_factory.mktemp("sealed"), sdk_python, command)


@pytest.fixture(scope="module")
def with_network(tmp_path_factory, sdk_python):
    command = "python in_turn.py with_agents with_anthropic with_openai with_langchain"
    folder = tmp_path_factory.mktemp("with-network")
    return captured(folder, sdk_python, command, network=["localhost:9"])


def only(samples, *labels):
    return {label: samples[label] for label in labels}


def assert_captured(block, dialect, model, system="You run a shop."):
    assert (block.dialect, block.form.model) == (dialect, model)
    assert block.tools[0].name in ("reroute", "Address")
    assert block.tools[0].schema["type"] == "object"
    assert system in json.dumps(block.form.system)


NATIVE_OBJECTS = {
    "fill-in-a-model": ("shop:Address", "anthropic", "claude-x"),
    "run-the-tools": ("with_anthropic:TOOLS", "anthropic", "claude-x"),
    "chat-2": ("with_openai:TOOLS", "openai-chat", "gpt-x"),
    "": ("with_agents:TOOLS", "openai-responses", "gpt-x"),
    "bind-tools": ("with_langchain:TOOLS", "openai-chat", "gpt-x"),
}


def test_a_native_object_is_byte_equal_to_the_request(with_network, block):
    for label, (native, dialect, model) in NATIVE_OBJECTS.items():
        sent = with_network[label].block()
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


def assert_histories_extend(samples):
    for sample in samples.values():
        assert compare_blocks(sample.block(), sample.block()).findings == ()


def test_with_a_network_no_tool_runs_and_only_a_framework_gets_the_invalid_call(with_network):
    assert replies(only(with_network, "", "run-the-tools")) == {"": "? .", "run-the-tools": "."}
    assert not any('"ran"' in sample.document for sample in with_network.values())


def test_every_dialect_plain_and_streamed(sealed):
    samples = only(sealed, *(one for one in sealed if one.endswith(("-plain", "-streamed"))))
    expected = {label: "t ? ." if "functions" in label else "t+? t ." for label in samples}
    assert (len(samples), replies(samples), gaps(samples)) == (20, expected, [])
    assert_histories_extend(samples)


def test_openai_agents_handoffs(converse):
    samples = converse("python team_openai_agents.py")
    # The last reply of the first two is from the run on the saved session.
    assert replies(samples) == {
        "": "escalate .",
        "topic-check": ". .",
        "shipping": "? say .",
        "translator": ".",
        "billing-agent": "audit+refund+? transfer_to_savings .",
    }
    assert gaps(samples) == []
    # The second branch was reached by a new run, which did not resume that session.
    billing = samples["billing-agent"].block()
    assert json.dumps(billing.form.turns).count('"hi"') == 1
    assert any(part.kind == "reasoning" for part in billing.later[0].prompt)


def test_adk_sub_agents(converse):
    assert replies(converse("python team_adk.py")) == {
        "": "? translator transfer_to_agent",
        "translator": ".",
        "billing": "cancel+? cancel .",
        "shipping": "cancel+reroute+? cancel .",
    }


def test_a_langgraph_supervisor(sealed):
    samples = only(sealed, "route", "billing", "shipping", "find-the-street")
    assert replies(samples) == {
        "route": "? transfer_to_billing transfer_to_shipping .",
        "billing": "cancel+? cancel .",
        "shipping": "cancel+reroute+? cancel .",
        "find-the-street": "? ?",
    }
    # The supervisor gives its hand-back calls random ids.
    assert not re.search(r"[0-9a-f]{8}-[0-9a-f]{4}", samples["route"].document)
    assert_histories_extend(samples)


def test_pydantic_ai_agents_in_turn(sealed):
    expected = {
        "": "cancel+reroute+? cancel .",
        "read-the-address": "? ?",
        "write-to-the-customer": "cancel+? cancel .",
    }
    assert replies(only(sealed, *expected)) == expected
    assert_captured(sealed[""].block(), "anthropic", "claude-x")


def test_an_agent_that_was_made_and_sent_nothing_is_named(sealed):
    assert sealed[""].course.unreached == ("settle-disputes",)
    assert sealed[""].gaps == ("The agent `settle-disputes` sent no request in this target.",)


def test_an_agent_points_to_capture(block):
    with pytest.raises(InputError, match=r"pydantic_ai.*Agent.*capture"):
        block("import", "with_pydantic_ai:agent")


def test_the_ai_sdk_on_each_provider_and_the_gateway(converse):
    samples = converse("node with_ai.mjs")
    assert list(replies(samples).values()) == ["reroute+? reroute ."] * 8
    blocks = [sample.block() for sample in samples.values()]
    for block in (*blocks[:2], *blocks[-2:]):
        assert any(part.kind == "reasoning" for part in block.later[0].prompt)
    assert {"ai", "zod", "@ai-sdk/provider-utils"} <= set(samples[""].loaded)
    assert_histories_extend(samples)


@pytest.mark.parametrize(
    ("keys", "billing"), [({}, "refund+? refund ."), ({"network": ["localhost:9"]}, "? .")]
)
def test_openai_agents_on_node(converse, keys, billing):
    samples = converse("node team_openai_agents.mjs", **keys)
    assert replies(samples) == {"": "transfer_to_billing", "billing": billing}
