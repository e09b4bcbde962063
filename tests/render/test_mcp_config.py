import json

import pytest

from drift_bot.core.errors import Broken, InputError
from drift_bot.core.mcp_config import ServerEntry, read_servers
from tests.render.trees import program, render_all

ENTRY = '{"command": "npx", "args": ["-y", "a@1", "http://x/*"]}'
SCRIPTED = {"command": "python", "args": ["scripted_server.py", "plain"]}


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{"a": {ENTRY}, "off": {{"command": "x", "disabled": true}}}}}}',
        f'\ufeff{{"inputs": [],\r\n"servers": {{ // ours\r\n"a": {ENTRY}, /* "b": 1 */ }},}}',
        f'{{"editor.tabSize": 2, "mcp": {{"servers": {{"a": {ENTRY}}}}}}}',
        f'{{"a": {ENTRY}}}',
    ],
)
def test_each_hosts_form(text):
    expected = ServerEntry("npx", ("-y", "a@1", "http://x/*"))
    assert read_servers(text.encode(), "f") == {"a": expected}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n// a\n"mcpServers": {]}', "not valid JSON: .* line 3"),
        (b'{"name": "a"}', 'no "mcpServers"'),
        (b'{"mcpServers": {"a": {}}}', 'the server "a": it needs a "command" or a "url"'),
        (b'{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "Expected `array`"),
        ('{"mcpServers": {}}'.encode("utf-16"), "Save it as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(data, message):
    with pytest.raises(InputError, match=message):
        read_servers(data, "f")


def render_servers(root, listed, **keys):
    files = {".mcp.json": json.dumps({"mcpServers": listed}), **program("scripted_server.py")}
    return render_all(root, "mcp-config", ".mcp.json", files, **keys)


def test_each_server_is_a_block_and_fails_alone(tmp_path):
    servers = {
        "good": SCRIPTED,
        "line": {"command": "python scripted_server.py plain"},
        "dies": {"command": "sh", "args": ["-c", "echo no token; exit 1"]},
        "absent": {"command": "no-such-program"},
        "old": {"type": "sse", "url": "https://old.invalid/sse"},
    }
    found = render_servers(tmp_path, servers)
    assert {label: len(one.block().tools) for label, one in found.samples.items()} == {
        "good": 3,
        "line": 3,
    }
    faults = {label: failed.broken for label, failed in found.failures.items()}
    assert faults == {"dies": True, "absent": False, "old": False}
    assert found.failures["dies"].output == "no token"


def test_variables_come_from_the_target_and_never_from_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "real")
    arguments = [*SCRIPTED["args"], "${workspaceFolder}", "${DB_URL}", "${SIZE:-3}"]
    entry = {**SCRIPTED, "args": arguments, "env": {"SAYS": "${env:SHOP_TOKEN} ${MINE}", "N": 1}}
    sample = render_servers(tmp_path, {"a": entry}, env={"MINE": "mine"}).samples["a"]
    assert sample.block().instructions == "dummy mine <checkout> http://127.0.0.1:9 3"


def test_a_target_can_choose_its_servers(tmp_path):
    listed = {"files": SCRIPTED, "other": {"command": "false"}}
    found = render_servers(tmp_path, listed, servers=["files"])
    assert (list(found.samples), found.failures) == (["files"], {})
    with pytest.raises(Broken, match=r"has no server file\. Did you mean files"):
        render_servers(tmp_path, listed, servers=["file"])


def test_a_file_with_nothing_to_read_is_that_sides_fault(tmp_path):
    with pytest.raises(Broken, match="lists no server"):
        render_servers(tmp_path, {})
    with pytest.raises(Broken, match="does not exist"):
        render_all(tmp_path, "mcp-config", "gone.json")


def test_a_token_in_a_servers_env_stays_out_of_its_failure(tmp_path):
    server = {
        "command": "sh",
        "args": ["-c", "echo $CRM_TOKEN >&2"],
        "env": {"CRM_TOKEN": "Xk29fj3a"},
    }
    files = {".mcp.json": json.dumps({"mcpServers": {"crm": server}})}
    assert render_all(tmp_path, "mcp-config", ".mcp.json", files).failures["crm"].output == "***"
