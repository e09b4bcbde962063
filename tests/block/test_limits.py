"""Input that would take for ever without a bound. The tests have no clock: they just finish."""

import pytest

from drift_bot import canonicalise
from drift_bot.block import BlockError, compact
from drift_bot.block.schema import changes, patterns
from drift_bot.block.schema.values import CannotTell
from drift_bot.dialects import MAX_DEPTH, MAX_TOOLS, parse_block
from tests.block.helpers import (
    INTEGER,
    STRING,
    compared,
    compared_parameters,
    obj,
    ref,
    rules,
    tool,
)
from tests.block.validating import accepts, parsed

RUNAWAY = r"^(a|aa|a?)+(?<!b)\1$"
DOUBLINGS = {
    "properties": lambda each: obj("a", "b", a=each, b=each),
    "allOf": lambda each: {"allOf": [each, each]},
    "anyOf": lambda each: {"anyOf": [each, each]},
    "oneOf": lambda each: {"oneOf": [each, {"not": each}]},
    "items": lambda each: {"type": "array", "items": each, "minItems": 9},
}


@pytest.fixture
def small_bounds(monkeypatch):
    """Work that has no end reaches any bound, and a small one sooner."""
    monkeypatch.setattr(patterns, "_STEPS", 20_000)
    monkeypatch.setattr(changes, "_STEPS", 2_000)
    monkeypatch.setattr(patterns, "_MATCH_SECONDS", 0.02)
    yield
    patterns.distinguish.cache_clear()


def chain(link, leaf, length=40):
    definitions = {f"D{n}": link(ref(f"D{n + 1}")) for n in range(length)}
    return tool(obj("x", x=ref("D0")) | {"$defs": definitions | {f"D{length}": leaf}})


@pytest.mark.parametrize("keyword", DOUBLINGS)
def test_references_that_double_at_every_level(request, keyword):
    old, titled = (chain(DOUBLINGS[keyword], leaf) for leaf in (STRING, STRING | {"title": "S"}))
    assert compared([old], [titled]).verdict == "cosmetic"
    request.getfixturevalue("small_bounds")
    assert compared([old], [chain(DOUBLINGS[keyword], INTEGER)]).verdict in (
        "breaking",
        "interface",
    )
    assert accepts(parsed(old), {"x": 1}) is (keyword == "oneOf")
    assert len(compact(canonicalise([old]))) < 2 * len(compact(old))


def test_a_chain_of_references_longer_than_the_stack():
    old, new = (chain(dict, leaf, length=3000) for leaf in (STRING, INTEGER))
    assert rules(compared([old], [new])) == ["undecided"]


def test_references_that_only_refer_to_each_other():
    loop = tool(obj(x=ref("A")) | {"$defs": {"A": ref("B"), "B": ref("A")}})
    assert compared([tool()], [loop]).findings[0].undecided
    assert accepts(parsed(loop), {"x": 1}) is None


def test_unions_that_multiply(small_bounds):
    unions = [{"anyOf": [obj(f"a{n}"), obj(f"b{n}")]} for n in range(30)]
    assert compared_parameters({"allOf": unions}, {"allOf": unions[1:]}).findings[0].undecided


@pytest.mark.parametrize(
    "pattern",
    ["^(a|a)+$", "^(a*)*b$", "((a{999}){999}){999}", "a.{200}$", "(" * 2000 + ")" * 2000 + "a"],
    ids=lambda pattern: pattern[:20],
)
def test_catastrophic_patterns(small_bounds, pattern):
    old, new = ({"type": "string", "minLength": 40, "pattern": p} for p in ("^a+!$", pattern))
    for pair in ((old, new), (new, old)):
        assert compared(*([tool(obj(x=each))] for each in pair)).verdict != "cosmetic"


@pytest.mark.parametrize(
    ("pattern", "same"),
    [("^(a?){100}b$", "^a{0,100}b$"), ("^(a|(?=b)){300}b$", "^a{0,300}b$"), ("^(){9000}a", "^a")],
)
def test_many_rounds_that_may_read_nothing_are_still_decided(pattern, same):
    old, new = ({"type": "string", "pattern": each} for each in (pattern, same))
    assert compared_parameters(old, new).verdict == "cosmetic"
    assert compared_parameters(old, new | {"pattern": "^a{0,99}b$"}).verdict == "breaking"


def test_a_runaway_match_is_not_a_rejection(small_bounds):
    assert accepts(parsed(tool(obj(x={"pattern": RUNAWAY}))), {"x": "a" * 200 + "!"}) is None


def test_a_runaway_pattern_is_tried_only_once(small_bounds):
    matcher = patterns.Matcher()
    for reason in ("takes too long", "cannot be evaluated"):
        with pytest.raises(CannotTell, match=reason):
            matcher.search(RUNAWAY, "a" * 200 + "!")


def test_a_wide_union_is_still_decided():
    branches = [obj("k", k={"const": n}, v=STRING) for n in range(600)]
    comparison = compared_parameters({"oneOf": branches}, {"oneOf": branches[:0:-1]})
    assert [finding.witness for finding in comparison.findings] == [{"x": {"k": 0}}]


def test_the_deepest_schema_that_is_allowed():
    def nested(leaf, levels):
        for _ in range(levels):
            leaf = {"type": "array", "items": leaf}
        return [tool(obj(x=leaf))]

    deepest = MAX_DEPTH - 5
    assert compared(nested(STRING, deepest), nested(INTEGER, deepest)).verdict != "cosmetic"
    with pytest.raises(BlockError, match="128 levels"):
        parse_block(nested(STRING, deepest + 1))


def test_a_large_definition_is_not_inlined_many_times():
    members = {f"p{n}": ref("Big") for n in range(500)}
    large = [tool(obj(**members) | {"$defs": {"Big": {"description": "a" * 10_000}}})]
    assert len(compact(canonicalise(large))) == len(compact(large))


def test_too_many_tools_are_refused():
    with pytest.raises(BlockError, match="20,000 tools"):
        parse_block([tool()] * (MAX_TOOLS + 1))
