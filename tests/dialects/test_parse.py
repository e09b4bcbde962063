import json

import pytest

from drift_bot.block import BlockError, compact
from drift_bot.block.offsets import divergence, offset_map
from drift_bot.dialects import parse_block
from tests.block.helpers import INTEGER, STRING, chat_tool, obj, tool

SCHEMA = obj(x=STRING | {"description": "Zürich"})
DIALECTS = {
    "anthropic": [tool(SCHEMA)],
    "openai-chat": {"model": "m", "tools": [chat_tool(SCHEMA)]},
    "openai-responses": [{"type": "function", "name": "t", "parameters": SCHEMA}],
    "gemini": [{"function_declarations": [{"name": "t", "parameters": SCHEMA}]}],
    "bedrock": {
        "toolConfig": {"tools": [{"toolSpec": {"name": "t", "inputSchema": {"json": SCHEMA}}}]}
    },
    "mcp": {"result": {"tools": [{"inputSchema": SCHEMA, "name": "t"}]}},
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gives_the_tool_and_its_bytes(dialect):
    block = parse_block(DIALECTS[dialect])
    [only], [span] = block.tools, offset_map(block)
    assert (block.dialect, only.name, only.schema) == (dialect, "t", SCHEMA)
    assert json.loads(block.data[span.start : span.end]) == only.value


def test_a_dumped_gemini_tool_may_spell_out_its_unset_fields():
    declared = {"function_declarations": [{"name": "t"}], "google_search": None}
    search = {"function_declarations": None, "google_search": {}}
    assert [t.name for t in parse_block([declared, search]).tools] == ["t", "google_search"]
    assert parse_block(declared).data == parse_block([declared]).data


def test_markers_leave_the_bytes_but_a_tool_that_mentions_one_does_not():
    marked = [tool(cache_control={"type": "ephemeral"}), {"cachePoint": {"type": "default"}}]
    assert parse_block(marked).data == compact([tool()])
    assert len(parse_block([tool(cachePoint={})]).tools) == 1


def test_the_content_fingerprint_ignores_only_order():
    old = parse_block([tool(obj(x={"default": 1}), "a"), tool(name="b")])
    new = parse_block([dict(reversed(tool(name="b").items())), tool(obj(x={"default": 1.0}), "a")])
    assert old.fingerprint != new.fingerprint
    assert old.content_fingerprint == new.content_fingerprint
    other = parse_block([tool(obj(x={"default": True}), "a"), tool(name="b")])
    assert old.content_fingerprint != other.content_fingerprint


def test_the_divergence_counts_bytes():
    base, head = (parse_block([tool(SCHEMA, "a"), tool(obj(y=leaf))]) for leaf in (STRING, INTEGER))
    found = divergence(base, head)
    assert (found.tool, found.pointer) == ("t", "/1/input_schema/properties/y/type")
    assert head.data[found.offset :].startswith(b"integer")


def test_the_model_is_read_from_an_encoded_path():
    form = parse_block({"body": {"messages": []}, "path": "/model/us.m-v1%3A0/converse"}).form
    assert form.model == "us.m-v1:0"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("text", "expected a JSON array"),
        ([tool(), 3], "item 1 of the tool list"),
        ([{"input_schema": {}}], "has no name"),
        ([obj()], "not a tool in any known dialect"),
        ({"tools": [], "nextCursor": "2"}, "one page"),
    ],
)
def test_what_is_not_a_tool_list(document, message):
    with pytest.raises(BlockError, match=message):
        parse_block(document)


@pytest.mark.parametrize("wrap", [lambda one: {"requests": [one]}, lambda one: [one], dict])
@pytest.mark.parametrize(
    "address",
    [
        {"url": "https://API.example/v1/messages?beta=true"},
        {"host": "API.example", "path": "/v1/messages?beta=true"},
    ],
)
def test_a_saved_request_has_the_address_that_a_capture_would_give_it(wrap, address):
    [request] = parse_block(wrap({"body": {"messages": []}} | address)).requests
    assert (request.host, request.path) == ("api.example", "/v1/messages")
