import json

import pytest
from jsonschema import Draft202012Validator

from drift_bot.block import Request
from drift_bot.conversation import compare_tools
from drift_bot.dialects import maker_of, parse_requests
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
from tests.support.repos import CORPUS

FINE = closed(obj("x", x=STRING))
ARRAY = {"type": "array"}
NOTE = {"description": "How fast."}
TUPLE = ARRAY | {"items": [STRING, INTEGER]}
UNION = obj(x=STRING) | {"anyOf": [{"required": ["x"]}]}
CLAUDE_TAKES = obj(
    x={"allOf": [ref("D")]},
    y=ref("D") | NOTE,
    z=STRING | {"format": "uri", "pattern": r"^[\b]\\b", "default": "", "x-note": 1},
) | {"$defs": {"D": STRING}}


def strict(defs=None, **properties):
    definitions = {"$defs": defs} if defs else {}
    return chat_tool(closed(obj(*properties, **properties)) | definitions, strict=True)


def gemini(key="parameters", **properties):
    return {"functionDeclarations": [{"name": "t", key: obj(**properties)}]}


def mcp(schema, name="t"):
    return {"name": name, "inputSchema": schema}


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
    ("root-union", [chat_tool(FINE)], [chat_tool(FINE | {"oneOf": [{}]})]),
    ("root-union", [chat_tool(FINE)], [chat_tool(FINE | {"not": obj("y")})]),
    ("required-undeclared", [strict(x=closed(obj()))], [strict(x=closed(obj("y")))]),
    ("required-undeclared", [gemini(x=obj("y", y=STRING))], [gemini(x=obj("y"))]),
    ("unsupported-keyword", *([gemini(x={"oneOf": [x]})] for x in (STRING, {"const": "a"}))),
    ("dangling-ref", [chat_tool(FINE)], [chat_tool(obj(x=ref("Gone")))]),
    ("illegal-parameter-name", [tool(obj(**{"a.b": {}}))], [tool(obj(**{"a.b": {}, "a[]": {}}))]),
    ("array-without-items", [gemini(x=ARRAY | {"items": {}})], [gemini(x={"type": "ARRAY"})]),
    ("array-without-items", [strict(x=ARRAY | {"items": STRING})], [strict(x=ARRAY)]),
    *(
        (
            "unsupported-keyword",
            [gemini(x=INTEGER | {"min_length": 1, "any_of": None})],
            [gemini(x=outside)],
        )
        for outside in (
            INTEGER | {"exclusiveMinimum": 0},
            {"any_of": [{"const": None}]},
            {"type": ["integer", "null"]},
            {"enum": [1, 2]},
            ARRAY | {"items": True},
            ARRAY | {"items": obj(y={"$schema": "x"})},
        )
    ),
    (
        "strict-ref-siblings",
        *([strict(x=ref("D") | more, defs={"D": STRING})] for more in ({}, NOTE)),
    ),
    ("strict-format", *([strict(x=STRING | {"format": name})] for name in ("uuid", "uri"))),
    ("strict-untyped", [strict(x=STRING)], [strict(x=NOTE)]),
    ("strict-keyword", [strict(x=STRING)], [strict(x=ARRAY | {"items": [STRING]})]),
    ("strict-keyword", [strict(x=STRING)], [strict(x={"$ref": "https://example.com/x.json"})]),
    *(
        (
            rule,
            [strict_claude(CLAUDE_TAKES)],
            [strict_claude(CLAUDE_TAKES | {"properties": {"x": refused}})],
        )
        for rule, refused in [
            ("strict-recursion", {"anyOf": [{"$ref": "#"}, NULL]}),
            ("strict-format", STRING | {"format": "path"}),
            ("strict-pattern", STRING | {"pattern": r"\bword"}),
            ("strict-pattern", STRING | {"pattern": r"(a)\1"}),
            ("strict-pattern", STRING | {"pattern": "(?!a)."}),
            ("strict-keyword", {"allOf": [ref("D"), STRING]}),
            ("strict-keyword", {"enum": ["a", ["b"]]}),
            ("strict-keyword", STRING | {"anyOf": [STRING]}),
            ("strict-keyword", ARRAY | {"prefixItems": [STRING]}),
        ]
    ),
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
    ("strict-keyword", *([strict_claude(obj(x=ARRAY | {"minItems": n}))] for n in (1, 2))),
    ("strict-keyword", [strict_claude(obj(x=STRING))], [strict_claude(obj(x={"oneOf": [STRING]}))]),
    *(
        ("over-limit", build(limit), build(limit + 1))
        for limit, build in [
            (128, lambda n: [chat_tool(FINE, f"t{i}") for i in range(n)]),
            (512, declarations),
            (10, lambda n: [chat_tool(nested(n), strict=True)]),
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


@pytest.mark.parametrize(("count", "verdict"), [(5000, "interface"), (5001, "broken")])
def test_the_limit_on_properties(count, verdict):
    """The tool is added, since comparing two of this size takes a second."""
    assert compared([], [strict(**many(count))]).verdict == verdict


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
    comparison = compared(*([strict(x=STRING | {"pattern": p})] for p in ("^[bc]", "^(?!a)[a-c]")))
    assert (comparison.verdict, rules(comparison)[-1]) == ("cosmetic", "strict-look-around")
    assert "strict-look-around" not in rules(
        compared(*([strict(x={"pattern": p})] for p in ("a", r"[(?=]\(?!")))
    )


@pytest.mark.parametrize(
    ("lawful", "breach"),
    [
        (tool(), tool(obj(x=ref("Gone")))),
        (chat_tool(obj()), chat_tool({"type": "object"})),
        (tool(obj(x=ARRAY | {"prefixItems": [STRING]})), tool(obj(x=TUPLE))),
        (chat_tool(obj(x=ARRAY | {"items": STRING})), chat_tool(obj(x=ARRAY))),
    ],
)
def test_mending_what_may_have_worked_earns_no_pass(lawful, breach):
    assert compared([lawful], [breach]).verdict == "broken"
    assert not compared([breach], [lawful]).mends_rule


def test_a_tool_that_is_still_refused_is_not_mended():
    old, new = gemini(x={"const": "a", "$schema": "x"}), gemini(x={"$schema": "x", "enum": ["b"]})
    comparison = compared([old], [new])
    assert (comparison.verdict, comparison.mends_rule) == ("breaking", False)


def test_gemini_takes_any_schema_under_its_other_key():
    sides = (gemini("parametersJsonSchema", x=each) for each in (INTEGER, INTEGER | {"const": 1}))
    assert compared(*([side] for side in sides)).verdict == "breaking"


@pytest.mark.parametrize(
    ("path", "rules_found"),
    [
        ("/v1beta/models/gemini-3-pro:generateContent", ["unsupported-keyword"]),
        ("/v1/projects/p/locations/l/publishers/google/models/gemini-3-pro:generateContent", []),
        (None, ["may-be-refused"]),
    ],
)
def test_only_vertex_takes_additional_properties(path, rules_found):
    bodies = ({"contents": [], "tools": [gemini(x=x)]} for x in (obj(), closed(obj())))
    findings = compare_tools(*(parse_requests([Request(body, path)]) for body in bodies)).findings
    assert [each.rule for each in findings if each.refused_by] == rules_found


def test_an_mcp_tool_may_close_its_schema():
    assert "may-be-refused" not in rules(compared([mcp(obj())], [mcp(closed(obj()))]))


def test_only_a_rule_from_reports_says_so():
    reported = compared([chat_tool(FINE)], [chat_tool(obj(x=ARRAY))]).findings[0]
    documented = compared([strict(x=STRING)], [strict(x=ARRAY)]).findings[0]
    assert reported.message == "an array without items (by users' reports)"
    assert (documented.message, documented.refused_by) == ("an array without items", ("OpenAI",))


def test_anthropics_validity_rule_is_the_2020_12_meta_schema():
    keywords = ["type", "items", "required", "anyOf", "exclusiveMinimum", "minLength", "enum"]
    keywords += ["description", "examples", "deprecated", "properties", "format", "prefixItems"]
    values = [None, True, 1, -1, "string", [], [{}], ["string"], ["string", "string"], {}, {"a": 1}]
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    for keyword in keywords:
        for value in values:
            schema = obj(x={keyword: value})
            found = rules(compared([tool(name="other")], [tool(schema), tool(name="other")]))
            assert ("invalid-schema" not in found) is meta.is_valid(schema), schema


@pytest.mark.parametrize(
    ("changed", "refused_by"),
    [
        (mcp(obj(x=STRING) | {"anyOf": [obj("x", x=STRING)]}, "u"), ("Anthropic", "OpenAI")),
        (mcp(obj(x=ARRAY), "u"), ("OpenAI", "Gemini")),
        (mcp(obj(**{"filter[id]": STRING}), "u"), ("Anthropic",)),
        (mcp({"type": "object"}, "u"), ("OpenAI",)),
        (mcp(obj(), "files.read"), ("Anthropic", "OpenAI")),
        (mcp(obj(x=INTEGER | {"exclusiveMinimum": 0}), "u"), ("Gemini",)),
    ],
)
def test_an_mcp_tool_is_judged_by_its_model_and_with_none_it_is_a_warning(changed, refused_by):
    old, new = [mcp(obj())], [mcp(obj()), changed]
    models = {
        "Anthropic": "anthropic:claude-sonnet-4-6",
        "OpenAI": "gpt-5.5",
        "Gemini": "gemini-3-pro",
        "other": "deepseek-v4",
    }
    for maker, model in models.items():
        comparison = compared(old, new, model)
        assert comparison.verdict == ("broken" if maker in refused_by else "interface")
        assert "may-be-refused" not in rules(comparison)
    for model in (None, "acme-1"):
        warning, _ = compared(old, new, model).findings
        assert (warning.rule, warning.verdict) == ("may-be-refused", "interface")
        assert warning.refused_by == refused_by
        assert f"which {' and '.join(refused_by)} would refuse" in warning.message


def test_a_respelling_that_someone_would_refuse_is_no_longer_cosmetic():
    old, new = ([mcp(obj(x=each))] for each in ({"enum": ["a"]}, {"const": "a"}))
    assert rules(compared(old, new)) == ["may-be-refused", "respelled"]
    assert compared(old, new, "claude-opus-5").verdict == "cosmetic"
    assert not compared(new, old, "gemini-3-pro").mends_rule


def test_a_server_that_gemini_already_refused_must_have_hosts_that_convert_it():
    other = mcp(obj() | {"$schema": "x"}, "other")
    old, new = ([other, mcp(obj(x=each))] for each in ({"enum": ["a"]}, {"const": "a"}))
    assert compared(old, new).verdict == "cosmetic"
    assert rules(compared(old, new, "gemini-3-pro"))[0] == "may-be-refused"


@pytest.mark.parametrize(
    ("model", "first"),
    [
        ("us.anthropic.claude-sonnet-4-6", "root-union"),
        ("us.amazon.nova-pro-v1:0", None),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", "may-be-refused"),
    ],
)
def test_bedrock_hands_tools_on_to_the_requests_model(model, first):
    def request(schema):
        spec = {"name": "t", "inputSchema": {"json": schema}}
        return {"modelId": model, "toolConfig": {"tools": [{"toolSpec": spec}]}}

    findings = compared(request(obj("x", x=STRING)), request(UNION)).findings
    assert [each.rule for each in findings if each.refused_by] == ([first] if first else [])


def test_the_ai_gateway_hands_tools_on_and_converts_them_for_gemini():
    def request(schema):
        return {"prompt": [], "tools": [{"type": "function"} | mcp(schema)]}

    old, union, constant = map(request, (obj("x", x=STRING), UNION, obj("x", x={"const": "a"})))
    assert compared(old, union, "anthropic/claude-opus-5").verdict == "broken"
    assert compared(old, constant, "google/gemini-3-pro").verdict == "breaking"


def test_a_copy_of_an_api_is_not_held_to_its_unwritten_rules():
    old, new = ([chat_tool(obj(x=ARRAY | items))] for items in ({"items": {}}, {}))
    assert compared(old, new, "azure:my-deployment").verdict == "broken"
    assert rules(compared(old, new, "vllm:Qwen/Qwen3-32B"))[0] == "may-be-refused"


@pytest.mark.parametrize(
    ("model", "maker"),
    [
        ("bedrock:us.anthropic.claude-opus-5", "Anthropic"),
        ("openai:anthropic/claude-haiku-4-5", "Anthropic"),
        ("google-gla:gemini-2.5-flash", "Gemini"),
        ("o3-mini", "OpenAI"),
        ("openai/gpt-oss-120b", "other"),
        ("my-model", None),
    ],
)
def test_makers(model, maker):
    assert maker_of(model) == maker


def test_the_corpus_holds_only_the_known_refusals():
    refused = {}
    for path in sorted(CORPUS.glob("*/*.json")):
        if path.stem in ("base", "head"):
            findings = compared([], json.loads(path.read_bytes())).findings
            if found := {each.rule for each in findings if each.verdict == "broken"}:
                refused[f"{path.parent.name}/{path.stem}"] = found
    assert refused == {
        # Strict tools with a `dict` field, on both sides.
        "openai-no-drift/base": {"strict-open-object"},
        "openai-no-drift/head": {"strict-open-object"},
        "openai-transitive-pydantic-strict-dict/head": {"strict-open-object"},
        "zod-3-to-4-empty-schemas/head": {"root-not-object"},
    }
