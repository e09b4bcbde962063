import pytest

from drift_bot.block.validate import Validator
from drift_bot.dialects.parse import parse_block
from tests.block.helpers import INTEGER, STRING, chat_tool, closed, obj, ref, tool

SCHEMA = closed(obj("x", x=ref("N"))) | {"$defs": {"N": INTEGER | {"maximum": 5}}}


def validator(item):
    return Validator(parse_block([item]).tools[0])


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
    check = validator(item)
    assert check.accepts({"x": 5.0})
    assert check.check({"x": 6})[1] == ("maximum", "/$defs/N")
    assert check.check({"x": True})[1] == ("type", "/$defs/N")
    assert check.check({"x": 1, "secret": 1})[1] == ("additionalProperties", "")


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
    check = validator(tool(obj(x={"pattern": pattern})))
    assert (check.accepts({"x": good}), check.accepts({"x": bad})) == (True, False)


def test_anchors_ids_and_escaped_pointers():
    definitions = {"a/b c": STRING, "n": INTEGER | {"$anchor": "n"}, "i": {"$id": "i", "const": 1}}
    members = {"a": ref("a~1b%20c"), "n": {"$ref": "#n"}, "i": {"$ref": "i"}}
    check = validator(tool(obj(**members) | {"$defs": definitions}))
    assert check.accepts({"a": "", "n": 1, "i": 1})
    assert [check.accepts({name: None}) for name in members] == [False] * 3


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (tmp_path / "other.json").write_text("false")
    check = validator(tool(obj(x={"$ref": (tmp_path / "other.json").as_uri()})))
    assert (check.accepts({"x": 1}), check.check({"x": 1}))[1] == (None, None)
    assert check.accepts({})


def test_multiples_are_decimal():
    assert validator(tool(obj(x={"multipleOf": 0.01}))).accepts({"x": 19.99})
