"""Whole blocks: tools that come and go, flags, and what acceptance binds to."""

import subprocess
import sys

import pytest

from tests.block.helpers import INTEGER, STRING, chat_tool, closed, compared, obj, ref, rules, tool
from tests.support.cli import ROOT

A, B, C = (tool(name=name) for name in "abc")


def digests(old, new):
    return {finding.digest for finding in compared(old, new).findings}


@pytest.mark.parametrize(
    ("old", "new", "verdict", "found"),
    [
        ([A], [A], "clean", []),
        ([A], [], "broken", ["no-tools"]),
        ([], [], "error", ["no-tools"]),
        ([], [A], "interface", ["tool-added"]),
        ([A, B], [A, C], "breaking", ["tool-removed", "tool-added"]),
        ([A, B, C], [C, A, B], "cosmetic", ["tool-order"]),
        ([A], [A | {"defer_loading": True}], "interface", ["flag-changed"]),
        ([A], [A | {"type": "custom", "strict": False}], "cosmetic", ["respelled"]),
        ([A], [A | {"input_examples": [{"x": "a"}]}], "cosmetic", ["examples"]),
        ([A], [chat_tool(A["input_schema"], "a")], "interface", ["dialect-changed"]),
        (
            [{"type": "function", "name": "a"}],
            [{"type": "function", "name": "a", "strict": False}],
            "interface",
            ["flag-changed"],
        ),
        (
            [{"type": "web_search_1", "name": "w"}],
            [{"type": "web_search_2", "name": "w"}],
            "interface",
            ["flag-changed"],
        ),
        (
            [{"functionDeclarations": [{"name": "a"}, {"name": "b"}]}],
            [{"functionDeclarations": [{"name": name}]} for name in "ab"],
            "cosmetic",
            ["respelled"],
        ),
        (
            [{"name": "a", "inputSchema": obj()}],
            [{"name": "a", "inputSchema": obj(), "title": "A"}],
            "clean",
            ["mcp-field"],
        ),
    ],
)
def test_verdicts(old, new, verdict, found):
    comparison = compared(old, new)
    assert (comparison.verdict, rules(comparison)) == (verdict, found)


@pytest.mark.parametrize(
    "versions",
    [
        [obj(x=STRING | {"maxLength": n}) for n in (9, 5, 3)],
        [obj(x=STRING | {"title": title}) for title in "abc"],
        [obj(x=STRING), obj(x={"enum": ["a", "b"]}), obj(x={"enum": ["a"]})],
        [obj(), *(obj(x=ref("D")) | {"$defs": {"D": leaf}} for leaf in (STRING, INTEGER))],
        [
            obj(a=STRING, b=STRING, c=STRING),
            obj(b=STRING, a=STRING, c=STRING),
            obj(b=STRING, c=STRING, a=STRING),
        ],
        [obj(a=STRING, b=STRING), obj("a", a=STRING, b=STRING), obj("a", "b", a=STRING, b=STRING)],
    ],
)
def test_digests_survive_other_merges_and_lapse_on_a_further_change(versions):
    base, accepted, further = (tool(schema) for schema in versions)
    known = digests([A, base, B], [A, accepted, B])
    edited = A | {"description": "New."}
    assert digests([B, C, base, edited], [B, C, accepted, edited]) == known
    assert not digests([A, base, B], [A, further, B]) <= known


def test_a_reordering_stays_accepted_when_a_tool_is_added():
    assert digests([A, B], [B, A]) == digests([C, A, B], [C, B, A])


def test_a_finding_names_its_parameter_in_a_field():
    old, new = (
        obj(rows={"type": "array", "items": obj(n=INTEGER | extra)})
        for extra in ({}, {"default": 1, "minimum": 0})
    )
    findings = compared([tool(old)], [tool(closed(new))]).findings
    assert {(finding.parameter, finding.statement) for finding in findings} == {
        (None, "closed to extra keys"),
        ("rows[].n", "default added"),
        ("rows[].n", "minimum added"),
    }


def test_a_digest_never_changes():
    assert digests([tool(obj())], [tool(closed(obj()))]) == {"7a293a4f7768d740"}


def test_no_validator_is_loaded_until_a_witness_needs_one():
    program = (
        "import sys; from tests.block.helpers import compared, tool\n"
        "del sys.modules['jsonschema']  # the helpers' own import\n"
        "assert compared([tool()], [tool(description='New.')]).verdict == 'cosmetic'\n"
        "assert not {'jsonschema', 'regex'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
