"""What a change to one parameter's schema means."""

import pytest

from tests.block.helpers import (
    DRAFT_07,
    INTEGER,
    NULL,
    STRING,
    closed,
    compared,
    compared_parameters,
    compared_schemas,
    obj,
    ref,
    rules,
    tool,
)

NUMBER = {"type": "number"}
ARRAY = {"type": "array"}
OBJECT = {"type": "object"}
CAT = obj("kind", kind={"const": "cat"}, lives=INTEGER)
DOG = obj("kind", kind={"const": "dog"}, bark=STRING)


def matching(pattern, **limits):
    return STRING | {"pattern": pattern} | limits


SAME = {
    "one-item allOf": (STRING, {"allOf": [STRING]}),
    "reordered dependency": (
        OBJECT | {"dependentRequired": {"a": ["b", "c"]}},
        OBJECT | {"dependentRequired": {"a": ["c", "b"]}},
    ),
    "spelled-out minContains": (
        ARRAY | {"contains": STRING},
        ARRAY | {"contains": STRING, "minContains": 1},
    ),
    "empty then": (
        STRING | {"if": {"minLength": 3}, "else": {"pattern": "a"}},
        STRING | {"if": {"minLength": 3}, "then": {}, "else": {"pattern": "a"}},
    ),
    "nullable enum": ({"anyOf": [{"enum": ["a"]}, NULL]}, {"enum": [None, "a"]}),
    "enum of booleans": ({"type": "boolean"}, {"enum": [False, True]}),
    "union of constants": ({"enum": ["a", 1]}, {"anyOf": [{"const": 1.0}, {"const": "a"}]}),
    "redundant branch": (NUMBER, {"anyOf": [INTEGER, NUMBER]}),
    "impossible branch": (STRING, {"anyOf": [{"not": {}}, STRING]}),
    "integer bound": (INTEGER | {"exclusiveMinimum": 0}, INTEGER | {"minimum": 1}),
    "small range": (INTEGER | {"minimum": 1, "maximum": 3}, {"enum": [1, 2, 3]}),
    "idle keyword": (STRING, STRING | {"minLength": 0, "maximum": 3}),
    "string keys": (OBJECT, OBJECT | {"propertyNames": STRING}),
    "any item": (ARRAY, ARRAY | {"items": {}}),
    "closed tuple": (
        ARRAY | {"prefixItems": [STRING], "maxItems": 1},
        ARRAY | {"prefixItems": [STRING], "items": False},
    ),
    "listed keys": (
        closed(obj(a=STRING)),
        OBJECT | {"propertyNames": {"enum": ["a"]}, "additionalProperties": STRING},
    ),
    "tagged oneOf": (
        {"anyOf": [CAT, DOG]},
        {"oneOf": [DOG, CAT], "discriminator": {"propertyName": "kind"}},
    ),
    "overlapping oneOf": ({"oneOf": [INTEGER, NUMBER]}, {"oneOf": [NUMBER, INTEGER]}),
    "merged allOf": ({"allOf": [obj("a", a=STRING), obj(b=STRING)]}, obj("a", a=STRING, b=STRING)),
    "digit class": (matching(r"^\d{2}$"), matching("^[0-9][0-9]$")),
    "look-ahead": (matching("^(?!a)[a-c]$"), matching("^[bc]$")),
    "implied length": (matching("^a{3}$"), matching("^a{3}$", maxLength=3)),
    "listed pattern": (matching("^(a|b)$"), {"enum": ["a", "b"]}),
    "respelled key pattern": (
        OBJECT | {"patternProperties": {"^(.*)$": INTEGER}, "additionalProperties": False},
        OBJECT | {"patternProperties": {"^.*$": INTEGER}, "additionalProperties": False},
    ),
    "closed intersection": (
        {"allOf": [CAT], "unevaluatedProperties": False},
        {"allOf": [CAT], "unevaluatedProperties": False} | OBJECT,
    ),
    "null default": (obj(a=STRING), obj(a=STRING | {"default": None})),
    "respelled under not": ({"not": {"const": 1}}, {"not": {"enum": [1]}}),
    "remote reference": ({"$ref": "other:///a"}, {"$ref": "other:///a", "title": "A"}),
}
WIDER = {
    "nullable": (STRING, {"type": ["string", "null"]}),
    "multiple": (NUMBER | {"multipleOf": 0.1}, NUMBER | {"multipleOf": 0.01}),
    "branch": ({"oneOf": [CAT]}, {"oneOf": [CAT, DOG]}),
    "opened": (closed(obj(a=STRING)), obj(a=STRING)),
    "keys unlisted": (OBJECT | {"propertyNames": {"enum": ["a"]}}, OBJECT),
    "pattern": (matching("^(?:ab)+$"), matching("^[ab]*$")),
    "unicode class": (matching("^[a-z]+$"), matching(r"^\p{L}+$")),
    "enum to pattern": ({"enum": ["ab"]}, matching("^a")),
    "optional in a branch": (
        {"oneOf": [CAT, DOG]},
        {"oneOf": [CAT, obj("kind", **DOG["properties"], n=NULL)]},
    ),
    "tag made optional": (
        {"oneOf": [CAT, DOG]},
        {"oneOf": [CAT | {"required": []}, DOG | {"required": []}]},
    ),
}
NARROWER = {
    "1 is not true": ({"enum": [1]}, {"enum": [True]}),
    "title inside a constant": ({"const": {"title": "a"}}, {"const": {"title": "b"}}),
    "safe integers": (INTEGER, INTEGER | {"maximum": 2**53 - 1}),
    "thin interval": (NUMBER | {"exclusiveMinimum": 0.1}, NUMBER | {"exclusiveMinimum": 0.11}),
    "one of many values": ({"enum": list(range(3000))}, {"enum": list(range(2999))}),
    "string to enum": (STRING, {"enum": ["example", "a"]}),
    "unique": (ARRAY | {"items": INTEGER}, ARRAY | {"items": INTEGER, "uniqueItems": True}),
    "long unique list": (ARRAY | {"items": STRING, "uniqueItems": True}, ARRAY | {"maxItems": 100}),
    "map values": (OBJECT, OBJECT | {"additionalProperties": STRING}),
    "patterned keys": (OBJECT, OBJECT | {"patternProperties": {"^x-[0-9]": STRING}}),
    "key length": (OBJECT, OBJECT | {"propertyNames": {"maxLength": 64}}),
    "declared in a typed map": (OBJECT | {"additionalProperties": STRING}, obj(n=INTEGER)),
    "overlapping oneOf": ({"anyOf": [INTEGER, NUMBER]}, {"oneOf": [INTEGER, NUMBER]}),
    "listed twice": ({"anyOf": [STRING, {"const": "a"}]}, {"oneOf": [STRING, {"const": "a"}]}),
    "lost branch": ({"oneOf": [CAT, DOG]}, CAT),
    "dependency": (
        obj(a=STRING, b=STRING),
        obj(a=STRING, b=STRING) | {"dependentRequired": {"a": ["b"]}},
    ),
    "condition": (obj(a=STRING), obj(a=STRING) | {"if": obj("a", a={"const": "q"}), "then": False}),
    "not": (STRING, STRING | {"not": {"const": "root"}}),
    "contains": (ARRAY, ARRAY | {"contains": STRING}),
    "alternative": (matching("^(ab|cd|ef)$"), matching("^(ab|cd)$")),
    "end of a class": (matching("^[a-f]{4}$"), matching("^[a-e]{4}$")),
    "two choices at once": (matching("^[ab]x[ab]$"), matching("^(axa|axb|bxa)$")),
    "key pattern": (
        OBJECT | {"patternProperties": {"^a$": INTEGER}},
        OBJECT | {"patternProperties": {"^[ab]$": INTEGER}},
    ),
    "look-behind": (matching("^[ab]c$"), matching("^[ab](?<!b)c$")),
    "length under a pattern": (matching(r"^ID-\d+$"), matching(r"^ID-\d+$", maxLength=1000)),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_meaning_is_cosmetic(name):
    assert compared_parameters(*SAME[name]).verdict == "cosmetic"
    assert compared_parameters(*SAME[name][::-1]).verdict == "cosmetic"


@pytest.mark.parametrize("name", WIDER)
def test_a_widening_is_decided(name):
    comparison = compared_parameters(*WIDER[name])
    assert comparison.verdict == "interface"
    assert not any(finding.undecided for finding in comparison.findings)


@pytest.mark.parametrize("name", NARROWER)
def test_a_narrowing_has_a_witness(name):
    assert rules(compared_parameters(*NARROWER[name]))[0] == "narrowed"


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (STRING, STRING | {"format": "date"}, "format-changed"),
        ({"default": {"title": "a"}}, {"default": {"title": "b"}}, "default-changed"),
        (STRING, STRING | {"default": None}, "default-changed"),
        (STRING, STRING | {"deprecated": True}, "flag-changed"),
        (
            {"anyOf": [STRING | {"deprecated": True}, {"type": "integer"}]},
            {"anyOf": [STRING, {"type": "integer", "deprecated": True}]},
            "flag-changed",
        ),
        (
            {"anyOf": [STRING | {"default": "a"}, {"type": "integer", "default": 1}]},
            {"anyOf": [STRING | {"default": 1}, {"type": "integer", "default": "a"}]},
            "default-changed",
        ),
        (STRING, STRING | {"x-vendor": 1}, "undecided"),
        ({"$ref": "other:///a"}, {"$ref": "other:///b"}, "undecided"),
        ({"contains": {"default": 1}}, {"contains": {"default": 2}}, "undecided"),
        (matching(r"^(a)\1$"), matching("^aa$"), "undecided"),
        (
            {"allOf": [closed(CAT), closed(obj("a", a=STRING))]},
            {"allOf": [closed(CAT), closed(obj("b", b=STRING))]},
            "undecided",
        ),
    ],
)
def test_changes_that_reject_no_known_call(old, new, rule):
    comparison = compared_parameters(old, new)
    assert (comparison.verdict, rules(comparison)) == ("interface", [rule])


@pytest.mark.parametrize("others", [[], [NULL], [closed(DOG)]], ids=["alone", "nullable", "branch"])
@pytest.mark.parametrize(
    ("changed", "rule"),
    [
        (obj("a", a=INTEGER | {"title": "A"}), "title"),
        (obj("a", a=INTEGER | {"default": 1}), "default-changed"),
        (obj("a", a=NUMBER), "widened"),
        (obj("a", a=INTEGER | {"maximum": 1}), "undecided"),
        (obj(a=INTEGER), "undecided"),
    ],
)
def test_closed_objects_that_are_intersected_still_have_parameters(others, changed, rule):
    def union(second):
        return {"anyOf": [{"allOf": [closed(CAT), closed(second)]}, *others]}

    assert rules(compared_parameters(union(obj("a", a=INTEGER)), union(changed))) == [rule]


def test_a_dash_after_a_set_makes_no_range():
    sides = ([tool(obj(x=matching(pattern)))] for pattern in (r"^[\w-~]$", r"^[\w_-~]$"))
    assert compared(*sides).findings[0].witness == {"x": "-"}


@pytest.mark.parametrize(("before", "spelled_out"), [(r"\0", r"\x00"), (r"\1", r"\x01")])
def test_an_escape_in_a_class_does_not_run_into_the_set_after_it(before, spelled_out):
    patterns = rf"^[{before}\d]$", rf"^[0-9{spelled_out}]$"
    assert compared(*([tool(obj(x=matching(each)))] for each in patterns)).verdict == "cosmetic"


@pytest.mark.parametrize(
    ("opened", "extra_keys_only"),
    [
        (obj(a=STRING), True),
        (OBJECT, False),
        (obj(a=STRING) | {"additionalProperties": INTEGER}, False),
    ],
)
def test_closing_an_object_is_told_from_closing_a_map(opened, extra_keys_only):
    [finding] = compared_parameters(opened, opened | {"additionalProperties": False}).findings
    assert (finding.rule, finding.verdict) == ("narrowed", "breaking")
    assert finding.extra_keys_only is extra_keys_only


def test_a_model_does_not_stand_in_for_any_object():
    either = {"anyOf": [obj(a=STRING), OBJECT]}
    assert rules(compared_parameters(either, obj(a=STRING)))[0] == "undecided"


def test_formats_that_swap_branches_are_a_change():
    def union(short, long):
        return {"anyOf": [matching("^a", format=short), matching("^b", format=long)]}

    assert compared_parameters(union("date", "time"), union("time", "date")).verdict == "interface"


def test_a_nested_parameter_that_is_gone_needs_no_witness():
    [finding] = compared_parameters(obj(a=STRING, type=STRING), obj(a=STRING)).findings
    assert (finding.rule, finding.message) == ("parameter-removed", "x.type: parameter removed")
    assert finding.pointer == "/input_schema/properties/x/properties/type"


def test_recursion_unrolled_and_renamed_is_cosmetic_until_its_depths_differ():
    def tree(leaf):
        deep = obj(v=STRING, next=obj(v=leaf, next=ref("B")))
        return obj(x=ref("B")) | {"$defs": {"B": deep}}

    old = obj(x=ref("A")) | {"$defs": {"A": obj(v=STRING, next=ref("A"))}}
    assert compared_schemas(old, tree(STRING)).verdict == "cosmetic"
    assert compared_schemas(old, tree(INTEGER)).findings[0].witness == {
        "x": {"next": {"v": "example"}}
    }


def test_draft_07_against_2020_12():
    old = DRAFT_07 | obj(
        x=ARRAY | {"items": [{"$ref": "#/definitions/S"}], "additionalItems": False}
    )
    old |= {"definitions": {"S": STRING}, "dependencies": {"x": ["y"]}}
    new = obj(x=ARRAY | {"prefixItems": [STRING], "items": False}) | {
        "dependentRequired": {"x": ["y"]}
    }
    assert compared_schemas(old, new).verdict == "cosmetic"


def test_a_keyword_beside_a_reference_starts_to_count_when_the_draft_moves():
    schema = obj(x=ref("S") | {"maxLength": 2}) | {"$defs": {"S": STRING}}
    assert compared_schemas(DRAFT_07 | schema, schema).verdict == "breaking"


def test_what_embedded_json_refers_to_is_compared():
    schema = obj(x=STRING | {"contentSchema": ref("A")})
    sides = (schema | {"$defs": {"A": leaf}} for leaf in (STRING, INTEGER))
    assert rules(compared_schemas(*sides)) == ["undecided"]


def test_geminis_older_dialect():
    old = {
        "type": "OBJECT",
        "properties": {
            "a": {"type": "STRING", "format": "enum", "enum": ["x"], "nullable": True},
            "b": {"type": "ARRAY", "min_items": "1", "items": {"type": "INTEGER", "enum": ["7"]}},
            "c": {"type": "OBJECT", "any_of": [{"type": "INTEGER"}, {"type": "STRING"}]},
        },
    }
    new = obj(a={"enum": ["x", None]}, b=ARRAY | {"minItems": 1, "items": {"const": 7}})
    new["properties"]["c"] = {"anyOf": [INTEGER, STRING]}
    sides = [
        [{"functionDeclarations": [{"name": "t", key: schema}]}]
        for key, schema in (("parameters", old), ("parametersJsonSchema", new))
    ]
    assert compared(*sides).verdict == "cosmetic"
    del old["properties"]["a"]["nullable"]
    assert compared(*sides[::-1]).findings[0].witness == {"a": None}
