import pytest

from tests.block.helpers import INTEGER, STRING, chat_tool, closed, obj, ref, tool
from tests.block.validating import accepts, failure, parsed

SCHEMA = closed(obj("x", x=ref("N"))) | {"$defs": {"N": INTEGER | {"maximum": 5}}}


@pytest.mark.parametrize(
    "item",
    [
        tool(SCHEMA),
        chat_tool(SCHEMA),
        {"type": "function", "name": "t", "parameters": SCHEMA},
        {"name": "t", "inputSchema": SCHEMA},
        {"name": "t", "inputSchema": {"json": SCHEMA}},
        {"toolSpec": {"name": "t", "inputSchema": {"json": SCHEMA}}},
        {"functionDeclarations": [{"name": "t", "parametersJsonSchema": SCHEMA}]},
    ],
)
def test_errors_name_the_schemas_place_and_nothing_of_the_call(item):
    item = parsed(item)
    assert accepts(item, {"x": 5.0})
    assert failure(item, {"x": 6}) == ("maximum", "/$defs/N")
    assert failure(item, {"x": True}) == ("type", "/$defs/N")
    assert failure(item, {"x": 1, "secret": 1}) == ("additionalProperties", "")


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^a$", "a", "a\n"),
        (r"^\d$", "1", "٣"),
        (r"^[\w-]$", "-", "é"),
        (r"^\s$", "\ufeff", "\x1c"),
        ("^.$", "é", "\r"),
        (r"^[\p{Lu}\d]+$", "É1", "é"),
        (r"^(?<q>['x])\k<q>$", "xx", "x'"),
        (r"^\u{1F600}[^]$", "😀\n", "😀"),
        (r"^[$.[]\$$", "[$", "a$"),
    ],
)
def test_patterns_are_read_as_ecma_262(pattern, good, bad):
    item = parsed(tool(obj(x={"pattern": pattern})))
    assert (accepts(item, {"x": good}), accepts(item, {"x": bad})) == (True, False)


def test_anchors_ids_and_escaped_pointers():
    definitions = {"a/b c": STRING, "n": INTEGER | {"$anchor": "n"}, "i": {"$id": "i", "const": 1}}
    members = {"a": ref("a~1b%20c"), "n": {"$ref": "#n"}, "i": {"$ref": "i"}}
    item = parsed(tool(obj(**members) | {"$defs": definitions}))
    assert accepts(item, {"a": "", "n": 1, "i": 1})
    assert [accepts(item, {name: None}) for name in members] == [False] * 3


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (tmp_path / "other.json").write_text("false")
    item = parsed(tool(obj(x={"$ref": (tmp_path / "other.json").as_uri()})))
    assert accepts(item, {"x": 1}) is None
    assert accepts(item, {})


def test_multiples_are_decimal():
    assert accepts(parsed(tool(obj(x={"multipleOf": 0.01}))), {"x": 19.99})
