import re
import subprocess
import sys

from drift_bot.block.finding import all_rules
from tests.support.cli import ROOT


def test_every_rule_that_the_code_names_has_a_record():
    code = "".join(path.read_text() for path in (ROOT / "drift_bot").rglob("*.py"))
    before_an_id = r"rule=|rule == |rule, \w+ = |(?:Refusal|Finding\.of)\(\s*|_about\(use, "
    named = set(re.findall(rf'(?:{before_an_id})"([\w-]+)"', code))
    assert (
        {"no-tools", "root-union", "over-limit", "turn-added", "new-form"}
        <= named
        <= all_rules().keys()
    )


def test_a_rule_that_fails_the_gate_has_a_remedy_and_a_refusal_a_dated_source():
    for name, rule in all_rules().items():
        assert rule.remedy or rule.verdict in ("clean", "new"), name
        assert bool(rule.sources) == bool(rule.checked), name
        assert rule.sources or rule.verdict != "broken" or name in ("head-fails", "no-tools"), name


def test_the_manuals_page_is_written_from_the_records():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/rules-page"], text=True)
    assert page == (ROOT / "docs/rules.md").read_text(), "run: scripts/rules-page > docs/rules.md"
