import random

from drift_bot.block import Wording
from tests.block.helpers import compared, tool


def test_the_index_finds_what_a_search_of_every_text_finds():
    rng = random.Random(0)
    vocabulary = [f"w{n}" for n in range(25)]
    texts = [set(rng.sample(vocabulary, rng.randint(1, 9))) for _ in range(40)]
    wording = Wording(" ".join(text) for text in texts)
    answers = set()
    for _ in range(500):
        words = set(rng.sample(vocabulary, rng.randint(1, 12)))
        kept = any(len(words & text) >= 0.6 * len(words) for text in texts)
        assert (not wording.lost(" ".join(words))) is kept
        answers.add(kept)
    assert answers == {True, False}


def test_an_edit_far_into_a_long_description_is_kept():
    old, new = (
        [tool(description="Filler. " * 1000 + f"Ask {who} first.")] for who in ("Ada", "Bo")
    )
    [finding] = compared(old, new).findings
    assert [(edit.old, edit.new) for edit in finding.edits] == [("Ada", "Bo")]


def test_only_text_that_is_nowhere_is_lost():
    old = "Fetch one order. Never use it for refunds.\n\nArgs:\n    id: The order's number."
    assert Wording(["Get one order.", "id The order's number."]).lost(old) == [
        "Never use it for refunds."
    ]
