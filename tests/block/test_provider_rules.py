import pytest

from tests.block.helpers import (
    INTEGER,
    NULL,
    STRING,
    chat_tool,
    closed,
    compared,
    obj,
    ref,
    rules,
    tool,
)

FINE = closed(obj("x", x=STRING))


def strict(**properties):
    return chat_tool(closed(obj(*properties, **properties)), strict=True)


def strict_claude(schema, name="t"):
    return tool(closed(schema), name, strict=True)


def nested(levels):
    return closed(obj("x", x=nested(levels - 1))) if levels else STRING


def many(count, schema=STRING):
    return {f"p{n}": schema for n in range(count)}


def declarations(count):
    return [{"functionDeclarations": [{"name": f"t{n}"} for n in range(count)]}]


BREACHES = [
    ("root-not-object", [tool()], [tool({"$ref": "#/$defs/A", "$defs": {"A": obj(x=STRING)}})]),
    (
        "root-not-object",
        [{"name": "t", "inputSchema": obj()}],
        [{"name": "t", "inputSchema": None}],
    ),
    ("root-union", [tool()], [tool(obj(x=STRING) | {"anyOf": [{}]})]),
    ("dangling-ref", [tool()], [tool(obj(x=ref("Gone")))]),
    ("invalid-schema", [tool()], [tool(obj(x={"type": "STRING"}))]),
    ("duplicate-name", [tool()], [tool(), tool()]),
    ("illegal-name", [chat_tool(FINE, "a" * 64)], [chat_tool(FINE, "a" * 65)]),
    ("illegal-name", [tool()], [tool(), tool(name="files.read")]),
    ("strict-open-object", [strict(x=STRING)], [strict(x={"type": "object"})]),
    ("strict-optional", [strict(x=STRING)], [chat_tool(closed(obj(x=STRING)), strict=True)]),
    ("strict-keyword", [strict(x=STRING)], [strict(x={"allOf": [STRING]})]),
    (
        "strict-keyword",
        [strict(x={"anyOf": [STRING, NULL]})],
        [strict(x={"oneOf": [STRING, NULL]})],
    ),
    ("strict-keyword", *([strict_claude(obj(x={"minItems": n}))] for n in (1, 2))),
    ("strict-keyword", [strict_claude(obj(x=STRING))], [strict_claude(obj(x={"oneOf": [STRING]}))]),
    *(
        ("over-limit", build(limit), build(limit + 1))
        for limit, build in [
            (128, lambda n: [chat_tool(FINE, f"t{i}") for i in range(n)]),
            (512, declarations),
            (10, lambda n: [chat_tool(nested(n), strict=True)]),
            (5000, lambda n: [strict(**many(n))]),
            (1000, lambda n: [strict(x={"enum": list(range(n))})]),
            (119_999, lambda n: [strict(x={"const": "a" * n})]),
            (250, lambda n: [strict(x={"enum": [f"{i:070}" for i in range(n)]})]),
            (20, lambda n: [strict_claude(obj(), f"t{i}") for i in range(n)]),
            (24, lambda n: [strict_claude(obj(**many(n)))]),
            (16, lambda n: [strict_claude(obj(**many(n, {"anyOf": [STRING, NULL]})))]),
        ]
    ),
]


@pytest.mark.parametrize(("rule", "lawful", "breach"), BREACHES)
def test_a_new_breach_is_broken_and_its_undoing_is_a_mend(rule, lawful, breach):
    comparison = compared(lawful, breach)
    assert (comparison.verdict, rules(comparison)[0], comparison.mends_rule) == (
        "broken",
        rule,
        False,
    )
    undone = compared(breach, lawful)
    assert undone.verdict != "broken"
    assert undone.mends_rule is (rule != "illegal-name")  # another name is another tool


def test_a_breach_that_base_had_is_not_blamed_on_head():
    old = strict(x={"type": "object"})
    comparison = compared([old], [strict(x={"type": "object", "title": "X"})])
    assert (comparison.verdict, comparison.mends_rule) == ("cosmetic", False)


def test_narrowings_are_excused_only_in_the_mended_tool():
    old, new = strict(x={"type": "object"}), strict(x=closed(obj()))
    assert compared([old], [new]).verdict == "interface"
    other = [chat_tool(obj(x=leaf), "other") for leaf in (STRING, INTEGER)]
    assert compared([old, other[0]], [new, other[1]]).verdict == "breaking"


def test_a_new_look_around_in_a_strict_tool_is_a_warning():
    comparison = compared(*([strict(x={"pattern": p})] for p in ("^[bc]", "^(?!a)[a-c]")))
    assert (comparison.verdict, rules(comparison)[-1]) == ("cosmetic", "strict-look-around")
    assert "strict-look-around" not in rules(
        compared(*([strict(x={"pattern": p})] for p in ("a", r"[(?=]\(?!")))
    )
