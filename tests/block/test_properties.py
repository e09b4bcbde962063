"""Seeded properties, with jsonschema as the judge of what a schema accepts."""

import copy
import json
import os
import random
import re
from functools import cache
from itertools import product

import pytest
from jsonschema import Draft202012Validator

from drift_bot import canonicalise
from drift_bot.block.encoding import compact
from drift_bot.block.finding import all_rules
from drift_bot.block.schema.document import Document
from drift_bot.block.schema.evaluate import Evaluator
from drift_bot.block.schema.patterns import distinguish
from tests.block import generate
from tests.block.helpers import compared_schemas, rules, tool
from tests.block.validating import parsed

SEEDS = range(int(os.environ.get("DRIFT_BOT_TEST_SEEDS", "130")))
both_kinds = pytest.mark.parametrize("exotic", [False, True])


def answers(schema, calls):
    return list(map(Draft202012Validator(schema).is_valid, calls))


@cache
def edits(exotic):
    """Each schema and an edit of it, with calls and whether each of the two accepts them."""
    found = []
    for seed in SEEDS:
        rng = random.Random(seed)
        old = generate.root(rng, exotic)
        new = generate.rewritten(rng, generate.edited(rng, old, exotic))
        calls = generate.calls(rng, old, new, count=15)
        calls = list({compact(call): call for call in calls}.values())
        found.append((old, new, calls, answers(old, calls), answers(new, calls)))
    return found


def test_rewrites_that_keep_the_meaning_are_cosmetic():
    for rng in map(random.Random, SEEDS):
        old = generate.root(rng)
        new = generate.rewritten(rng, old)
        expected = "clean" if compact(old) == compact(new) else "cosmetic"
        assert compared_schemas(old, new).verdict == expected, json.dumps([old, new])


@both_kinds
def test_no_verdict_is_milder_than_a_known_call_shows(exotic):
    narrowings = proved = 0
    for old, new, _, before, after in edits(exotic):
        comparison = compared_schemas(old, new)
        found = set(rules(comparison))
        assert found <= all_rules().keys()
        if before != after:
            assert comparison.verdict in ("interface", "breaking"), json.dumps([old, new])
        if (True, False) in zip(before, after, strict=True) and "parameter-added" not in found:
            narrowings += 1
            proved += comparison.verdict == "breaking"
            assert found & {"narrowed", "parameter-removed", "undecided"}, json.dumps([old, new])
    assert proved >= 0.95 * narrowings > 10


@both_kinds
def test_the_evaluator_agrees_with_jsonschema(exotic):
    seen = set()
    for schema, _, calls, expected, _ in edits(exotic):
        root = Document(parsed(tool(schema))).root
        found = [Evaluator().first_failure(root, call) is None for call in calls]
        assert found == expected, json.dumps([schema, calls])
        seen.update(expected)
    assert seen == {True, False}


@both_kinds
def test_the_canonical_form_is_idempotent_and_validates_the_same(exotic):
    for _, schema, calls, _, expected in edits(exotic):
        given = [tool(copy.deepcopy(schema))]
        once = canonicalise(given)
        assert compact(given) == compact([tool(schema)])
        assert compact(canonicalise(once)) == compact(once), json.dumps(schema)
        assert answers(once[0]["input_schema"], calls) == expected, json.dumps(schema)


def test_the_search_over_patterns_agrees_with_trying_every_short_string():
    texts = [""]
    for length in range(1, 5):
        texts += map("".join, product("abc", repeat=length))
    kinds = set()
    for rng in map(random.Random, SEEDS):
        one, other = generate.pattern(rng), generate.pattern(rng)
        found = distinguish((one,), other)
        kinds.add(type(found))
        tried = texts if found is False else [found]
        shown = any(re.search(one, text) and not re.search(other, text) for text in tried)
        assert shown is (found is not False), (one, other)
    assert kinds == {str, bool}
