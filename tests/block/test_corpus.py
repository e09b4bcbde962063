"""Real updates, and small pairs modelled on bug reports, whose verdicts are known."""

import json

import pytest

from drift_bot.conversation import compare_tools
from drift_bot.dialects import parse_block
from tests.block.helpers import compared, valid
from tests.block.validating import accepts
from tests.support.repos import CASES, CORPUS, expected

PAIRS = json.loads((CORPUS / "pairs.json").read_bytes())
RENDERED = [case for case in CASES if (CORPUS / case / "head.json").exists()]


def blocks(case):
    sides = (CORPUS / case / f"{side}.json" for side in ("base", "head"))
    return [parse_block(json.loads(path.read_bytes())) for path in sides]


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["name"])
def test_pairs(pair):
    comparison = compared(pair["old"], pair["new"])
    assert comparison.verdict == pair["verdict"]
    assert pair["verdict"] == "broken" or not any(f.undecided for f in comparison.findings)
    for finding in comparison.findings:
        if finding.rule == "narrowed" and pair["verdict"] == "breaking":
            assert valid(pair["old"][0]["input_schema"], finding.witness)
            assert not valid(pair["new"][0]["input_schema"], finding.witness)


@pytest.mark.parametrize("case", RENDERED)
def test_real_updates(case):
    (base, head), known = blocks(case), expected(case)
    comparison = compare_tools(base, head)
    assert comparison.verdict == known["verdict"]
    assert (comparison.divergence and comparison.divergence.offset) == known["offset"]
    assert [base.fingerprint, head.fingerprint] == known["fingerprints"]
    assert not any(finding.undecided for finding in comparison.findings)
    if witness := known.get("witness"):
        tools = [t for block in (base, head) for t in block.tools if t.name == witness["tool"]]
        assert [accepts(t, witness["arguments"]) for t in tools] == [True, False]


def test_a_decimals_witness_is_one_that_its_handler_would_take():
    [finding] = compare_tools(*blocks("pydantic-2.12-decimal-pattern")).findings
    assert (finding.rule, finding.tool) == ("narrowed", "IssueRefund")
    assert finding.witness["amount"] == "1e3"


def test_text_that_moved_to_the_parameters_is_not_lost():
    findings = compare_tools(*blocks("fastmcp-patch-docstring-args")).findings
    assert [f.subject for f in findings if f.rule == "text-lost"] == [
        "One line per shipment.",
        "How fast a human must answer.",
    ]


@pytest.mark.parametrize(
    ("case", "absorbs"),
    [
        ("zod-4.3-key-order", True),
        ("mcp-titles-dropped", True),
        ("pydantic-ai-empty-properties", True),
        ("python-3.13-docstring-dedent", False),
        ("pydantic-2.12-decimal-pattern", False),
        ("openai-no-drift", None),
    ],
)
def test_whether_the_canonical_form_absorbs_it(case, absorbs):
    assert compare_tools(*blocks(case)).canonical_absorbs is absorbs
