import pytest

from drift_bot.block import Wording
from tests.block.helpers import compared, tool


@pytest.mark.parametrize(("others", "rule"), [(10, "wording"), (1001, "text-lost")])
def test_a_moved_sentence_is_looked_for_unless_the_tool_is_vast(others, rule):
    wording = Wording(["Ask first.", *(f"word{number}" for number in range(others))])
    assert wording.change("Get it. Ask first.", "Get it.", "").rule == rule
    assert wording.change("Get it now.", "Get it.", "").rule == "wording"


def test_an_edit_far_into_a_long_description_is_kept():
    old, new = (
        [tool(description="Filler. " * 1000 + f"Ask {who} first.")] for who in ("Ada", "Bo")
    )
    [finding] = compared(old, new).findings
    assert [(edit.old, edit.new) for edit in finding.edits] == [("Ada", "Bo")]


def test_only_text_that_is_nowhere_is_lost():
    old = "Fetch one order. Never use it for refunds.\n\nArgs:\n    id: The order's number."
    wording = Wording(["Get one order.", "id The order's number."])
    assert wording.change(old, "Get one order.", "").subject == "Never use it for refunds."
