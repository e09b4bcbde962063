import re

from drift_bot.block.rules import RULES
from tests.support.cli import ROOT

DOCS = (ROOT / "docs" / "verdicts.md").read_text()


def test_the_docs_have_an_anchor_for_each_rule_and_no_other():
    assert re.findall(r"^### ([a-z].*)$", DOCS, re.MULTILINE) == list(RULES)


def test_the_docs_cite_each_source():
    assert {s for rule in RULES.values() for s in rule.sources if s not in DOCS} == set()


def test_every_rule_that_the_code_names_is_in_the_catalogue():
    code = "".join(path.read_text() for path in (ROOT / "drift_bot").rglob("*.py"))
    named = set(re.findall(r'\brule(?:=| == )"([\w-]+)"', code))
    assert "no-tools" in named
    assert named <= RULES.keys()
