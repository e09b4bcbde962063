"""Whatever JSON arrives, parsing gives a Block or a BlockError, and a Block can be compared."""

import copy
import json
import os
import random

import msgspec

from drift_bot import canonicalise
from drift_bot.block import BlockError, compact
from drift_bot.block.offsets import offset_map
from drift_bot.block.schema.keywords import WELL_FORMED
from drift_bot.conversation import compare_tools
from drift_bot.dialects import parse_block
from tests.block import generate
from tests.block.helpers import chat_tool, tool
from tests.block.validating import accepts
from tests.support.repos import CORPUS

SEEDS = range(2 * int(os.environ.get("DRIFT_BOT_TEST_SEEDS", "200")))
KEYS = [
    *sorted(WELL_FORMED),
    *("$id", "$anchor", "$schema", "$defs", "definitions", "dependencies", "additionalItems"),
    *("name", "description", "title", "default", "format", "nullable", "strict", "discriminator"),
    *("cache_control", "cachePoint", "function", "toolSpec", "inputSchema", "json", "parameters"),
    *("tools", "functionDeclarations", "model", "system", "messages", "input_schema", "ref"),
]
ODD = [
    *(
        None,
        True,
        False,
        0,
        -1,
        0.1,
        1e308,
        10**400,
        10**9,
        float("nan"),
        float("inf"),
        "",
        "\ud800",
    ),
    *("#", "#/", "#/properties/a", "#/required/0", "#x", "http://[", "other.json", "(", "a{9,1}"),
    *("object", "OBJECT", "array", "namespace", "http://json-schema.org/draft-07/schema#"),
    *([], {}, [[]], [{}], [None], ["a"], {"a": None}, {"a": {}}, {"a": ["b"]}, {"$ref": "#"}),
]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def damaged(rng, document):
    result = copy.deepcopy(document)
    for _ in range(rng.randint(1, 3)):
        holder = rng.choice(list(containers(result)))
        odd = copy.deepcopy(rng.choice([rng.choice(ODD)] * 3 + [rng.choice([*containers(result)])]))
        if isinstance(holder, list):
            holder.insert(rng.randint(0, len(holder)), odd)
        elif holder and rng.random() < 0.2:
            del holder[rng.choice(list(holder))]
        else:
            holder[rng.choice(rng.choice([KEYS, list(holder) or KEYS]))] = odd
    return result


def documents(rng, real):
    schema = generate.root(rng, exotic=True)
    return rng.choice(
        [
            [tool(schema, strict=True)],
            {"model": "m", "system": "s", "tools": [chat_tool(schema, strict=True)]},
            [{"functionDeclarations": [{"name": "t", "parameters": schema}]}, {"googleSearch": {}}],
            {
                "toolConfig": {
                    "tools": [{"toolSpec": {"name": "t", "inputSchema": {"json": schema}}}]
                }
            },
            [{"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "t"}]}],
            rng.sample(real, 1),
        ]
    )


def test_damaged_tool_lists_are_refused_or_compared():
    real = [item for p in sorted(CORPUS.glob("*/base.json")) for item in json.loads(p.read_bytes())]
    refused = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        old = documents(rng, real)
        old = damaged(rng, old) if rng.random() < 0.5 else old
        try:
            base, head = parse_block(old), parse_block(damaged(rng, old))
        except BlockError:
            refused += 1
            continue
        comparison = compare_tools(base, head)
        if base.data != head.data:
            assert comparison.verdict != "clean", seed
            assert comparison.divergence is not None
        assert all(len(finding.digest) == 16 for finding in comparison.findings)
        json.dumps(msgspec.to_builtins(comparison.findings))
        assert len(offset_map(head)) == len(head.tools)
        once = canonicalise(head.items)
        assert compact(canonicalise(once)) == compact(once), seed
        for each in head.tools:
            assert accepts(each, {"a": rng.choice(ODD)}) in (True, False, None)
    assert 0 < refused < len(SEEDS) / 2
