"""Real programs on real SDKs and frameworks."""

import json
import re

import pytest

from drift_bot.conversation import compare_blocks
from drift_bot.dialects import parse_block
from drift_bot.render.sources import mcp
from tests.render.loops import gaps, replies
from tests.render.trees import PROGRAMS, render, render_all

pytestmark = pytest.mark.registry

TIMEOUT = 900  # the first import of an SDK compiles it, which takes minutes on a busy machine
FILES = {path.name: path.read_text() for path in PROGRAMS.glob("*.*")}


@pytest.fixture
def block(tmp_path, sdk_python):
    return lambda source, value, python=sdk_python, **keys: render(
        tmp_path, source, value, FILES, python=python, timeout=TIMEOUT, **keys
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


@pytest.fixture(autouse=True)
def short_wait_for_late_tools(monkeypatch):
    monkeypatch.setattr(mcp, "_QUIET_SECONDS", 0.05)


@pytest.fixture(scope="module")
def sealed(tmp_path_factory, sdk_python):
    """The agents of all the programs that need only one run."""
    programs = "with_pydantic_ai team_langgraph every_dialect with_agents"
    programs += " with_anthropic with_openai with_langchain imported"
    return captured(tmp_path_factory.mktemp("sealed"), sdk_python, f"python in_turn.py {programs}")


@pytest.fixture(scope="module")
def on_stdio(tmp_path_factory, sdk_python):
    """What the MCP SDK's server lists."""
    folder = tmp_path_factory.mktemp("stdio")
    return render(
        folder, "mcp", "python with_mcp.py", FILES, python=sdk_python, timeout=TIMEOUT
    ).block()


def only(samples, *labels):
    return {label: samples[label] for label in labels}


def assert_captured(block, dialect, model, system="You run a shop."):
    assert (block.dialect, block.form.model) == (dialect, model)
    assert block.tools[0].name in ("reroute", "Address")
    assert block.tools[0].schema["type"] == "object"
    assert system in json.dumps(block.form.system)


@pytest.fixture
def imported(sealed):
    return json.loads(sealed["imported"].block().form.turns[0]["content"])


@pytest.mark.parametrize(
    ("program", "label", "dialect", "model"),
    [
        ("with_anthropic", "run-the-tools", "anthropic", "claude-x"),
        ("with_openai", "chat", "openai-chat", "gpt-x"),
        ("with_agents", "shop", "openai-responses", "gpt-x"),
        ("with_langchain", "bind-tools", "openai-chat", "gpt-x"),
    ],
)
def test_an_sdks_tools_are_byte_equal_to_its_request(
    sealed, imported, program, label, dialect, model
):
    assert_captured(sealed[label].block(), dialect, model, "You ")
    assert parse_block(imported[program]).data == sealed[label].block().data


def test_so_is_a_pydantic_model(sealed, block):
    assert block("import", "shop:Address").data == sealed["fill-in-a-model"].block().data


def test_an_agent_cannot_be_imported(imported):
    assert imported["with_pydantic_ai"] is None


def test_a_server_object_is_byte_equal_to_its_listing(block, on_stdio):
    assert [tool.name for tool in on_stdio.tools] == ["reroute", "cancel"]
    assert block("import", "with_mcp:server") == on_stdio


@pytest.mark.parametrize(
    ("native", "tools"), [("with_fastmcp:build", 2), ("with_low_level_mcp:server", 1)]
)
def test_so_are_other_kinds_of_server(block, native, tools):
    listed = block("mcp", f"python {native.partition(':')[0]}.py")
    assert len(listed.tools) == tools
    assert block("import", native) == listed


def test_so_is_a_server_object_of_mcp_1(block, older_sdk_python):
    listed = block("mcp", "python with_mcp.py", older_sdk_python)
    assert len(listed.tools) == 2
    assert block("import", "with_mcp:server", older_sdk_python) == listed


def test_the_stateless_revision_on_a_real_server(block):
    refusal = json.dumps({"jsonrpc": "2.0", "id": 70_001, "error": {"code": -32601}})
    listed = block("mcp", f"read initialize; echo '{refusal}'; exec python with_mcp.py")
    assert [tool.name for tool in listed.tools] == ["reroute", "cancel"]


def test_a_real_server_lists_the_same_bytes_on_http_and_stdio(tmp_path, sdk_python, on_stdio):
    servers = {path: {"url": f"http://127.0.0.1:$PORT/{path}"} for path in ("mcp", "json")}
    files = {**FILES, ".mcp.json": json.dumps({"mcpServers": servers})}
    keys = {"serve": "python with_mcp.py", "python": sdk_python, "timeout": TIMEOUT}
    found = render_all(tmp_path, "mcp-config", ".mcp.json", files, **keys).samples
    assert on_stdio.instructions == "Prices are in €."
    assert found["mcp"].block() == found["json"].block() == on_stdio


def assert_histories_extend(samples):
    for sample in samples.values():
        assert compare_blocks(sample.block(), sample.block()).findings == ()


def test_openai_agents_is_known_to_check_a_tools_arguments(sealed):
    """Where a run has a network, it would otherwise get no invalid call."""
    turns = sealed["shop"].block().later[0].form.turns
    assert '{"drift_bot":"ignore this call"}' in [turn.get("arguments") for turn in turns]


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


def test_adk_sub_agents_are_reached_with_a_network_where_only_the_named_tool_runs(converse):
    samples = converse("python team_adk.py", network=["localhost:9"], **{"run-tools": ["cancel"]})
    assert replies(samples) == {
        "": "? translator transfer_to_agent",
        "translator": ".",
        "billing": "cancel+? .",
        "shipping": "cancel+? .",
    }
    assert gaps(samples) == ["No call was made to `reroute`, which `run-tools` does not name."]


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
