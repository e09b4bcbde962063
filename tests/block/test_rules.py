import re

from tests.block.helpers import DOCUMENTED_RULES
from tests.support.cli import ROOT


def test_every_rule_that_the_code_names_has_its_anchor_in_the_docs_and_no_other_has():
    code = "".join(path.read_text() for path in (ROOT / "drift_bot").rglob("*.py"))
    before_an_id = r"rule=|rule == |[rR]efusal\(|refusal_at\(\s*\w+, |_cosmetic\(|findings\.add\("
    named = set(re.findall(rf'(?:{before_an_id})"([\w-]+)"', code))
    assert {"no-tools", "root-union", "widened", "over-limit"} <= named <= DOCUMENTED_RULES
    assert {rule for rule in DOCUMENTED_RULES if f'"{rule}"' not in code} == set()
