import json
import subprocess
from pathlib import Path

import pytest

from drift_bot import canonicalise
from drift_bot.block import compact
from drift_bot.block.canonical import assert_pinned, fingerprint
from drift_bot.dialects import parse_block
from drift_bot.measure.entries import side_of_block
from drift_bot.pin import pin_of
from drift_bot.report.pins import write_pins
from tests.block.helpers import (
    DRAFT_07,
    INTEGER,
    NULL,
    STRING,
    chat_tool,
    closed,
    compared,
    obj,
    ref,
    tool,
)
from tests.support.cli import drift_bot
from tests.support.optional import need_python
from tests.support.repos import CORPUS

# Users' caches hold these bytes. A change that moves them needs a new `version`, not a new golden.
GOLDEN = json.loads((Path(__file__).parent / "data" / "canonical-1.json").read_bytes())
RENDERED = {
    f"{p.parent.name}/{p.stem}": json.loads(p.read_bytes())
    for p in sorted(CORPUS.glob("*/[bh]*.json"))
}
A, B = tool(name="a"), tool(name="b")


def pinned(block):
    return pin_of(side_of_block(block))


def pins_with_an_agent(first, second):
    requests = (parse_block({"model": "m", "system": "Hi", "tools": t}) for t in (first, second))
    return write_pins(dict(zip(("only", "only/billing"), map(pinned, requests), strict=True)))


def schema_of(schema, **options):
    return canonicalise([tool(schema)], **options)[0]["input_schema"]


@pytest.mark.parametrize("case", GOLDEN["samples"], ids=lambda case: case["name"])
def test_version_1_is_frozen(case):
    assert compact(canonicalise(case["tools"], **case["options"])).decode() == case["canonical"]


@pytest.mark.parametrize("name", GOLDEN["corpus"])
def test_real_blocks_keep_their_meaning_and_their_frozen_bytes(name):
    tools = RENDERED[name]
    canonical = canonicalise(tools)
    assert fingerprint(tools) == parse_block(tools).fingerprint
    assert fingerprint(canonical) == GOLDEN["corpus"][name]
    assert compared(tools, canonical).verdict in ("cosmetic", "clean")
    assert compact(canonicalise(canonical)) == compact(canonical)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            {"type": ["null", "string"], "maxLength": 3},
            {"anyOf": [NULL, {"maxLength": 3.0} | STRING]},
        ),
        ({"const": "a"}, {"enum": ["a"], "const": "a"}),
        ({"enum": ["b", "a"]}, {"allOf": [{"enum": ["a", "b"]}]}),
        ({"type": "object"}, obj() | {"additionalProperties": True, "propertyNames": STRING}),
        (STRING, ref("S") | {"default": None, "title": "X"}),
    ],
)
def test_spellings_become_one(one, other):
    referring = DRAFT_07 | obj(x=other) | {"$defs": {"S": STRING}}
    assert compact(schema_of(obj(x=one))) == compact(schema_of(referring))


def test_parameters_and_data_are_not_keywords():
    schema = obj("title", type=STRING, title={"default": {"title": "Kept"}, "title": "Title"})
    assert compact(schema_of(schema)["properties"]) == compact(
        {"type": STRING, "title": {"default": {"title": "Kept"}}}
    )


def test_only_generated_titles_go_and_only_when_asked():
    schema = obj(order_id={"title": "Order Id"}, n={"title": "How many to take"})
    assert schema_of(schema)["properties"] == {"order_id": {}, "n": {"title": "How many to take"}}
    assert schema_of(schema, drop_titles=False) == schema


def test_a_marker_keeps_its_place_while_the_tools_are_sorted():
    marker, point = {"cache_control": {"type": "ephemeral"}}, {"cachePoint": {"type": "default"}}
    assert canonicalise([B, A | marker]) == [A, B | marker]
    assert canonicalise([B, A, point]) == [A, B, point]
    assert canonicalise([B, A], sort_tools=False) == [B, A]


def test_a_deferred_tool_never_gets_the_marker():
    marker, later = {"cache_control": {"type": "ephemeral"}}, {"defer_loading": True}
    assert canonicalise([A | later, tool(), B | marker]) == [B, tool() | marker, A | later]


@pytest.mark.parametrize("member", [{"const": 1, "title": "Low"}, {"title": "订单的编号"}])
def test_a_title_that_a_person_wrote_stays(member):
    assert schema_of(obj(x=member))["properties"]["x"]["title"] == member["title"]


@pytest.mark.parametrize("note", [{}, {"description": "D", "x-order": 1}])
@pytest.mark.parametrize("branches", [[STRING | {"enum": ["a", "b"]}, NULL], [INTEGER, STRING]])
def test_no_type_list_or_null_in_an_enum_is_brought_in(branches, note):
    schema = obj(x={"anyOf": branches} | note)
    assert schema_of(schema) == schema


def test_a_typed_reference_at_the_root_does_not_become_an_intersection():
    assert schema_of(ref("A") | {"type": "object", "$defs": {"A": obj(x=STRING)}}) == obj(x=STRING)


def test_no_reference_is_left_dangling():
    embedded, custom = (
        schema_of(obj(x={keyword: ref("A")}) | {"$defs": {"A": STRING}})
        for keyword in ("contentSchema", "x-shape")
    )
    assert embedded == obj(x={"contentSchema": STRING})
    assert custom["$defs"] == {"A": STRING}


def test_an_enum_stays_in_step_with_its_names():
    member = {"enum": [2, 1], "enumNames": ["two", "one"]}
    assert schema_of(obj(x=member))["properties"]["x"] == member


def test_a_strict_tool_stays_lawful():
    members = {"a": closed(obj()) | {"required": []}, "b": {"type": "array", "items": {}}}
    members["c"] = {"anyOf": [{"$ref": "#"}], "description": "Not beside the reference."}
    tools = [chat_tool(closed(obj(*members, **members)), strict=True)]
    assert canonicalise(tools) == tools


def test_what_it_cannot_take():
    with pytest.raises(TypeError, match="list of tool dicts"):
        canonicalise({"tools": []})
    with pytest.raises(ValueError, match="version 2"):
        canonicalise([], version=2)


@pytest.mark.parametrize(
    ("now", "message"),
    [
        ([A, tool(obj(x=INTEGER), "b")], "b changed"),
        ([A], "b was removed"),
        ([A, B, tool()], "t was added"),
        ([B, A], "b moved"),
    ],
)
@pytest.mark.parametrize("wrap", [list, lambda tools: [{"functionDeclarations": tools}]])
def test_the_pin_assertion_names_the_tool(tmp_path, wrap, now, message):
    lock = tmp_path / "drift-bot.lock"
    lock.write_bytes(write_pins({"only": pinned(parse_block(wrap([A, B])))}))
    assert_pinned(wrap([A, B]), path=lock)
    with pytest.raises(AssertionError, match=f": {message}\\. "):
        assert_pinned(wrap(now), path=lock)
    with pytest.raises(ValueError, match="pins only"):
        assert_pinned(now, "other", lock)


def test_the_pin_assertion_reads_a_file_with_further_agents(tmp_path):
    lock = tmp_path / "drift-bot.lock"
    lock.write_bytes(pins_with_an_agent([A], [B]))
    assert_pinned([A], path=lock)
    assert_pinned([B], "only/billing", lock)
    with pytest.raises(AssertionError, match="a was added; b was removed"):
        assert_pinned([A], "only/billing", lock)


def test_the_vendored_file_gives_the_same_bytes_on_python_39(tmp_path):
    assert drift_bot("vendor", cwd=tmp_path).code == 0
    (tmp_path / "drift-bot.lock").write_bytes(write_pins({"t": pinned(parse_block([A]))}))
    program = (
        "import json, sys; from drift_bot_canonical import *\n"
        "pinned, blocks = json.load(sys.stdin); assert_pinned(pinned)\n"
        "print(json.dumps({name: fingerprint(canonicalise(b)) for name, b in blocks.items()}))"
    )
    given = json.dumps([[A], {name: RENDERED[name] for name in GOLDEN["corpus"]}])
    command = [need_python("3.9"), "-S", "-c", program]
    printed = subprocess.check_output(command, input=given, text=True, cwd=tmp_path)
    assert json.loads(printed) == GOLDEN["corpus"]


def test_vendoring_replaces_other_content_only_when_forced(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("mine")
    assert (drift_bot("vendor", path).code, path.read_text()) == (2, "mine")
    assert drift_bot("vendor", path, "--force").code == 0
    assert "def canonicalise" in path.read_text()
