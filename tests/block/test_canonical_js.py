"""The JavaScript canonical form, as `vendor` writes it, against the Python one."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from drift_bot import canonicalise
from drift_bot.block import compact
from drift_bot.block.canonical import fingerprint
from drift_bot.cli import commands
from drift_bot.dialects import parse_block
from tests.block import generate
from tests.block.helpers import INTEGER, STRING, obj, ref, tool
from tests.block.test_canonical import GOLDEN, RENDERED, pins_with_an_agent
from tests.block.test_fuzz import damaged, documents
from tests.support.optional import need_program
from tests.support.sdks import node_modules_with

SEEDS = range(3 * int(os.environ.get("DRIFT_BOT_TEST_SEEDS", "130")))
A, B = tool(name="a"), tool(name="b")
AWKWARD_TEXTS = ["__proto__", "constructor", "\U0001f600", "\ufffd", "\ud800", 'a"\n\x7f', "É", "İ"]
AWKWARD_NUMBERS = [1e-7, 0.00001, 0.0001, 1e21, 1.5e300, -2.5e-10, 2**53, 10, 9, 0.1]
CANONICALISE = """
for (const [tools, { drop_titles, sort_tools }] of given) {
  const result = canonicalise(tools, { dropTitles: drop_titles, sortTools: sort_tools });
  answers.push([JSON.stringify(tools), JSON.stringify(result), fingerprint(result)]);
}
"""
ASSERT_PINNED = """
for (const call of given) {
  try { assertPinned(...call); answers.push("") } catch (error) { answers.push(error.message) }
}
"""


def vendor(path):
    commands.vendor.main([str(path)], standalone_mode=False)


@pytest.fixture
def node(tmp_path):
    vendor(tmp_path / "canonical.mjs")

    def run(statements, given):
        program = f"""
            import {{ readFileSync }} from "node:fs";
            import {{ assertPinned, canonicalise, fingerprint }} from "./canonical.mjs";
            const given = JSON.parse(readFileSync(0)), answers = [];
            {statements}
            console.log(JSON.stringify(answers));
        """
        arguments = [need_program("node"), "--input-type=module", "-e", program]
        output = subprocess.check_output(arguments, input=json.dumps(given).encode(), cwd=tmp_path)
        return json.loads(output)

    return run


def assert_equal_bytes(node, cases):
    """Python gets the tools as JavaScript holds them, where `5.0` is `5`."""
    answers = node(CANONICALISE, cases)
    for (_, options), (tools, result, digest) in zip(cases, answers, strict=True):
        expected = canonicalise(json.loads(tools), **options)
        assert compact(json.loads(result)) == compact(expected), tools
        assert digest == fingerprint(expected), tools
    return [(result, digest) for _, result, digest in answers]


def test_the_corpus_and_the_frozen_samples(node):
    results = assert_equal_bytes(node, [(RENDERED[name], {}) for name in GOLDEN["corpus"]])
    assert [digest for _, digest in results] == list(GOLDEN["corpus"].values())
    assert_equal_bytes(node, [(case["tools"], case["options"]) for case in GOLDEN["samples"]])


def test_generated_schemas_whole_and_damaged(node):
    real = [item for tools in RENDERED.values() if isinstance(tools, list) for item in tools]
    cases = []
    for seed in SEEDS:
        rng = random.Random(seed)
        whole = [tool(generate.rewritten(rng, generate.root(rng, exotic=True)))]
        options = {"drop_titles": rng.random() < 0.8, "sort_tools": rng.random() < 0.8}
        cases.append((whole, options))
        spoilt = damaged(rng, documents(rng, real))
        if is_a_tool_list(spoilt):
            cases.append((spoilt, options))
    assert len(cases) > 1.3 * len(SEEDS)
    assert_equal_bytes(node, cases)


def is_a_tool_list(value):
    try:
        json.dumps(value, allow_nan=False)
        items = parse_block(value).items
    except ValueError:
        return False
    named = all(isinstance(item.get(key, ""), str) for item in items for key in ("name", "type"))
    return isinstance(value, list) and named and "0" * 400 not in repr(value)


def test_where_the_two_languages_differ(node):
    members = {text: STRING | {"title": text.upper(), text: 1} for text in AWKWARD_TEXTS}
    members["listed"] = {"enum": [*AWKWARD_TEXTS, *AWKWARD_NUMBERS, None, True]}
    members["encoded"] = ref("%C3%89~1")
    members["inherited"] = {"default": {key: {"b": 1, "a": 2} for key in AWKWARD_TEXTS}}
    schema = obj(*AWKWARD_TEXTS, **members) | {"$defs": {"É/": INTEGER}}
    unresolved = obj(x=ref("toString")) | {"$defs": {}}
    tools = [tool(schema, name) for name in AWKWARD_TEXTS]
    assert_equal_bytes(node, [(tools, {}), ([tool(unresolved)], {})])


def test_both_stop_inlining_at_the_same_point(node):
    def wide(count, size):
        members = {f"p{n}": ref("D") for n in range(count)}
        return obj(**members) | {"$defs": {"D": {"description": "\U0001f600" * size}}}

    def deep(levels):
        chain = {f"D{n}": obj(x=ref(f"D{n + 1}")) for n in range(levels)}
        return obj(x=ref("D0")) | {"$defs": chain | {f"D{levels}": STRING}}

    within = [wide(999, 1), wide(100, 9988), deep(29)]
    past = [wide(1000, 1), wide(100, 9989), deep(30)]
    results = assert_equal_bytes(node, [([tool(schema)], {}) for schema in within + past])
    assert ["$ref" in result for result, _ in results] == [False] * 3 + [True] * 3


def test_the_pin_assertion(node, tmp_path):
    (tmp_path / "drift-bot.lock").write_bytes(b"\xef\xbb\xbf" + pins_with_an_agent([A, B], [B]))
    calls = {
        "": [[A, B | {"cache_control": {"type": "ephemeral"}}]],
        ": b changed.": [[A, tool(obj(x=INTEGER), "b")]],
        ": t was added; b was removed.": [[A, tool()], "only"],
        ": b moved.": [[B, A]],
        ": a was added.": [[A, B], "only/billing"],
        "pins only, only/billing; name one": [[A], "constructor"],
        "expected an array of tool objects": [{"a": A}],
    }
    for expected, message in zip(calls, node(ASSERT_PINNED, list(calls.values())), strict=True):
        assert expected in message
        assert bool(expected) == bool(message)


def test_a_released_pin_file_is_read(node):
    path = Path(__file__).parent / "data" / "pins-1.json"
    [message] = node(ASSERT_PINNED, [[[], None, str(path)]])
    assert "café was removed; refund was removed" in message


@pytest.mark.parametrize(
    ("name", "manifest", "load"),
    [
        ("canonical.js", {"type": "module"}, "import"),
        ("canonical.js", {"type": "commonjs"}, "require"),
        ("canonical.cjs", {"type": "module"}, "require"),
    ],
)
def test_each_name_gets_a_file_that_node_can_load(tmp_path, name, manifest, load):
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    vendor(tmp_path / "src" / name)
    program = f"Promise.resolve({load}('./src/{name}')).then((m) => console.log(m.fingerprint([])))"
    printed = subprocess.check_output(
        [need_program("node"), "-e", program], cwd=tmp_path, text=True
    )
    assert printed.strip() == fingerprint([])


@pytest.mark.registry
def test_both_languages_pass_the_strict_type_checker(tmp_path):
    vendor(tmp_path / "typed.ts")
    vendor(tmp_path / "plain.mjs")
    (tmp_path / "use.ts").write_text(
        'import { canonicalise } from "./typed";\n'
        'export const name: string | undefined = canonicalise([{ name: "a" }])[0]?.name;\n'
        "// @ts-expect-error\n"
        "canonicalise([], { version: 2 });\n"
    )
    tsc = [node_modules_with("typescript@7.1.2") / ".bin/tsc"]
    strict = ["--strict", "--noUncheckedIndexedAccess", "--noUnusedLocals", "--checkJs", "--noEmit"]
    language = ["--target", "es2020", "--lib", "es2020", "--module", "preserve"]
    subprocess.run(
        [*tsc, *strict, *language, "use.ts", "plain.mjs"],
        cwd=tmp_path,
        check=True,
    )
