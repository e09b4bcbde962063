"""Seeded properties, with jsonschema as the judge of what a schema accepts."""

import copy
import json
import os
import random

import pytest

from drift_bot import canonicalise
from drift_bot.block.encoding import compact
from drift_bot.block.finding import all_rules
from drift_bot.block.validate import Validator
from drift_bot.dialects.parse import parse_block
from tests.block import generate
from tests.block.helpers import compared_schemas, rules, tool, valid

SEEDS = range(int(os.environ.get("DRIFT_BOT_TEST_SEEDS", "130")))
both_kinds = pytest.mark.parametrize("exotic", [False, True])


def schemas(exotic):
    for seed in SEEDS:
        rng = random.Random(seed)
        yield rng, generate.root(rng, exotic)


def test_rewrites_that_keep_the_meaning_are_cosmetic():
    for rng, old in schemas(exotic=False):
        new = generate.rewritten(rng, old)
        expected = "clean" if compact(old) == compact(new) else "cosmetic"
        comparison = compared_schemas(old, new)
        assert comparison.verdict == expected, json.dumps([old, new])


@both_kinds
def test_no_verdict_is_milder_than_a_known_call_shows(exotic):
    narrowings = proved = 0
    for rng, old in schemas(exotic):
        new = generate.rewritten(rng, generate.edited(rng, old, exotic))
        comparison = compared_schemas(old, new)
        assert set(rules(comparison)) <= all_rules().keys()
        outcomes = {(valid(old, c), valid(new, c)) for c in generate.calls(rng, old, new, count=15)}
        if outcomes & {(True, False), (False, True)}:
            assert comparison.verdict in ("interface", "breaking"), json.dumps([old, new])
        if (True, False) in outcomes and "parameter-added" not in rules(comparison):
            narrowings += 1
            proved += comparison.verdict == "breaking"
            assert {"narrowed", "parameter-removed", "undecided"} & set(rules(comparison)), (
                json.dumps([old, new])
            )
    assert proved >= 0.95 * narrowings > 10


@both_kinds
def test_the_validator_agrees_with_jsonschema(exotic):
    answers = set()
    for rng, schema in schemas(exotic):
        validator = Validator(parse_block([tool(schema)]).tools[0])
        for call in generate.calls(rng, schema, count=15):
            answers.add(expected := valid(schema, call))
            assert validator.accepts(call) is expected, json.dumps([schema, call])
            assert (validator.check(call)[1] is None) is expected
    assert answers == {True, False}


@both_kinds
def test_the_canonical_form_is_idempotent_and_validates_the_same(exotic):
    for rng, plain in schemas(exotic):
        schema = generate.rewritten(rng, plain)
        given = [tool(copy.deepcopy(schema))]
        once = canonicalise(given)
        assert compact(given) == compact([tool(schema)])
        assert compact(canonicalise(once)) == compact(once), json.dumps(schema)
        for call in generate.calls(rng, schema, count=15):
            assert valid(once[0]["input_schema"], call) == valid(schema, call), json.dumps(schema)
