"""jsoncompat, an independent prover, as a second opinion. It needs Python 3.12 of its own."""

import json
import random
import subprocess

import pytest
from uv import find_uv_bin

from tests.block import generate
from tests.block.helpers import compared_schemas, rules, valid
from tests.support.optional import need_python

ORACLE = """
import json, sys, jsoncompat
def ask(old, new):
    try:
        return jsoncompat.analyze_compat(json.dumps(old), json.dumps(new), "deserializer")
    except ValueError:
        return {"status": "unknown"}
json.dump([ask(*pair) for pair in json.load(sys.stdin)], sys.stdout)
"""


def closed_everywhere(schema):
    """On open objects, plain inclusion is not the question that matters for tool calls."""
    for node in generate.nodes(schema):
        if node.get("type") == "object":
            node["additionalProperties"] = False
    return schema


def ask_oracle(pairs):
    run = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", need_python("3.12")]
    command = [*run, "--with", "jsoncompat==0.5.0", "python", "-c", ORACLE]
    return json.loads(subprocess.check_output(command, input=json.dumps(pairs), text=True))


@pytest.mark.registry
def test_jsoncompat_agrees():
    pairs = []
    for seed in range(300):
        rng = random.Random(seed)
        old = closed_everywhere(generate.root(rng))
        pairs.append((old, closed_everywhere(generate.edited(rng, old))))
    agreed = {"compatible": 0, "incompatible": 0}
    for (old, new), answer in zip(pairs, ask_oracle(pairs), strict=True):
        found = set(rules(compared_schemas(old, new)))
        if answer["status"] == "compatible":
            assert "narrowed" not in found, json.dumps([old, new])
        elif answer["status"] == "incompatible":
            call = answer["counterexample"]
            if not isinstance(call, dict) or not valid(old, call) or valid(new, call):
                continue
            assert found & {"narrowed", "parameter-removed"}, json.dumps([old, new, call])
        else:
            continue
        agreed[answer["status"]] += 1
    assert min(agreed.values()) > 50, agreed
